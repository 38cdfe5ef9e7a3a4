use serde_json::{Value, json};

use crate::webhook::{Webhook, allow, deny, label, mutate, patch, reply, status};
use crate::{Run, corpus, hooktrim};

fn send(webhook: &Webhook, rest: &str) -> Run {
    hooktrim(&format!("try --url {} --timeout 100s {rest}", webhook.url), &[])
}

#[track_caller]
fn shows(run: &Run, words: &str) {
    assert!(run.stdout.contains(words), "no {words:?} in:\n{}", run.stdout);
}

fn sees_managers(request: &Value) -> bool {
    !request["object"]["metadata"]["managedFields"].is_null()
}

#[test]
fn the_change_is_shown_as_a_diff_and_as_both_patches() {
    let webhook = Webhook::start(|request| {
        let mut metadata = request["object"]["metadata"].clone();
        metadata["labels"]["seen"] = "once".into();
        patch(request, json!([{"op": "replace", "path": "/metadata", "value": metadata}]))
    });
    let run = send(&webhook, "pod-create.json").exits(0);
    assert!(run.stdout.starts_with("Allowed\n"));
    shows(&run, "\n+    seen: once\n");
    shows(&run, r#"{"op":"replace","path":"/metadata","#);
    shows(&run, r#"{"op":"add","path":"/metadata/labels/seen","value":"once"}"#);
    shows(&run, "and do not change the answer");
    let calls = webhook.calls();
    assert!(calls.len() == 2 && calls.iter().all(|call| call.dry_run));

    let result = send(&webhook, "--json pod-create.json").exits(0).json();
    let mut expected = corpus("pod-create.json")["request"]["object"].take();
    expected["metadata"]["labels"]["seen"] = "once".into();
    assert_eq!((&result["allowed"], &result["object"]), (&json!(true), &expected));
    assert_eq!(
        result["patch"],
        json!([{"op": "add", "path": "/metadata/labels/seen", "value": "once"}])
    );
    assert_eq!(result["received_patch"][0]["path"], "/metadata");
}

#[test]
fn a_denial_and_its_warnings_stay_text() {
    let webhook = Webhook::start(|request| {
        let status = json!({"code": 403, "message": "no\u{1b}[2J"});
        reply(
            json!({"uid": request["uid"], "allowed": false, "status": status, "warnings": ["old"]}),
        )
    });
    shows(
        &send(&webhook, "pod-create.json").exits(1),
        "Denied (403): no\\u{1b}[2J\nWarning: old\n",
    );
    let result = send(&webhook, "--json pod-create.json").exits(1).json();
    assert_eq!(
        [&result["allowed"], &result["patch"], &result["object"]],
        [&json!(false), &json!([]), &Value::Null]
    );
}

#[test]
fn rules_that_change_the_answer_are_a_finding() {
    let webhook = Webhook::start(|request| {
        if sees_managers(request) { deny(request, "edited by hand") } else { allow(request) }
    });
    let run = send(&webhook, "--managed-fields drop pod-create.json").exits(1);
    shows(&run, "CHANGE the answer: the verdict.\nWithout hooktrim: Denied (403): edited by hand");
    let run = send(&webhook, "--json --managed-fields owners pod-create.json").exits(1);
    assert_eq!(run.json()["differences"], json!([]));
}

#[test]
fn by_default_nothing_is_hidden_from_a_webhook_that_returns_no_patch() {
    let webhook = Webhook::start(allow);
    shows(&send(&webhook, "pod-create.json").exits(0), "The rules hide nothing in this review");
    assert_eq!(webhook.calls().len(), 1);
}

#[test]
fn an_answer_that_varies_is_not_blamed_on_the_rules() {
    let webhook = Webhook::start(|request| label(request, request["uid"].clone()));
    let result = send(&webhook, "--json pod-create.json").exits(0).json();
    assert_eq!(result["varying"], json!(["/metadata/labels/seen"]));
}

#[test]
fn a_patch_to_a_hidden_field_is_asked_for_again() {
    let ops = json!([{"op": "remove", "path": "/metadata/managedFields"}]);
    let webhook = Webhook::start(move |request| patch(request, ops.clone()));
    let result = send(&webhook, "--json pod-create.json").exits(0).json();
    assert!(result["resend"].is_string() && !sees_managers(&result));
}

#[test]
fn a_protected_field_is_kept() {
    let webhook = Webhook::start(|request| {
        mutate(request, |pod| drop(pod["spec"].as_object_mut().unwrap().remove("dnsPolicy")))
    });
    let result = send(&webhook, "--json --protect /spec/dnsPolicy pod-create.json").exits(1).json();
    assert_eq!(result["object"]["spec"]["dnsPolicy"], "ClusterFirst");
}

#[test]
fn a_delete_has_no_object_and_numbers_keep_their_digits() {
    let webhook = Webhook::start(allow);
    let result = send(&webhook, "--json pod-delete.json").exits(0).json();
    assert_eq!((&result["allowed"], &result["object"]), (&json!(true), &Value::Null));
    shows(&send(&webhook, "--json widget-create-odd-values.json").exits(0), "9007199254740993");
}

#[test]
fn failures_and_bad_input_are_named() {
    let webhook = Webhook::start(|_| status(500));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "apiVersion: v1\nkind: Pod\n---\napiVersion: v1\nkind: Pod\n").unwrap();
    hooktrim(&format!("try --url {}", webhook.url), &[file.path()]).exits(2).says("2 objects");
    assert!(webhook.calls().is_empty());
    send(&webhook, "pod-create.json").exits(1).says("HTTP 500");
}
