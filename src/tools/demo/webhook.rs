//! Two sample webhooks on one port: an injector under `/inject`, and a policy under `/validate`.
//!
//! The injector works as most webhooks do: it parses the review, copies the pod, changes the copy and
//! diffs the two. Nothing in it is there to slow it down. The policy allows everything, and takes its
//! time on a simulated core, so that it has the same capacity on any machine.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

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
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use crate::proxy::sync::Locked;

/// What one call of the policy needs of its core.
pub const POLICY_COST: Duration = Duration::from_millis(50);

/// Each URL path has counts and a core of its own, as if it were a replica.
#[derive(Default)]
pub struct Webhook(Mutex<HashMap<String, Replica>>);

#[derive(Clone, Copy, Default)]
pub struct Replica {
    pub calls: usize,
    /// The size of the latest review.
    pub last_received: usize,
    busy_until: Option<Instant>,
}

impl Webhook {
    /// Answers on `listener` until it is dropped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, tls: TlsAcceptor) {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).ok();
            let (webhook, handshake) = (self.clone(), tls.accept(stream));
            tokio::spawn(async move {
                if let Ok(stream) = handshake.await {
                    let service = service_fn(|request| webhook.respond(request));
                    http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service)
                        .await
                        .ok();
                }
            });
        }
    }

    pub fn replica(&self, path: &str) -> Replica {
        self.update(path, |replica| *replica)
    }

    fn update<T>(&self, path: &str, change: impl FnOnce(&mut Replica) -> T) -> T {
        change(self.0.locked().entry(path.into()).or_default())
    }

    /// Shares the core with the other calls, a slice at a time.
    async fn work(self: Arc<Self>, path: String) {
        const SLICES: u32 = 5;
        let mut now = Instant::now();
        for _ in 0..SLICES {
            self.update(&path, |replica| {
                now = replica.busy_until.unwrap_or(now).max(now) + POLICY_COST / SLICES;
                replica.busy_until = Some(now);
            });
            tokio::time::sleep_until(now).await;
        }
    }

    async fn respond(
        self: &Arc<Self>,
        request: Request<Incoming>,
    ) -> http::Result<Response<Full<Bytes>>> {
        let path = request.uri().path().to_owned();
        let body = Limited::new(request.into_body(), MAX_BODY).collect().await;
        let body = body.map(|body| body.to_bytes()).unwrap_or_default();
        self.update(&path, |replica| {
            replica.calls += 1;
            replica.last_received = body.len();
        });
        let is_policy = path.starts_with("/validate");
        if is_policy {
            // As in most webhooks, the work goes on when the caller has left.
            tokio::spawn(self.clone().work(path)).await.ok();
        }
        let (status, content_type, body) = match admit(&body, is_policy) {
            Some(reply) => (StatusCode::OK, "application/json", reply.to_string()),
            None => (StatusCode::BAD_REQUEST, "text/plain", NO_REVIEW.into()),
        };
        Response::builder()
            .status(status)
            .header(header::CONTENT_TYPE, content_type)
            .body(body.into())
    }
}

/// The limit of controller-runtime's webhooks.
const MAX_BODY: usize = 7 << 20;
const NO_REVIEW: &str = "expected an AdmissionReview of up to 7 MiB\n";

fn admit(body: &[u8], is_policy: bool) -> Option<Value> {
    let review: Value = serde_json::from_slice(body).ok()?;
    let request = review.get("request")?;
    let mut response = json!({"uid": request.get("uid")?, "allowed": true});
    let mut pod = request["object"].clone();
    if !is_policy && inject(&mut pod).is_some() {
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
