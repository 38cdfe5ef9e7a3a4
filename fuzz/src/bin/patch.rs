//! An object and a patch, a line each: applying and then diffing gives a patch with the same effect,
//! by the json-patch crate's reading too, and hidden fields stay.
#![no_main]

use base64::prelude::*;
use hooktrim::{ManagedFields, Rules};
use hooktrim_fuzz::{ENVELOPE, RULE_SETS, apply, parse, patch_in, review_of};
use serde::de::IgnoredAny;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((object, patch)) = input.split_once('\n') else { return };
    let Some(object) = parse(object.as_bytes()).filter(Value::is_object) else { return };
    check_diff(&object, patch.as_bytes());
    for rules in 0..RULE_SETS.len() {
        check_promise(&object, patch.as_bytes(), rules);
    }
});

fn check_diff(object: &Value, patch: &[u8]) {
    let before = object.to_string();
    let Some(after) = apply(&before, patch).and_then(|text| parse(&text)) else { return };
    assert!(
        serde_json::from_slice::<IgnoredAny>(patch).is_ok(),
        "a patch that is not JSON applied"
    );
    if after.is_object() {
        let rules = Rules::default().with_managed_fields(ManagedFields::Keep);
        let derived = hooktrim::diff(before.as_bytes(), after.to_string().as_bytes(), &rules);
        let Some(derived) = parse(derived.unwrap().as_str().as_bytes()) else { return };
        let mut patched = object.clone();
        let ops: json_patch::Patch = serde_json::from_str(&derived.to_string()).unwrap();
        json_patch::patch(&mut patched, &ops).unwrap();
        assert_eq!(patched, after);
    }
}

fn check_promise(object: &Value, patch: &[u8], rules: usize) {
    let whole = object.to_string();
    let review = review_of(&whole, &RULE_SETS[rules]);
    let encoded = BASE64_STANDARD.encode(patch);
    let response =
        format!(r#""uid":"u","allowed":true,"patchType":"JSONPatch","patch":"{encoded}""#);
    let sent = review.rewrite(&format!(r#"{{{ENVELOPE},"response":{{{response}}}}}"#).into());
    assert_ne!(sent, Err("check_failed"));

    let Some(mut trimmed) = parse(&review.trimmed().concat()) else { return };
    let trimmed = trimmed["request"]["object"].take();
    // With nothing hidden or no patch, even a bad reply is relayed.
    let (Ok(sent), false) = (sent, trimmed == *object || patch.is_empty()) else { return };
    let stored = apply(&whole, &patch_in(&parse(&sent).unwrap())).expect("the patch applies");
    let expected = apply(&trimmed.to_string(), patch).expect("the webhook's patch applies");
    let (Some(mut stored), Some(mut expected)) = (parse(&stored), parse(&expected)) else { return };
    let entries = &object["metadata"]["managedFields"];
    // Under `owners`, no patch that is answered has changed the entries that were emptied.
    if rules == 1 && entries.is_array() && *entries != trimmed["metadata"]["managedFields"] {
        assert_eq!(stored["metadata"]["managedFields"], *entries);
    }
    if rules == 0 {
        expected["metadata"]["managedFields"] = entries.clone();
        // The server stores the same without a null timestamp.
        for object in [&mut stored, &mut expected] {
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.retain(|name, value| name != "creationTimestamp" || !value.is_null());
        }
        assert_eq!(stored, expected);
    }
}
