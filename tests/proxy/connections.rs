//! How long a client's connection lives, and what it may speak.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::support::*;

#[tokio::test]
async fn an_idle_connection_outlives_the_servers_90_seconds_but_not_for_ever() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::in_process(&webhook, &[]);
    let mut client = proxy.connect().await;
    for silence in [0, 3, 35, 89, 100] {
        skip_seconds(silence).await;
        assert_eq!(client.review(&pod()).await.patch(), rename(), "after {silence} s");
    }
    skip_seconds(125).await;
    eventually("the close", async || client.is_closed()).await;
}

#[tokio::test]
async fn an_old_connection_is_asked_to_close_and_is_never_just_closed() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::in_process(&webhook, &[]);
    let mut client = proxy.connect().await;
    // Five minutes, give or take a tenth.
    for (silence, is_old) in [(0, false), (80, false), (80, false), (80, false), (100, true)] {
        skip_seconds(silence).await;
        let answer = client.review(&pod()).await;
        assert_eq!((answer.patch(), answer.asks_to_close()), (rename(), is_old));
    }
}

#[tokio::test]
async fn a_handshake_or_a_head_that_never_ends_is_cut_off() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::in_process(&webhook, &[]);
    let mut shy = TcpStream::connect(proxy.address).await.unwrap();
    let mut slow = proxy.tls().await;
    slow.write_all(b"POST / HTTP/1.1\r\nx: ").await.unwrap();
    proxy.wait_for_metric("connections", 2).await;

    skip_seconds(11).await;
    assert_eq!(read_until_closed(&mut shy).await, b"");
    proxy.wait_for_metric("connections", 1).await;
    assert_eq!(proxy.metric("handshake_failures_total").await, 1.0);

    slow.write_all(b"more").await.unwrap();
    skip_seconds(115).await;
    assert_eq!(proxy.metric("connections").await, 0.0);
}

#[tokio::test]
async fn a_body_that_never_ends_meets_the_deadline_and_frees_its_memory() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::in_process(&webhook, &[]);
    let mut slow = proxy.tls().await;
    slow.write_all(b"POST / HTTP/1.1\r\ncontent-length: 1048576\r\n\r\n{").await.unwrap();
    proxy.wait_for_metric("buffered_bytes", 1 << 20).await;
    skip_seconds(30).await;
    assert!(read_head(&mut slow).await.unwrap().starts_with("HTTP/1.1 504"));
    proxy.wait_for_metric("buffered_bytes", 0).await;
    skip_seconds(6).await;
    assert_eq!(proxy.metric("connections").await, 0.0);
    assert!(webhook.take_calls().is_empty());
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off() {
    let webhook = Webhook::new(|_| reply(200, vec![0; 64 << 20]));
    let proxy = Proxy::in_process(&webhook, &[]);
    let mut deaf = proxy.tls().await;
    deaf.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    read_head(&mut deaf).await.unwrap();
    eventually("the close", async || {
        skip_seconds(10).await;
        proxy.metric("connections").await == 0.0
    })
    .await;
    assert!(read_until_closed(&mut deaf).await.len() < 64 << 20);
}

/// Row 48, but for the memory, which `bench/memory.py` measures.
#[tokio::test]
async fn reviews_that_wait_on_a_stalled_webhook_are_all_answered_when_it_goes_on() {
    const REVIEWS: u32 = 1500;
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (gate, review) = (Gate::default(), corpus("pod-create-200k"));
    let webhook = gate.webhook();
    let proxy = Proxy::start(&webhook, &["--managed-fields=keep"]).await;
    let mut held = Vec::new();
    for _ in 0..REVIEWS {
        held.push(proxy.hold(review.clone()).await);
    }
    eventually("all to wait", async || {
        proxy.metric("queue_length").await + proxy.metric("calls_in_flight").await
            == f64::from(REVIEWS)
    })
    .await;
    assert_eq!(proxy.admin("/readyz").await.text(), "ok\n");
    gate.open();
    for answer in held {
        assert_eq!(answer.await.unwrap().patch(), rename());
        assert!(webhook.take_calls().iter().all(|call| call.body == review));
    }
}

#[tokio::test]
async fn past_64_connections_one_that_has_carried_a_large_review_is_asked_to_close() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &[]).await;
    let mut clients = Vec::new();
    for _ in 0..65 {
        clients.push(proxy.connect().await);
    }
    let large = corpus("pod-create-200k");
    for (client, review, closes) in [(63, &large, false), (64, &pod(), false), (64, &large, true)] {
        let mut request = post("/", whole(review.clone()));
        // A head may be as long as on any other connection.
        request.headers_mut().insert("x-long", "x".repeat(40_000).parse().unwrap());
        let answer = clients[client].send(request).await;
        assert_eq!((answer.patch(), answer.asks_to_close()), (rename(), closes));
    }
}

#[tokio::test]
async fn http2_carries_large_reviews_side_by_side() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &[]).await;
    let sender = proxy.connect_http2().await;
    let mut requests = JoinSet::new();
    for review in [pod(), corpus("catalog-apply-700k"), widget_of(9 << 20), pod()] {
        let request = http::Request::post("https://hook.ns.svc/a?timeout=60s").body(whole(review));
        requests.spawn(sender.clone().send_request(request.unwrap()));
    }
    for response in patiently(requests.join_all()).await {
        assert_eq!(Answer::read(response.unwrap()).await.unwrap().patch(), rename());
    }
    for call in webhook.take_calls() {
        assert!(!call.sees_managed_fields());
        assert_eq!(call.head.uri, "/a?timeout=60s");
        assert_eq!(call.head.headers["host"], "hook.ns.svc");
    }
}

#[tokio::test]
async fn an_old_http2_connection_finishes_its_requests_and_closes() {
    let gate = Gate::default();
    let webhook = gate.webhook();
    let proxy = Proxy::in_process(&webhook, &["--max-connection-age=20s"]);
    let mut sender = proxy.connect_http2().await;
    let request = http::Request::post("https://localhost/held?timeout=60s").body(whole(pod()));
    let response = sender.send_request(request.unwrap());
    webhook.wait_for_calls(1).await;
    skip_seconds(23).await;
    gate.open();
    assert_eq!(Answer::read(response.await.unwrap()).await.unwrap().patch(), rename());
    eventually("the close", async || sender.is_closed()).await;
}

#[tokio::test]
async fn http1_is_preferred_and_neither_alpn_nor_sni_nor_tls_1_3_is_needed() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &[]).await;
    let mut both = client_config(&proxy.ca, None);
    both.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let stream = handshake(proxy.address, both).await.unwrap();
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"http/1.1"[..]));

    let mut bare = client_config_for(&[&rustls::version::TLS12], &proxy.ca, None);
    bare.enable_sni = false;
    let mut client = Client::over(handshake(proxy.address, bare).await.unwrap()).await;
    assert_eq!(client.review(&pod()).await.patch(), rename());
}

#[tokio::test]
async fn bytes_may_arrive_in_any_pieces() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &[]).await;
    // A relay that cuts the stream with no regard for TLS records.
    let address = proxy.address;
    let relay = Webhook::down().accepting(move |client, seed| async move {
        let server = TcpStream::connect(address).await.unwrap();
        server.set_nodelay(true).unwrap();
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
            (client.into_split(), server.into_split());
        tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });
        let (mut random, mut piece) = (fastrand::Rng::with_seed(seed as u64), vec![0; 1 << 16]);
        loop {
            let most = 1 << random.usize(..=16);
            let Ok(length @ 1..) = from_client.read(&mut piece[..most]).await else { return };
            to_server.write_all(&piece[..length]).await.unwrap();
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    });
    for version in [&rustls::version::TLS13, &rustls::version::TLS12] {
        let config = client_config_for(&[version], &proxy.ca, None);
        let mut client = Client::over(handshake(relay.address, config).await.unwrap()).await;
        for review in [pod(), corpus("pod-create-200k"), pod()] {
            assert_eq!(client.review(&review).await.patch(), rename());
        }
    }
}

#[tokio::test]
async fn pipelined_requests_and_expect_continue_work() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &[]).await;
    let review = pod();
    let head =
        |extra| format!("POST / HTTP/1.1\r\ncontent-length: {}\r\n{extra}\r\n", review.len());
    let mut stream = proxy.tls().await;
    stream.write_all(head("expect: 100-continue\r\n").as_bytes()).await.unwrap();
    assert!(read_head(&mut stream).await.unwrap().starts_with("HTTP/1.1 100"));
    let rest = [&review[..], head("connection: close\r\n").as_bytes(), &review].concat();
    stream.write_all(&rest).await.unwrap();
    stream.flush().await.unwrap();
    let replies = String::from_utf8(read_until_closed(&mut stream).await).unwrap();
    assert_eq!(replies.matches("HTTP/1.1 200").count(), 2, "{replies}");
}

#[tokio::test]
async fn a_client_that_speaks_neither_tls_nor_http_harms_no_other() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &[]).await;
    let mut plain = TcpStream::connect(proxy.address).await.unwrap();
    plain.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    read_until_closed(&mut plain).await;
    proxy.wait_for_log("TLS handshake failed").await;

    let two_lengths = "POST / HTTP/1.1\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\n";
    let bad_chunk = "POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n";
    for garbage in ["\0\0\0\r\n\r\n", two_lengths, bad_chunk] {
        let mut stream = proxy.tls().await;
        stream.write_all(garbage.as_bytes()).await.unwrap();
        assert!(read_head(&mut stream).await.unwrap().starts_with("HTTP/1.1 400"), "{garbage}");
    }
    let mut stream = proxy.tls().await;
    let crowded = format!("GET / HTTP/1.1\r\n{}\r\n", "x: y\r\n".repeat(101));
    stream.write_all(crowded.as_bytes()).await.unwrap();
    assert!(read_head(&mut stream).await.unwrap().starts_with("HTTP/1.1 431"));

    assert_eq!(proxy.review(&pod()).await.patch(), rename());
    webhook.take_call();
}
