//! One of hyper's connections to the upstream, over HTTP/1.1 or HTTP/2.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body::Body;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::stream::Stream;
use crate::proxy::wire::{HTTP_BUFFER, Payload};

pub(super) enum Connection {
    Http1 { sender: http1::SendRequest<Payload>, has_read: Arc<AtomicBool> },
    Http2(http2::SendRequest<Payload>),
}

pub(super) struct SendError {
    pub(super) error: hyper::Error,
    pub(super) progress: Progress,
}

/// How far a failed call got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    /// The connection closed first, so the upstream has not seen the request.
    NotSent,
    /// No byte came back, as when the upstream was just closing an idle connection.
    Unanswered,
    ReplyBegun,
}

impl Connection {
    pub(super) async fn http1(stream: Stream) -> hyper::Result<Self> {
        let has_read = stream.has_read.clone();
        let (sender, connection) = http1::Builder::new()
            .max_buf_size(HTTP_BUFFER)
            // As lenient as Go's client.
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .handshake(TokioIo::new(stream))
            .await?;
        tokio::spawn(connection.with_upgrades());
        Ok(Self::Http1 { sender, has_read })
    }

    pub(super) async fn http2(stream: Stream) -> hyper::Result<Self> {
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self::Http2(sender))
    }

    /// Another handle on a connection that carries many requests at once.
    pub(super) fn share(&self) -> Option<Self> {
        match self {
            Self::Http1 { .. } => None,
            Self::Http2(sender) => Some(Self::Http2(sender.clone())),
        }
    }

    pub(super) async fn ready(&mut self) -> hyper::Result<()> {
        match self {
            Self::Http1 { sender, .. } => sender.ready().await,
            Self::Http2(sender) => sender.ready().await,
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        match self {
            Self::Http1 { sender, .. } => sender.is_ready(),
            Self::Http2(sender) => sender.is_ready(),
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        match self {
            Self::Http1 { sender, .. } => sender.is_closed(),
            Self::Http2(sender) => sender.is_closed(),
        }
    }

    /// Sends `head`'s method, path, query and headers to `host`, framed for `body`.
    pub(super) async fn send(
        &mut self,
        head: &Parts,
        host: &HeaderValue,
        body: Payload,
    ) -> Result<Response<Incoming>, SendError> {
        let mut request = request(head, body);
        let (sent, has_read) = match self {
            Self::Http1 { sender, has_read } => {
                if request.body().size_hint().exact().is_none() {
                    // hyper would leave out the body of a GET.
                    request
                        .headers_mut()
                        .insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
                }
                request.headers_mut().insert(HOST, host.clone());
                has_read.store(false, Ordering::Relaxed);
                (sender.try_send_request(request).await, has_read.load(Ordering::Relaxed))
            }
            Self::Http2(sender) => {
                request.headers_mut().remove(HOST);
                let uri = Uri::builder().scheme("https").authority(host.as_bytes());
                // With a host that no URI can hold, hyper refuses the request.
                if let Ok(uri) = uri.path_and_query(request.uri().to_string()).build() {
                    *request.uri_mut() = uri;
                }
                (sender.try_send_request(request).await, false)
            }
        };
        sent.map_err(|mut failed| {
            let progress = match failed.take_message() {
                Some(_) => Progress::NotSent,
                None if has_read => Progress::ReplyBegun,
                None => Progress::Unanswered,
            };
            SendError { error: failed.into_error(), progress }
        })
    }
}

fn request(head: &Parts, body: Payload) -> Request<Payload> {
    let mut headers = head.headers.clone();
    match body.size_hint().exact() {
        Some(0) if !matches!(head.method, Method::POST | Method::PUT | Method::PATCH) => {
            headers.remove(CONTENT_LENGTH)
        }
        Some(length) => headers.insert(CONTENT_LENGTH, length.into()),
        None => headers.remove(CONTENT_LENGTH),
    };
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = head.uri.path_and_query().map_or(head.uri.clone(), |it| it.clone().into());
    *request.headers_mut() = headers;
    request
}
