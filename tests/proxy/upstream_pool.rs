//! The connections to the webhook, and readiness when it is slow to take one.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::support::*;

/// Row 46.
#[tokio::test]
async fn a_slow_webhook_gets_a_connection_for_each_caller_and_not_for_each_call() {
    let webhook = Webhook::down().answering(async |call| {
        tokio::time::sleep(Duration::from_millis(200)).await;
        call.patch(rename())
    });
    let proxy = Proxy::start(&webhook, &[]).await;
    call_side_by_side(&proxy, 8).await;
    let connections: HashSet<_> = webhook.take_calls().iter().map(|call| call.connection).collect();
    assert!(connections.len() <= 10, "{connections:?}");
}

/// Row 35.
#[tokio::test]
async fn a_webhook_that_serves_one_connection_at_a_time_answers_in_turn_and_stays_ready() {
    for scheme in ["http", "https"] {
        let webhook = serial_webhook(scheme);
        let proxy = proxy_to(&webhook, scheme, &[]).await;
        proxy.wait_until_ready().await;
        for _ in 0..10 {
            assert_eq!(proxy.review(&pod()).await.patch(), rename());
            assert_eq!(proxy.admin("/readyz").await.text(), "ok\n", "{scheme}");
        }
    }
}

/// Row 35.
#[tokio::test]
async fn with_a_limit_of_one_such_a_webhook_answers_four_callers_at_once() {
    for scheme in ["http", "https"] {
        let proxy = proxy_to(&serial_webhook(scheme), scheme, &["--max-concurrency=1"]).await;
        call_side_by_side(&proxy, 4).await;
        assert_eq!(proxy.admin("/readyz").await.text(), "ok\n", "{scheme}");
    }
}

#[tokio::test]
async fn a_webhook_that_falls_silent_stays_as_ready_as_it_was() {
    let is_silent = Arc::new(AtomicBool::new(true));
    let (silence, tls) = (is_silent.clone(), acceptor());
    let webhook = Webhook::down().accepting(move |stream, _| {
        let (is_silent, tls) = (silence.load(Ordering::SeqCst), tls.clone());
        async move {
            if is_silent {
                return std::future::pending().await;
            }
            if let Ok(mut stream) = tls.accept(stream).await {
                read_until_closed(&mut stream).await;
            }
        }
    });
    let proxy = proxy_to(&webhook, "https", &[]).await;
    assert!(proxy.admin("/readyz").await.text().contains("timed out"));
    is_silent.store(false, Ordering::SeqCst);
    proxy.wait_until_ready().await;
    is_silent.store(true, Ordering::SeqCst);
    assert_eq!(proxy.admin("/readyz").await.text(), "ok\n");
}

#[tokio::test]
async fn a_request_that_was_answered_but_not_read_holds_up_no_other() {
    let webhook = Webhook::down().accepting(async |mut stream, connection| {
        if connection == 0 {
            read_head(&mut stream).await.unwrap();
            stream.write_all(b"HTTP/1.1 413 No\r\ncontent-length: 0\r\n\r\n").await.unwrap();
            return std::future::pending().await;
        }
        let call = read_call(&mut stream).await.unwrap();
        stream.write_all(&http_reply(&call.careless_answer())).await.unwrap();
    });
    let proxy = Proxy::start(&webhook, &["--no-resend"]).await;
    assert_eq!(proxy.review(&widget_of(16 << 20)).await.status, 413);
    assert_eq!(proxy.post("/?timeout=20s", pod()).await.patch(), rename());
}

async fn call_side_by_side(proxy: &Proxy, callers: usize) {
    let mut running = JoinSet::new();
    for _ in 0..callers {
        let mut client = proxy.connect().await;
        running.spawn(async move {
            for _ in 0..25 {
                assert_eq!(client.review(&pod()).await.patch(), rename());
            }
        });
    }
    running.join_all().await;
}

fn serial_webhook(scheme: &str) -> Webhook {
    let turn = Arc::new(Semaphore::new(1));
    let tls = if scheme == "https" { Some(acceptor()) } else { None };
    Webhook::down().accepting(move |stream, _| {
        let (turn, tls) = (turn.clone(), tls.clone());
        async move {
            let _turn = turn.acquire().await;
            let (server, service) = (http1::Builder::new(), service_fn(answer));
            let _ = match tls {
                None => server.serve_connection(TokioIo::new(stream), service).await,
                Some(tls) => match tls.accept(stream).await {
                    Ok(stream) => server.serve_connection(TokioIo::new(stream), service).await,
                    Err(_) => return,
                },
            };
        }
    })
}

async fn answer(request: Request<Incoming>) -> Result<Reply, Infallible> {
    let (head, body) = request.into_parts();
    let call = Call { head, body: body.collect().await.unwrap().to_bytes(), connection: 0 };
    Ok(call.patch(rename()))
}

fn acceptor() -> TlsAcceptor {
    Arc::new(Pair::self_signed("localhost", 2100).server_config(None)).into()
}

async fn proxy_to(webhook: &Webhook, scheme: &str, flags: &[&str]) -> Proxy {
    let upstream = format!("--upstream={scheme}://{}", webhook.address);
    Proxy::start(webhook, &[&[upstream.as_str()], flags].concat()).await
}
