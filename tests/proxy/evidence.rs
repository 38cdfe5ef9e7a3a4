//! `--observe`, `--verify-sample` and `--record`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[tokio::test]
async fn observe_changes_nothing_and_reports_what_would_be_saved() {
    let wordy = |call: &Call| {
        call.patch_answer(json!([rename()[0], {"op": "replace", "path": "/kind", "value": "Pod"}]))
    };
    let webhook = Webhook::new(move |call| reply(200, wordy(call)));
    let proxy = Proxy::start(&webhook, &["--observe", "--max-body=100KiB"]).await;
    for review in [pod(), corpus("pod-create-200k")] {
        let answer = proxy.review(&review).await;
        let call = webhook.take_call();
        assert!(call.body == review && answer.text() == wordy(&call));
    }
    assert_eq!(proxy.metric("passthrough_total reason=too_large").await, 1.0);
    assert_eq!(proxy.metric("review_bytes_sum view=original").await, pod().len() as f64);
    let trimmed = proxy.metric("review_bytes_sum view=trimmed").await;
    assert!((0.4..0.6).contains(&(trimmed / pod().len() as f64)));
    assert_eq!(proxy.metric("patch_bytes_sum side=sent").await, rename().to_string().len() as f64);
}

#[tokio::test]
async fn a_trial_of_rules_reports_the_reviews_that_would_be_sent_twice() {
    let append = json!([{"op": "add", "path": "/spec/containers/0/env/-", "value": {"name": "A"}}]);
    let webhook = Webhook::new(move |call| call.patch(append.clone()));
    let flags = ["--observe", "--verify-sample=1", "--drop=/spec/containers/*/env"];
    let proxy = Proxy::start(&webhook, &flags).await;
    proxy.review(&pod()).await;
    proxy.wait_for_metric("verifications_total result=resend", 1).await;
    assert_eq!(proxy.metric("verifications_total result=same").await, 0.0);
}

#[tokio::test]
async fn a_policy_on_managers_holds_under_owners_and_is_reported_under_drop() {
    let webhook = Webhook::new(|call| {
        match call.object()["metadata"]["managedFields"][0]["manager"] == "kubectl" {
            true => call.deny(),
            false => call.allow(),
        }
    });
    for (flag, allowed, result) in [
        ("--managed-fields=owners", false, "same"),
        ("--managed-fields=drop", true, "different"),
        ("--observe", false, "different"),
    ] {
        let proxy = Proxy::start(&webhook, &[flag, "--verify-sample=1"]).await;
        assert_eq!(proxy.review(&widget(1)).await.response()["allowed"], allowed, "{flag}");
        proxy.wait_for_metric(&format!("verifications_total result={result}"), 1).await;
        assert_eq!(proxy.metric("verifications_total").await, 1.0);
        if result == "different" {
            proxy.wait_for_log("verdict").await;
        }
    }
}

#[tokio::test]
async fn a_difference_is_logged_by_its_path_and_found_by_a_dry_run() {
    let webhook = Webhook::new(|call| {
        let value = &call.object()["spec"]["deep"]["tier"];
        call.patch(json!([{"op": "add", "path": "/spec/copy", "value": value}]))
    });
    let proxy = Proxy::start(&webhook, &["--drop=/spec/deep", "--verify-sample=1"]).await;
    proxy.review(&widget(json!({"deep": {"tier": "platinum"}}))).await;
    assert!(!proxy.wait_for_log("/spec/copy").await.contains("platinum"));

    let calls = webhook.take_calls();
    let (live, check) = (calls[0].request(), calls[1].request());
    assert!(live["dryRun"].is_null() && check["dryRun"] == true && check["uid"] != live["uid"]);
    assert_eq!(calls[1].head.uri, calls[0].head.uri);
}

#[tokio::test]
async fn verification_is_off_the_requests_path_and_bounded() {
    let gate = Gate::default();
    let held = gate.clone();
    let webhook = Webhook::down().answering(move |call| {
        let held = held.clone();
        async move {
            if call.sees_managed_fields() {
                held.pass().await;
            }
            reply(200, call.careless_answer())
        }
    });
    let proxy = Proxy::start(&webhook, &["--verify-sample=1"]).await;
    for _ in 0..10 {
        assert_eq!(proxy.review(&pod()).await.patch(), rename());
    }
    assert_eq!(proxy.metric("verifications_total result=skipped").await, 8.0);
    gate.open();
    proxy.wait_for_metric("verifications_total result=same", 2).await;
    assert_eq!(webhook.take_calls().len(), 12);
}

#[tokio::test]
async fn a_sample_of_zero_verifies_nothing() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &["--verify-sample=0"]).await;
    for _ in 0..10 {
        proxy.review(&pod()).await;
    }
    assert_eq!((webhook.take_calls().len(), proxy.metric("verifications_total").await), (10, 0.0));
}

#[tokio::test]
async fn record_keeps_a_bounded_private_sample_of_each_kind_and_no_secret() {
    let (scratch, webhook) = (Mount::new(&[]), Webhook::renaming());
    let dir = scratch.path("new/reviews");
    let proxy = Proxy::start(&webhook, &["--record", &dir]).await;
    let mut client = proxy.connect().await;
    client.review(&corpus("secret-create-dry-run")).await;
    client.review(&widget(1)).await;
    for written in 1..=16 {
        proxy.wait_for_metric("recordings_total result=written", written).await;
        client.review(&pod()).await;
    }
    for _ in 0..50 {
        client.review(&pod()).await;
    }

    let names = || fs::read_dir(&dir).unwrap().map(|file| file.unwrap().path());
    let finished = || names().filter(|path| path.extension().unwrap() == "json");
    eventually("the last file", async || finished().count() >= 17).await;
    let mut reviews = Vec::new();
    for path in finished() {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        reviews.push(fs::read(path).unwrap());
    }
    let count = |review: Bytes| reviews.iter().filter(|kept| **kept == review).count();
    assert_eq!((count(pod()), count(widget(1)), reviews.len()), (16, 1, 17));
}

#[tokio::test]
async fn a_disk_that_fails_does_not_affect_requests() {
    let (scratch, webhook) = (Mount::new(&[]), Webhook::renaming());
    let proxy = Proxy::start(&webhook, &["--record", &scratch.path("gone")]).await;
    fs::remove_dir(scratch.path("gone")).unwrap();
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
    proxy.wait_for_metric("recordings_total result=failed", 1).await;
    proxy.wait_for_log("cannot record a review").await;
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
}
