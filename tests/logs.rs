//! No secret reaches a log, at any level, from any crate, over either protocol.
//!
//! A program of its own, since one test installs the process's subscriber.

#![cfg(all(unix, feature = "cli"))]

#[allow(dead_code, unused_imports, reason = "shared with tests/proxy, which uses all of it")]
#[path = "proxy/support/mod.rs"]
mod support;

use std::io::{Read, Seek};

use base64::prelude::*;
use hooktrim::{BoxError, Request, Response};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use support::*;
use tracing_subscriber::fmt::format::FmtSpan;

const DATA: &str = "bm90LWEtcmVhbC1wYXNzd29yZA";
const BEARER: &str = "made-up-bearer-token";
const IN_PATH: &str = "0123456789abcdef0123456789abcdef";

/// Posts a Secret, whole and cut short, over both protocols. Gives the statuses.
async fn post_secrets(proxy: &Proxy, route: &str) -> Vec<u16> {
    let secret = corpus("secret-create-dry-run");
    assert!(contains(&secret, DATA));
    let mut config = client_config(&proxy.ca, None);
    config.alpn_protocols = vec![b"h2".into()];
    let stream = TokioIo::new(handshake(proxy.address, config).await.unwrap());
    let (mut http2, connection) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
    tokio::spawn(connection);

    let mut statuses = Vec::new();
    for body in [secret.clone(), secret.slice(..secret.len() - 9)] {
        let post = |origin| {
            let request = request("POST", &format!("{origin}{route}/{IN_PATH}?token={BEARER}"));
            let request = request.header("authorization", format!("Bearer {BEARER}"));
            request.body(whole(body.clone())).unwrap()
        };
        statuses.push(proxy.connect().await.send(post("")).await.status);
        let response = http2.send_request(post("https://localhost")).await.unwrap();
        statuses.push(Answer::read(response).await.unwrap().status);
    }
    statuses
}

#[track_caller]
fn assert_no_secret(log: &str) {
    let encoded_patch = BASE64_STANDARD.encode(leak().to_string());
    for secret in [DATA, "not-a-real-password", BEARER, IN_PATH, &encoded_patch] {
        // A buffer's `Debug` form lists its bytes.
        let as_bytes = format!("{:?}", secret.as_bytes());
        for form in [secret, as_bytes.trim_matches(['[', ']'])] {
            assert_eq!(log.lines().find(|line| line.contains(form)), None);
        }
    }
}

fn leak() -> Value {
    json!([{"op": "add", "path": "/data/copy", "value": DATA}])
}

/// Runs the program with this RUST_LOG, sends it secrets, and gives its log.
async fn program_log(webhook: &Webhook, rust_log: &str, level: &str) -> String {
    let authority = Authority::new();
    let certs = Mount::new(&authority.issue("localhost").files());
    let mut command = hooktrim();
    command.env("RUST_LOG", rust_log);
    let flags = ["--drain-delay=0s", "--log-level", level];
    let mut proxy = Proxy::start_by(command, authority.pem(), certs, webhook, &flags).await;
    post_secrets(&proxy, "/mutate").await;
    proxy.signal("TERM");
    proxy.exit().await.1
}

#[tokio::test]
async fn rust_log_turns_on_the_programs_own_lines_and_no_library() {
    for webhook in [Webhook::new(|call| call.patch(leak())), Webhook::down()] {
        let log = program_log(&webhook, "trace,h2=trace,hyper=trace,rustls=trace", "warn").await;
        assert_eq!(log.matches(r#"DEBUG request path="/mutate/*""#).count(), 4, "{log}");
        assert!(!log.contains("frame"), "{log}");
        assert_no_secret(&log);
    }
}

#[tokio::test]
async fn the_log_level_holds_for_all_that_rust_log_does_not_name() {
    let webhook = Webhook::new(|call| call.allow());
    for (rust_log, level, shows_requests) in [
        ("", "debug", true),
        ("another_program=warn", "debug", true),
        ("info", "debug", false),
        ("hooktrim::proxy::exchange=debug", "info", true),
        ("hooktrim::proxy::upstream=debug", "info", false),
        ("hooktrim=loud", "debug", true),
    ] {
        let log = program_log(&webhook, rust_log, level).await;
        assert_eq!(log.contains("DEBUG request"), shows_requests, "{rust_log}: {log}");
        assert_eq!(log.contains("RUST_LOG is ignored"), rust_log.ends_with("loud"), "{log}");
    }
}

async fn copy(mut request: Request) -> Result<Response, BoxError> {
    tokio::task::yield_now().await;
    tracing::info!(?request, "the mutator's own event");
    request.object.as_mut().ok_or("no object")?.set("/data/copy", DATA)?;
    let response = request.allow();
    tracing::trace!(?response);
    Ok(response)
}

async fn misread(request: Request) -> Result<Response, BoxError> {
    let data = request.object.as_ref().ok_or("no object")?.get::<Vec<u8>>("/data");
    Err(data.err().ok_or("it was decoded")?.into())
}

#[tokio::test]
async fn an_authors_subscriber_that_takes_everything_gets_the_span_and_no_secret() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_span_events(FmtSpan::NEW)
        .with_ansi(false)
        .with_writer(std::sync::Mutex::new(file.reopen().unwrap()))
        .init();
    let echo = tower::service_fn(|request: http::Request<_>| async {
        Ok::<_, BoxError>(http::Response::<hyper::body::Incoming>::new(request.into_body()))
    });
    let proxy = Proxy::with_mutators(|webhook| {
        let webhook = webhook.route(&format!("/copy/{IN_PATH}"), copy);
        webhook.validate(&format!("/misread/{IN_PATH}"), misread).fallback(echo)
    });
    assert_eq!(post_secrets(&proxy, "/copy").await, [200, 200, 400, 400]);
    assert_eq!(post_secrets(&proxy, "/misread").await, [500, 500, 400, 400]);
    assert_eq!(post_secrets(&proxy, "/echo").await, [200; 4]);

    let mut log = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut log)).unwrap();
    let span =
        r#"review{path="/copy/*" kind="Secret" operation="CREATE" namespace="default" name="#;
    let own = Vec::from_iter(log.lines().filter(|line| line.contains("the mutator's own event")));
    assert_eq!(own.len(), 2);
    assert!(own.iter().all(|line| line.contains(span) && line.contains("86d3af6a")), "{own:?}");
    assert!(log.contains("h2::server") && log.contains("cannot decode"));
    assert_no_secret(&log);
}
