//! One connection to the upstream.
//!
//! It has no task and no channel: whoever waits for the reply writes and reads the socket. That is
//! why it is built on httparse and not on hyper's client, whose dispatcher has both.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use http::{Method, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::pool::Pool;
use super::request::Outgoing;
use super::response::{Framing, Head, invalid};
use crate::proxy::sync::Locked;
use crate::proxy::wire::{BoxError, HTTP_BUFFER, Payload};

/// The byte stream to the upstream, with or without TLS.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub(super) struct Link {
    stream: Box<dyn Stream>,
    /// Reused once the reply that was cut from it has been dropped.
    space: BytesMut,
    /// Which TLS settings it was made with.
    pub(super) generation: u64,
}

pub(super) struct Failure {
    pub(super) error: io::Error,
    /// No byte of a reply was read, as when the upstream had closed the connection already.
    pub(super) unanswered: bool,
}

impl Link {
    pub(super) fn new(stream: Box<dyn Stream>, generation: u64) -> Self {
        Self { stream, space: BytesMut::new(), generation }
    }

    /// Sends a request. The link goes to `pool` once the reply has been read to its end.
    pub(super) async fn send(
        self,
        method: &Method,
        request: Outgoing,
        pool: &Arc<Pool>,
    ) -> Result<Response<Payload>, Failure> {
        let mut call =
            Call { link: self, request: Some(request), unread: Bytes::new(), reusable: true };
        let mut unanswered = true;
        let head = poll_fn(|cx| {
            loop {
                if !ready!(call.poll_more(cx, HEAD_STEP))? {
                    return Poll::Ready(Err(closed_early()));
                }
                unanswered = false;
                if let Some(head) = Head::read(&mut call.unread, method)? {
                    return Poll::Ready(Ok(head));
                }
            }
        });
        let Head { mut response, framing, keeps_alive } =
            head.await.map_err(|error| Failure { error, unanswered })?;
        call.reusable &= keeps_alive;

        let body = if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let rest = Some((call.unread, call.link.stream));
            response.extensions_mut().insert(Switched(Arc::new(Mutex::new(rest))));
            Payload::default()
        } else if framing == Framing::Length(call.unread.len() as u64) {
            let body = std::mem::take(&mut call.unread);
            call.finish(pool);
            body.into()
        } else if framing == Framing::ENDED {
            Payload::default()
        } else {
            Payload::streaming(ReplyBody { call: Some(call), framing, pool: pool.clone() })
        };
        Ok(response.map(|()| body))
    }

    /// Whether it can take a request: an idle upstream has neither closed nor spoken.
    pub(super) fn is_usable(&mut self, cx: &mut Context<'_>) -> bool {
        let mut byte = [0];
        pin!(self.stream.read(&mut byte)).poll(cx).is_pending()
    }
}

/// In the extensions of a 101: the connection, and what had been read from it past the head.
#[derive(Clone)]
pub(crate) struct Switched(Arc<Mutex<Option<Handover>>>);

type Handover = (Bytes, Box<dyn Stream>);

impl Switched {
    pub(crate) fn take(self) -> Option<Handover> {
        self.0.locked().take()
    }
}

/// Room for most whole replies.
const HEAD_STEP: usize = 4 << 10;

/// A link while it carries a request.
struct Call {
    link: Link,
    /// Until all of it is sent. A reply may begin before that.
    request: Option<Outgoing>,
    unread: Bytes,
    reusable: bool,
}

impl Call {
    /// Goes on sending, and adds to `unread`. False at the end of the stream.
    fn poll_more(&mut self, cx: &mut Context<'_>, step: usize) -> Poll<io::Result<bool>> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let Link { stream, space, .. } = &mut self.link;
        if let Some(request) = &mut self.request
            && let Poll::Ready(sent) = request.poll_send(cx, Pin::new(&mut **stream))
        {
            self.request = None;
            match sent {
                // A server may answer, say 413, and close without reading the body.
                Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset) => {
                    self.reusable = false;
                }
                sent => sent?,
            }
        }

        if self.unread.len() >= HTTP_BUFFER {
            return Poll::Ready(Err(invalid("a head or a chunk's line is too long")));
        }
        space.reserve(step);
        match ready!(pin!(stream.read_buf(space)).poll(cx)) {
            // Many servers close without TLS's close_notify, which Go accepts. HTTP's own framing
            // still detects a reply that was cut short.
            Err(error) if error.kind() == UnexpectedEof => return Poll::Ready(Ok(false)),
            Ok(0) => return Poll::Ready(Ok(false)),
            read => read?,
        };
        let fresh = space.split().freeze();
        self.unread =
            if self.unread.is_empty() { fresh } else { [&self.unread[..], &fresh].concat().into() };
        Poll::Ready(Ok(true))
    }

    fn finish(self, pool: &Pool) {
        let is_clean = self.reusable && self.request.is_none() && self.unread.is_empty();
        pool.answered(is_clean.then_some(self.link));
    }
}

/// A reply's body, with the call that it arrives on.
struct ReplyBody {
    call: Option<Call>,
    framing: Framing,
    pool: Arc<Pool>,
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { call: slot, framing, pool } = self.get_mut();
        while let Some(call) = slot {
            let frame = framing.read(&mut call.unread)?;
            if *framing == Framing::ENDED {
                // An idle link should not keep a buffer of this size.
                call.link.space = BytesMut::new();
                slot.take().into_iter().for_each(|call| call.finish(pool));
            } else if frame.is_none() && !ready!(call.poll_more(cx, HTTP_BUFFER / 2))? {
                if *framing != Framing::UntilClose {
                    return Poll::Ready(Some(Err(closed_early().into())));
                }
                *framing = Framing::ENDED;
            }
            if let Some(frame) = frame {
                return Poll::Ready(Some(Ok(frame)));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.call.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.framing {
            Framing::Length(left) => SizeHint::with_exact(left),
            _ => SizeHint::new(),
        }
    }
}

fn closed_early() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")
}
