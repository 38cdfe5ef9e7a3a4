//! The admin port: /metrics, /livez and /readyz.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{Shared, listen};
use crate::proxy::fault::plain_text;
use crate::proxy::telemetry::Causes;
use crate::proxy::wire::{HTTP_BUFFER, Payload, Socket};

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        let stream = tokio::select! {
            (stream, _) = listen::accept(&listener) => stream,
            Some(_) = connections.join_next() => continue,
        };
        let shared = shared.clone();
        let service = service_fn(move |request| {
            let shared = shared.clone();
            async move { Ok::<_, Infallible>(answer(request, shared).await) }
        });
        connections.spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(Duration::from_secs(30))
                .max_buf_size(HTTP_BUFFER)
                .serve_connection(TokioIo::new(Socket::new(stream)), service),
        );
    }
}

async fn answer(request: Request<Incoming>, shared: Arc<Shared>) -> Response<Payload> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        let mut response = plain_text(StatusCode::METHOD_NOT_ALLOWED, "use GET");
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return response;
    }
    match request.uri().path() {
        // A restart would not mend the webhook, so liveness does not follow it.
        "/livez" => plain_text(StatusCode::OK, "ok"),
        "/readyz" => readyz(&shared).await,
        "/metrics" => metrics(shared).await,
        _ => plain_text(StatusCode::NOT_FOUND, "this port serves /metrics, /livez and /readyz"),
    }
}

async fn readyz(shared: &Shared) -> Response<Payload> {
    let readiness = readiness(shared).await;
    shared.metrics.ready().set(u8::from(readiness.is_ok()));
    if shared.was_ready.swap(readiness.is_ok(), Ordering::Relaxed) != readiness.is_ok() {
        match &readiness {
            Ok(()) => tracing::info!("ready"),
            Err(cause) => tracing::info!(cause, "not ready"),
        }
    }
    match readiness {
        Ok(()) => plain_text(StatusCode::OK, "ok"),
        Err(cause) => plain_text(StatusCode::SERVICE_UNAVAILABLE, cause),
    }
}

async fn readiness(shared: &Shared) -> Result<(), String> {
    if shared.draining.is_cancelled() {
        return Err("draining".to_owned());
    }
    if let Some(readiness) = shared.tls_dir.as_ref().and_then(|tls_dir| tls_dir.readiness()) {
        return readiness;
    }
    if shared.tls.current().is_none() {
        return Err("waiting for the certificate files".to_owned());
    }
    for check in &shared.admin.readiness_checks {
        check().await.map_err(|error| Causes(&*error).to_string())?;
    }
    shared.proxy.probe().await.map_err(|error| Causes(&error).to_string())
}

async fn metrics(shared: Arc<Shared>) -> Response<Payload> {
    shared.proxy.update_gauges();
    // With many series this takes milliseconds.
    let Ok(text) = tokio::task::spawn_blocking(move || render(&shared)).await else {
        return plain_text(StatusCode::INTERNAL_SERVER_ERROR, "cannot render the metrics");
    };
    let mut response = Response::new(bytes::Bytes::from(text).into());
    let format = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, format);
    response
}

fn render(shared: &Shared) -> String {
    let mut text = shared.metrics.render();
    for render in &shared.admin.metrics {
        text += render().trim_end();
        text.push('\n');
    }
    text
}
