//! Any bytes as a webhook's reply: nothing panics, and a rewritten reply differs only in its patch.
#![no_main]

use bytes::Bytes;
use hooktrim_fuzz::{RULE_SETS, apply, parse, patch_in, review_of};

const OBJECT: &str = r#"{"metadata":{"a":1,"managedFields":[{}]},"spec":{"c":[{"name":"a"},2]}}"#;

libfuzzer_sys::fuzz_target!(|reply: &[u8]| {
    let review = review_of(OBJECT, &RULE_SETS[0]);
    let Ok(sent) = review.rewrite(&Bytes::copy_from_slice(reply)) else { return };
    let Some(mut received) = parse(reply).filter(|_| sent != reply) else { return };
    let mut sent = parse(&sent).expect("splicing keeps JSON valid");

    let stored = parse(&apply(OBJECT, &patch_in(&sent)).expect("the patch applies"));
    assert!(stored.is_none_or(|object| object["metadata"]["managedFields"].is_array()));
    for reply in [&mut received, &mut sent] {
        let response = reply["response"].as_object_mut().unwrap();
        response.retain(|name, _| name != "patch" && name != "patchType");
    }
    assert_eq!(sent, received);
});
