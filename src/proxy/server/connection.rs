//! One client's connection, from the handshake to the close.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::header::CONNECTION;
use http::{HeaderValue, StatusCode};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::{Shared, wakes};
use crate::proxy::reuse::ClientCertificate;
use crate::proxy::telemetry::{Causes, Open, throttled};
use crate::proxy::tls;
use crate::proxy::wire::{HTTP_BUFFER, MAX_TIMEOUT, Socket};

pub(super) async fn serve(stream: TcpStream, peer: SocketAddr, shared: Arc<Shared>) {
    if let Some(tls_dir) = shared.tls_dir.as_ref().filter(|tls_dir| tls_dir.is_relaying()) {
        return tls_dir.relay(stream, peer);
    }
    let _open = Open::count(&shared.metrics.connections);
    let handshake = tokio::select! {
        handshake = Box::pin(handshake(stream, &shared)) => handshake,
        () = shared.closing.cancelled() => return,
    };
    let stream = match handshake {
        Ok(stream) => stream,
        // A TCP probe, which connects and leaves.
        Err(error) if is_departure(&error) => return,
        Err(error) => {
            shared.metrics.handshake_failures.increment(1);
            return throttled!(warn, %peer, %error, "TLS handshake failed");
        }
    };
    // Spread, so that connections that opened together do not all close together.
    let max_age = shared.max_connection_age.min(FOREVER).mul_f64(0.9 + 0.2 * fastrand::f64());
    let served = match stream.get_ref().1.alpn_protocol() {
        Some(b"h2") => Box::pin(serve_http2(stream, &shared, max_age)).await,
        _ => wakes::absorb_own(Box::pin(serve_http1(stream, &shared, max_age))).await,
    };
    if let Err(error) = served {
        tracing::debug!(%peer, error = %Causes(&error), "connection ended");
    }
}

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The API server keeps an idle connection for 90 s and does not retry a POST that meets a closed
/// one, so it must be the side that closes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

const MAX_STREAMS: u32 = 250;

const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

async fn handshake(stream: TcpStream, shared: &Shared) -> io::Result<TlsStream<Socket>> {
    let config = shared.tls.current().ok_or_else(|| io::Error::other("no certificate yet"))?;
    let accept = TlsAcceptor::from(config).accept(Socket::new(stream));
    let mut stream = timeout(HANDSHAKE_TIMEOUT, accept).await??;
    stream.get_mut().1.set_buffer_limit(Some(tls::SEND_BUFFER));
    Ok(stream)
}

/// An old connection is never just closed: its next reply asks the client to reconnect.
async fn serve_http1(
    stream: TlsStream<Socket>,
    shared: &Shared,
    max_age: Duration,
) -> hyper::Result<()> {
    let retires = Instant::now() + max_age;
    let has_asked = &AtomicBool::new(false);
    let certificate = &client_certificate(&stream);
    let service = service_fn(|request| async move {
        has_asked.store(true, Relaxed);
        let mut response = shared.proxy.exchange(with_client(request, certificate)).await;
        if (shared.draining.is_cancelled() || Instant::now() >= retires)
            && response.status() != StatusCode::SWITCHING_PROTOCOLS
        {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(HTTP_BUFFER)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection.with_upgrades());
    tokio::select! {
        // First, so that a request that has arrived is not taken for silence.
        biased;
        served = &mut connection => return served,
        () = shared.closing.cancelled() => {}
    }
    connection.as_mut().graceful_shutdown();
    wind_down(connection, has_asked).await
}

/// GOAWAY lets the client finish and move with no race, so it can be sent at any time.
async fn serve_http2(
    stream: TlsStream<Socket>,
    shared: &Arc<Shared>,
    max_age: Duration,
) -> hyper::Result<()> {
    let has_asked = &AtomicBool::new(false);
    let certificate = client_certificate(&stream);
    let service = service_fn(|request| {
        has_asked.store(true, Relaxed);
        let request = with_client(request, &certificate);
        let shared = shared.clone();
        async move { Ok::<_, Infallible>(shared.proxy.exchange(request).await) }
    });
    let (stream_window, connection_window) = if shared.proxy.waits_for_budget() {
        // A stream that waits leaves its window unread, so the connection has room for them all.
        (HTTP_BUFFER as u32, HTTP_BUFFER as u32 * MAX_STREAMS)
    } else {
        // A review of some megabytes arrives without waiting for window updates.
        (4 << 20, 8 << 20)
    };
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .initial_stream_window_size(stream_window)
        .initial_connection_window_size(connection_window)
        .max_frame_size(HTTP_BUFFER as u32)
        .max_header_list_size(HTTP_BUFFER as u32)
        .max_concurrent_streams(MAX_STREAMS)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    tokio::select! {
        served = &mut connection => return served,
        () = shared.draining.cancelled() => {}
        () = sleep(max_age) => {}
    }
    connection.as_mut().graceful_shutdown();
    timeout(MAX_TIMEOUT, wind_down(connection, has_asked)).await.unwrap_or(Ok(()))
}

/// hyper would wait for a client that has only begun its first request, however slow it is.
async fn wind_down(
    mut connection: impl Future<Output = hyper::Result<()>> + Unpin,
    has_asked: &AtomicBool,
) -> hyper::Result<()> {
    match timeout(Duration::from_secs(1), &mut connection).await {
        Ok(served) => served,
        Err(_) if has_asked.load(Relaxed) => connection.await,
        Err(_) => Ok(()),
    }
}

fn client_certificate(stream: &TlsStream<Socket>) -> Option<ClientCertificate> {
    Some(ClientCertificate(stream.get_ref().1.peer_certificates()?.first()?.as_ref().into()))
}

fn with_client<B>(
    mut request: http::Request<B>,
    by: &Option<ClientCertificate>,
) -> http::Request<B> {
    if let Some(certificate) = by {
        request.extensions_mut().insert(certificate.clone());
    }
    request
}

fn is_departure(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset)
}
