//! `--observe` and `--record`.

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
    proxy.wait_for_metric("request_duration_seconds_count outcome=patched", 1).await;
    assert_eq!(proxy.metric("passthrough_total reason=too_large").await, 1.0);
    assert_eq!(proxy.metric("review_bytes_sum view=original").await, pod().len() as f64);
    let trimmed = proxy.metric("review_bytes_sum view=trimmed").await;
    assert!((0.4..0.6).contains(&(trimmed / pod().len() as f64)));
    assert_eq!(proxy.metric("patch_bytes_sum side=sent").await, rename().to_string().len() as f64);
}

#[tokio::test]
async fn a_review_that_fails_while_observed_keeps_its_labels() {
    let proxy = Proxy::start(&Webhook::down(), &["--observe"]).await;
    proxy.review(&pod()).await.assert_fault(502, "cannot connect");
    proxy.wait_for_metric("request_duration_seconds_count kind=Pod outcome=failed", 1).await;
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
    // Each is the review's own bytes, and then the field that says where it is from.
    let count = |review: Bytes| {
        let fields = review.trim_ascii_end().strip_suffix(b"}").unwrap();
        let start =
            [fields, br#","hooktrim":{"path":"/mutate","outcome":"patched","count":"#].concat();
        reviews.iter().filter(|kept| kept.starts_with(&start)).count()
    };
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
