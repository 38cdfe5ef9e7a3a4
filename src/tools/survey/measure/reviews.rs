//! Turns a stored object into the review of a write of a copy.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde_json::json;
use uuid::Uuid;

use super::objects::Object;
use crate::tools::files::{Stream, Value};
use crate::tools::replay::generate::Subject;
use crate::tools::replay::generate::burst::generate_name;
use crate::tools::replay::sample::{Sample, Workload};
use crate::tools::survey::configuration::{Type, Webhook};

/// Copies that differ in the values that the API server makes up for each pod of a burst.
pub fn copies(webhook: &Webhook, object: &Object, count: usize) -> Result<Workload> {
    let metadata = &object.value["metadata"];
    let place: Vec<_> =
        ["namespace", "name"].iter().filter_map(|key| metadata[key].as_str()).collect();
    let name = format!("{} {}", object.value["kind"].text(), place.join("/"));
    let mut samples = Vec::new();
    for _ in 0..count {
        let mut review = review(webhook, object)?;
        for volume in object.value["spec"]["volumes"].items() {
            let name = volume["name"].text();
            if name.starts_with(TOKEN_VOLUME) {
                review = review.replace(
                    &format!("\"{name}\""),
                    &format!("\"{}\"", generate_name(TOKEN_VOLUME)),
                );
            }
        }
        samples.push(Arc::new(Sample::new(review.into()).map_err(|cause| anyhow!(cause))?));
    }
    Ok(Workload { name, samples })
}

const TOKEN_VOLUME: &str = "kube-api-access-";
const OWN_NAME: &str = "hooktrim-survey-";

fn review(webhook: &Webhook, object: &Object) -> Result<String> {
    let mut value = object.value.clone();
    // A webhook may put an Event on what it is asked about, and that must not be the live object.
    let identity = [
        ("name", generate_name(OWN_NAME)),
        ("generateName", OWN_NAME.into()),
        ("uid", Uuid::new_v4().to_string()),
    ];
    for (key, own) in identity {
        if let Some(field) = value.pointer_mut(&format!("/metadata/{key}")) {
            *field = own.into();
        }
    }
    if object.on_create {
        undo_creation(&mut value, object, webhook.kind);
    }
    let (json, metadata) = (value.to_json(), &value["metadata"]);
    let [api_version, kind, name, namespace] =
        [&value["apiVersion"], &value["kind"], &metadata["name"], &metadata["namespace"]]
            .map(Value::text);
    let old_object = (!object.on_create).then_some(json.as_str());
    let review = Subject { api_version, kind, name, namespace }.review(&json, old_object);

    let mut review = Stream::parse("a review", review.as_bytes())?.documents.remove(0).value;
    let mut set = |pointer, value: Value| review.pointer_mut(pointer).map(|field| *field = value);
    set("/request/resource/resource", object.resource.as_str().into());
    set("/request/requestResource/resource", object.resource.as_str().into());
    // The server uses the first version on the webhook's list that it knows.
    let mut versions = webhook.admission_review_versions.iter();
    if let Some(version) = versions.find(|version| ["v1", "v1beta1"].contains(&version.as_str())) {
        set("/apiVersion", format!("admission.k8s.io/{version}").into());
    }
    if let Some(controller) = object.controller() {
        let user = json!({
            "username": format!("system:serviceaccount:kube-system:{controller}"),
            "groups": ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"],
        });
        set("/request/userInfo", user.into());
    }
    Ok(review.to_json())
}

/// Removes what came after admission.
fn undo_creation(value: &mut Value, object: &Object, seen_by: Type) {
    let mut later = vec![
        ("", "status"),
        ("/metadata", "resourceVersion"),
        ("/metadata", "deletionTimestamp"),
        ("/metadata", "deletionGracePeriodSeconds"),
    ];
    if object.controller().is_some() {
        later.push(("/spec", "nodeName"));
    }
    // The server fills these in between the mutating and the validating webhooks.
    if seen_by == Type::Mutating {
        later.extend(["uid", "creationTimestamp", "generation"].map(|key| ("/metadata", key)));
        later.extend(value["metadata"].get("generateName").map(|_| ("/metadata", "name")));
    }
    for (parent, key) in later {
        if let Some(Value::Object(fields)) = value.pointer_mut(parent) {
            fields.shift_remove(key);
        }
    }
    if let Some(Value::Array(managers)) = value.pointer_mut("/metadata/managedFields") {
        managers.retain(|entry| entry.get("subresource").is_none());
    }
}
