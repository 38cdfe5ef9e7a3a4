//! What counts against the memory budget, and who waits for it.

use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;

use crate::support::*;

/// A function that allows, and keeps large objects at `gate`.
fn function_behind(gate: &Gate) -> Webhook {
    let gate = gate.clone();
    Webhook::down().answering(move |call| {
        let gate = gate.clone();
        async move {
            if call.body.len() > 100_000 {
                gate.pass().await;
            }
            reply(204, "")
        }
    })
}

#[tokio::test]
async fn a_sender_that_stalls_gives_its_share_back_and_loses_nothing() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::in_process(&webhook, &[]);
    let (mut stream, review) = (proxy.tls().await, widget_of(2_000_000));
    let head = b"POST /?timeout=60s HTTP/1.1\r\ncontent-length: 2000000\r\n\r\n";
    stream.write_all(&[&head[..], &review[..10_000]].concat()).await.unwrap();
    proxy.wait_for_metric("buffered_bytes", 2_000_000).await;
    skip_seconds(6).await;
    proxy.wait_for_metric("passthrough_total reason=stalled", 1).await;
    assert!(proxy.metric("buffered_bytes").await <= 10_000.0);

    stream.write_all(&review[10_000..]).await.unwrap();
    assert!(read_head(&mut stream).await.unwrap().starts_with("HTTP/1.1 200"));
    assert!(webhook.take_call().body == review);
}

#[tokio::test]
async fn interleaved_slow_bodies_all_finish() {
    let function = Webhook::new(|_| reply(204, ""));
    // Each is more than half of the room, and together they are five times it.
    let proxy = Proxy::before_function(&function, &["--memory-budget=2MiB"]).await;
    let mut senders = JoinSet::new();
    for _ in 0..8 {
        let (mut stream, review) = (proxy.tls().await, widget_of(700_000));
        senders.spawn(async move {
            let head = b"POST /?timeout=60s HTTP/1.1\r\ncontent-length: 700000\r\n\r\n";
            for chunk in [&head[..]].into_iter().chain(review.chunks(20_000)) {
                stream.write_all(chunk).await.unwrap();
                stream.flush().await.unwrap();
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            }
            read_head(&mut stream).await.unwrap()
        });
    }
    for head in patiently(senders.join_all()).await {
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
    }
    proxy.wait_for_metric("buffered_bytes", 0).await;
}

#[tokio::test]
async fn answers_of_a_function_that_are_larger_than_their_reviews_wait_for_each_other() {
    let gate = Gate::default();
    let held = gate.clone();
    let function = Webhook::down().answering(move |call| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            reply(200, [&call.body[..], &[b' '; 1_500_000]].concat())
        }
    });
    let proxy = Proxy::before_function(&function, &["--memory-budget=4MiB"]).await;
    let mut answers = Vec::new();
    for _ in 0..12 {
        answers.push(proxy.hold(widget_of(150_000)).await);
    }
    function.wait_for_calls(12).await;
    gate.open();
    for answer in answers {
        assert_eq!(answer.await.unwrap().patch(), Value::Null);
    }
}

#[tokio::test]
async fn http2_streams_that_wait_for_budget_do_not_stall_their_connection() {
    let gate = Gate::default();
    let function = function_behind(&gate);
    let proxy = Proxy::before_function(&function, &["--memory-budget=8MiB"]).await;
    let sender = proxy.connect_http2().await;
    let send = |review| {
        let request = http::Request::post("https://localhost/?timeout=60s").body(whole(review));
        sender.clone().send_request(request.unwrap())
    };
    let mut large = JoinSet::new();
    for _ in 0..12 {
        large.spawn(send(widget_of(3 << 20)));
    }
    function.wait_for_calls(1).await;
    assert!(large.try_join_next().is_none());
    gate.open();
    for response in patiently(large.join_all()).await {
        assert_eq!(response.unwrap().status(), 200);
    }
}

#[tokio::test]
async fn a_review_whose_hidden_fields_take_more_to_list_than_its_share_is_shown_whole() {
    let review = widget(Value::from_iter((0..20_000).map(|_| json!({"a": 1}))));
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &["--drop=/spec/*/a", "--no-resend"]).await;
    assert_eq!(proxy.review(&review).await.patch(), rename());
    assert!(webhook.take_call().body == review);
    assert_eq!(proxy.metric("passthrough_total reason=memory_budget").await, 1.0);
    proxy.wait_for_metric("buffered_bytes", 0).await;
}

#[tokio::test]
async fn a_mutators_review_takes_a_share_for_its_trees_too() {
    let gate = Gate::default();
    let held = gate.clone();
    let mutator = move |request: hooktrim::Request| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            Ok(request.allow())
        }
    };
    let proxy = Proxy::with_mutators(|webhook| webhook.route("/held", mutator));
    let answer = proxy.hold(widget_of(200_000)).await;
    proxy.wait_for_metric("buffered_bytes", 600_000).await;
    gate.open();
    assert_eq!(answer.await.unwrap().patch(), Value::Null);
    proxy.wait_for_metric("buffered_bytes", 0).await;
}

#[tokio::test]
async fn an_answer_that_is_too_costly_to_diff_replaces_the_top_level_field() {
    let list = |last| format!("[{}{last}]", "1,".repeat(1_500_000));
    let function =
        Webhook::new(|call| reply(200, str::from_utf8(&call.body).unwrap().replace(",2]", ",3]")));
    let proxy = Proxy::before_function(&function, &[]).await;
    let patch = proxy.review(&widget(list(2))).await.patch_text().unwrap();
    let expected = format!(r#"[{{"op":"replace","path":"/spec","value":{}}}]"#, list(3));
    assert!(patch == expected.as_bytes());
    assert_eq!(proxy.metric("resends_total reason=too_costly").await, 1.0);
}
