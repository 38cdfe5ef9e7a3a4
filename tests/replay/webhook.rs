//! Mock webhooks on loopback, each a closure from the request to its answer.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub type Answer = Response<Full<Bytes>>;

pub struct Webhook {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    runtime: Option<Runtime>,
}

#[derive(Clone)]
pub struct Call {
    pub uri: String,
    pub uid: String,
    pub dry_run: bool,
    pub bytes: usize,
}

impl Webhook {
    /// `answer` is given the review's `request`, and may block.
    pub fn start(answer: impl Fn(&Value) -> Answer + Send + Sync + 'static) -> Self {
        Self::routed(move |_, request| answer(request))
    }

    /// The same, with the URL's path and query first.
    pub fn routed(answer: impl Fn(&str, &Value) -> Answer + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/mutate", listener.local_addr().unwrap());
        let calls = Arc::new(Mutex::new(Vec::new()));
        let (answer, log) = (Arc::new(answer), calls.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let (answer, log) = (answer.clone(), log.clone());
            async move {
                let uri = request.uri().to_string();
                let body = request.into_body().collect().await.unwrap().to_bytes();
                let request = serde_json::from_slice::<Value>(&body).unwrap()["request"].take();
                let (uid, dry_run) =
                    (request["uid"].as_str().unwrap().to_owned(), request["dryRun"] == true);
                log.lock().unwrap().push(Call {
                    uri: uri.clone(),
                    uid,
                    dry_run,
                    bytes: body.len(),
                });
                Ok::<_, Infallible>(
                    tokio::task::spawn_blocking(move || answer(&uri, &request)).await.unwrap(),
                )
            }
        });
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let builder = hyper::server::conn::http1::Builder::new();
                tokio::spawn(builder.serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Self { url, calls, runtime: Some(runtime) }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

pub fn allow(request: &Value) -> Answer {
    reply(json!({"uid": request["uid"], "allowed": true}))
}

pub fn deny(request: &Value, message: &str) -> Answer {
    reply(
        json!({"uid": request["uid"], "allowed": false, "status": {"code": 403, "message": message}}),
    )
}

pub fn patch(request: &Value, ops: Value) -> Answer {
    let patch = STANDARD.encode(ops.to_string());
    reply(json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch}))
}

/// Changes a copy of the object and answers with the positional diff, as webhook frameworks do.
pub fn mutate(request: &Value, change: impl FnOnce(&mut Value)) -> Answer {
    let mut object = request["object"].clone();
    change(&mut object);
    patch(request, json!(json_patch::diff(&request["object"], &object)))
}

pub fn label(request: &Value, value: impl Into<Value>) -> Answer {
    mutate(request, |object| object["metadata"]["labels"]["seen"] = value.into())
}

pub fn reply(response: Value) -> Answer {
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Response::new(review.to_string().into())
}

pub fn status(code: u16) -> Answer {
    Response::builder().status(code).body("no".into()).unwrap()
}
