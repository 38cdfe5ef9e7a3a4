//! The peers' injector, written on hooktrim's library. Usage: `mutator ADDRESS CERT_DIR`.
//!
//! `/sidecar` edits by pointer. `/sidecar-typed` decodes the whole pod.

use std::path::Path;

use hooktrim::{BoxError, Request, Response, Webhook};
use k8s_openapi::api::core::v1::{Container, Pod};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, address, certs] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: mutator ADDRESS CERT_DIR".into());
    };
    let certs = Path::new(certs);
    let webhook = Webhook::new(certs.join("tls.crt"), certs.join("tls.key"))
        .listen(address.parse()?)
        .admin_listen("127.0.0.1:0".parse()?)
        .route("/sidecar", by_pointer)
        .route("/sidecar-typed", typed);
    Ok(webhook.serve().await?)
}

async fn by_pointer(mut request: Request) -> Result<Response, BoxError> {
    let pod = request.object.as_mut().ok_or("no pod")?;
    pod.set("/metadata/labels/hooktrim.test~1mutated", "true")?;
    pod.insert("/spec/containers/0", sidecar()?)?;
    Ok(request.allow())
}

async fn typed(mut request: Request) -> Result<Response, BoxError> {
    let sidecar = sidecar()?;
    request.object.as_mut().ok_or("no pod")?.edit("", |pod: &mut Pod| {
        let labels = pod.metadata.labels.get_or_insert_default();
        labels.insert("hooktrim.test/mutated".into(), "true".into());
        pod.spec.get_or_insert_default().containers.insert(0, sidecar);
    })?;
    Ok(request.allow())
}

fn sidecar() -> serde_json::Result<Container> {
    serde_json::from_str(include_str!("../../../../sidecar.json"))
}
