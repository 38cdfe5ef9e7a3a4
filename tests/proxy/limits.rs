//! Sizes, depth, memory and fairness.

use tokio::io::AsyncWriteExt;

use crate::support::*;

#[tokio::test]
async fn a_review_over_the_limit_gets_413_and_one_at_the_limit_does_not() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &["--max-body=100000"]).await;
    for frame in [|review| whole(review), |review| chunked(review, 999)] as [fn(Bytes) -> Body; 2] {
        let send =
            async |length| proxy.connect().await.send(post("/", frame(widget_of(length)))).await;
        assert_eq!(send(100_000).await.patch(), rename());
        send(100_001).await.assert_fault(413, "100000 bytes");
        send(8 << 20).await.assert_fault(413, "100000 bytes");
        webhook.take_call();
    }
}

#[tokio::test]
async fn the_413_comes_before_the_body_does() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &[]).await;
    let mut stream = proxy.tls().await;
    stream.write_all(b"POST / HTTP/1.1\r\ncontent-length: 99999999999\r\n\r\n").await.unwrap();
    stream.write_all(&pod()[..256]).await.unwrap();
    assert!(read_head(&mut stream).await.unwrap().starts_with("HTTP/1.1 413"));
}

#[tokio::test]
async fn other_traffic_streams_at_any_size() {
    let webhook = Webhook::new(|call| reply(200, call.body.clone()));
    let proxy = Proxy::start(&webhook, &["--max-body=64KiB", "--memory-budget=1MiB"]).await;
    let padding = "x".repeat(4 << 20);
    let body = Bytes::from(format!(r#"{{"kind":"ConversionReview","request":"{padding}"}}"#));
    for sent in [whole(body.clone()), chunked(body.clone(), 10_000)] {
        assert!(proxy.connect().await.send(post("/convert", sent)).await.body == body);
    }
}

#[tokio::test]
async fn past_the_budget_it_is_a_plain_proxy() {
    let gate = Gate::default();
    let webhook = gate.webhook();
    let proxy = Proxy::start(&webhook, &["--memory-budget=2MiB"]).await;
    let large = widget_of(1 << 20);
    let held = proxy.hold(large.clone()).await;
    webhook.wait_for_calls(1).await;
    assert!(!webhook.take_call().sees_managed_fields());
    assert_eq!(proxy.metric("buffered_bytes").await, f64::from(1 << 20));

    for sent in [whole(large.clone()), chunked(large.clone(), 10_000)] {
        assert_eq!(proxy.connect().await.send(post("/", sent)).await.patch(), rename());
        assert!(webhook.take_call().body == large);
    }
    assert_eq!(proxy.metric("passthrough_total reason=memory_budget").await, 2.0);
    proxy.review(&pod()).await;
    assert!(!webhook.take_call().sees_managed_fields(), "a small one still fits");

    gate.open();
    assert_eq!(held.await.unwrap().patch(), rename());
    proxy.wait_for_metric("buffered_bytes", 0).await;
    proxy.review(&large).await;
    assert!(!webhook.take_call().sees_managed_fields());
}

#[tokio::test]
async fn a_burst_far_past_the_budget_is_all_answered() {
    let gate = Gate::default();
    let webhook = gate.webhook();
    let proxy = Proxy::start(&webhook, &["--memory-budget=2MiB"]).await;
    let mut requests = Vec::new();
    for _ in 0..50 {
        requests.push(proxy.hold(widget_of(300_000)).await);
    }
    webhook.wait_for_calls(50).await;
    assert!((1.0..=f64::from(2 << 20)).contains(&proxy.metric("buffered_bytes").await));
    gate.open();
    for request in requests {
        assert_eq!(request.await.unwrap().patch(), rename());
    }
    proxy.wait_for_metric("buffered_bytes", 0).await;
}

#[tokio::test]
async fn a_review_with_many_cuts_pays_for_its_copy_at_the_door() {
    let elements = |element: Value| Value::from_iter((0..1000).map(|_| element.clone()));
    let text = "x".repeat(1000);
    let review = widget(elements(json!({"a": 1, "b": text})));
    let gate = Gate::default();
    let webhook = gate.webhook();
    let proxy = Proxy::start(&webhook, &["--drop=/spec/*/a"]).await;
    let held = proxy.hold(review.clone()).await;
    webhook.wait_for_calls(1).await;
    assert_eq!(webhook.take_call().object()["spec"], elements(json!({"b": text})));
    assert_eq!(proxy.metric("buffered_bytes").await as usize, 3 * review.len());
    gate.open();
    assert_eq!(held.await.unwrap().patch(), rename());
}

#[tokio::test]
async fn depth_10_000_is_trimmed_and_patched() {
    // With the review, the request and the object around it.
    const DEPTH: usize = 10_000 - 3;
    let nested = |leaf| format!("{}{leaf}{}", r#"{"a":"#.repeat(DEPTH), "}".repeat(DEPTH));
    let path = format!("/spec{}", "/a".repeat(DEPTH));
    let at_the_bottom = json!([{"op": "replace", "path": path, "value": 2}]);
    let from_the_top = format!(r#"[{{"op":"replace","path":"/spec","value":{}}}]"#, nested(2));
    for patch in [at_the_bottom.to_string(), from_the_top] {
        let sent = patch.clone();
        let webhook = Webhook::new(move |call| call.patch(&sent));
        let proxy = Proxy::start(&webhook, &[]).await;
        let answered = proxy.review(&widget(nested(1))).await.patch_text().unwrap();
        assert!(!webhook.take_calls()[0].sees_managed_fields());
        assert!(answered.len() <= patch.len());
        let before = format!(r#"{{"spec":{}}}"#, nested(1));
        let after = hooktrim::internals::apply(before.into(), answered.into()).unwrap();
        assert!(after == format!(r#"{{"spec":{}}}"#, nested(2)));
    }
}

#[tokio::test]
async fn a_patch_that_doubles_the_object_again_and_again_is_left_to_the_server() {
    let copy = |n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{n}")});
    let bomb = Value::from_iter((0..60).map(copy));
    let sent = bomb.clone();
    let webhook = Webhook::new(move |call| call.patch(&sent));
    let proxy = Proxy::start(&webhook, &[]).await;
    assert_eq!(proxy.review(&widget(r#"{"a":1}"#)).await.patch(), bomb);
    assert_eq!(proxy.metric("resends_total").await, 1.0);
}

/// In process there is one thread for all sockets, so a diff done in place would hold it.
#[tokio::test]
async fn large_diffs_do_not_stall_small_requests() {
    let list = |step| Value::from_iter((0..20_011).map(|n| json!({"n": n * step % 20_011})));
    let shuffle = json!([{"op": "replace", "path": "/spec", "value": list(7919)}]).to_string();
    let large_reply_read = Gate::default();
    let read = large_reply_read.clone();
    let webhook = Webhook::down().accepting(move |mut stream, _| {
        let (shuffle, read) = (shuffle.clone(), read.clone());
        async move {
            let Some(call) = read_call(&mut stream).await else { return };
            let (encoding, body) = match call.body.len() > 100_000 {
                true => ("identity", call.patch_answer(shuffle).into_bytes()),
                false => ("gzip", gzip(call.patch_answer(rename()).as_bytes())),
            };
            let head = format!(
                "HTTP/1.0 200 OK\r\ncontent-encoding: {encoding}\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            stream.write_all(&[head.as_bytes(), &body].concat()).await.unwrap();
            read_until_closed(&mut stream).await;
            read.open();
        }
    });
    let proxy = Proxy::in_process(&webhook, &[]);
    let mut client = proxy.connect().await;
    let large = proxy.hold(widget(list(1))).await;
    patiently(large_reply_read.pass()).await;
    assert_eq!(client.review(&widget(1)).await.patch(), rename());
    assert_eq!(proxy.metric("request_duration_seconds_count path=/held").await, 0.0);
    assert!(large.await.unwrap().patch_text().is_some());
}

/// Row 36.
#[tokio::test]
async fn a_low_soft_limit_on_open_files_is_raised() {
    const REVIEWS: usize = 700;
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (gate, authority) = (Gate::default(), Authority::new());
    let (webhook, certs) = (gate.webhook(), Mount::new(&authority.issue("localhost").files()));
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"ulimit -Sn 1024 && exec "$0" "$@""#]).arg(hooktrim().get_program());
    let proxy = Proxy::start_by(limited, authority.pem(), certs, &webhook, &[]).await;

    let mut requests = Vec::new();
    for _ in 0..REVIEWS {
        requests.push(proxy.hold(pod()).await);
    }
    // Some wait their turn, but the descriptors in use are over the soft limit.
    webhook.wait_for_calls(500).await;
    assert_eq!(proxy.admin("/livez").await.status, 200);
    gate.open();
    for request in requests {
        assert_eq!(request.await.unwrap().patch(), rename());
    }
}
