//! What `trim`, `diff` and `inspect` accept as objects.

use std::path::Path;

use anyhow::ensure;

use crate::documents::{Document, Stream, Value};

/// Reads an input that has to hold something.
pub(super) fn read(path: &Path) -> anyhow::Result<Stream> {
    let stream = Stream::read(path)?;
    ensure!(!stream.documents.is_empty(), "{}: holds no object", stream.name);
    Ok(stream)
}

/// Every object and AdmissionReview of an input, with Lists opened.
pub(super) fn objects(stream: &Stream) -> anyhow::Result<Vec<(&Document, &Value)>> {
    let mut objects = Vec::new();
    for document in &stream.documents {
        for object in document.value.objects() {
            if object.as_object().is_none() {
                return Err(stream
                    .error(document, "expected an object, as from `kubectl get -o yaml`")
                    .into());
            }
            if is_review(object) && object["request"].as_object().is_none() {
                return Err(stream.error(document, "this AdmissionReview has no request").into());
            }
            objects.push((document, object));
        }
    }
    Ok(objects)
}

/// The object that a review is about, or `value` itself if it is no review.
pub(super) fn subject(value: &Value) -> &Value {
    let held = ["object", "oldObject"].map(|key| &value["request"][key]);
    held.into_iter()
        .find(|object| is_review(value) && object.as_object().is_some())
        .unwrap_or(value)
}

pub(super) fn is_review(value: &Value) -> bool {
    value["kind"].as_str() == Some("AdmissionReview")
}
