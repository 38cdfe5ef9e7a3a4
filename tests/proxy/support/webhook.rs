//! The webhook's side.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use base64::prelude::*;
use http::request::Parts;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::{Body, Bytes, Value, contains, eventually, json, parse, read_head, rename, whole};

pub type Reply = Response<Body>;

pub fn reply(status: u16, body: impl Into<Bytes>) -> Reply {
    let head = Response::builder().status(status).header("content-type", "application/json");
    head.body(whole(body)).unwrap()
}

pub fn with_header(mut reply: Reply, name: &'static str, value: &str) -> Reply {
    reply.headers_mut().append(name, value.parse().unwrap());
    reply
}

/// A request as the webhook got it.
#[derive(Clone)]
pub struct Call {
    pub head: Parts,
    pub body: Bytes,
    /// Counted from 0, in the order of accepting.
    pub connection: usize,
}

impl Call {
    pub fn request(&self) -> Value {
        parse(&self.body)["request"].take()
    }

    pub fn object(&self) -> Value {
        self.request()["object"].take()
    }

    pub fn sees_managed_fields(&self) -> bool {
        contains(&self.body, r#""managedFields":[{"manager""#)
    }

    /// A reply's text, with these fields beside the uid.
    pub fn answer(&self, mut response: Value) -> String {
        response["uid"] = self.first_string("uid").into();
        let version = self.first_string("apiVersion");
        json!({"kind": "AdmissionReview", "apiVersion": version, "response": response}).to_string()
    }

    pub fn patch_answer(&self, patch: impl ToString) -> String {
        let patch = BASE64_STANDARD.encode(patch.to_string());
        self.answer(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}))
    }

    pub fn allow(&self) -> Reply {
        reply(200, self.answer(json!({"allowed": true})))
    }

    pub fn deny(&self) -> Reply {
        reply(200, self.answer(json!({"allowed": false, "status": {"message": "no"}})))
    }

    pub fn patch(&self, patch: impl ToString) -> Reply {
        reply(200, self.patch_answer(patch))
    }

    /// Does what `rename` does, with a patch that would wipe hidden managedFields if it were relayed.
    pub fn careless_answer(&self) -> String {
        let mut metadata = self.object()["metadata"].take();
        metadata["generateName"] = rename()[0]["value"].take();
        self.patch_answer(json!([{"op": "replace", "path": "/metadata", "value": metadata}]))
    }

    /// Found without parsing, which is slow in a debug build and has a depth limit.
    fn first_string(&self, name: &str) -> String {
        let head = String::from_utf8_lossy(&self.body[..self.body.len().min(300)]);
        let rest = head.split_once(&format!("\"{name}\":\"")).unwrap_or_default().1;
        rest.split('"').next().unwrap().to_owned()
    }
}

/// A server that lives as long as its test. Until it is told how to answer, it refuses connections.
pub struct Webhook {
    pub address: SocketAddr,
    socket: Option<TcpSocket>,
    tls: Option<TlsAcceptor>,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Webhook {
    pub fn down() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        Self { address, socket: Some(socket), tls: None, calls: Arc::default() }
    }

    pub fn new(answer: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        Self::down().answering(move |call| std::future::ready(answer(&call)))
    }

    pub fn renaming() -> Self {
        Self::new(|call| call.patch(rename()))
    }

    pub fn with_tls(self, config: ServerConfig) -> Self {
        Self { tls: Some(Arc::new(config).into()), ..self }
    }

    pub fn answering<F>(self, answer: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let (answer, calls, tls) = (Arc::new(answer), self.calls.clone(), self.tls.clone());
        self.accepting(move |stream, connection| {
            let (answer, calls, tls) = (answer.clone(), calls.clone(), tls.clone());
            let service = service_fn(move |request: Request<Incoming>| {
                let (answer, calls) = (answer.clone(), calls.clone());
                async move {
                    let (head, body) = request.into_parts();
                    let Ok(body) = body.collect().await else { return Ok(reply(400, "")) };
                    let call = Call { head, body: body.to_bytes(), connection };
                    calls.lock().unwrap().push(call.clone());
                    Ok::<_, Infallible>(answer(call).await)
                }
            });
            async move {
                let stream: Box<dyn Stream> = match tls {
                    None => Box::new(stream),
                    Some(tls) => match tls.accept(stream).await {
                        Ok(stream) => Box::new(stream),
                        Err(_) => return,
                    },
                };
                let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            }
        })
    }

    /// For what no HTTP library would do. `serve` also gets the connection's number.
    pub fn accepting<F>(mut self, serve: impl Fn(TcpStream, usize) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = self.socket.take().unwrap().listen(1024).unwrap();
        tokio::spawn(async move {
            for connection in 0.. {
                let (stream, _) = listener.accept().await.unwrap();
                stream.set_nodelay(true).unwrap();
                tokio::spawn(serve(stream, connection));
            }
        });
        self
    }

    pub fn url(&self) -> String {
        format!("http{}://{}", if self.tls.is_some() { "s" } else { "" }, self.address)
    }

    /// The calls since the last time that this was asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    #[track_caller]
    pub fn take_call(&self) -> Call {
        let mut calls = self.take_calls();
        assert_eq!(calls.len(), 1, "calls to the webhook");
        calls.remove(0)
    }

    pub async fn wait_for_calls(&self, count: usize) {
        eventually("calls to the webhook", async || self.calls.lock().unwrap().len() >= count)
            .await;
    }
}

/// Reads a request that has a Content-Length.
pub async fn read_call(stream: &mut TcpStream) -> Option<Call> {
    let head = read_head(stream).await.ok()?;
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).await.ok()?;
    Some(Call { head: Request::new(()).into_parts().0, body: body.into(), connection: 0 })
}

pub fn http_reply(body: &str) -> Vec<u8> {
    format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into()
}

/// Holds answers back until a test lets them go.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub async fn pass(&self) {
        self.0.subscribe().wait_for(|&open| open).await.unwrap();
    }

    /// A webhook that renames, and keeps requests for `/held` at this gate.
    pub fn webhook(&self) -> Webhook {
        let gate = self.clone();
        Webhook::down().answering(move |call| {
            let gate = gate.clone();
            async move {
                if call.head.uri.path() == "/held" {
                    gate.pass().await;
                }
                call.patch(rename())
            }
        })
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}
