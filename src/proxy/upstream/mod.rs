//! Pooled HTTP/1.1 connections to a webhook or a function.

mod link;
mod pool;
mod request;
mod response;
mod target;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::header::HOST;
use http::request::Parts;
use http::{Response, Uri};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use self::link::Link;
pub(crate) use self::link::Switched;
use self::pool::Pool;
use self::request::{BrokenBody, Outgoing};
use self::target::Target;
pub(crate) use self::target::{SetupError, UpstreamConfig};
use crate::proxy::telemetry::Metrics;
use crate::proxy::wire::{BoxError, Payload};

/// A client for one server.
pub(crate) struct Upstream {
    target: Target,
    pool: Arc<Pool>,
    retry_stale: bool,
}

impl Upstream {
    /// Checks the URL and reads the TLS files. Nothing is dialled yet.
    pub(crate) fn new(config: &UpstreamConfig) -> Result<Self, SetupError> {
        let target = Target::new(config)?;
        Ok(Self { target, pool: Arc::default(), retry_stale: config.retry_stale })
    }

    /// The URL as it was configured.
    pub(crate) fn url(&self) -> &Uri {
        &self.target.url
    }

    /// Sends a request with `head`'s method, path, query and headers. Dropping the future, or the
    /// reply before its end, closes the connection, which is how HTTP/1.1 cancels.
    pub(crate) async fn send(
        &self,
        head: &Parts,
        body: Payload,
    ) -> Result<Response<Payload>, UpstreamError> {
        // Any pooled connection may prove stale, so a body that streams by only once gets a new one.
        if let Some(copy) = body.try_clone()
            && let Some(link) = self.pool.take().await
        {
            match link.send(&head.method, self.request(head, copy), &self.pool).await {
                Ok(reply) => return Ok(reply),
                Err(failure) if failure.unanswered && self.retry_stale => {
                    tracing::debug!("a pooled connection was stale; trying a new one");
                }
                Err(failure) => return Err(UpstreamError::Http(failure.error)),
            }
        }
        let link = self.connect().await?;
        let reply = link.send(&head.method, self.request(head, body), &self.pool).await;
        reply.map_err(|failure| match failure.error.downcast() {
            Ok(BrokenBody(cause)) => UpstreamError::BrokenRequest(cause),
            Err(error) => UpstreamError::Http(error),
        })
    }

    /// Dials until `count` connections are idle, so that no request has to wait for a handshake.
    #[cfg(feature = "cli")]
    pub(crate) async fn open_idle(&self, count: usize) -> Result<(), UpstreamError> {
        for _ in self.pool.sweep()..count {
            self.pool.answered(Some(self.connect().await?));
        }
        Ok(())
    }

    /// Whether a request could be sent now.
    pub(crate) async fn probe(&self) -> Result<(), UpstreamError> {
        // A busy webhook can be slow to accept. Turning unready then would only load its peers.
        if self.pool.answered_within(Duration::from_secs(1)) {
            return Ok(());
        }
        // Inside the one second that the kubelet gives a probe by default.
        let probe = tokio::time::timeout(Duration::from_millis(900), self.target.dial()).await;
        let mut stream =
            probe.map_err(|_| UpstreamError::Connect(io::ErrorKind::TimedOut.into()))??;
        let _ = stream.shutdown().await;
        // In TLS 1.3 a server refuses a client's certificate only after the handshake.
        match tokio::time::timeout(Duration::from_millis(50), stream.read_u8()).await {
            Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Err(UpstreamError::Handshake(error))
            }
            _ => Ok(()),
        }
    }

    /// Reloads the TLS files and closes dead or long-idle connections, blocking.
    pub(crate) fn maintain(&self, metrics: &Metrics) {
        if self.target.tls.as_ref().is_some_and(|tls| tls.files.refresh(metrics)) {
            self.pool.retire_all();
        }
        metrics.upstream_idle_connections.set(self.pool.sweep() as f64);
    }

    async fn connect(&self) -> Result<Link, UpstreamError> {
        let generation = self.pool.generation();
        // Boxed, since a handshake's state is large and most requests need none.
        Ok(Link::new(Box::pin(self.target.dial()).await?, generation))
    }

    fn request(&self, head: &Parts, body: Payload) -> Outgoing {
        // A sidecar stands in for its webhook under one name. A remote host has its own.
        let asked_for = head.headers.get(HOST).filter(|_| self.target.loopback);
        Outgoing::new(head, asked_for.unwrap_or(&self.target.host_header), body)
    }
}

/// Why no reply came. None of these holds a header or a body.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UpstreamError {
    #[error("the TLS files for the upstream are not there yet")]
    NoTlsFiles,
    #[error("cannot connect to the upstream")]
    Connect(#[source] io::Error),
    #[error("the TLS handshake with the upstream failed")]
    Handshake(#[source] io::Error),
    #[error("the upstream gave no HTTP reply")]
    Http(#[source] io::Error),
    #[error("the request's body broke off")]
    BrokenRequest(#[source] BoxError),
}
