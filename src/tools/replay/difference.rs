//! Where two answers differ, down to the leaf.
//!
//! These places excuse later differences, so they cannot come from a patch. A patch removes and adds
//! a whole element whose name is random, and that name would then excuse all of its siblings.

use std::collections::BTreeSet;
use std::fmt;

use crate::engine::json::{Children, Malformed, Node, pointer};

pub type Differences = BTreeSet<Difference>;

/// A place, and never the value there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Verdict,
    /// The status of a denial.
    Reason,
    Warnings,
    AuditAnnotations,
    /// Both objects have something at this pointer, and not the same.
    Value(String),
    /// Only one of them has, or it is an array and one has more elements.
    Presence(String),
}

pub fn between(left: &Node, right: &Node) -> Differences {
    let mut differences = Differences::new();
    let mut pending = vec![(String::new(), Some(left), Some(right))];
    while let Some((path, left, right)) = pending.pop() {
        let Some((left, right)) = left.zip(right) else {
            differences.insert(Difference::Presence(path));
            continue;
        };
        if left.shallow_eq(right) {
            continue;
        }
        let length = |node: &Node| node.elements().ok().flatten().map(|elements| elements.len());
        if length(left).zip(length(right)).is_some_and(|(left, right)| left != right) {
            differences.insert(Difference::Presence(path));
            continue;
        }
        match pairs_within(&path, left, right) {
            Ok(Some(pairs)) => pending.extend(pairs),
            _ if left.equals(right) == Ok(true) => {}
            _ => drop(differences.insert(Difference::Value(path))),
        }
    }
    differences
}

/// The differences as a list for people, each place once.
pub fn names<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> Vec<String> {
    differences
        .into_iter()
        .map(Difference::to_string)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Verdict => "the verdict",
            Self::Reason => "the reason for the denial",
            Self::Warnings => "the warnings",
            Self::AuditAnnotations => "the audit annotations",
            Self::Value(path) if path.is_empty() => "the whole object",
            Self::Value(path) | Self::Presence(path) => path,
        })
    }
}

type Pair<'n> = (String, Option<&'n Node>, Option<&'n Node>);

/// The children of two objects by name, or of two arrays by position.
fn pairs_within<'n>(
    path: &str,
    left: &'n Node,
    right: &'n Node,
) -> Result<Option<Vec<Pair<'n>>>, Malformed> {
    Ok(match (left.children()?, right.children()?) {
        (Some(Children::Object(left)), Some(Children::Object(right))) => {
            let names: BTreeSet<_> =
                left.iter().chain(right.iter()).map(|(name, _)| name).collect();
            let pair = |name| {
                (format!("{path}/{}", pointer::escape(name)), left.get(name), right.get(name))
            };
            Some(names.into_iter().map(pair).collect())
        }
        (Some(Children::Array(left)), Some(Children::Array(right))) => {
            let pair =
                |(index, (left, right))| (format!("{path}/{index}"), Some(left), Some(right));
            Some(left.iter().zip(right.iter()).enumerate().map(pair).collect())
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::Difference::{Presence, Value};
    use super::*;

    fn of(left: &'static str, right: &'static str) -> Vec<Difference> {
        let [left, right] = [left, right].map(|text| Node::parse(text.into()).unwrap());
        between(&left, &right).into_iter().collect()
    }

    #[test]
    fn every_leaf_is_named_on_its_own() {
        assert_eq!(
            of(r#"{"m":{"a/b":1,"c":1,"d":1},"l":[1]}"#, r#"{"m":{"a/b":2,"c":{}},"l":[1,2]}"#),
            [
                Value("/m/a~1b".into()),
                Value("/m/c".into()),
                Presence("/l".into()),
                Presence("/m/d".into())
            ]
        );
    }

    #[test]
    fn an_element_with_another_name_differs_in_that_alone() {
        let places = of(r#"[{"name":"a","x":1}]"#, r#"[{"name":"b","x":1}]"#);
        assert_eq!(places, [Value("/0/name".into())]);
    }

    #[test]
    fn order_and_escapes_do_not_count_and_every_digit_does() {
        assert_eq!(of(r#"{"a":"\u003c","b":[]}"#, r#"{"b":[],"a":"<"}"#), []);
        assert_eq!(of("[9007199254740993]", "[9007199254740992]"), [Value("/0".into())]);
    }
}
