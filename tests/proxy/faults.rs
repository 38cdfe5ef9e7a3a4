//! Whatever the webhook does, no verdict is invented and no hidden field is lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use http::Response;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
async fn down() {
    let webhook = Webhook::down();
    let proxy = Proxy::start(&webhook, &[]).await;
    let mut client = proxy.connect().await;
    for review in [pod(), corpus("pod-create-1m"), "not a review".into()] {
        client.review(&review).await.assert_fault(502, "cannot connect to the upstream");
    }
    proxy.wait_for_metric("request_duration_seconds_count outcome=failed", 3).await;
}

#[tokio::test]
async fn slow_is_a_504_at_the_deadline_and_counted() {
    let (webhook, _, hung_up) = silent_webhook();
    let proxy = Proxy::start(&webhook, &[]).await;
    let start = Instant::now();
    proxy.post("/mutate?timeout=1s", pod()).await.assert_fault(504, "deadline");
    assert!((1..30).contains(&start.elapsed().as_secs()));
    patiently(hung_up.pass()).await;
    proxy.wait_for_metric("request_duration_seconds_count outcome=timeout", 1).await;
    assert!(proxy.metric("request_duration_seconds_sum outcome=timeout").await >= 1.0);
}

#[tokio::test]
async fn without_a_queue_a_client_that_leaves_cancels_the_call() {
    let (webhook, called, hung_up) = silent_webhook();
    let proxy = Proxy::start(&webhook, &["--max-concurrency=off"]).await;
    let waiting = proxy.hold(pod()).await;
    patiently(called.pass()).await;
    waiting.abort();
    proxy.wait_for_metric("request_duration_seconds_count outcome=cancelled kind=Pod", 1).await;
    patiently(hung_up.pass()).await;
    proxy.wait_for_metric("buffered_bytes", 0).await;
}

#[tokio::test]
async fn a_reply_that_stalls_halfway_meets_the_deadline() {
    let webhook = Webhook::down().accepting(async |mut stream, _| {
        let Some(call) = read_call(&mut stream).await else { return };
        let _ = stream.write_all(&http_reply(&call.careless_answer())[..100]).await;
        read_until_closed(&mut stream).await;
    });
    let proxy = Proxy::start(&webhook, &[]).await;
    proxy.post("/?timeout=1s", pod()).await.assert_fault(504, "deadline");
}

#[tokio::test]
async fn a_streamed_reply_is_counted_by_how_it_ends() {
    for (stalls, outcome) in [(true, "timeout"), (false, "failed")] {
        let webhook = Webhook::down().accepting(move |mut stream, _| async move {
            let Some(call) = read_call(&mut stream).await else { return };
            let _ = stream.write_all(&http_reply(&call.careless_answer())[..100]).await;
            if stalls {
                read_until_closed(&mut stream).await;
            }
        });
        let proxy = Proxy::start(&webhook, &["--memory-budget=100"]).await;
        let target = if stalls { "/?timeout=1s" } else { "/" };
        let _cut_short = proxy.connect().await.try_send(post(target, whole(pod()))).await;
        proxy
            .wait_for_metric(&format!("request_duration_seconds_count outcome={outcome}"), 1)
            .await;
        assert_eq!(proxy.metric("request_duration_seconds_count").await, 1.0);
        proxy.wait_for_log("no verdict").await;
    }
}

#[tokio::test]
async fn an_error_that_breaks_off_is_a_502() {
    let webhook = Webhook::down().accepting(async |mut stream, _| {
        read_call(&mut stream).await;
        let _ = stream.write_all(b"HTTP/1.1 500 Oops\r\ncontent-length: 9\r\n\r\nab").await;
    });
    Proxy::start(&webhook, &[]).await.review(&pod()).await.assert_fault(502, "broke off");
}

#[tokio::test]
async fn a_client_that_leaves_while_it_streams_through_is_no_fault_of_the_webhook() {
    let webhook =
        Webhook::down().accepting(async |mut stream, _| _ = read_until_closed(&mut stream).await);
    let proxy = Proxy::start(&webhook, &["--memory-budget=100"]).await;
    let mut client = proxy.tls().await;
    client.write_all(b"POST / HTTP/1.1\r\ncontent-length: 300000\r\n\r\n{").await.unwrap();
    proxy.wait_for_metric("passthrough_total reason=memory_budget", 1).await;
    drop(client);
    proxy.wait_for_metric("request_duration_seconds_count outcome=cancelled", 1).await;
}

#[tokio::test]
async fn a_reset_or_a_close_anywhere_in_the_reply_is_a_502_and_is_not_retried() {
    for (sent, abruptly) in [5, 30, 100].into_iter().flat_map(|n| [(n, true), (n, false)]) {
        let calls = Arc::new(AtomicUsize::new(0));
        let count = calls.clone();
        let webhook = Webhook::down().accepting(move |mut stream, _| {
            let count = count.clone();
            async move {
                while let Some(call) = read_call(&mut stream).await {
                    let reply = http_reply(&call.careless_answer());
                    if count.fetch_add(1, Ordering::SeqCst) == 0 {
                        stream.write_all(&reply).await.unwrap();
                        continue;
                    }
                    stream.write_all(&reply[..sent]).await.unwrap();
                    return close(stream, abruptly);
                }
            }
        });
        let proxy = Proxy::start(&webhook, &[]).await;
        assert_eq!(proxy.review(&pod()).await.patch(), rename());
        proxy.review(&pod()).await.assert_fault(502, "the upstream");
        assert_eq!(calls.load(Ordering::SeqCst), 2, "after {sent} bytes");
    }
}

#[tokio::test]
async fn what_is_not_http_is_a_502() {
    let switch = "HTTP/1.1 101 Switching Protocols\r\nupgrade: x\r\nconnection: upgrade\r\n\r\n";
    let bad_chunk = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n";
    let long_head = format!("HTTP/1.1 200 OK\r\nx: {}\r\n\r\n", "x".repeat(1 << 20));
    for garbage in ["", "\x16\x03\x01garbage\r\n\r\n", switch, bad_chunk, long_head.leak()] {
        let webhook = Webhook::down().accepting(move |mut stream, _| async move {
            read_call(&mut stream).await;
            let _ = stream.write_all(garbage.as_bytes()).await;
        });
        Proxy::start(&webhook, &[]).await.review(&pod()).await.assert_fault(502, "the upstream");
    }
}

#[tokio::test]
async fn an_unreadable_reply_is_asked_again_and_the_second_is_relayed() {
    // The API server does read YAML, so this one would be applied.
    const YAML: &str = "response: {allowed: true, patchType: JSONPatch, patch: W10=}";
    for garbage in ["", "<html>", "{\"response\":", r#"{"response":{"patch":"?"}}"#, YAML] {
        let webhook = Webhook::new(move |call| {
            let view = if call.sees_managed_fields() { "original" } else { "trimmed" };
            with_header(reply(200, garbage), "x-view", view)
        });
        let proxy = Proxy::start(&webhook, &[]).await;
        let answer = proxy.review(&pod()).await;
        assert_eq!((answer.status, answer.text()), (200, garbage));
        assert_eq!(answer.headers["x-view"], "original");
        let calls = webhook.take_calls();
        assert!(calls.len() == 2 && calls[1].body == pod());
        assert_eq!(proxy.metric("resends_total reason=unreadable_reply").await, 1.0);

        assert_eq!(proxy.review(&corpus("pod-exec-connect")).await.text(), garbage);
        assert_eq!(webhook.take_calls().len(), 1, "nothing was hidden, so once is enough");
    }
}

#[tokio::test]
async fn no_resend_answers_502_instead() {
    let webhook = Webhook::new(|call| {
        call.patch(json!([{"op": "remove", "path": "/metadata/managedFields"}]))
    });
    let proxy = Proxy::start(&webhook, &["--no-resend"]).await;
    proxy.review(&pod()).await.assert_fault(502, "resending is turned off");
    webhook.take_call();
}

#[tokio::test]
async fn a_gzipped_reply_is_rewritten_too() {
    for padding in [0, 1 << 20] {
        let webhook = Webhook::new(move |call| {
            let text = call.careless_answer() + &" ".repeat(padding);
            with_header(reply(200, gzip(text.as_bytes())), "content-encoding", "gzip")
        });
        let answer = Proxy::start(&webhook, &[]).await.review(&pod()).await;
        assert_eq!(answer.patch(), rename());
        assert!(!answer.headers.contains_key("content-encoding"));
        webhook.take_call();
    }
}

#[tokio::test]
async fn gzip_that_is_damaged_or_grows_past_the_limit_is_left_to_the_server() {
    let bomb = gzip(&vec![b' '; 2 << 20]);
    for (packed, reason) in [(bomb[..500].to_vec(), "unreadable_reply"), (bomb, "reply_too_large")]
    {
        let sent = packed.clone();
        let webhook = Webhook::new(move |_| {
            with_header(reply(200, sent.clone()), "content-encoding", "gzip")
        });
        let proxy = Proxy::start(&webhook, &["--max-body=1MiB"]).await;
        let answer = proxy.review(&pod()).await;
        assert!(answer.body == packed && answer.headers["content-encoding"] == "gzip");
        assert_eq!(webhook.take_calls()[1].body, pod());
        assert_eq!(proxy.metric(&format!("resends_total reason={reason}")).await, 1.0);
    }
}

#[tokio::test]
async fn a_redirect_is_relayed_and_not_followed() {
    let webhook = Webhook::new(|_| with_header(reply(307, ""), "location", "/elsewhere"));
    let answer = Proxy::start(&webhook, &[]).await.review(&pod()).await;
    assert!(answer.status == 307 && answer.headers["location"] == "/elsewhere");
    webhook.take_call();
}

#[tokio::test]
async fn a_reply_that_the_server_will_refuse_is_not_repaired() {
    for (right, wrong) in [
        ("u-1", "u-2"),
        (r#""patchType":"JSONPatch","#, ""),
        ("JSONPatch", "MergePatch"),
        ("AdmissionReview", "Status"),
    ] {
        let spoil = move |call: &Call| call.careless_answer().replace(right, wrong);
        let webhook = Webhook::new(move |call| reply(200, spoil(call)));
        let answer = Proxy::start(&webhook, &[]).await.review(&widget(1)).await;
        assert_eq!(answer.text(), spoil(&webhook.take_call()));
    }
}

#[tokio::test]
async fn an_endless_reply_to_a_trimmed_review_is_never_relayed() {
    let webhook = Webhook::new(|call| match call.sees_managed_fields() {
        true => call.patch(rename()),
        false => endless(call.careless_answer()),
    });
    for (limit, reason) in
        [("--max-body=1MiB", "reply_too_large"), ("--memory-budget=1MiB", "memory_budget")]
    {
        let proxy = Proxy::start(&webhook, &[limit]).await;
        assert_eq!(proxy.review(&pod()).await.patch(), rename());
        assert_eq!(proxy.metric(&format!("resends_total reason={reason}")).await, 1.0);
        proxy.wait_for_metric("buffered_bytes", 0).await;
    }
}

#[tokio::test]
async fn a_second_endless_reply_is_cut_off_at_the_deadline() {
    let webhook = Webhook::new(|call| endless(call.careless_answer()));
    let proxy = Proxy::in_process(&webhook, &["--max-body=64KiB"]);
    let reply = proxy.connect().await.begin(post("/?timeout=60s", whole(pod()))).await.unwrap();
    assert_eq!(webhook.take_calls()[1].body, pod());
    let (answer, ()) = tokio::join!(Answer::read(reply), skip_seconds(60));
    assert!(answer.is_err());
}

#[tokio::test]
async fn an_early_refusal_is_relayed_though_the_body_was_not_read() {
    let webhook = Webhook::down().accepting(async |mut stream, _| {
        read_head(&mut stream).await.unwrap();
        let refusal = "HTTP/1.1 413 Too Large\r\ncontent-length: 3\r\nconnection: close\r\n\r\nbig";
        stream.write_all(refusal.as_bytes()).await.unwrap();
    });
    let proxy = Proxy::start(&webhook, &[]).await;
    let answer = proxy.review(&widget_of(16 << 20)).await;
    assert_eq!((answer.status, answer.text()), (413, "big"));
}

#[tokio::test]
async fn a_reply_may_end_with_its_connection() {
    let webhook = Webhook::down().accepting(async |mut stream, _| {
        let answer = read_call(&mut stream).await.unwrap().careless_answer();
        stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{answer}").as_bytes()).await.unwrap();
    });
    let proxy = Proxy::start(&webhook, &["--no-resend"]).await;
    let mut client = proxy.connect().await;
    for _ in 0..2 {
        assert_eq!(client.review(&pod()).await.patch(), rename());
    }
}

#[tokio::test]
async fn a_surplus_reply_is_never_taken_for_the_next_requests() {
    let webhook = Webhook::down().accepting(async |mut stream, _| {
        while let Some(call) = read_call(&mut stream).await {
            let replies = [http_reply(&call.careless_answer()), http_reply("surplus")];
            stream.write_all(&replies.concat()).await.unwrap();
        }
    });
    let proxy = Proxy::start(&webhook, &["--no-resend"]).await;
    for _ in 0..2 {
        assert_eq!(proxy.review(&pod()).await.patch(), rename());
    }
}

#[tokio::test]
async fn a_stale_pooled_connection_is_retried_once_on_a_fresh_one() {
    for abruptly in [true, false] {
        let webhook = answers_once_a_connection(abruptly, usize::MAX);
        let proxy = Proxy::start(&webhook, &[]).await;
        for _ in 0..3 {
            assert_eq!(proxy.review(&pod()).await.patch(), rename());
        }

        let webhook = answers_once_a_connection(abruptly, 1);
        let proxy = Proxy::start(&webhook, &[]).await;
        assert_eq!(proxy.review(&pod()).await.patch(), rename());
        proxy.review(&pod()).await.assert_fault(502, "no HTTP reply");
    }
}

#[tokio::test]
async fn what_is_not_a_review_never_reaches_the_webhook_twice() {
    let webhook = answers_once_a_connection(false, usize::MAX);
    let proxy = Proxy::start(&webhook, &[]).await;
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
    // A second try would get a new connection, and so an answer.
    let conversion = str::from_utf8(&pod()).unwrap().replace("AdmissionReview", "ConversionReview");
    proxy.post("/convert", conversion).await.assert_fault(502, "no HTTP reply");
}

#[tokio::test]
async fn no_resend_forbids_that_retry() {
    let webhook = answers_once_a_connection(false, usize::MAX);
    let proxy = Proxy::start(&webhook, &["--no-resend"]).await;
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
    proxy.review(&pod()).await.assert_fault(502, "no HTTP reply");
}

#[tokio::test]
async fn a_connection_that_the_webhook_closed_while_idle_is_not_used() {
    let (closing, closed) = (Gate::default(), Gate::default());
    let gates = (closing.clone(), closed.clone());
    let webhook = Webhook::down().accepting(move |mut stream, _| {
        let (closing, closed) = gates.clone();
        async move {
            let call = read_call(&mut stream).await.unwrap();
            stream.write_all(&http_reply(&call.careless_answer())).await.unwrap();
            closing.pass().await;
            stream.shutdown().await.unwrap();
            read_until_closed(&mut stream).await;
            closed.open();
        }
    });
    let proxy = Proxy::start(&webhook, &["--no-resend"]).await;
    proxy.review(&pod()).await;
    closing.open();
    closed.pass().await;
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
}

/// A webhook that never answers, with gates that open when it is called and when it is hung up on.
fn silent_webhook() -> (Webhook, Gate, Gate) {
    let (called, hung_up) = (Gate::default(), Gate::default());
    let gates = (called.clone(), hung_up.clone());
    let webhook = Webhook::down().accepting(move |mut stream, _| {
        let (called, hung_up) = gates.clone();
        async move {
            read_call(&mut stream).await;
            called.open();
            read_until_closed(&mut stream).await;
            hung_up.open();
        }
    });
    (webhook, called, hung_up)
}

/// Closes when a second request arrives, as a server does whose idle timeout has just run out.
/// Connections after the first `healthy` ones get no answer at all.
fn answers_once_a_connection(abruptly: bool, healthy: usize) -> Webhook {
    Webhook::down().accepting(move |mut stream, connection| async move {
        let call = read_call(&mut stream).await.unwrap();
        if connection < healthy {
            stream.write_all(&http_reply(&call.careless_answer())).await.unwrap();
            read_call(&mut stream).await;
        }
        close(stream, abruptly);
    })
}

fn close(stream: TcpStream, abruptly: bool) {
    if abruptly {
        socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
    }
}

fn endless(start: String) -> Reply {
    let (sender, body) = streamed();
    tokio::spawn(async move {
        let mut chunk = Bytes::from(start);
        while sender.send(chunk).await.is_ok() {
            chunk = Bytes::from_static(&[b' '; 1 << 14]);
        }
    });
    Response::new(body)
}
