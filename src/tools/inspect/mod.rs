//! Where an object's bytes go, and how close it is to the limits of the API server.

mod kinds;
mod limits;
mod size;
mod text;

use std::cmp::Reverse;

use serde::Serialize;

use crate::engine::json::pointer;
use crate::tools::files::Value;
use limits::{Level, Usage};
use size::{field_size, json_size};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What `inspect` found for one object. Sizes are bytes of the JSON that the API server would write.
///
/// Serialized, this is the format of `inspect --json`. `Display` draws it as bars.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    file: String,
    line: usize,
    api_version: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    bytes: usize,
    managed_fields_bytes: usize,
    managers: Vec<Manager>,
    last_applied_bytes: usize,
    status_bytes: usize,
    largest: Vec<Subtree>,
    limits: Vec<Usage>,
}

/// Where an object came from, and what its file may leave out.
pub struct Origin<'a> {
    pub file: &'a str,
    pub line: usize,
    /// The namespace that kubectl would fill in.
    pub namespace: &'a str,
}

impl Report {
    pub fn new(object: &Value, origin: &Origin<'_>) -> Self {
        let metadata = &object["metadata"];
        let size_of =
            |parent: &Value, key| parent.get(key).map_or(0, |value| field_size(key, value));
        Self {
            file: origin.file.to_owned(),
            line: origin.line,
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]).or_else(|| text(&metadata["generateName"])),
            bytes: json_size(object),
            managed_fields_bytes: size_of(metadata, "managedFields"),
            managers: managers(&metadata["managedFields"]),
            last_applied_bytes: size_of(&metadata["annotations"], LAST_APPLIED),
            status_bytes: size_of(object, "status"),
            largest: largest_subtrees(object),
            limits: limits::usage(object, origin.namespace),
        }
    }

    /// Whether the object is near or over any limit.
    pub fn has_warning(&self) -> bool {
        self.limits.iter().any(|usage| usage.level != Level::Ok)
    }
}

/// One entry of managedFields.
#[derive(Debug, Serialize)]
struct Manager {
    manager: Option<String>,
    operation: Option<String>,
    subresource: Option<String>,
    bytes: usize,
}

#[derive(Debug, Serialize)]
struct Subtree {
    path: String,
    bytes: usize,
}

fn managers(managed_fields: &Value) -> Vec<Manager> {
    let entries = managed_fields.items().iter();
    let mut managers: Vec<_> = entries
        .map(|entry| Manager {
            manager: text(&entry["manager"]),
            operation: text(&entry["operation"]),
            subresource: text(&entry["subresource"]),
            bytes: json_size(entry),
        })
        .collect();
    managers.sort_by_key(|manager| Reverse(manager.bytes));
    managers
}

/// Up to five subtrees that do not overlap, leaving out managedFields and the last-applied annotation.
///
/// A subtree gives way to its children when most of it lies in children that each hold a tenth of
/// the object, or when it is most of the object and has fields of some size. So the list names
/// `/spec/containers/0/env`, not `/spec` and not single variables.
fn largest_subtrees(object: &Value) -> Vec<Subtree> {
    let mut object = object.clone();
    remove(&mut object, "/metadata", "managedFields");
    remove(&mut object, "/metadata/annotations", LAST_APPLIED);
    let total = json_size(&object);

    let mut pending = children(&object, "");
    let mut found = Vec::new();
    while let Some((bytes, path, value)) = pending.pop() {
        if bytes * 100 < total {
            continue;
        }
        let children = children(value, &path);
        let in_large_children: usize =
            children.iter().map(|child| child.0).filter(|bytes| bytes * 10 >= total).sum();
        let is_most_of_object = bytes * 2 > total && value.as_object().is_some();
        if in_large_children * 2 > bytes
            || (is_most_of_object && children.iter().any(|child| child.0 * 50 >= total))
        {
            pending.extend(children);
        } else {
            found.push(Subtree { path, bytes });
        }
    }
    found.sort_by_key(|subtree| Reverse(subtree.bytes));
    found.truncate(5);
    found
}

/// The size, JSON Pointer and value of each field or element.
fn children<'v>(parent: &'v Value, path: &str) -> Vec<(usize, String, &'v Value)> {
    match parent {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| {
                (field_size(key, value), format!("{path}/{}", pointer::escape(key)), value)
            })
            .collect(),
        Value::Array(elements) => elements
            .iter()
            .enumerate()
            .map(|(index, value)| (json_size(value), format!("{path}/{index}"), value))
            .collect(),
        _ => Vec::new(),
    }
}

fn remove(object: &mut Value, parent: &str, key: &str) {
    if let Some(fields) = object.pointer_mut(parent).and_then(Value::as_object_mut) {
        fields.shift_remove(key);
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
