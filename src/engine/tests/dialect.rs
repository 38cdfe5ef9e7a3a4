//! Patches whose effect on kube-apiserver 1.34.3 is on record.

use super::*;
use crate::internals::apply;

#[test]
fn every_recorded_patch_ends_as_it_did_on_the_server() {
    let recorded =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/patch-dialect.json"));
    let recorded: Value = serde_json::from_slice(&recorded.unwrap()).unwrap();
    let managed_fields = json!([{"manager": "test"}]);
    let widget = json!({
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": "w", "namespace": "default", "managedFields": managed_fields},
        "spec": recorded["spec"],
    });
    let review = review_of(&widget, &Rules::default());

    let cases = recorded["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 55);
    for case in cases {
        let (name, patch) = (case["name"].as_str().unwrap(), case["patch"].as_str().unwrap());
        let sent = sent_for(&review, patch);
        if case.get("error").is_some() || name == "remove managedFields" {
            assert!(sent.is_err(), "{name}: only the server can give the right answer");
            let second = review.rewrite(&reply_with(patch), View::Original).unwrap();
            assert_eq!(second.body, None, "{name}");
            continue;
        }
        let sent = sent.unwrap_or_else(|reason| panic!("{name}: {reason}")).unwrap_or("[]".into());
        let stored = apply(widget.to_string().into(), sent.into()).unwrap();
        let stored: Value = serde_json::from_slice(&stored).unwrap();
        assert_eq!(stored["spec"], case["spec"], "{name}");
        assert_eq!(stored["metadata"]["managedFields"], managed_fields, "{name}");
    }
}

#[test]
fn a_patch_on_which_the_server_is_erratic_is_left_to_it() {
    let object = json!({"metadata": {"managedFields": []}, "list": [null], "text": "<"});
    for patch in [
        json!([{"op": "test", "path": "/list", "value": [null]}]),
        json!([{"op": "test", "path": "/absent"}]),
        json!([{"op": "copy", "from": "/text", "path": "/b"}, {"op": "test", "path": "/b", "value": "<"}]),
        json!([{"op": "replace", "path": "", "value": []}]),
    ] {
        assert!(ops_for(&object, &Rules::default(), patch.clone()).is_err(), "{patch}");
    }
}

#[test]
fn test_compares_strings_as_text() {
    let review = review_of(r#"{"metadata":{"managedFields":[]},"a":"\u003c"}"#, &Rules::default());
    assert_eq!(sent_for(&review, r#"[{"op":"test","path":"/a","value":"\u003c"}]"#), Ok(None));
    assert_eq!(
        sent_for(&review, r#"[{"op":"test","path":"/a","value":"<"}]"#),
        Err(ResendReason::PatchFailed)
    );
}

#[test]
fn copies_that_double_the_object_are_stopped() {
    let copy = |n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{n}")});
    let patch = (0..200).map(copy).collect();
    assert_eq!(ops_for(&pod(), &Rules::default(), patch), Err(ResendReason::TooCostly));
}
