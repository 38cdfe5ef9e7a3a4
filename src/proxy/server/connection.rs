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
use hyper::body::{Body, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::{StartHandshake, TlsStream};

use super::hello::Hello;
use super::lean::{self, ClientStream};
use super::{Shared, wakes};
use crate::proxy::reuse::ClientCertificate;
use crate::proxy::telemetry::{Causes, Open, throttled};
use crate::proxy::tls;
use crate::proxy::upstream::AskedName;
use crate::proxy::wire::{HTTP_BUFFER, MAX_TIMEOUT, SMALL_BODY, Socket};

pub(super) async fn serve(stream: TcpStream, peer: SocketAddr, shared: Arc<Shared>) {
    let _open = Open::count(&shared.metrics.connections);
    let roomy = shared.roomy_connections.try_acquire();
    // Boxed, so that a connection holds the state of only the stage that it is in.
    let Some(stream) = Box::pin(accept(stream, peer, &shared, roomy.is_err())).await else {
        return;
    };
    // Spread, so that connections that opened together do not all close together.
    let max_age = shared.max_connection_age.min(FOREVER).mul_f64(0.9 + 0.2 * fastrand::f64());
    let served = match stream.tls.get_ref().1.alpn_protocol() {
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

async fn accept(
    stream: TcpStream,
    peer: SocketAddr,
    shared: &Shared,
    is_lean: bool,
) -> Option<Box<ClientStream>> {
    let socket = if is_lean { Socket::lean } else { Socket::new };
    let handshake = timeout(HANDSHAKE_TIMEOUT, handshake(stream, socket, peer, shared));
    let handshake = shared.closing.run_until_cancelled(handshake).await?;
    match handshake.unwrap_or_else(|late| Err(late.into())) {
        Ok(stream) => {
            let mut tls = stream?;
            tls.get_mut().1.set_buffer_limit(Some(tls::SEND_BUFFER));
            Some(Box::new(ClientStream { tls, is_lean }))
        }
        // A TCP probe, which connects and leaves.
        Err(error) if is_departure(&error) => None,
        Err(error) => {
            shared.metrics.handshake_failures.increment(1);
            throttled!(warn, %peer, %error, "TLS handshake failed");
            None
        }
    }
}

/// There is no stream if the connection is relayed to the webhook.
async fn handshake(
    mut stream: TcpStream,
    socket: fn(TcpStream) -> Socket,
    peer: SocketAddr,
    shared: &Shared,
) -> io::Result<Option<TlsStream<Socket>>> {
    let config = || shared.tls.current().ok_or_else(|| io::Error::other("no certificate yet"));
    let Some(tls_dir) = &shared.tls_dir else {
        return Ok(Some(TlsAcceptor::from(config()?).accept(socket(stream)).await?));
    };
    let hello = Hello::read(&mut stream).await?;
    let Some(pair) = tls_dir.choose_pair(&hello).await? else {
        tls_dir.relay(stream, hello, peer);
        return Ok(None);
    };
    let mut config = Arc::unwrap_or_clone(config()?);
    config.cert_resolver = pair.resolver();
    let accepted = hello.parsed.map_err(io::Error::other)?;
    let start = StartHandshake::from_parts(accepted, socket(stream));
    Ok(Some(start.into_stream(Arc::new(config)).await?))
}

/// An old connection is never just closed: its next reply asks the client to reconnect.
async fn serve_http1(
    stream: Box<ClientStream>,
    shared: &Shared,
    max_age: Duration,
) -> hyper::Result<()> {
    let retires = Instant::now() + max_age;
    let has_asked = &AtomicBool::new(false);
    let client = &Client::of(&stream.tls, shared);
    let is_lean = stream.is_lean;
    let service = service_fn(|mut request: http::Request<Incoming>| async move {
        has_asked.store(true, Relaxed);
        if is_lean {
            lean::receive(&mut request);
        }
        let length = request.body().size_hint().upper();
        let will_grow = is_lean && length.is_none_or(|length| length > SMALL_BODY as u64);
        let mut response = shared.proxy.exchange(client.mark(request)).await;
        if (will_grow || shared.draining.is_cancelled() || Instant::now() >= retires)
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
    stream: Box<ClientStream>,
    shared: &Arc<Shared>,
    max_age: Duration,
) -> hyper::Result<()> {
    let has_asked = &AtomicBool::new(false);
    let client = Client::of(&stream.tls, shared);
    let service = service_fn(|request| {
        has_asked.store(true, Relaxed);
        let request = client.mark(request);
        let shared = shared.clone();
        async move { Ok::<_, Infallible>(shared.proxy.exchange(request).await) }
    });
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .initial_stream_window_size(HTTP_BUFFER as u32)
        // A review that waits leaves its window unread, so the connection has room for them all.
        .initial_connection_window_size(HTTP_BUFFER as u32 * MAX_STREAMS)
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

/// What a client's handshake said, which each of its requests carries as extensions.
struct Client {
    certificate: Option<ClientCertificate>,
    name: Option<AskedName>,
}

impl Client {
    fn of(stream: &TlsStream<Socket>, shared: &Shared) -> Self {
        let tls = stream.get_ref().1;
        let leaf = tls.peer_certificates().and_then(<[_]>::first);
        Self {
            certificate: leaf.map(|leaf| ClientCertificate(leaf.as_ref().into())),
            name: if shared.tls_dir.is_some() { AskedName::parse(tls.server_name()) } else { None },
        }
    }

    fn mark<B>(&self, mut request: http::Request<B>) -> http::Request<B> {
        if let Some(certificate) = &self.certificate {
            request.extensions_mut().insert(certificate.clone());
        }
        if let Some(name) = &self.name {
            request.extensions_mut().insert(name.clone());
        }
        request
    }
}

fn is_departure(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset)
}
