//! Every path that `--aggressive` may hide in a set of objects, and how many bytes each would save.

use std::collections::BTreeMap;

use crate::engine::json::pointer;
use crate::tools::files::Value;
use crate::tools::inspect::field_size;

/// One path into all of the objects at once. The elements of an array share one path, through `*`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    /// First, so that candidates are ordered by it. The sum over all objects.
    pub bytes: usize,
    pub path: String,
    /// What is left to try if this path has to stay.
    pub inner: Vec<Candidate>,
}

/// The outermost candidates in these objects.
///
/// What says which object this is stays: `apiVersion`, `kind`, and `metadata` but for large annotations.
/// managedFields have a setting of their own.
pub fn of(objects: &[&Value]) -> Vec<Candidate> {
    const LARGE_ANNOTATION: usize = 256;
    let mut candidates = fields("", objects, &["apiVersion", "kind", "metadata"], 0);
    let annotations: Vec<_> =
        objects.iter().filter_map(|object| object.pointer("/metadata/annotations")).collect();
    for (name, values) in by_name(&annotations) {
        if values.iter().any(|value| field_size(name, value) >= LARGE_ANNOTATION) {
            candidates.push(field("/metadata/annotations", name, &values, 0));
        }
    }
    candidates
}

/// Rules are for people to review, and nobody can review one that goes deeper.
pub const MAX_DEPTH: usize = 16;
/// An object with more fields than this, all of them objects, is a map of like entries under arbitrary keys.
const MAP_FIELDS: usize = 32;

fn inside(path: &str, values: &[&Value], depth: usize) -> Vec<Candidate> {
    if depth == MAX_DEPTH {
        return Vec::new();
    }
    let any = format!("{path}/*");
    let elements: Vec<_> = values.iter().filter_map(|value| value.as_array()).flatten().collect();
    if !elements.is_empty() {
        // A hidden field follows its element by name when a webhook inserts or reorders.
        return fields(&any, &elements, &["name"], depth + 1);
    }
    let named = by_name(values);
    if named.len() > MAP_FIELDS && named.values().flatten().all(|value| value.as_object().is_some())
    {
        let entries: Vec<_> = named.into_values().flatten().collect();
        return inside(&any, &entries, depth + 1);
    }
    fields(path, values, &[], depth)
}

fn fields(parent: &str, objects: &[&Value], except: &[&str], depth: usize) -> Vec<Candidate> {
    let named = by_name(objects).into_iter().filter(|(name, _)| !except.contains(name));
    named.map(|(name, values)| field(parent, name, &values, depth)).collect()
}

fn field(parent: &str, name: &str, values: &[&Value], depth: usize) -> Candidate {
    let path = format!("{parent}/{}", pointer::escape(name));
    let bytes = values.iter().map(|value| field_size(name, value) + ",".len()).sum();
    Candidate { bytes, inner: inside(&path, values, (depth + 1).min(MAX_DEPTH)), path }
}

fn by_name<'v>(objects: &[&'v Value]) -> BTreeMap<&'v str, Vec<&'v Value>> {
    let mut named = BTreeMap::<_, Vec<_>>::new();
    // No rule can name a field that is called `*`.
    for (name, value) in
        objects.iter().filter_map(|it| it.as_object()).flatten().filter(|(name, _)| *name != "*")
    {
        named.entry(name.as_str()).or_default().push(value);
    }
    named
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tools::files::Stream;

    fn paths(objects: &[serde_json::Value]) -> Vec<String> {
        fn flatten(candidates: Vec<Candidate>) -> Vec<String> {
            candidates
                .into_iter()
                .flat_map(|one| [vec![one.path], flatten(one.inner)].concat())
                .collect()
        }
        let text: String = objects.iter().map(|object| format!("{object}\n")).collect();
        let stream = Stream::parse("test", text.as_bytes()).unwrap();
        flatten(of(&stream.documents.iter().map(|document| &document.value).collect::<Vec<_>>()))
    }

    #[test]
    fn elements_share_a_wildcard_and_keep_their_names() {
        let first = json!({"kind": "Pod", "spec": {"containers": [{"name": "a", "image": "x"}, {"args": ["1"]}]}});
        let second = json!({"spec": {"a/b~": 1, "*": 2}});
        assert_eq!(
            paths(&[first, second]),
            [
                "/spec",
                "/spec/a~1b~0",
                "/spec/containers",
                "/spec/containers/*/args",
                "/spec/containers/*/image"
            ]
        );
    }

    #[test]
    fn entries_of_a_large_map_share_a_wildcard() {
        let entries: serde_json::Map<_, _> =
            (0..40).map(|n| (format!("chart-{n}"), json!({"icon": n}))).collect();
        assert_eq!(paths(&[json!({"status": entries})]), ["/status", "/status/*/icon"]);
    }

    #[test]
    fn of_metadata_only_large_annotations_are_candidates() {
        let metadata = json!({"name": "a", "labels": {"a": "b"}, "annotations": {"s": "1", "x/l": "1".repeat(300)}});
        assert_eq!(paths(&[json!({"metadata": metadata})]), ["/metadata/annotations/x~1l"]);
    }
}
