//! Any bytes as a request: the vector scanners agree with the scalar one, the validator with
//! serde_json, nothing panics, and trimming valid JSON equals a removal by serde_json.
#![no_main]

use bytes::Bytes;
use hooktrim::internals::{Review, is_json, scalar_value_end, scanners};
use hooktrim_fuzz::{RULE_SETS, parse};
use serde::de::IgnoredAny;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let starts = (0..text.len()).filter(|&at| b"\"{[".contains(&text[at]));
    for start in starts.take(8) {
        for (name, value_end) in scanners() {
            assert_eq!(value_end(text, start), scalar_value_end(text, start), "{name}");
        }
    }

    assert_eq!(is_json(text), serde_json::from_slice::<IgnoredAny>(text).is_ok());

    for (index, rules) in RULE_SETS.iter().enumerate() {
        let review = Review::read(Bytes::copy_from_slice(text), rules);
        let trimmed = review.map(|review| review.trimmed().concat());
        let (Some(trimmed), Some(mut expected)) = (trimmed, parse(text)) else { continue };
        let trimmed = parse(&trimmed).expect("trimming keeps JSON valid");
        if index == 0 {
            for metadata in ["/request/object/metadata", "/request/oldObject/metadata"] {
                if let Some(Value::Object(fields)) = expected.pointer_mut(metadata) {
                    fields.remove("managedFields");
                }
            }
            assert_eq!(trimmed, expected);
        }
    }
});
