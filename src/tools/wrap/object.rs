//! Reading and writing the parts that Kubernetes objects share.

use std::fmt;

use anyhow::{Context, Result};

use crate::tools::files::{Map, Value};

pub const POD_TEMPLATE: &str = "/spec/template";

/// A port as Services, probes and policies refer to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PortRef {
    Name(String),
    Number(u16),
}

impl PortRef {
    pub fn read(value: &Value) -> Option<Self> {
        value.as_str().map(Self::parse).or_else(|| port_number(value).map(Self::Number))
    }

    pub fn parse(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Name(text.to_owned()), Self::Number)
    }

    /// Whether this means `entry`, one of a container's `ports`.
    pub fn means(&self, entry: &Value) -> bool {
        is_tcp(entry)
            && match self {
                Self::Name(name) => entry["name"].as_str() == Some(name),
                Self::Number(number) => port_number(&entry["containerPort"]) == Some(*number),
            }
    }
}

impl fmt::Display for PortRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(formatter),
            Self::Number(number) => number.fmt(formatter),
        }
    }
}

pub fn port_number(value: &Value) -> Option<u16> {
    value.as_u64()?.try_into().ok().filter(|&number| number != 0)
}

/// A Kubernetes quantity, as a whole number of thousandths.
pub fn quantity(value: &Value) -> Option<f64> {
    let (Value::String(text) | Value::Number(text)) = value else { return None };
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |units: [&str; 6]| units.iter().position(|unit| *unit == &text[number.len()..]);
    let scale = match &text[number.len()..] {
        "" => 1.0,
        "m" => 1e-3,
        _ => match power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            Some(power) => 1024_f64.powi(power as i32 + 1),
            None => 1000_f64.powi(power(["k", "M", "G", "T", "P", "E"])? as i32 + 1),
        },
    };
    Some((number.parse::<f64>().ok()? * scale * 1000.0).round())
}

pub fn is_tcp(port: &Value) -> bool {
    port["protocol"].as_str().is_none_or(|protocol| protocol == "TCP")
}

/// The item of a list that has this `name`.
pub fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    list.items().iter().find(|item| item["name"].text() == name)
}

pub fn indices(objects: &[Value], is_wanted: impl Fn(&Value) -> bool) -> Vec<usize> {
    (0..objects.len()).filter(|&index| is_wanted(&objects[index])).collect()
}

/// An object that names no namespace goes wherever it is applied, so it may be in any.
pub fn may_be_in(object: &Value, wanted: &str) -> bool {
    object.namespace().is_empty() || wanted.is_empty() || object.namespace() == wanted
}

pub fn describe(object: &Value) -> String {
    match object.namespace() {
        "" => format!("{} {}", object["kind"].text(), object.name()),
        namespace => format!("{} {namespace}/{}", object["kind"].text(), object.name()),
    }
}

pub fn is(object: &Value, group: &str, kind: &str) -> bool {
    object.group() == group && object["kind"].text() == kind
}

pub fn is_workload(object: &Value) -> bool {
    ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| is(object, "apps", kind))
}

pub fn template(workload: &Value) -> &Value {
    &workload["spec"]["template"]
}

pub fn uses_host_network(template: &Value) -> bool {
    template["spec"]["hostNetwork"] == Value::Bool(true)
}

/// Whether `labels` hold every pair of `wanted`.
pub fn has_labels(labels: &Value, wanted: &Value) -> bool {
    wanted.fields().all(|(key, value)| &labels[key] == value)
}

/// The mapping at `path`, which is made where it is absent or null.
pub fn mapping_at<'a>(value: &'a mut Value, path: &[&str]) -> Result<&'a mut Map> {
    let mut mapping = value.as_object_mut().context("a mapping was expected")?;
    for &key in path {
        mapping = filled(mapping, key, Value::Object(Map::new()))
            .as_object_mut()
            .with_context(|| format!("`{key}` is not a mapping"))?;
    }
    Ok(mapping)
}

/// The list under `key`, which is made where it is absent or null.
pub fn list_at<'a>(mapping: &'a mut Map, key: &str) -> Result<&'a mut Vec<Value>> {
    filled(mapping, key, Value::Array(Vec::new()))
        .as_array_mut()
        .with_context(|| format!("`{key}` is not a list"))
}

fn filled<'a>(mapping: &'a mut Map, key: &str, empty: Value) -> &'a mut Value {
    let field = mapping.entry(key.to_owned()).or_default();
    if *field == Value::Null {
        *field = empty;
    }
    field
}
