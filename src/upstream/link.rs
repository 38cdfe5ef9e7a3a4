//! One connection to the upstream.
//!
//! It has no task of its own. Whoever waits for its reply drives it, so a request stays on one
//! thread from the client's socket to the upstream's and back.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;

use super::pool::Pool;
use super::transport::Transport;
use crate::wire::{BoxError, HTTP_BUFFER, Payload};

pub(super) struct Link {
    sender: SendRequest<Payload>,
    /// Gone once the connection has ended.
    driver: Option<Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>>,
    heard: Arc<AtomicBool>,
    /// Which TLS settings it was made with.
    pub(super) generation: u64,
}

pub(super) struct Failure {
    pub(super) error: hyper::Error,
    /// No byte of the request was written.
    pub(super) unsent: bool,
    /// No byte of a reply was read.
    pub(super) unanswered: bool,
}

impl Link {
    pub(super) async fn open(transport: Transport, generation: u64) -> hyper::Result<Self> {
        let heard = transport.heard.clone();
        let (sender, connection) =
            Builder::new().max_buf_size(HTTP_BUFFER).handshake(TokioIo::new(transport)).await?;
        Ok(Self { sender, driver: Some(Box::pin(connection.with_upgrades())), heard, generation })
    }

    /// Sends a request. The link goes to `pool` once the reply has been read to its end.
    pub(super) async fn send(
        mut self,
        request: Request<Payload>,
        pool: &Arc<Pool>,
    ) -> Result<Response<Payload>, Failure> {
        self.heard.store(false, Ordering::Relaxed);
        let mut reply = pin!(self.sender.try_send_request(request));
        let reply = poll_fn(|cx| {
            self.drive(cx);
            reply.as_mut().poll(cx)
        });
        match reply.await {
            Ok(reply) if reply.body().is_end_stream() => {
                // This last poll also hands the stream over if the protocol was switched.
                pool.put(self, &mut Context::from_waker(Waker::noop()));
                Ok(reply.map(|_| Payload::default()))
            }
            Ok(reply) => Ok(reply.map(|body| {
                Payload::streaming(ReplyBody { body, link: Some(self), pool: pool.clone() })
            })),
            Err(failure) => Err(Failure {
                unsent: failure.message().is_some(),
                unanswered: !self.heard.load(Ordering::Relaxed),
                error: failure.into_error(),
            }),
        }
    }

    /// Whether it can take a request, as far as is known without waiting.
    pub(super) fn is_usable(&mut self, cx: &mut Context<'_>) -> bool {
        self.drive(cx);
        self.driver.is_some() && self.sender.is_ready()
    }

    fn drive(&mut self, cx: &mut Context<'_>) {
        // An error also reaches whoever waits for the reply or its body.
        if self.driver.as_mut().is_some_and(|driver| driver.as_mut().poll(cx).is_ready()) {
            self.driver = None;
        }
    }
}

/// A reply's body, with the link that it arrives on.
struct ReplyBody {
    body: Incoming,
    link: Option<Link>,
    pool: Arc<Pool>,
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let mut frame = Pin::new(&mut self.body).poll_frame(cx);
        if let (Poll::Pending, Some(link)) = (&frame, &mut self.link) {
            link.drive(cx);
            frame = Pin::new(&mut self.body).poll_frame(cx);
        }
        let frame = ready!(frame).transpose()?;
        if (frame.is_none() || self.body.is_end_stream())
            && let Some(link) = self.link.take()
        {
            self.pool.put(link, cx);
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
