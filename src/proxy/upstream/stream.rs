//! The byte stream beneath a connection to the upstream, as forgiving as Go's client.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use http::Extensions;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{Connected, Connection};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::watch;

/// Lets what can be read decide how a call ends. A denial that the API server would have read must
/// not become a 502 here.
pub(super) struct Stream {
    inner: Pin<Box<dyn Io>>,
    reply_begun: ReplyBegun,
    /// The number of open connections that includes this one.
    count: Option<watch::Sender<usize>>,
}

/// Whether bytes were read since the last write. hyper's errors do not say.
#[derive(Clone, Default)]
struct ReplyBegun(Arc<AtomicBool>);

/// Whether a call's connection closed before any byte of a reply.
pub(super) fn is_unanswered(error: &legacy::Error) -> bool {
    let Some(connection) = error.connect_info() else { return false };
    let mut extras = Extensions::new();
    connection.get_extras(&mut extras);
    extras.get().is_some_and(|ReplyBegun(begun)| !begun.load(Ordering::Relaxed))
}

pub(super) trait Io: AsyncRead + AsyncWrite + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + 'static> Io for S {}

impl Stream {
    pub(super) fn new(inner: impl Io) -> Self {
        Self { inner: Box::pin(inner), reply_begun: ReplyBegun::default(), count: None }
    }

    /// Adds one to `count` until the stream is dropped.
    pub(super) fn counted_in(mut self, count: &watch::Sender<usize>) -> Self {
        count.send_modify(|open| *open += 1);
        self.count = Some(count.clone());
        self
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(count) = &self.count {
            count.send_modify(|open| *open -= 1);
        }
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().extra(self.reply_begun.clone())
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = out.filled().len();
        let read = ready!(self.inner.as_mut().poll_read(cx, out));
        self.reply_begun.0.fetch_or(out.filled().len() > before, Ordering::Relaxed);
        // Many servers close without TLS's close_notify. HTTP's framing still shows a cut reply.
        Poll::Ready(match read {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = slices.iter().map(|slice| slice.len()).sum();
        let written = ready!(self.inner.as_mut().poll_write_vectored(cx, slices));
        self.reply_begun.0.store(false, Ordering::Relaxed);
        Poll::Ready(unless_closed(written, length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner.as_mut().poll_flush(cx).map(|flushed| unless_closed(flushed, ()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner.as_mut().poll_shutdown(cx)
    }
}

/// A server may answer, say 413, and close without reading the body. hyper would give up at the
/// failed write, with that answer unread.
fn unless_closed<T>(written: io::Result<T>, as_if_written: T) -> io::Result<T> {
    written.or_else(|error| match error.kind() {
        ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(as_if_written),
        _ => Err(error),
    })
}
