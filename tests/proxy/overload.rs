//! `--max-concurrency`, over real sockets. The queue's decisions are tested beside it.

use crate::support::*;

const ONE: &str = "--max-concurrency=1";

/// A pod of `length` bytes or more, in this namespace.
fn pod_in(namespace: &str, length: usize) -> Bytes {
    let mut text = String::from_utf8(pod().into()).unwrap();
    let own = parse(&pod())["request"]["namespace"].to_string();
    text = text.replace(&format!(r#""namespace":{own}"#), &format!(r#""namespace":"{namespace}""#));
    (text + &" ".repeat(length)).into()
}

#[tokio::test]
async fn namespaces_take_turns_whether_their_reviews_are_held_or_stream() {
    for (length, streamed) in [(0, 0.0), (2 << 20, 6.0)] {
        let gate = Gate::default();
        let webhook = gate.webhook();
        let proxy = Proxy::start(&webhook, &[ONE, "--memory-budget=1MiB"]).await;
        let mut answers = Vec::new();
        for (waiting, namespace) in (0..).zip(["job", "job", "job", "job", "other", "other"]) {
            answers.push(proxy.hold(pod_in(namespace, length)).await);
            proxy.wait_for_metric("calls_in_flight", 1).await;
            proxy.wait_for_metric("queue_length", waiting).await;
        }
        assert_eq!(proxy.metric("concurrency_limit").await, 1.0);
        gate.open();
        for answer in answers {
            assert_eq!(answer.await.unwrap().patch(), rename());
        }
        let order = Vec::from_iter(
            webhook.take_calls().iter().map(|call| call.request()["namespace"].take()),
        );
        assert_eq!(order, ["job", "job", "other", "job", "other", "job"]);
        assert_eq!(proxy.metric("passthrough_total").await, streamed);
        assert_eq!(proxy.metric("queue_wait_seconds_count").await, 6.0);
    }
}

#[tokio::test]
async fn a_call_keeps_its_place_when_its_caller_leaves_and_one_that_waits_is_never_sent() {
    let gate = Gate::default();
    let webhook = gate.webhook();
    let proxy = Proxy::start(&webhook, &[ONE]).await;
    let sent = proxy.hold(pod()).await;
    webhook.wait_for_calls(1).await;
    sent.abort();
    proxy.wait_for_metric("request_duration_seconds_count outcome=cancelled", 1).await;

    let waiting = proxy.hold(pod()).await;
    proxy.wait_for_metric("queue_length", 1).await;
    waiting.abort();
    proxy.wait_for_metric("queue_given_up_total reason=caller_left", 1).await;
    proxy.post("/?timeout=1s", pod()).await.assert_fault(504, "overloaded");
    assert_eq!(proxy.metric("queue_given_up_total reason=deadline").await, 1.0);
    assert!(proxy.metric("queue_wait_seconds_sum").await > 0.9);

    gate.open();
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
    assert_eq!(webhook.take_calls().len(), 2);
}

#[tokio::test]
async fn reused_answers_probes_and_other_traffic_do_not_wait() {
    let gate = Gate::default();
    let webhook = gate.webhook();
    let proxy = Proxy::start(&webhook, &[ONE, "--reuse=60s"]).await;
    let pods = burst("job-mutating");
    for pod in &pods[..3] {
        proxy.review(pod).await;
    }
    let _held = proxy.hold(pod()).await;
    webhook.wait_for_calls(4).await;
    assert_eq!(proxy.review(&pods[3]).await.patch(), rename());
    assert_eq!(proxy.post("/convert", r#"{"kind":"ConversionReview"}"#).await.status, 200);
    assert_eq!(proxy.admin("/readyz").await.status, 200);
}

#[tokio::test]
async fn a_resend_keeps_its_place() {
    let gate = Gate::default();
    let held = gate.clone();
    let webhook = Webhook::down().answering(move |call| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            call.patch(json!([{"op": "remove", "path": "/metadata/managedFields"}]))
        }
    });
    let proxy = Proxy::start(&webhook, &[ONE]).await;
    let answers = [proxy.hold(pod()).await, proxy.hold(pod()).await];
    proxy.wait_for_metric("queue_length", 1).await;
    gate.open();
    for answer in answers {
        answer.await.unwrap();
    }
    let views = Vec::from_iter(webhook.take_calls().iter().map(Call::sees_managed_fields));
    assert_eq!(views, [false, true, false, true]);
}

#[tokio::test]
async fn a_drain_does_not_wait_for_a_call_whose_caller_has_left() {
    let webhook = Gate::default().webhook();
    let mut proxy = Proxy::start(&webhook, &["--drain-delay=0s"]).await;
    let mut client = proxy.connect().await;
    // It would keep its place for twice this time, which is as long as `exit` waits.
    let sent =
        tokio::spawn(async move { client.send(post("/held?timeout=60s", whole(pod()))).await });
    webhook.wait_for_calls(1).await;
    sent.abort();
    proxy.wait_for_metric("connections", 0).await;
    proxy.signal("TERM");
    let (status, log) = proxy.exit().await;
    assert!(status.success() && !log.contains("did not finish"), "{log}");
}

#[tokio::test]
async fn a_function_is_limited_too_and_nothing_is_while_observing() {
    let gate = Gate::default();
    let held = gate.clone();
    let backend = Webhook::down().answering(move |_| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            reply(204, "")
        }
    });
    let limited = Proxy::before_function(&backend, &[ONE]).await;
    let observing = Proxy::start(&backend, &[ONE, "--observe"]).await;
    let mut answers = Vec::new();
    for proxy in [&limited, &limited, &observing, &observing] {
        answers.push(proxy.hold(pod()).await);
    }
    backend.wait_for_calls(3).await;
    limited.wait_for_metric("queue_length", 1).await;
    gate.open();
    for answer in answers {
        assert!(answer.await.unwrap().status < 300);
    }
}
