//! An editable JSON value that keeps the order of keys and the text of numbers.

use std::ops::Index;

use crate::engine::json::pointer::tokens;

/// The deepest nesting of objects and arrays. It keeps every recursive walk of a [`Value`] on the stack.
pub const MAX_DEPTH: usize = 1000;

/// An object's fields in their order. Remove with `shift_remove`, which keeps it.
pub type Map = indexmap::IndexMap<String, Value>;

/// Equality ignores the order of keys, and compares numbers as text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// The text of a valid JSON number.
    Number(String),
    String(String),
    Array(Vec<Value>),
    Object(Map),
}

impl Value {
    /// An object with these fields, in this order.
    pub fn object<'k>(fields: impl IntoIterator<Item = (&'k str, Value)>) -> Self {
        Self::Object(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.as_object()?.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.as_object_mut()?.get_mut(key)
    }

    /// The value at a JSON Pointer.
    pub fn pointer(&self, pointer: &str) -> Option<&Value> {
        tokens(pointer).try_fold(self, |value, token| match value {
            Self::Array(elements) => elements.get(token.parse::<usize>().ok()?),
            _ => value.get(&token),
        })
    }

    pub fn pointer_mut(&mut self, pointer: &str) -> Option<&mut Value> {
        tokens(pointer).try_fold(self, |value, token| match value {
            Self::Array(elements) => elements.get_mut(token.parse::<usize>().ok()?),
            _ => value.get_mut(&token),
        })
    }

    pub fn as_u64(&self) -> Option<u64> {
        if let Self::Number(text) = self { text.parse().ok() } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_array(&self) -> Option<&[Value]> {
        if let Self::Array(elements) = self { Some(elements) } else { None }
    }

    pub fn as_array_mut(&mut self) -> Option<&mut Vec<Value>> {
        if let Self::Array(elements) = self { Some(elements) } else { None }
    }

    pub fn as_object(&self) -> Option<&Map> {
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }

    pub fn as_object_mut(&mut self) -> Option<&mut Map> {
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }

    /// A string, or nothing for any other value.
    pub fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    /// A list's items, or none for any other value.
    pub fn items(&self) -> &[Value] {
        self.as_array().unwrap_or_default()
    }

    /// A mapping's fields, or none for any other value.
    pub fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    /// The name of a Kubernetes object.
    pub fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    pub fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    /// Its API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        self["apiVersion"].text().split_once('/').map_or("", |(group, _)| group)
    }

    /// Whether this is a `List`, or a typed list such as `PodList`, with its objects under `items`.
    pub fn is_list(&self) -> bool {
        // A custom resource may be called AllowList and have `items` too, but only objects have names.
        self["kind"].as_str().is_none_or(|kind| kind.ends_with("List"))
            && self["items"].as_array().is_some()
            && self.name().is_empty()
    }

    /// The objects that a document stands for: the items of a list or bare array, or else itself.
    pub fn objects(&self) -> Vec<&Value> {
        match self {
            Self::Array(items) => items.iter().flat_map(Self::objects).collect(),
            _ if self.is_list() => self["items"].objects(),
            _ => vec![self],
        }
    }

    /// [`Value::objects`], for editing.
    pub fn objects_mut(&mut self) -> Vec<&mut Value> {
        if self.is_list() {
            return self.get_mut("items").map(Self::objects_mut).unwrap_or_default();
        }
        match self {
            Self::Array(items) => items.iter_mut().flat_map(Self::objects_mut).collect(),
            _ => vec![self],
        }
    }

    /// Compact JSON.
    pub fn to_json(&self) -> String {
        self.to_json_like("")
    }

    /// JSON that is indented as the second line of `sample` is, or compact if it has only one.
    pub(super) fn to_json_like(&self, sample: &str) -> String {
        let indent =
            sample.lines().nth(1).map(|line| &line[..line.len() - line.trim_ascii_start().len()]);
        let mut out = String::new();
        self.write_json(&mut out, indent, 0);
        out
    }

    fn write_json(&self, out: &mut String, indent: Option<&str>, depth: usize) {
        let new_line = |out: &mut String, depth| {
            if let Some(indent) = indent {
                out.push('\n');
                out.extend(std::iter::repeat_n(indent, depth));
            }
        };
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Number(text) => out.push_str(text),
            Self::String(text) => out.push_str(&quoted(text)),
            Self::Array(elements) if elements.is_empty() => out.push_str("[]"),
            Self::Object(fields) if fields.is_empty() => out.push_str("{}"),
            Self::Array(elements) => {
                for (index, element) in elements.iter().enumerate() {
                    out.push(if index == 0 { '[' } else { ',' });
                    new_line(out, depth + 1);
                    element.write_json(out, indent, depth + 1);
                }
                new_line(out, depth);
                out.push(']');
            }
            Self::Object(fields) => {
                for (index, (key, value)) in fields.iter().enumerate() {
                    out.push(if index == 0 { '{' } else { ',' });
                    new_line(out, depth + 1);
                    out.push_str(&quoted(key));
                    out.push_str(if indent.is_some() { ": " } else { ":" });
                    value.write_json(out, indent, depth + 1);
                }
                new_line(out, depth);
                out.push('}');
            }
        }
    }
}

/// A field, or `Null` where there is none.
impl Index<&str> for Value {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        static NULL: Value = Value::Null;
        self.get(key).unwrap_or(&NULL)
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<u64> for Value {
    fn from(value: u64) -> Self {
        Self::Number(value.to_string())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text)
    }
}

/// For `json!` literals. Their keys come out sorted, as kubectl prints them.
impl From<serde_json::Value> for Value {
    fn from(value: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match value {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(value),
            Json::Number(number) => Self::Number(number.to_string()),
            Json::String(text) => Self::String(text),
            Json::Array(elements) => Self::Array(elements.into_iter().map(Self::from).collect()),
            Json::Object(fields) => {
                Self::Object(fields.into_iter().map(|(key, value)| (key, value.into())).collect())
            }
        }
    }
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("a string always serializes")
}
