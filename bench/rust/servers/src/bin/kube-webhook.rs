//! An ordinary kube-rs admission webhook, which diffs with the json-patch crate.
//!
//! `/sidecar` labels a pod and puts a container first. `/witness` labels any object,
//! and tells the client in a warning whether it was shown managedFields.

use http_body_util::BodyExt;
use hyper::Request;
use hyper::body::Incoming;
use kube_core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube_core::{DynamicObject, ResourceExt};
use servers::Result;

#[tokio::main]
async fn main() -> Result<()> {
    servers::serve(admit).await
}

async fn admit(request: Request<Incoming>) -> Result<Vec<u8>> {
    let (head, body) = request.into_parts();
    let review: AdmissionReview<DynamicObject> =
        serde_json::from_slice(&body.collect().await?.to_bytes())?;
    let request: AdmissionRequest<DynamicObject> = review.try_into()?;
    let mut response = AdmissionResponse::from(&request);

    if head.uri.path() == "/witness" {
        let seen = request
            .object
            .iter()
            .chain(&request.old_object)
            .any(|object| !object.managed_fields().is_empty());
        response.warnings = Some(vec![format!("saw managedFields: {seen}")]);
    }
    if let Some(mut object) = request.object {
        let before = serde_json::to_value(&object)?;
        object.labels_mut().insert("hooktrim.test/mutated".into(), "true".into());
        if head.uri.path() == "/sidecar" {
            let containers =
                object.data.pointer_mut("/spec/containers").and_then(|list| list.as_array_mut());
            containers.ok_or("not a pod")?.insert(0, sidecar());
        }
        response =
            response.with_patch(json_patch::diff(&before, &serde_json::to_value(&object)?))?;
    }
    Ok(serde_json::to_vec(&response.into_review())?)
}

fn sidecar() -> serde_json::Value {
    serde_json::from_str(include_str!("../../../../sidecar.json")).expect("sidecar.json is JSON")
}
