//! Label selectors.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::tools::files::Value;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

impl Selector {
    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Value) -> bool {
        let meets = |Requirement { key, operator, values }: &Requirement| {
            let value = labels[key].as_str();
            let is_listed = values.iter().any(|listed| Some(listed.as_str()) == value);
            match operator {
                Operator::In => is_listed,
                Operator::NotIn => !is_listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels[key].as_str() == Some(value))
            && self.match_expressions.iter().all(meets)
    }

    /// The form that a list's `labelSelector` takes.
    pub fn to_query(&self) -> String {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(|it| match it.operator {
            Operator::In => format!("{} in ({})", it.key, it.values.join(",")),
            Operator::NotIn => format!("{} notin ({})", it.key, it.values.join(",")),
            Operator::Exists => it.key.clone(),
            Operator::DoesNotExist => format!("!{}", it.key),
        });
        labels.chain(expressions).collect::<Vec<_>>().join(",")
    }
}

#[derive(Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_requirement_counts() {
        let selector: Selector = serde_json::from_value(json!({
            "matchLabels": {"a": "1"},
            "matchExpressions": [
                {"key": "b", "operator": "In", "values": ["1", "2"]},
                {"key": "c", "operator": "NotIn", "values": ["1"]},
                {"key": "d", "operator": "Exists"},
                {"key": "e", "operator": "DoesNotExist"},
            ],
        }))
        .unwrap();
        assert_eq!(selector.to_query(), "a=1,b in (1,2),c notin (1),d,!e");
        let labels = json!({"a": "1", "b": "2", "d": ""});
        assert!(selector.matches(&labels.clone().into()));
        let breaks =
            [("a", Some("2")), ("b", None), ("c", Some("1")), ("d", None), ("e", Some(""))];
        for (key, value) in breaks {
            let mut labels = labels.clone();
            labels[key] = json!(value);
            assert!(!selector.matches(&labels.into()), "{key}");
        }
    }
}
