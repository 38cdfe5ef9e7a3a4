//! Calls to the upstream under one server name, through hyper-util's pooled client.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::UPGRADE;
use http::request::Parts;
use http::{Method, Response, Uri};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio::time::timeout;

use super::error::UpstreamError;
use super::stream::{Stream, is_unanswered};
use super::target::{AskedName, Target};
use crate::proxy::sync::Locked;
use crate::proxy::wire::{BoxError, HTTP_BUFFER, Payload};

/// Whether a request is sent again if its connection closes before any byte of a reply. The
/// upstream may have acted on it, so only a review can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retry {
    Once,
    Never,
}

pub(super) struct Pool {
    pooled: Client<Connector, Payload>,
    /// Opens a connection for each request.
    unpooled: Client<Connector, Payload>,
    dialer: Arc<Dialer>,
}

impl Pool {
    pub(super) fn new(target: Arc<Target>, name: Option<AskedName>) -> Self {
        /// Enough for five API servers, which keep 25 idle connections each.
        const MAX_IDLE: usize = 128;
        /// Under the 90 s of Go's servers and the 75 s of aiohttp, so that none is used as they close it.
        const IDLE_LIFETIME: Duration = Duration::from_secs(50);

        let dialer = Arc::new(Dialer {
            target,
            name,
            calls: Arc::default(),
            open: watch::Sender::new(0),
            unused: Mutex::default(),
        });
        let client = |is_pooled| {
            Client::builder(TokioExecutor::new())
                .pool_max_idle_per_host(if is_pooled { MAX_IDLE } else { 0 })
                .pool_idle_timeout(IDLE_LIFETIME)
                .pool_timer(TokioTimer::new())
                .set_host(false)
                .http1_max_buf_size(HTTP_BUFFER)
                // As lenient as Go's client.
                .http1_allow_obsolete_multiline_headers_in_responses(true)
                .http1_ignore_invalid_headers_in_responses(true)
                .build(Connector { dialer: dialer.clone(), is_pooled })
        };
        Self { pooled: client(true), unpooled: client(false), dialer }
    }

    pub(super) async fn send(
        &self,
        head: &Parts,
        body: Payload,
        retry: Retry,
    ) -> Result<Response<Payload>, UpstreamError> {
        let target = &self.dialer.target;
        // A tunnel never gives its connection back. And any pooled connection may prove stale, so a
        // body that streams by only once gets a new one.
        let is_tunnel = head.method == Method::CONNECT || head.headers.contains_key(UPGRADE);
        let mut first_error = None;
        if !is_tunnel && let Some(copy) = body.try_clone() {
            let call = self.dialer.calls.clone();
            match self.pooled.request(target.request(head, copy)).await {
                Ok(reply) => {
                    let until_the_end = move |error| {
                        let _call = &call;
                        BoxError::from(error)
                    };
                    return Ok(reply.map(|body| Payload::streaming(body.map_err(until_the_end))));
                }
                Err(error) if error.source().is_some_and(<dyn Error>::is::<NoneCameBack>) => {}
                Err(error) => {
                    let may_retry = retry == Retry::Once && is_unanswered(&error);
                    match UpstreamError::from(error) {
                        error @ UpstreamError::Http(_) if may_retry => {
                            first_error = Some(error);
                            tracing::debug!(
                                "a connection closed before any reply; trying a new one"
                            );
                        }
                        error => return Err(error),
                    }
                }
            }
        }
        // If the review brought the webhook down, that it now refuses connections is not the news.
        let reply = self.unpooled.request(target.request(head, body)).await;
        let reply = reply.map_err(|error| first_error.unwrap_or_else(|| error.into()))?;
        Ok(reply.map(|body| Payload::streaming(body.map_err(BoxError::from))))
    }

    pub(super) async fn open_connections(&self, count: usize) -> Result<(), UpstreamError> {
        let open = *self.dialer.open.borrow();
        for _ in open..count {
            let stream = self.dialer.dial_for_pool().await?;
            self.dialer.unused.locked().push(stream);
        }
        Ok(())
    }

    pub(super) fn is_connected(&self) -> bool {
        *self.dialer.open.borrow() > 0
    }
}

struct Dialer {
    target: Arc<Target>,
    name: Option<AskedName>,
    /// Cloned by each call on the pooled client, until its reply has ended.
    calls: Arc<()>,
    /// The pooled client's connections, busy or idle.
    open: watch::Sender<usize>,
    /// Those that were opened ahead of any request, which the client cannot be given until it asks.
    unused: Mutex<Vec<Stream>>,
}

impl Dialer {
    /// The pooled client asks for a connection when it has none idle, and takes whichever comes
    /// first: this one, or one that another call is done with.
    async fn for_pool(&self) -> Result<Stream, BoxError> {
        /// Far longer than the client takes to put a connection back.
        const PATIENCE: Duration = Duration::from_millis(250);

        while let Some(mut stream) = self.take_unused() {
            let is_open = stream.read_u8().now_or_never().is_none();
            if is_open {
                return Ok(stream);
            }
        }
        // With a connection for every call, one is on its way back. A second one would never be
        // served by a webhook that takes one at a time, and the next call would be sent on it.
        let is_needed = |&open: &usize| open < Arc::strong_count(&self.calls) - 1;
        if timeout(PATIENCE, self.open.subscribe().wait_for(is_needed)).await.is_err() {
            return Err(NoneCameBack.into());
        }
        Ok(self.dial_for_pool().await?)
    }

    async fn dial_for_pool(&self) -> Result<Stream, UpstreamError> {
        Ok(self.target.connect(self.name.as_ref()).await?.counted_in(&self.open))
    }

    fn take_unused(&self) -> Option<Stream> {
        self.unused.locked().pop()
    }
}

/// As when the upstream has answered a request, and does not read the rest of it.
#[derive(Debug, thiserror::Error)]
#[error("no connection came back to the pool")]
struct NoneCameBack;

#[derive(Clone)]
struct Connector {
    dialer: Arc<Dialer>,
    is_pooled: bool,
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Stream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    /// The URI is ignored, so no part of a request chooses the address.
    fn call(&mut self, _: Uri) -> Self::Future {
        let Self { dialer, is_pooled } = self.clone();
        Box::pin(async move {
            if is_pooled {
                return Ok(TokioIo::new(dialer.for_pool().await?));
            }
            Ok(TokioIo::new(dialer.target.connect(dialer.name.as_ref()).await?))
        })
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;
    use tokio::sync::Notify;

    use super::*;
    use crate::proxy::upstream::UpstreamConfig;

    /// On one thread, a reply's end always reaches its reader before the connection is back.
    #[tokio::test]
    async fn a_call_that_follows_another_at_once_opens_no_second_connection() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = UpstreamConfig::new(format!("http://{}", listener.local_addr().unwrap()));
        let pool = Pool::new(Arc::new(Target::new(&config).unwrap()), None);
        let head_read = Notify::new();
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.set_nodelay(true).unwrap();
            for _ in 0..20 {
                assert_ne!(stream.read(&mut [0; 1024]).await.unwrap(), 0);
                stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n").await.unwrap();
                head_read.notified().await;
                stream.write_all(b"x").await.unwrap();
            }
        };
        let call = async {
            let (head, ()) = http::Request::new(()).into_parts();
            for _ in 0..20 {
                let reply = pool.send(&head, Payload::default(), Retry::Never).await.unwrap();
                head_read.notify_one();
                reply.into_body().collect().await.unwrap();
            }
        };
        let mut open = pool.dialer.open.subscribe();
        tokio::select! {
            _ = async { tokio::join!(serve, call) } => {}
            _ = open.wait_for(|&open| open > 1) => panic!("a second one"),
        }
    }
}
