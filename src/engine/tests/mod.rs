//! The request path from review to reply, without sockets. The oracles are serde_json and the
//! json-patch crate.

mod dialect;
mod field_cases;
mod generate;
mod hiding;
mod identity;
mod memory;
mod minimal;
mod numbers;
mod outside;
mod owners;
mod pods;
mod promise;
mod replies;
mod secrets;
mod trimming;

use std::sync::Arc;

use base64::prelude::*;
use bytes::Bytes;
use serde_json::{Value, json};

use super::review::{Decision, ResendReason, Review, Ruling, View};
use super::rules::Rules;

fn read(body: impl Into<Bytes>, rules: &Rules) -> Review {
    let rules = Arc::new(rules.clone());
    Review::read(body.into(), |_| &rules).unwrap()
}

fn review_of(object: impl std::fmt::Display, rules: &Rules) -> Review {
    let head = r#""kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1""#;
    read(format!(r#"{{{head},"request":{{"uid":"u","object":{object}}}}}"#), rules)
}

fn envelope(response: Value) -> Bytes {
    let reply = json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "response": response});
    reply.to_string().into()
}

fn reply_with(patch: impl ToString) -> Bytes {
    let patch = BASE64_STANDARD.encode(patch.to_string());
    envelope(json!({"uid": "u", "allowed": true, "patchType": "JSONPatch", "patch": patch}))
}

fn patch_in(reply: &[u8]) -> Option<String> {
    let response = &serde_json::from_slice::<Value>(reply).unwrap()["response"];
    assert_eq!(response.get("patch").is_some(), response.get("patchType").is_some());
    let patch = BASE64_STANDARD.decode(response.get("patch")?.as_str().unwrap()).unwrap();
    Some(String::from_utf8(patch).unwrap())
}

/// The patch that reaches the server when the webhook answers the trimmed review with `patch`.
fn sent_for(review: &Review, patch: impl ToString) -> Result<Option<String>, ResendReason> {
    let reply = reply_with(patch);
    Ok(patch_in(&review.rewrite(&reply, View::Trimmed)?.body.unwrap_or(reply)))
}

/// As [`sent_for`], as a list of ops.
fn ops_for(object: &Value, rules: &Rules, patch: Value) -> Result<Value, ResendReason> {
    let sent = sent_for(&review_of(object, rules), patch)?;
    Ok(sent.map_or(json!([]), |text| serde_json::from_str(&text).unwrap()))
}

/// The reply that is made of the object which a function answered.
fn returned(
    review: &Review,
    view: View,
    object: Bytes,
) -> Result<Result<Bytes, ResendReason>, crate::Error> {
    Decision::from(Ruling::returned(object).unwrap()).into_reply(review, view)
}

fn shown(review: &Review) -> Value {
    let trimmed = review.trimmed().concat();
    assert_eq!(trimmed.len(), review.trimmed_len());
    serde_json::from_slice::<Value>(&trimmed).unwrap()["request"]["object"].take()
}

fn patched(object: &Value, patch: &Value) -> Value {
    let (mut object, patch) =
        (object.clone(), serde_json::from_value::<json_patch::Patch>(patch.clone()));
    json_patch::patch(&mut object, &patch.unwrap()).unwrap();
    object
}

/// What a webhook that diffs by position sends for `edit`.
fn positional(object: &Value, rules: &Rules, edit: impl FnOnce(&mut Value)) -> Value {
    let before = shown(&review_of(object, rules));
    let mut after = before.clone();
    edit(&mut after);
    json!(json_patch::diff(&before, &after))
}

fn dropping(path: &str) -> Rules {
    Rules::default().with_drop(path).unwrap()
}

fn container(name: &str) -> Value {
    json!({
        "name": name,
        "image": format!("registry.example/team/{name}:1.2.3"),
        "args": ["--listen=:8080", "--log-format=json", format!("--name={name}")],
        "env": [{"name": "SERVICE", "value": name}, {"name": "REGION", "value": "north"}],
    })
}

fn pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "web",
            "labels": {"app.kubernetes.io/name": "web", "app.kubernetes.io/part-of": "storefront"},
            "managedFields": [{"manager": "helm", "fieldsV1": {"f:spec": {}}}],
        },
        "spec": {"containers": [container("app"), container("cache")]},
    })
}

fn list_at<'a>(object: &'a mut Value, pointer: &str) -> &'a mut Vec<Value> {
    object.pointer_mut(pointer).unwrap().as_array_mut().unwrap()
}

/// The bytes of each `.json` or `.json.gz` file in `folder`, by name.
fn files_in(folder: impl AsRef<std::path::Path>) -> Vec<(String, Vec<u8>)> {
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let entry = entry.unwrap();
        let (name, bytes) =
            (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap());
        if !name.ends_with(".gz") {
            return name.ends_with(".json").then_some((name, bytes));
        }
        let text = std::io::read_to_string(flate2::read::GzDecoder::new(&bytes[..])).unwrap();
        Some((name, text.into_bytes()))
    };
    let files: Vec<_> = std::fs::read_dir(folder).unwrap().filter_map(read).collect();
    assert!(!files.is_empty());
    files
}
