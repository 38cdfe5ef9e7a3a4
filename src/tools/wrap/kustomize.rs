//! Changes as kustomize patches, for tools that cannot run a filter.
//!
//! These are JSON Patches, because a strategic merge would put the sidecar first.

use super::outcome::Outcome;
use crate::engine::json::pointer::escape;
use crate::tools::files::{Changes, Value};

/// A kustomize Component that turns each of `before` into its `after`. It tests the outcome's
/// inputs, since the sidecar holds copies of what is there.
pub fn to_kustomize(before: &[Value], after: &[Value], outcome: &Outcome) -> String {
    let mut patches = Vec::new();
    for (index, (before, after)) in before.iter().zip(after).enumerate() {
        let mut ops = Vec::new();
        for (_, pointer) in outcome.inputs.iter().filter(|(object, _)| *object == index) {
            ops.extend(before.pointer(pointer).map(|value| op("test", pointer, Some(value))));
        }
        let mut changes = Vec::new();
        patch("", before, after, &mut changes);
        changes.retain(|change| !ops.contains(change));
        ops.extend(changes);
        if ops.is_empty() {
            continue;
        }
        let mut target = vec![
            ("group", before.group().into()),
            ("kind", before["kind"].clone()),
            ("name", before.name().into()),
            ("namespace", before.namespace().into()),
        ];
        target.retain(|(_, value)| !value.text().is_empty());
        let ops = Value::Array(ops).to_yaml();
        patches.push(Value::object([("target", Value::object(target)), ("patch", ops.into())]));
    }
    Value::object([
        ("apiVersion", "kustomize.config.k8s.io/v1alpha1".into()),
        ("kind", "Component".into()),
        ("patches", Value::Array(patches)),
    ])
    .to_yaml()
}

/// The patch outlives the version that it was made from. Its `test` ops fail the build once an index
/// means something else, or a value that it replaces has changed.
fn patch(path: &str, before: &Value, after: &Value, ops: &mut Vec<Value>) {
    let Some(changes) = Changes::between(before, after) else {
        if *before == Value::Null {
            ops.push(op("add", path, Some(after)));
        } else {
            ops.extend([op("test", path, Some(before)), op("replace", path, Some(after))]);
        }
        return;
    };
    // From the back, so that a removal shifts nothing that is still to come.
    for (index, old) in changes.old.iter().enumerate().rev() {
        if old.after == Some(old.before) {
            continue;
        }
        let path = format!("{path}/{}", old.key.map_or_else(|| index.to_string().into(), escape));
        if let (None, Some(name)) = (old.key, old.before.get("name"))
            && old.after.is_none_or(|after| after.get("name") == Some(name))
        {
            ops.push(op("test", &format!("{path}/name"), Some(name)));
        }
        match old.after {
            Some(after) => patch(&path, old.before, after, ops),
            None => ops.push(op("remove", &path, None)),
        }
    }
    for (key, value) in changes.added {
        let path = format!("{path}/{}", key.map_or("-".into(), escape));
        // `add` would replace a field that has appeared since. Null matches one that is absent,
        // which an object's own annotations never are: kustomize keeps its notes there.
        if key.is_some() && path != "/metadata/annotations" {
            ops.push(op("test", &path, Some(&Value::Null)));
        }
        ops.push(op("add", &path, Some(value)));
    }
}

fn op(op: &str, path: &str, value: Option<&Value>) -> Value {
    let value = value.map(|value| ("value", value.clone()));
    Value::object([("op", op.into()), ("path", path.into())].into_iter().chain(value))
}
