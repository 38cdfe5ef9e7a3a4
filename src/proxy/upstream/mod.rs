//! A pooled HTTP client for one webhook or function.

mod connection;
mod error;
mod pool;
mod stream;
mod target;

use std::io;
use std::time::Duration;

use http::header::HOST;
use http::request::Parts;
use http::{Response, Uri};
use http_body_util::BodyExt;
use rustls::pki_types::CertificateDer;
use tokio::net::TcpStream;
use tokio::time::timeout;

use self::connection::{Progress, SendError};
pub(crate) use self::error::{SetupError, UpstreamError};
use self::pool::{Pool, Pooled};
use self::target::Target;
pub(crate) use self::target::UpstreamConfig;
use crate::proxy::telemetry::Metrics;
use crate::proxy::wire::Payload;

pub(crate) struct Upstream {
    target: Target,
    pool: Pool,
}

/// Whether a request is sent again if a pooled connection closes before any byte of a reply. The
/// upstream may have acted on it, so only a review can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retry {
    Once,
    Never,
}

impl Upstream {
    /// Checks the URL and reads the TLS files. Nothing is dialled yet.
    pub(crate) fn new(config: &UpstreamConfig) -> Result<Self, SetupError> {
        let target = Target::new(config)?;
        Ok(Self { pool: Pool::new(target.tls.is_some()), target })
    }

    /// The URL as it was configured.
    pub(crate) fn url(&self) -> &Uri {
        &self.target.url
    }

    /// Sends a request with `head`'s method, path, query and headers. Dropping the future, or the
    /// reply before its end, cancels the call.
    pub(crate) async fn send(
        &self,
        head: &Parts,
        body: Payload,
        retry: Retry,
    ) -> Result<Response<Payload>, UpstreamError> {
        // Any pooled connection may prove stale, so a body that streams by only once gets a new one.
        let copy = body.try_clone();
        let mut pooled = match copy.as_ref().and_then(|_| self.pool.take()) {
            Some(pooled) => pooled,
            // Boxed, since a handshake's state is large and most requests need none.
            None => Box::pin(self.connect()).await?,
        };
        // `connect` too may have settled for one from the pool.
        if let Some(copy) = copy.filter(|_| pooled.was_idle) {
            match self.send_on(pooled, head, copy).await {
                Err(SendError { progress: Progress::NotSent, .. }) => {}
                Err(SendError { progress: Progress::Unanswered, .. }) if retry == Retry::Once => {
                    tracing::debug!("a pooled connection was stale; trying a new one");
                }
                sent => return sent.map_err(|failed| failed.error.into()),
            }
            pooled = Box::pin(self.pool.connect_anew(self.target.connect())).await?;
        }
        let sending = self.send_on(pooled, head, body);
        let sent = if self.target.tls.is_some() {
            sending.await
        } else {
            Box::pin(self.pool.wait_to_be_served(sending)).await
        };
        sent.map_err(|failed| failed.error.into())
    }

    /// Dials until `count` connections are idle, so that no request has to wait for a handshake.
    pub(crate) async fn open_idle(&self, count: usize) -> Result<(), UpstreamError> {
        for _ in self.pool.sweep()..count {
            let mut pooled = self.connect().await?;
            pooled.connection.ready().await?;
            self.pool.put(pooled);
        }
        Ok(())
    }

    /// Whether a request could be sent now.
    pub(crate) async fn probe(&self) -> Result<(), UpstreamError> {
        // A busy webhook can be slow to accept. Turning unready then would only load its peers.
        let is_busy = || self.pool.replied_within(Duration::from_secs(1));
        // One that serves a connection at a time accepts none during a call. Without TLS, a probe
        // that it did not accept would go unnoticed, and fill its backlog.
        let (is_in_call, is_served) = (self.pool.sweep() == 0, self.pool.is_served());
        if is_busy() || is_served && (is_in_call || self.target.tls.is_none()) {
            return Ok(());
        }
        // Inside the one second that the kubelet gives a probe by default.
        let probe = self.pool.wait_to_be_served(self.target.probe());
        match timeout(Duration::from_millis(900), probe).await {
            Ok(probed) => probed,
            // Requests that came at the same time may have been ahead of the probe.
            Err(_) if is_served || self.pool.is_served() || is_busy() => Ok(()),
            Err(_) => Err(UpstreamError::Connect(io::ErrorKind::TimedOut.into())),
        }
    }

    /// The certificate chain that it presents now, unverified. Only a `Connect` error means that
    /// it takes no connections.
    pub(crate) async fn certificate_chain(
        &self,
    ) -> Result<Vec<CertificateDer<'static>>, UpstreamError> {
        let chain = self.target.certificate_chain(self.connect_tcp().await?);
        // Patient, since each connection given up stays in the backlog of a webhook that is busy.
        let chain = timeout(Duration::from_secs(30), self.pool.wait_to_be_served(chain)).await;
        chain.map_err(|_| UpstreamError::Handshake(io::ErrorKind::TimedOut.into()))?
    }

    /// A connection outside the pool, with no TLS on it.
    pub(crate) async fn connect_tcp(&self) -> Result<TcpStream, UpstreamError> {
        let stream = timeout(Duration::from_secs(10), self.target.connect_tcp()).await;
        stream.map_err(|_| UpstreamError::Connect(io::ErrorKind::TimedOut.into()))?
    }

    /// Reloads the TLS files and closes dead or long-idle connections, blocking.
    pub(crate) fn maintain(&self, metrics: &Metrics) {
        if self.target.tls.as_ref().is_some_and(|tls| tls.files.refresh(metrics)) {
            self.pool.retire_all();
        }
        metrics.upstream_idle_connections.set(self.pool.sweep() as f64);
    }

    async fn connect(&self) -> Result<Pooled, UpstreamError> {
        self.pool.connect(self.target.connect()).await
    }

    async fn send_on(
        &self,
        mut pooled: Pooled,
        head: &Parts,
        body: Payload,
    ) -> Result<Response<Payload>, SendError> {
        // A sidecar stands in for its webhook under one name. A remote host has its own.
        let asked_for = head.headers.get(HOST).filter(|_| self.target.loopback);
        let host = asked_for.unwrap_or(&self.target.host_header);
        let reply = pooled.connection.send(head, host, body).await?;
        self.pool.put(pooled);
        Ok(reply.map(|body| Payload::streaming(body.map_err(Into::into))))
    }
}
