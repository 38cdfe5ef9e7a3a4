//! The API server's side.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use base64::prelude::*;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_rustls::TlsConnector;

use super::{Bytes, Value, patiently};

pub type Body = BoxBody<Bytes, io::Error>;
pub type Tls = tokio_rustls::client::TlsStream<TcpStream>;

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed()
}

/// A body of unknown length, which ends when its sender is dropped.
pub fn streamed() -> (mpsc::Sender<Bytes>, Body) {
    let (sender, receiver) = mpsc::channel(1);
    (sender, Streamed(receiver).boxed())
}

pub fn chunked(bytes: Bytes, step: usize) -> Body {
    let (sender, body) = streamed();
    tokio::spawn(async move {
        for chunk in bytes.chunks(step) {
            let _ = sender.send(bytes.slice_ref(chunk)).await;
        }
    });
    body
}

pub fn request(method: &str, target: &str) -> http::request::Builder {
    Request::builder().method(method).uri(target).header("host", "localhost")
}

pub fn post(target: &str, body: Body) -> Request<Body> {
    request("POST", target).header("content-type", "application/json").body(body).unwrap()
}

pub async fn handshake(address: SocketAddr, config: ClientConfig) -> io::Result<Tls> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let connector = TlsConnector::from(std::sync::Arc::new(config));
    patiently(connector.connect("localhost".try_into().unwrap(), stream)).await
}

/// One HTTP/1.1 connection. Like the API server, it never sends a request twice.
pub struct Client(http1::SendRequest<Body>);

impl Client {
    pub async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection.with_upgrades());
        Self(sender)
    }

    /// Returns as soon as the head of the reply is there.
    pub async fn begin(&mut self, request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        self.0.ready().await?;
        patiently(self.0.send_request(request)).await
    }

    pub async fn try_send(&mut self, request: Request<Body>) -> hyper::Result<Answer> {
        Answer::read(self.begin(request).await?).await
    }

    pub async fn send(&mut self, request: Request<Body>) -> Answer {
        self.try_send(request).await.unwrap()
    }

    pub async fn review(&mut self, review: &Bytes) -> Answer {
        self.send(post("/mutate?timeout=60s", whole(review.clone()))).await
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub async fn read(response: Response<Incoming>) -> hyper::Result<Self> {
        let (head, body) = response.into_parts();
        let body = patiently(body.collect()).await?.to_bytes();
        Ok(Self { status: head.status.as_u16(), headers: head.headers, body })
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    /// The review's `response` field.
    #[track_caller]
    pub fn response(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice::<Value>(&self.body).unwrap()["response"].take()
    }

    #[track_caller]
    pub fn patch_text(&self) -> Option<Vec<u8>> {
        self.response()["patch"].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap())
    }

    /// The patch of an answer that allows, or null if it has none.
    #[track_caller]
    pub fn patch(&self) -> Value {
        assert_eq!(self.response()["allowed"], true);
        self.patch_text().map_or(Value::Null, |text| serde_json::from_slice(&text).unwrap())
    }

    pub fn asks_to_close(&self) -> bool {
        self.headers.get("connection").is_some_and(|value| value == "close")
    }

    /// Checks that this is the proxy's own error, which leaves the decision to `failurePolicy`.
    #[track_caller]
    pub fn assert_fault(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{}", self.text());
        assert!(self.text().starts_with("hooktrim: ") && self.text().contains(cause), "{self:?}");
        assert_eq!(self.headers["content-type"], "text/plain; charset=utf-8");
        assert!(!self.headers.contains_key("retry-after"));
    }
}

/// The head of one message, read without touching its body.
pub async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(patiently(stream.read_u8()).await?.into());
    }
    Ok(head)
}

/// Reads until the peer closes, however it does.
pub async fn read_until_closed(stream: &mut (impl AsyncRead + Unpin)) -> Vec<u8> {
    let mut rest = Vec::new();
    let _ = patiently(stream.read_to_end(&mut rest)).await;
    rest
}

struct Streamed(mpsc::Receiver<Bytes>);

impl http_body::Body for Streamed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(cx).map(|chunk| chunk.map(|chunk| Ok(Frame::data(chunk))))
    }
}
