//! Field ownership in the `FieldsV1` form, as kube-apiserver derives it from what a manager wrote.

use serde_json::{Map, Value, json};

/// The `fieldsV1` of a manager that wrote these top-level fields of an object.
pub fn owned_by_writer_of(fields: &Value) -> Value {
    let mut fields = fields_of("", fields);
    // The server marks no ownership of the root, nor of the structs that every built-in object has.
    for pointer in ["", "/f:metadata", "/f:spec", "/f:spec/f:containers"] {
        if let Some(Value::Object(set)) = fields.pointer_mut(pointer) {
            set.remove(".");
        }
    }
    fields
}

/// Structs, or lists of structs, that the schema declares atomic: each is owned whole.
const ATOMIC: [&str; 2] = ["secretKeyRef", "ownerReferences"];

fn fields_of(name: &str, value: &Value) -> Value {
    let mut set: Map<String, Value> = match (value, merge_keys(name)) {
        (Value::Object(fields), _) if !ATOMIC.contains(&name) => fields
            .iter()
            .map(|(name, value)| (format!("f:{name}"), fields_of(name, value)))
            .collect(),
        (Value::Array(elements), Some(keys)) => elements
            .iter()
            .map(|element| (identity(element, keys), fields_of(name, element)))
            .collect(),
        _ => Map::new(),
    };
    if !set.is_empty() {
        set.insert(".".into(), json!({}));
    }
    Value::Object(set)
}

/// The fields that tell a list's elements apart. Any other list is owned whole.
fn merge_keys(list: &str) -> Option<&'static [&'static str]> {
    match list {
        "containers" | "env" | "volumes" => Some(&["name"]),
        "ownerReferences" => Some(&["uid"]),
        "ports" => Some(&["containerPort", "protocol"]),
        "volumeMounts" => Some(&["mountPath"]),
        _ => None,
    }
}

fn identity(element: &Value, keys: &[&str]) -> String {
    let key: Map<String, Value> =
        keys.iter().map(|&key| (key.to_owned(), element[key].clone())).collect();
    format!("k:{}", Value::Object(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equals_what_the_api_server_wrote_for_a_pod() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/corpus/pod-create.json");
        let review: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let Value::Object(pod) = &review["request"]["object"] else { panic!("no pod") };
        let mut spec = pod["spec"].as_object().unwrap().clone();
        for added_by_admission in ["tolerations", "priority", "preemptionPolicy"] {
            spec.remove(added_by_admission).unwrap();
        }
        let metadata = &pod["metadata"];
        let written = json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}, "spec": spec});

        assert_eq!(owned_by_writer_of(&written), metadata["managedFields"][0]["fieldsV1"]);
    }
}
