//! Keeps thousands of connections small, as when the webhook has stalled.
//!
//! The buffers of hyper, of our socket and of the kernel grow with what a connection reads, to some
//! hundreds of kilobytes that it then keeps. That is fast, and the first connections may do it. The
//! rest are lean: they read little ahead, and close after a large request has made them grow.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{HeaderValue, Request, Uri};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::server::TlsStream;

use crate::proxy::wire::{Crowded, Socket};

/// An API server keeps up to 25 idle connections, and needs more only in a burst.
pub(super) const ROOMY_CONNECTIONS: usize = 64;

/// hyper doubles its buffer of 8 KiB whenever a read fills it.
const LEAN_READ: usize = (8 << 10) - 1;

/// Copies a request's head out of hyper's buffer, which it would keep from being used for the body.
pub(super) fn receive<B>(request: &mut Request<B>) {
    if let Ok(uri) = Uri::try_from(request.uri().to_string()) {
        *request.uri_mut() = uri;
    }
    for value in request.headers_mut().values_mut() {
        if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = copy;
        }
    }
    request.extensions_mut().insert(Crowded);
}

/// What hyper reads from. Its own limit on its buffer would also refuse a long head.
pub(super) struct ClientStream {
    pub(super) tls: TlsStream<Socket>,
    pub(super) is_lean: bool,
}

impl AsyncRead for ClientStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.is_lean {
            return Pin::new(&mut self.tls).poll_read(cx, out);
        }
        let record = ready!(Pin::new(&mut self.tls).poll_fill_buf(cx))?;
        let length = record.len().min(out.remaining()).min(LEAN_READ);
        out.put_slice(&record[..length]);
        Pin::new(&mut self.tls).consume(length);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ClientStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tls).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tls).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.tls.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tls).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tls).poll_shutdown(cx)
    }
}
