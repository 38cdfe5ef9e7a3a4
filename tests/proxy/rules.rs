//! Rules from flags and from a file.

use crate::support::*;

#[tokio::test]
async fn flags_hide_fields_and_a_write_above_them_keeps_them() {
    let spec = json!({"seen": 2, "new": true});
    let webhook = Webhook::new(move |call| {
        call.patch(json!([{"op": "replace", "path": "/spec", "value": spec}]))
    });
    for flag in ["--drop=/spec/unseen", "--keep=/spec/seen"] {
        let proxy = Proxy::start(&webhook, &[flag]).await;
        let review = widget(json!({"seen": 1, "unseen": [1]}));
        let patch: json_patch::Patch =
            serde_json::from_value(proxy.review(&review).await.patch()).unwrap();
        assert_eq!(webhook.take_call().object()["spec"], json!({"seen": 1}));
        let mut object = parse(&review)["request"]["object"].take();
        json_patch::patch(&mut object, &patch).unwrap();
        assert_eq!(object["spec"], json!({"seen": 2, "unseen": [1], "new": true}), "{flag}");
    }
}

#[tokio::test]
async fn a_config_chooses_by_path_follows_its_file_and_survives_a_bad_edit() {
    let config = |field| {
        format!("version: 1\nrules:\n  - match: {{paths: [/slim]}}\n    drop: [/spec/{field}]\n")
    };
    let mount = Mount::new(&[("rules.yaml", &config("a"))]);
    let webhook = Webhook::new(Call::allow);
    let proxy = Proxy::start(&webhook, &["--config", &mount.path("rules.yaml")]).await;
    let seen_at = async |path| {
        proxy.post(path, widget(json!({"a": 1, "b": 2}))).await;
        webhook.take_call().object()["spec"].take()
    };
    assert_eq!(seen_at("/slim?timeout=60s").await, json!({"b": 2}));
    assert_eq!(seen_at("/other").await, json!({"a": 1, "b": 2}));

    mount.swap(&[("rules.yaml", &config("b"))]);
    eventually("the new rules", async || seen_at("/slim").await == json!({"a": 1})).await;

    for (count, bad) in [(1, config("a").replace("drop", "dorp")), (2, String::new())] {
        mount.swap(&[("rules.yaml", &bad)]);
        proxy.wait_for_metric("reload_failures_total file=config", count).await;
        assert_eq!(seen_at("/slim").await, json!({"a": 1}));
    }
    proxy.wait_for_log("line 4").await;
}

#[tokio::test]
async fn protect_warns_and_counts_on_the_first_answer_and_on_the_second() {
    let webhook = Webhook::new(|call| match (call.head.uri.path(), call.sees_managed_fields()) {
        ("/twice", false) => reply(200, "unreadable"),
        _ => call.patch(json!([{"op": "remove", "path": "/spec/new"}, rename()[0]])),
    });
    let proxy = Proxy::start(&webhook, &["--protect=/spec/new"]).await;
    for (count, path) in [(1.0, "/once"), (2.0, "/twice")] {
        let answer = proxy.post(path, widget(json!({"new": 1}))).await;
        assert_eq!(answer.patch(), rename());
        assert!(answer.response()["warnings"][0].as_str().unwrap().contains("/spec/new"));
        assert_eq!(proxy.metric("protected_total").await, count);
    }
    assert_eq!(proxy.metric("resends_total").await, 1.0);
}
