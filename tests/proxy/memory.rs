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
async fn an_idle_sender_holds_nothing_by_declaring_a_length() {
    let backend = Webhook::new(|_| reply(204, ""));
    let flags = ["--memory-budget=4MiB"];
    for proxy in
        [Proxy::start(&backend, &flags).await, Proxy::before_function(&backend, &flags).await]
    {
        let mut idle = Vec::new();
        for _ in 0..10 {
            let mut stream = proxy.tls().await;
            let head = b"POST /?timeout=60s HTTP/1.1\r\ncontent-length: 2000000\r\n\r\n";
            stream.write_all(&[&head[..], &[b' '; 10_000]].concat()).await.unwrap();
            idle.push(stream);
        }
        proxy.wait_for_metric("buffered_bytes", 10 * 10_000).await;
        proxy.review(&widget_of(1_500_000)).await;
        assert!(!backend.take_calls()[0].sees_managed_fields());
    }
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
    for _ in 0..20 {
        assert_eq!(patiently(send(widget_of(50_000))).await.unwrap().status(), 200);
    }
    assert!(large.try_join_next().is_none());
    gate.open();
    for response in patiently(large.join_all()).await {
        assert_eq!(response.unwrap().status(), 200);
    }
}

#[tokio::test]
async fn with_no_room_for_what_trimming_takes_the_review_is_shown_whole() {
    let review = widget(Value::from_iter((0..20_000).map(|_| json!({"a": 1, "b": 2}))));
    let held_by = async |budget: usize| {
        let gate = Gate::default();
        let webhook = gate.webhook();
        let flags = [&format!("--memory-budget={budget}"), "--drop=/spec/*/a", "--no-resend"];
        let proxy = Proxy::start(&webhook, &flags).await;
        // On a pooled connection the trimmed copy is kept until the reply, for a retry.
        proxy.review(&widget(1)).await;
        webhook.take_call();
        let answer = proxy.hold(review.clone()).await;
        webhook.wait_for_calls(1).await;
        let held = proxy.metric("buffered_bytes").await as usize;
        gate.open();
        assert_eq!(answer.await.unwrap().patch(), rename());
        let is_whole = webhook.take_call().body == review;
        assert_eq!(proxy.metric("passthrough_total reason=memory_budget").await == 1.0, is_whole);
        proxy.wait_for_metric("buffered_bytes", 0).await;
        (held, is_whole)
    };
    let (all, is_whole) = held_by(64 << 20).await;
    assert!(all > 2 * review.len() && !is_whole);
    // Room for the body alone, and then for all but the trimmed copy.
    for room in [review.len(), all - 1000] {
        let (held, is_whole) = held_by(room * 8 / 7 + 8).await;
        assert!(held <= room && is_whole);
    }
}

#[tokio::test]
async fn the_trees_that_a_mutator_opens_count_against_the_budget() {
    let (opened, gate) = (Gate::default(), Gate::default());
    let gates = (opened.clone(), gate.clone());
    let mutator = move |request: hooktrim::Request| {
        let (opened, gate) = gates.clone();
        async move {
            assert_eq!(request.object.as_ref().unwrap().len("/spec")?, 100_001);
            opened.open();
            gate.pass().await;
            Ok(request.allow())
        }
    };
    let proxy = Proxy::with_mutators(|webhook| webhook.route("/held", mutator));
    let review = widget(format!("[{}1]", "1,".repeat(100_000)));
    let answer = proxy.hold(review.clone()).await;
    patiently(opened.pass()).await;
    assert!(proxy.metric("buffered_bytes").await as usize > 10 * review.len());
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
