//! Turns a stored object back into the review of its write.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde_json::json;
use uuid::Uuid;

use super::objects::Object;
use crate::tools::files::{Stream, Value};
use crate::tools::replay::generate::Subject;
use crate::tools::replay::sample::{Sample, Workload};
use crate::tools::survey::configuration::{Type, Webhook};

pub fn single(webhook: &Webhook, object: &Object) -> Result<Workload> {
    let metadata = &object.value["metadata"];
    let place: Vec<_> =
        ["namespace", "name"].iter().filter_map(|it| metadata[it].as_str()).collect();
    let name = format!("{} {}", text(&object.value["kind"]), place.join("/"));
    Ok(Workload { name, samples: vec![sample(review(webhook, object)?)?] })
}

/// Copies of a controller's pod, which differ in the values that the API server makes up.
pub fn burst(webhook: &Webhook, pod: &Object) -> Result<Workload> {
    const COPIES: usize = 16;
    let (review, metadata) = (review(webhook, pod)?, &pod.value["metadata"]);
    let volumes = pod.value["spec"]["volumes"].as_array().unwrap_or_default().iter();
    let token = volumes.map(|it| text(&it["name"])).filter(|it| it.starts_with("kube-api-access-"));
    let names: Vec<_> = token.chain([text(&metadata["name"])]).collect();
    let copy = |_| {
        let copy = replace_string(&review, text(&metadata["uid"]), &Uuid::new_v4().to_string());
        sample(names.iter().fold(copy, |copy, name| replace_string(&copy, name, &rename(name))))
    };
    Ok(Workload {
        name: format!("Burst of {}*, with reuse", text(&metadata["generateName"])),
        samples: (0..COPIES).map(copy).collect::<Result<_>>()?,
    })
}

fn review(webhook: &Webhook, object: &Object) -> Result<String> {
    let value =
        if object.on_create { as_created(object, webhook.kind) } else { object.value.clone() };
    let (json, metadata) = (value.to_json(), &value["metadata"]);
    let [api_version, kind, name, namespace] =
        [&value["apiVersion"], &value["kind"], &metadata["name"], &metadata["namespace"]].map(text);
    let old_object = (!object.on_create).then_some(json.as_str());
    let review = Subject { api_version, kind, name, namespace }.review(&json, old_object);

    let mut review = Stream::parse("a review", review.as_bytes())?.documents.remove(0).value;
    let mut set = |pointer, value: Value| review.pointer_mut(pointer).map(|field| *field = value);
    set("/request/resource/resource", object.resource.as_str().into());
    set("/request/requestResource/resource", object.resource.as_str().into());
    // The server uses the first version on the webhook's list that it knows.
    let mut versions = webhook.admission_review_versions.iter();
    if let Some(version) = versions.find(|it| ["v1", "v1beta1"].contains(&it.as_str())) {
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

/// The object without what came after admission.
fn as_created(object: &Object, seen_by: Type) -> Value {
    let mut value = object.value.clone();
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
        value.pointer_mut(parent).and_then(Value::as_object_mut).map(|it| it.shift_remove(key));
    }
    if let Some(Value::Array(managers)) = value.pointer_mut("/metadata/managedFields") {
        managers.retain(|entry| entry.get("subresource").is_none());
    }
    value
}

/// `name` with another five characters at its end, of those that the server chooses from.
fn rename(name: &str) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix = (0..5).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())]));
    name.chars().take(name.len().saturating_sub(5)).chain(suffix).collect()
}

/// Replaces each JSON string that is exactly `from`. Names and uids need no escapes.
fn replace_string(json: &str, from: &str, to: &str) -> String {
    if from.is_empty() {
        json.into()
    } else {
        json.replace(&format!("\"{from}\""), &format!("\"{to}\""))
    }
}

fn sample(review: String) -> Result<Arc<Sample>> {
    Sample::new(review.into()).map(Arc::new).map_err(|cause| anyhow!(cause))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
