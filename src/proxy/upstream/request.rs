//! Writes an HTTP/1.1 request.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderValue, Method};
use http_body::{Body, Frame};
use tokio::io::AsyncWrite;

use crate::proxy::wire::{BoxError, HTTP_BUFFER, Payload};

/// Sending failed for want of the body, which is no fault of the upstream.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct BrokenBody(pub(super) BoxError);

/// What is left to send of a request.
pub(super) struct Outgoing {
    queue: VecDeque<Bytes>,
    queued: usize,
    body: Option<Payload>,
    chunked: bool,
}

impl Outgoing {
    /// The framing is made here from `body`, whatever `head` says about it.
    pub(super) fn new(head: &Parts, host: &HeaderValue, body: Payload) -> Self {
        let mut text = Vec::with_capacity(512);
        text.extend_from_slice(head.method.as_str().as_bytes());
        text.push(b' ');
        let target = match head.uri.path_and_query() {
            Some(path) => path.as_str(),
            None => head.uri.authority().map_or("/", |authority| authority.as_str()),
        };
        if target.starts_with('?') {
            text.push(b'/');
        }
        text.extend_from_slice(target.as_bytes());
        text.extend_from_slice(b" HTTP/1.1\r\n");
        write_field(&mut text, "host", host.as_bytes());
        for (name, value) in &head.headers {
            if !matches!(*name, HOST | CONTENT_LENGTH | TRANSFER_ENCODING) {
                write_field(&mut text, name.as_str(), value.as_bytes());
            }
        }
        let length = body.size_hint().exact();
        match length {
            None => write_field(&mut text, "transfer-encoding", b"chunked"),
            Some(0) if !matches!(head.method, Method::POST | Method::PUT | Method::PATCH) => {}
            Some(length) => {
                write_field(
                    &mut text,
                    "content-length",
                    itoa::Buffer::new().format(length).as_ref(),
                );
            }
        }
        text.extend_from_slice(b"\r\n");

        let queue = VecDeque::with_capacity(SLICES);
        let mut outgoing = Self { queue, queued: 0, body: Some(body), chunked: length.is_none() };
        outgoing.push(text);
        outgoing
    }

    /// Ready once all of it is written and flushed.
    pub(super) fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        mut stream: Pin<&mut (impl AsyncWrite + ?Sized)>,
    ) -> Poll<io::Result<()>> {
        loop {
            self.gather(cx)?;
            if self.queue.is_empty() {
                ready!(stream.poll_flush(cx))?;
                return if self.body.is_none() { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
            let mut slices = [IoSlice::new(&[]); SLICES];
            for (slice, piece) in slices.iter_mut().zip(&self.queue) {
                *slice = IoSlice::new(piece);
            }
            let slices = &slices[..self.queue.len().min(SLICES)];
            match ready!(stream.as_mut().poll_write_vectored(cx, slices))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.advance(written),
            }
        }
    }

    /// Queues what the body has ready, so that one TLS record and one system call take it all.
    fn gather(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while self.queued < HTTP_BUFFER
            && self.queue.len() < SLICES
            && let Some(body) = &mut self.body
            && let Poll::Ready(frame) = Pin::new(body).poll_frame(cx)
        {
            match frame
                .transpose()
                .map_err(|cause| io::Error::other(BrokenBody(cause)))?
                .map(Frame::into_data)
            {
                Some(Ok(data)) if self.chunked && !data.is_empty() => {
                    self.push(format!("{:x}\r\n", data.len()));
                    self.push(data);
                    self.push("\r\n");
                }
                Some(Ok(data)) => self.push(data),
                Some(Err(trailers)) => self.end(trailers.trailers_ref()),
                None => self.end(None),
            }
        }
        Ok(())
    }

    fn end(&mut self, trailers: Option<&http::HeaderMap>) {
        self.body = None;
        if self.chunked {
            let mut text = b"0\r\n".to_vec();
            for (name, value) in trailers.into_iter().flatten() {
                write_field(&mut text, name.as_str(), value.as_bytes());
            }
            text.extend_from_slice(b"\r\n");
            self.push(text);
        }
    }

    fn push(&mut self, piece: impl Into<Bytes>) {
        let piece = piece.into();
        if !piece.is_empty() {
            self.queued += piece.len();
            self.queue.push_back(piece);
        }
    }

    fn advance(&mut self, mut written: usize) {
        self.queued -= written;
        while let Some(piece) = self.queue.front_mut() {
            if written < piece.len() {
                return piece.advance(written);
            }
            written -= piece.len();
            self.queue.pop_front();
        }
    }
}

const SLICES: usize = 16;

/// The types that names and values come from hold no line break.
fn write_field(text: &mut Vec<u8>, name: &str, value: &[u8]) {
    text.extend_from_slice(name.as_bytes());
    text.extend_from_slice(b": ");
    text.extend_from_slice(value);
    text.extend_from_slice(b"\r\n");
}
