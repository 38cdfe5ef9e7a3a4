//! Which replies are relayed, which are rewritten, and which cannot be read.

use super::*;
use crate::engine::compare::{Answer, NoAnswer, names};

const LABEL: &str = r#"[{"op":"add","path":"/metadata/labels/a","value":"???>>>"}]"#;

fn response() -> Value {
    serde_json::from_slice::<Value>(&reply_with(LABEL)).unwrap()["response"].take()
}

fn with(name: &str, value: Value) -> Bytes {
    let mut response = response();
    response[name] = value;
    envelope(response)
}

fn rewrite(reply: &Bytes) -> Result<Option<Bytes>, ResendReason> {
    review_of(pod(), &Rules::default()).rewrite(reply, View::Trimmed).map(|it| it.body)
}

#[test]
fn denials_and_replies_that_the_server_refuses_are_relayed() {
    for reply in [
        with("allowed", json!(false)),
        with("allowed", json!(null)),
        with("allowed", json!("true")),
        with("uid", json!("other")),
        with("patchType", json!(null)),
        with("patchType", json!("MergePatch")),
        with("patch", json!("")),
        json!({"response": response()}).to_string().into(),
        envelope(json!(null)),
    ] {
        assert_eq!(rewrite(&reply), Ok(None), "{reply:?}");
    }
}

#[test]
fn v1beta1_needs_no_uid_kind_or_patch_type() {
    let request = json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1beta1", "request": {"uid": "u", "object": pod()}});
    let reply = json!({"response": {"allowed": true, "patch": response()["patch"]}}).to_string();
    let rewritten =
        read(request.to_string(), &Rules::default()).rewrite(&reply.into(), View::Trimmed);
    assert_eq!(patch_in(&rewritten.unwrap().body.unwrap()).unwrap(), LABEL);
}

#[test]
fn a_reply_that_cannot_be_read_is_asked_again_only_if_something_was_hidden() {
    let twice = String::from_utf8(reply_with(LABEL).into())
        .unwrap()
        .replace(r#""uid""#, r#""patch":"W10=","uid""#);
    let truncated = reply_with(LABEL).slice(..40);
    let bad_patches = [json!("W10"), json!([300]), json!(1)].map(|patch| with("patch", patch));
    for reply in [Bytes::new(), "response:\n  allowed: true\n".into(), twice.into(), truncated]
        .iter()
        .chain(&bad_patches)
    {
        assert_eq!(rewrite(reply), Err(ResendReason::Unreadable), "{reply:?}");
        assert_eq!(
            review_of("{}", &Rules::default()).rewrite(reply, View::Trimmed).unwrap().body,
            None
        );
    }
}

#[test]
fn base64_may_hold_line_breaks_and_json_escapes() {
    let encoded = BASE64_STANDARD.encode(LABEL);
    let broken = with("patch", json!(format!("{}\r\n{}\n", &encoded[..8], &encoded[8..])));
    let escaped = String::from_utf8(broken.into()).unwrap().replace("W3", r"\u00573");
    assert_eq!(patch_in(&rewrite(&escaped.into()).unwrap().unwrap()).unwrap(), LABEL);
}

#[test]
fn all_but_the_patch_keeps_its_bytes() {
    let reply = |patch: &str| {
        let response = format!(
            r#"{{"uid":"u","x":{{"patch": 1.50}},"allowed":true{patch},"warnings":["\u003c"]}}"#
        );
        format!(
            "{{\"kind\": \"AdmissionReview\",\n\"apiVersion\":\"admission.k8s.io/v1\",\"response\":{response} }}\n"
        )
    };
    assert_eq!(
        rewrite(&reply(r#","patch":"W10=","patchType":"JSONPatch""#).into()).unwrap().unwrap(),
        reply("")
    );
}

#[test]
fn a_warning_of_ours_comes_after_the_webhooks() {
    let review = review_of(pod(), &Rules::default().with_protect("/metadata/labels").unwrap());
    let mut response = response();
    response["patch"] = json!(br#"[{"op":"remove","path":"/metadata/labels"}]"#.to_vec());
    response["warnings"] = json!(["own"]);
    let reply = review.rewrite(&envelope(response), View::Trimmed).unwrap().body.unwrap();
    let warnings = ["own", "hooktrim kept /metadata/labels, which the webhook removed"];
    let expected = json!({"uid": "u", "allowed": true, "warnings": warnings});
    assert_eq!(serde_json::from_slice::<Value>(&reply).unwrap()["response"], expected);
}

#[test]
fn an_op_on_a_delete_is_left_for_the_server_to_refuse() {
    let request =
        json!({"kind": "AdmissionReview", "request": {"object": null, "oldObject": pod()}});
    let review = read(request.to_string(), &Rules::default());
    assert_eq!(sent_for(&review, "[]"), Ok(None));
    for op in [
        json!({"op": "test", "path": "", "value": null}),
        json!({"op": "replace", "path": "", "value": {}}),
    ] {
        assert_eq!(sent_for(&review, json!([op])), Err(ResendReason::PatchFailed), "{op}");
    }
}

#[test]
fn answers_differ_by_verdict_remark_or_path() {
    let review = review_of(pod(), &Rules::default());
    let answer = |reply: Bytes| Answer::read(&review, View::Trimmed, &reply);
    let labelled = Answer::read(&review, View::Original, &reply_with(LABEL)).unwrap();
    for (reply, expected) in [
        (reply_with(LABEL), ""),
        (with("status", json!({"message": "not shown to anyone"})), ""),
        (reply_with("[]"), "/metadata/labels/a"),
        (with("allowed", json!(false)), "the verdict"),
        (with("warnings", json!(["old"])), "the warnings"),
        (with("auditAnnotations", json!({"a": "b"})), "the audit annotations"),
    ] {
        assert_eq!(names(&labelled.differences(&answer(reply).unwrap())).concat(), expected);
    }
    assert_eq!(answer(with("warnings", json!("old"))).err(), Some(NoAnswer::Refused));
}
