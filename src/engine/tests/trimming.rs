//! What the webhook is shown.

use super::generate::{self, Case};
use super::*;
use crate::engine::review::{Facts, NotAReview, announces_review};

/// Trims a recorded review, and compares that with a removal from serde_json's tree.
pub(super) fn assert_trims_like_serde(name: &str, body: &[u8]) {
    let mut expected: Value = serde_json::from_slice(body).unwrap();
    for object in ["object", "oldObject"] {
        if let Some(Value::Object(metadata)) =
            expected.pointer_mut(&format!("/request/{object}/metadata"))
        {
            metadata.remove("managedFields");
        }
    }
    let trimmed = read(body.to_vec(), &Rules::default()).trimmed().concat();
    assert!(serde_json::from_slice::<Value>(&trimmed).unwrap() == expected, "{name}");
}

fn corpus() -> Vec<(String, Vec<u8>)> {
    files_in(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/corpus"))
}

#[test]
fn the_corpus_trims_like_a_serde_json_removal() {
    for (name, body) in corpus() {
        assert_trims_like_serde(&name, &body);
        assert!(announces_review(&body[..256]), "{name}");
    }
}

#[test]
fn random_rules_trim_like_a_serde_json_removal() {
    for seed in 0..3000 {
        let Case { object, rules, marked, .. } = Case::new(seed);
        for text in [format!("{object}"), format!("{object:#}")] {
            assert_eq!(shown(&review_of(text, &rules)), generate::visible(&marked), "seed {seed}");
        }
    }
}

#[test]
fn only_the_field_and_one_comma_are_cut() {
    for (metadata, expected) in [
        (r#"{"managedFields":[]}"#, "{}"),
        (r#"{ "managedFields" : [] , "b" : 1.50 }"#, r#"{ "b" : 1.50 }"#),
        (r#"{"a":"\u003c","managedFields":null,"b":2}"#, r#"{"a":"\u003c","b":2}"#),
        (
            r#"{"managed\u0046ields":1,"a":{"managedFields":2},"managedFields":3}"#,
            r#"{"a":{"managedFields":2}}"#,
        ),
        (r#"{"a":"\",\"managedFields\":["}"#, r#"{"a":"\",\"managedFields\":["}"#),
        (r#"[{"managedFields":1}]"#, r#"[{"managedFields":1}]"#),
    ] {
        let trimmed =
            crate::trim(format!(r#"{{"metadata":{metadata}}}"#).as_bytes(), &Rules::default());
        assert_eq!(
            String::from_utf8(trimmed.unwrap()).unwrap(),
            format!(r#"{{"metadata":{expected}}}"#)
        );
    }
}

#[test]
fn facts_that_come_after_the_object_still_choose_the_rules() {
    let (hiding, plain) = (Arc::new(dropping("status")), Arc::new(Rules::default()));
    let choose = |facts: &Facts| if facts.operation == "UPDATE" { &hiding } else { &plain };
    for (sub_resource, expected) in [("", json!({})), ("status", json!({"status": 1}))] {
        // serde_json sorts the fields, which puts `object` first.
        let request =
            json!({"object": {"status": 1}, "operation": "UPDATE", "subResource": sub_resource});
        let body = json!({"kind": "AdmissionReview", "request": request}).to_string();
        assert_eq!(shown(&Review::read(body.into(), choose).unwrap()), expected);
    }
}

#[test]
fn anything_else_is_not_a_review() {
    let rules = Arc::default();
    let refusal = |body: &'static str| Review::read(body.into(), |_| &rules).err();
    assert_eq!(refusal(r#"{"kind":"AdmissionReview"}"#), None);
    assert_eq!(
        refusal(r#"{"kind":"ConversionReview","request":{"kind":"AdmissionReview"}}"#),
        Some(NotAReview::OtherKind)
    );
    for body in [
        "",
        "[]",
        r#"{"kind":"AdmissionReview"} x"#,
        r#"{"kind":"AdmissionReview","request":{},"request":{}}"#,
    ] {
        assert_eq!(refusal(body), Some(NotAReview::Malformed), "{body}");
    }
    assert!(!announces_review(
        br#"{"note":"AdmissionReview","request":{"kind":"AdmissionReview"}"#
    ));
}

#[test]
fn a_dry_run_differs_only_in_uid_and_dry_run() {
    for (name, body) in corpus().into_iter().filter(|(_, body)| body.len() < 100_000) {
        let mut expected: Value = serde_json::from_slice(&body).unwrap();
        expected["request"]["uid"] = json!("a\"b");
        expected["request"]["dryRun"] = json!(true);
        if expected["request"]["options"].is_object() {
            expected["request"]["options"]["dryRun"] = json!(["All"]);
        }
        let dry_run = read(body, &Rules::default()).as_dry_run("a\"b");
        assert_eq!(serde_json::from_slice::<Value>(&dry_run).unwrap(), expected, "{name}");
    }
}

#[test]
fn no_damage_to_a_review_causes_a_panic() {
    let rules = Arc::new(dropping("/spec/*/*/env").with_protect("/*/*").unwrap());
    let body = review_of(pod(), &rules).original().to_vec();
    let reply = reply_with(json!([{"op": "add", "path": "/spec/containers/0", "value": {}}]));
    let mut answered = 0;
    for at in 0..body.len() {
        assert!(Review::read(body[..at].to_vec().into(), |_| &rules).is_err());
        for &byte in b"\"\\{}[],:0 \xff" {
            let mut damaged = body.clone();
            damaged[at] = byte;
            if let Ok(review) = Review::read(damaged.into(), |_| &rules) {
                assert_eq!(review.trimmed().concat().len(), review.trimmed_len());
                review.as_dry_run("u");
                answered += usize::from(review.rewrite(&reply, View::Trimmed).is_ok());
            }
        }
    }
    assert!(answered > 1000);
}

#[test]
fn a_path_covers_the_pointers_at_and_beneath_it() {
    let path: crate::engine::rules::RulePath = "/a/*/b~1c".parse().unwrap();
    let pointers = ["/a/0/b~1c", "/a/x/b~1c/d", "/a/0", "/a/0/b~1cd", "/a/0/b/c", ""];
    assert_eq!(pointers.map(|it| path.covers(it)), [true, true, false, false, false, false]);
}
