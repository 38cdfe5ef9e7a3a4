//! A sample webhook that labels each pod and puts a sidecar first in it.
//!
//! It works as most webhooks do: parse the review, copy the object, change the copy, and diff the two.
//! Nothing in it is there to slow it down.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::proxy::sync::Locked;

#[derive(Default)]
pub struct Injector {
    last_received: AtomicUsize,
    calls_by_path: Mutex<HashMap<String, usize>>,
}

impl Injector {
    /// Answers on `listener` until it is dropped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, tls: TlsAcceptor) {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).ok();
            let (injector, handshake) = (self.clone(), tls.accept(stream));
            tokio::spawn(async move {
                if let Ok(stream) = handshake.await {
                    let service = service_fn(|request| injector.respond(request));
                    http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service)
                        .await
                        .ok();
                }
            });
        }
    }

    /// The size of the latest request's body.
    pub fn last_received(&self) -> usize {
        self.last_received.load(Ordering::Relaxed)
    }

    /// How many calls there were at each URL path since this was last called.
    pub fn take_calls(&self) -> HashMap<String, usize> {
        std::mem::take(&mut self.calls_by_path.locked())
    }

    async fn respond(&self, request: Request<Incoming>) -> http::Result<Response<Full<Bytes>>> {
        *self.calls_by_path.locked().entry(request.uri().path().into()).or_default() += 1;
        let body = Limited::new(request.into_body(), MAX_BODY).collect().await;
        let body = body.map(|body| body.to_bytes()).unwrap_or_default();
        self.last_received.store(body.len(), Ordering::Relaxed);
        let (status, content_type, body) = match admit(&body) {
            Some(reply) => (StatusCode::OK, "application/json", reply.to_string()),
            None => (
                StatusCode::BAD_REQUEST,
                "text/plain",
                "expected an AdmissionReview of up to 7 MiB\n".into(),
            ),
        };
        Response::builder()
            .status(status)
            .header(header::CONTENT_TYPE, content_type)
            .body(body.into())
    }
}

/// The limit of controller-runtime's webhooks.
const MAX_BODY: usize = 7 << 20;

fn admit(body: &[u8]) -> Option<Value> {
    let review: Value = serde_json::from_slice(body).ok()?;
    let request = review.get("request")?;
    let mut response = json!({"uid": request.get("uid")?, "allowed": true});
    let mut pod = request["object"].clone();
    if inject(&mut pod).is_some() {
        let patch = json_patch::diff(&request["object"], &pod);
        response["patch"] = STANDARD.encode(serde_json::to_vec(&patch).ok()?).into();
        response["patchType"] = "JSONPatch".into();
    }
    Some(
        json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}),
    )
}

/// `None` for anything that is not shaped like a pod.
fn inject(pod: &mut Value) -> Option<()> {
    let sidecar = json!({
        "name": "mesh-proxy",
        "image": "registry.example.com/mesh/proxy:2.1.0",
        "ports": [{"name": "mesh", "containerPort": 15001, "protocol": "TCP"}],
    });
    pod.pointer_mut("/spec/containers")?.as_array_mut()?.insert(0, sidecar);
    let labels =
        pod.get_mut("metadata")?.as_object_mut()?.entry("labels").or_insert_with(|| json!({}));
    labels.as_object_mut()?.insert("mesh.example.com/injected".into(), "true".into());
    Some(())
}
