//! Finds bulk: the fields that may be hidden from a mutator by default.
//!
//! Bulk is one string, or one list or map of like entries, of at least 4 kB and a tenth of a review.
//! In `{"data": {"mode": "strict", "rules.json": "<50 kB>"}}` it is `/data/rules.json` and not
//! `/data`, because small fields such as `mode` are what webhooks branch on.

use std::collections::BTreeMap;
use std::mem::discriminant;

use super::candidates::{Candidate, MAX_DEPTH};
use crate::engine::json::pointer;
use crate::tools::files::Value;
use crate::tools::inspect::json_size;

/// A value, and the index of the sample that it is in.
pub type Found<'v> = (usize, &'v Value);

/// The outermost bulk in these objects, which are from reviews of these sizes.
pub fn of(objects: &[Found<'_>], review_sizes: &[usize]) -> Vec<Candidate> {
    inside(&[], objects, review_sizes)
}

pub const MIN_BYTES: usize = 4000;
/// With fewer entries, a map may be a struct, and a list a few settings.
const MIN_ENTRIES: usize = 16;
const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

fn at(path: &[&str], values: &[Found<'_>], sizes: &[usize]) -> Vec<Candidate> {
    let (mut bytes_by_sample, mut largest) = (vec![0; sizes.len()], (0, &Value::Null));
    for &(sample, value) in values {
        let size = json_size(value);
        bytes_by_sample[sample] += size;
        if size > largest.0 {
            largest = (size, value);
        }
    }
    let is_a_tenth = bytes_by_sample.iter().zip(sizes).any(|(bytes, size)| bytes * 10 >= *size);
    if largest.0 < MIN_BYTES || !is_a_tenth || path.len() > MAX_DEPTH {
        return Vec::new();
    }
    let is_env = matches!(path, [.., list, "*", "env"] if CONTAINER_LISTS.contains(list));
    let inner = if is_env { Vec::new() } else { inside(path, values, sizes) };
    // Labels and annotations are how a mutator is told what to do.
    let must_stay = matches!(path, [.., "spec" | "metadata" | "labels" | "annotations"]);
    let is_bulk = is_env || largest.1.as_str().is_some() || has_like_entries(largest);
    if must_stay || !is_bulk || values.iter().any(|(_, value)| holds_pod_spec(value)) {
        return inner;
    }
    let path = path.iter().map(|name| format!("/{}", pointer::escape(name))).collect();
    vec![Candidate { bytes: bytes_by_sample.iter().sum(), path, inner }]
}

fn inside(path: &[&str], values: &[Found<'_>], sizes: &[usize]) -> Vec<Candidate> {
    let (mut elements, mut fields) = (Vec::new(), BTreeMap::<&str, Vec<_>>::new());
    for &(sample, value) in values {
        elements.extend(value.as_array().into_iter().flatten().map(|it| (sample, it)));
        for (name, value) in value.as_object().into_iter().flatten() {
            fields.entry(name).or_default().push((sample, value));
        }
    }
    let in_pod_spec = values.iter().any(|(_, value)| is_pod_spec(value));
    fields.retain(|name, _| match path {
        _ if in_pod_spec => CONTAINER_LISTS.contains(name),
        [.., list, "*"] if CONTAINER_LISTS.contains(list) => *name == "env",
        [.., "metadata"] => *name == "annotations",
        // No rule can name a field that is called `*`.
        _ => *name != "*",
    });
    let mut found = Vec::new();
    // No rule hides an element, only the fields within it.
    if !elements.is_empty() && path.len() < MAX_DEPTH {
        found = inside(&[path, &["*"]].concat(), &elements, sizes);
    }
    for (name, values) in fields {
        let path = [path, &[name]].concat();
        let search = if in_pod_spec { inside } else { at };
        found.extend(search(&path, &values, sizes));
    }
    found
}

/// Many entries of one type, of which none is most of the bytes. Objects have a field in common.
fn has_like_entries((size, value): (usize, &Value)) -> bool {
    let entries: Vec<_> = children(value).collect();
    let [first, ..] = entries[..] else { return false };
    let is_alike =
        |it: &&Value| discriminant(*it) == discriminant(first) && json_size(it) * 2 < size;
    let is_in_all = |name: &String| entries.iter().all(|entry| entry.get(name).is_some());
    entries.len() >= MIN_ENTRIES
        && entries.iter().all(is_alike)
        && first.as_object().is_none_or(|fields| fields.keys().any(is_in_all))
}

fn holds_pod_spec(value: &Value) -> bool {
    is_pod_spec(value) || children(value).any(holds_pod_spec)
}

fn is_pod_spec(value: &Value) -> bool {
    CONTAINER_LISTS.iter().any(|name| value.get(name).is_some_and(|it| it.as_array().is_some()))
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    value.as_array().into_iter().flatten().chain(fields)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::tools::files::Stream;

    fn bulk(object: Value) -> Vec<String> {
        let text = object.to_string();
        let stream = Stream::parse("test", text.as_bytes()).unwrap();
        let found = of(&[(0, &stream.documents[0].value)], &[text.len()]);
        found.into_iter().map(|candidate| candidate.path).collect()
    }

    fn text(bytes: usize) -> String {
        "x".repeat(bytes)
    }

    fn list() -> Value {
        (0..50).map(|n| json!({"name": n.to_string(), "value": text(100)})).collect()
    }

    fn map() -> Value {
        (0..50).map(|n| (format!("key-{n}"), text(100))).collect()
    }

    #[test]
    fn bulk_is_a_large_string_list_or_map_and_never_its_small_neighbours() {
        let spec = json!({"mode": "a", "a/b": text(5000), "rules": list(), "table": map()});
        assert_eq!(bulk(json!({"spec": spec})), ["/spec/a~1b", "/spec/rules", "/spec/table"]);
        let files = json!([{"mode": "a", "content": text(5000)}]);
        assert_eq!(bulk(json!({"files": files})), ["/files/*/content"]);
        let mut data = map();
        data["large"] = text(50_000).into();
        assert_eq!(bulk(json!({"data": data})), ["/data/large"]);
    }

    #[test]
    fn bulk_is_4_kb_and_a_tenth_of_the_review() {
        assert_eq!(bulk(json!({"a": text(3900)})), [""; 0]);
        assert_eq!(bulk(json!({"a": text(5000), "b": text(50_000)})), ["/b"]);
    }

    #[test]
    fn unlike_entries_are_not_bulk() {
        let unrelated: Value = (0..50).map(|n| json!({n.to_string(): text(100)})).collect();
        let mut mixed = map();
        mixed["enabled"] = true.into();
        assert_eq!(bulk(json!({"a": unrelated, "b": mixed, "c": [text(5000)]})), [""; 0]);
    }

    #[test]
    fn of_a_pod_spec_only_env_is_bulk() {
        let container = json!({"name": "a", "env": list(), "volumeMounts": list()});
        let pod = json!({"containers": [container], "volumes": list(), "nodeSelector": map()});
        assert_eq!(
            bulk(json!({"spec": {"template": {"spec": pod}}})),
            ["/spec/template/spec/containers/*/env"]
        );
        let containers: Value = (0..50).map(|_| json!({"name": "a", "image": text(100)})).collect();
        assert_eq!(bulk(json!({"spec": {"containers": containers}})), [""; 0]);
    }

    #[test]
    fn spec_and_what_holds_a_pod_spec_stay() {
        let job = json!({"name": text(100), "pod": {"containers": []}});
        assert_eq!(bulk(json!({"spec": map(), "jobs": vec![job; 50]})), [""; 0]);
    }

    #[test]
    fn of_metadata_only_a_large_annotation_is_bulk() {
        let metadata = json!({"labels": map(), "annotations": map(), "managedFields": list()});
        assert_eq!(bulk(json!({"metadata": metadata})), [""; 0]);
        let metadata = json!({"annotations": {"inject": "true", "report": text(5000)}});
        assert_eq!(bulk(json!({"metadata": metadata})), ["/metadata/annotations/report"]);
    }
}
