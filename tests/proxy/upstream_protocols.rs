//! Webhooks that serve one connection at a time, or speak HTTP/2.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use http::{Request, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::support::*;

#[tokio::test]
async fn a_webhook_that_serves_one_or_two_connections_at_a_time_answers_all_and_stays_ready() {
    for (tls, workers) in [(None, 1), (None, 2), (Some(acceptor(&[])), 1), (Some(acceptor(&[])), 2)]
    {
        let (turn, scheme) =
            (Arc::new(Semaphore::new(workers)), if tls.is_some() { "https" } else { "http" });
        let webhook = Webhook::down().accepting(move |stream, _| {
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
        });
        let proxy = proxy_to(&webhook, scheme).await;
        for _ in 0..2 {
            four_at_once(&proxy, Version::HTTP_11).await;
            // Long enough that the last reply no longer counts as a sign of life.
            tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
            assert_eq!(proxy.admin("/readyz").await.text(), "ok\n", "{scheme}");
        }
    }
}

#[tokio::test]
async fn a_probe_that_waits_while_a_review_is_answered_finds_the_webhook_ready() {
    let (tls, stalled, stall_next) =
        (acceptor(&[]), Gate::default(), Arc::new(AtomicBool::new(false)));
    let shared = (tls, stalled.clone(), stall_next.clone());
    let webhook = Webhook::down().accepting(move |stream, _| {
        let (tls, stalled, stall_next) = shared.clone();
        async move {
            if stall_next.swap(false, Ordering::SeqCst) {
                stalled.open();
                return std::future::pending().await;
            }
            let Ok(stream) = tls.accept(stream).await else { return };
            let (stream, service) = (TokioIo::new(stream), service_fn(answer));
            let _ = http1::Builder::new().serve_connection(stream, service).await;
        }
    });
    let proxy = proxy_to(&webhook, "https").await;
    proxy.wait_until_ready().await;

    let (mut client, review) = (proxy.connect().await, pod());
    stall_next.store(true, Ordering::SeqCst);
    let (readiness, answer) = tokio::join!(proxy.admin("/readyz"), async {
        stalled.pass().await;
        client.review(&review).await
    });
    assert_eq!((readiness.text(), answer.status), ("ok\n", 200));
}

#[tokio::test]
async fn a_stale_connection_that_stood_in_for_a_slow_handshake_is_retried() {
    let (tls, held, stalled) = (acceptor(&[]), Gate::default(), Gate::default());
    let (stall_next, closes) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    let shared = (tls, held.clone(), stalled, stall_next.clone(), closes.clone());
    let webhook = Webhook::down().accepting(move |stream, _| {
        let (tls, held, stalled, stall_next, closes) = shared.clone();
        async move {
            if stall_next.swap(false, Ordering::SeqCst) {
                stalled.open();
                return std::future::pending().await;
            }
            let Ok(stream) = tls.accept(stream).await else { return };
            // It answers one review, once some handshake has stalled, and hangs up on the next.
            let is_used = AtomicBool::new(false);
            let service = service_fn(async |request: Request<Incoming>| {
                if request.method() == "POST" {
                    if is_used.swap(true, Ordering::SeqCst) {
                        closes.fetch_add(1, Ordering::SeqCst);
                        return Err("closed");
                    }
                    held.open();
                    stalled.pass().await;
                }
                Ok(answer(request).await.unwrap())
            });
            let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        }
    });
    let proxy = proxy_to(&webhook, "https").await;
    proxy.wait_until_ready().await;

    let review = pod();
    let (first, second) = tokio::join!(proxy.review(&review), async {
        held.pass().await;
        stall_next.store(true, Ordering::SeqCst);
        proxy.review(&review).await
    });
    assert_eq!((first.status, second.status, closes.load(Ordering::SeqCst)), (200, 200, 1));
}

#[tokio::test]
async fn http2_is_spoken_only_to_a_webhook_that_has_no_http1() {
    // How each treats a client that offers only HTTP/1.1: in the handshake, and after it.
    for (like_go, has_http1, expected) in [
        (false, false, Version::HTTP_2),
        (true, false, Version::HTTP_2),
        (true, true, Version::HTTP_11),
    ] {
        let tls = acceptor(&["h2"]);
        let without_alpn = acceptor(&[]);
        let webhook = Webhook::down().accepting(move |stream, _| {
            let (tls, without_alpn) = (tls.clone(), without_alpn.clone());
            async move {
                let hello = tokio_rustls::LazyConfigAcceptor::new(Default::default(), stream);
                let Ok(hello) = hello.await else { return };
                let offers_h2 = hello.client_hello().alpn().unwrap().any(|name| name == b"h2");
                // Go names no protocol to a client that offers only HTTP/1.1, and rustls refuses it.
                let tls = if offers_h2 || !like_go { tls } else { without_alpn };
                let Ok(stream) = hello.into_stream(tls.config().clone()).await else { return };
                let (stream, service) = (TokioIo::new(stream), service_fn(answer));
                if offers_h2 {
                    _ = http2::Builder::new(TokioExecutor::new())
                        .serve_connection(stream, service)
                        .await;
                } else if has_http1 {
                    _ = http1::Builder::new().serve_connection(stream, service).await;
                }
            }
        });
        let proxy = proxy_to(&webhook, "https").await;
        proxy.wait_until_ready().await;
        four_at_once(&proxy, expected).await;
        assert_eq!(proxy.review(&corpus("pod-create-1m")).await.patch(), rename());
    }
}

async fn four_at_once(proxy: &Proxy, version: Version) {
    let mut reviews = JoinSet::new();
    for _ in 0..4 {
        let mut client = proxy.connect().await;
        reviews.spawn(async move { client.review(&pod()).await });
    }
    for answer in reviews.join_all().await {
        assert_eq!(answer.patch(), rename());
        assert_eq!(answer.headers["x-asked"], format!("{version:?} /mutate?timeout=60s"));
    }
}

async fn answer(request: Request<Incoming>) -> Result<Reply, Infallible> {
    let (head, body) = request.into_parts();
    let asked = format!("{:?} {}", head.version, head.uri.path_and_query().unwrap());
    let call = Call { head, body: body.collect().await.unwrap().to_bytes(), connection: 0 };
    Ok(with_header(call.patch(rename()), "x-asked", &asked))
}

fn acceptor(protocols: &[&str]) -> TlsAcceptor {
    let mut config = Pair::self_signed("localhost", 2100).server_config(None);
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    Arc::new(config).into()
}

async fn proxy_to(webhook: &Webhook, scheme: &str) -> Proxy {
    Proxy::start(webhook, &[&format!("--upstream={scheme}://{}", webhook.address)]).await
}
