//! Pooled HTTP/1.1 connections to a webhook or a function.

mod link;
mod pool;
mod target;
mod transport;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::header::{HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderValue, Request, Response, Uri};
use http_body::Body;

use self::link::Link;
use self::pool::Pool;
use self::target::Target;
pub(crate) use self::target::{SetupError, UpstreamConfig};
use crate::telemetry::Metrics;
use crate::wire::Payload;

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
            match link.send(self.request(head, copy), &self.pool).await {
                Ok(reply) => return Ok(reply),
                Err(failure) if failure.unsent || failure.unanswered && self.retry_stale => {
                    tracing::debug!("a pooled connection was stale; trying a new one");
                }
                Err(failure) => return Err(UpstreamError::Http(failure.error)),
            }
        }
        let link = self.connect().await?;
        let reply = link.send(self.request(head, body), &self.pool).await;
        reply.map_err(|failure| UpstreamError::Http(failure.error))
    }

    /// Dials until `count` connections are idle, so that no request has to wait for a handshake.
    #[cfg(feature = "cli")]
    pub(crate) async fn open_idle(&self, count: usize) -> Result<(), UpstreamError> {
        for _ in self.pool.sweep()..count {
            let link = self.connect().await?;
            self.pool.put(link, &mut std::task::Context::from_waker(std::task::Waker::noop()));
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
        probe.map_err(|_| UpstreamError::Connect(io::ErrorKind::TimedOut.into()))??.close().await;
        Ok(())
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
        let transport = Box::pin(self.target.dial()).await?;
        Link::open(transport, generation).await.map_err(UpstreamError::Http)
    }

    fn request(&self, head: &Parts, body: Payload) -> Request<Payload> {
        let mut headers = head.headers.clone();
        // A sidecar stands in for its webhook under one name. A remote host has its own.
        if !(self.target.loopback && headers.contains_key(HOST)) {
            headers.insert(HOST, self.target.host_header.clone());
        }
        if body.size_hint().exact().is_none() {
            // Unless it is told, hyper sends no body of unknown length with a GET.
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        let mut request = Request::new(body);
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = match head.uri.path_and_query() {
            Some(path) => path.clone().into(),
            None => head.uri.clone(),
        };
        *request.headers_mut() = headers;
        request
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
    Http(#[source] hyper::Error),
}
