//! The size limits that an object can run into, each with its usual remedy.

use serde::Serialize;

use super::size::{decoded_size, json_size, protobuf_size};
use super::{LAST_APPLIED, kinds, remove};
use crate::tools::files::Value;

/// The share of a limit from which an object counts as near it.
const NEAR_PERCENT: usize = 80;

/// How much of one limit an object takes.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub name: Limit,
    pub bytes: usize,
    pub limit_bytes: usize,
    /// False where `bytes` is an estimate.
    pub exact: bool,
    pub level: Level,
    pub remedy: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Annotations,
    /// The limit on annotations, once kubectl has added its copy of the manifest.
    ClientSideApply,
    /// The values of a ConfigMap or Secret.
    Data,
    Etcd,
    Request,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Ok,
    Near,
    Over,
}

/// Measures `object` against every limit that applies to it. kubectl would put it in `namespace` if it names none.
pub fn usage(object: &Value, namespace: &str) -> Vec<Usage> {
    let is_live = ["uid", "managedFields"].iter().any(|key| object["metadata"][key] != Value::Null);
    let mut usage = vec![
        Usage::new(Limit::Annotations, annotations_size(object), true),
        Usage::new(
            Limit::ClientSideApply,
            annotations_after_apply(object, namespace, is_live),
            !is_live,
        ),
    ];
    usage.extend(data_size(object).map(|bytes| Usage::new(Limit::Data, bytes, true)));
    usage.push(Usage::new(Limit::Etcd, stored_size(object), false));
    // kubectl ends the body with a line feed.
    usage.push(Usage::new(Limit::Request, json_size(object) + 1, false));
    usage
}

impl Usage {
    fn new(name: Limit, bytes: usize, exact: bool) -> Self {
        let limit_bytes = name.bytes();
        let level = if bytes > limit_bytes {
            Level::Over
        } else if bytes * 100 >= limit_bytes * NEAR_PERCENT {
            Level::Near
        } else {
            Level::Ok
        };
        Self {
            name,
            bytes,
            limit_bytes,
            exact,
            level,
            remedy: (level != Level::Ok).then(|| name.remedy()),
        }
    }
}

impl Limit {
    fn bytes(self) -> usize {
        match self {
            Self::Annotations | Self::ClientSideApply => 256 << 10,
            Self::Data => 1 << 20,
            Self::Etcd => 1536 << 10,
            Self::Request => 3 << 20,
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::Annotations => {
                "Move large values into a ConfigMap. If the last-applied annotation is the large one, \
                 remove it and use `kubectl apply --server-side`."
            }
            Self::ClientSideApply => {
                "Use `kubectl apply --server-side` (in Argo CD, ServerSideApply=true), \
                 which keeps no copy of the manifest in an annotation."
            }
            Self::Data => {
                "Split the data over several objects, compress it, or serve it from a volume."
            }
            Self::Etcd => {
                "Split the object, or keep its bulk outside the cluster. At this limit the API server \
                 drops managedFields without a warning, and fails the write if that is not enough."
            }
            Self::Request => {
                "Split the object. Until then, change it with patches, which need not carry all of it."
            }
        }
    }
}

/// The server counts the bytes of keys and values.
fn annotations_size(object: &Value) -> usize {
    strings(&object["metadata"]["annotations"]).map(|(key, value)| key.len() + value.len()).sum()
}

/// Builds the manifest that `kubectl apply` would copy into the last-applied annotation.
fn annotations_after_apply(object: &Value, namespace: &str, is_live: bool) -> usize {
    let mut manifest = object.clone();
    if is_live {
        remove(&mut manifest, "", "status");
        for key in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"] {
            remove(&mut manifest, "/metadata", key);
        }
    }
    if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
        let annotations =
            strings(&object["metadata"]["annotations"]).filter(|(key, _)| *key != LAST_APPLIED);
        metadata.insert(
            "annotations".into(),
            Value::object(annotations.map(|(key, value)| (key, value.into()))),
        );
        if kinds::is_cluster_scoped(object) {
            metadata.shift_remove("namespace");
        } else if object.namespace().is_empty() {
            metadata.insert("namespace".into(), namespace.into());
        }
    }
    annotations_size(&manifest) + LAST_APPLIED.len() + json_size(&manifest) + "\n".len()
}

fn data_size(object: &Value) -> Option<usize> {
    let (encoded, plain) = data_fields(object)?;
    // A Secret's stringData takes the place of data with the same key.
    let encoded = strings(encoded)
        .filter(|(key, _)| plain.get(key).is_none())
        .map(|(_, value)| decoded_size(value));
    Some(encoded.chain(strings(plain).map(|(_, value)| value.len())).sum())
}

fn stored_size(object: &Value) -> usize {
    if !kinds::is_stored_as_protobuf(object) {
        return json_size(object);
    }
    let base64 = data_fields(object).into_iter().flat_map(|(encoded, _)| strings(encoded));
    protobuf_size(object)
        - base64.map(|(_, value)| value.len() - decoded_size(value)).sum::<usize>()
}

/// The base64 and the plain values of a ConfigMap or Secret.
fn data_fields(object: &Value) -> Option<(&Value, &Value)> {
    match (object["apiVersion"].as_str()?, object["kind"].as_str()?) {
        ("v1", "ConfigMap") => Some((&object["binaryData"], &object["data"])),
        ("v1", "Secret") => Some((&object["data"], &object["stringData"])),
        _ => None,
    }
}

/// The fields of a map of strings. Kubernetes reads a null there as the empty string.
fn strings(map: &Value) -> impl Iterator<Item = (&str, &str)> {
    map.fields().map(|(key, value)| (key.as_str(), value.text()))
}
