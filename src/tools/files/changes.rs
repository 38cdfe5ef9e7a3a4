//! How the children of a mapping or a list correspond, before and after a change.

use super::value::Value;

pub struct Changes<'a> {
    /// Every child from before, in order.
    pub old: Vec<Child<'a>>,
    /// What comes after them, with its key in a mapping.
    pub added: Vec<(Option<&'a str>, &'a Value)>,
}

pub struct Child<'a> {
    pub key: Option<&'a str>,
    pub before: &'a Value,
    /// `None` if it was removed.
    pub after: Option<&'a Value>,
}

impl<'a> Changes<'a> {
    /// `None` unless both are mappings or both are lists.
    pub fn between(before: &'a Value, after: &'a Value) -> Option<Self> {
        match (before, after) {
            (Value::Object(before), Value::Object(after)) => Some(Self {
                old: (before.iter())
                    .map(|(key, before)| Child { key: Some(key), before, after: after.get(key) })
                    .collect(),
                added: (after.iter())
                    .filter(|(key, _)| !before.contains_key(*key))
                    .map(|(key, value)| (Some(key.as_str()), value))
                    .collect(),
            }),
            (Value::Array(before), Value::Array(after)) => Some(Self::between_lists(before, after)),
            _ => None,
        }
    }

    /// Our commands append to lists, remove from them and edit items, so nothing ever changes place.
    fn between_lists(before: &'a [Value], after: &'a [Value]) -> Self {
        let mut to_remove = before.len().saturating_sub(after.len());
        let mut rest = after.iter().peekable();
        let old = before.iter().map(|before| {
            let after = rest.next_if(|after| to_remove == 0 || is_same_item(before, after));
            to_remove -= usize::from(after.is_none());
            Child { key: None, before, after }
        });
        Self { old: old.collect(), added: rest.map(|value| (None, value)).collect() }
    }
}

fn is_same_item(before: &Value, after: &Value) -> bool {
    before == after || before.get("name").is_some_and(|name| after.get("name") == Some(name))
}
