//! What "the same answer" means, for verification, benchmarks and reuse.
//!
//! Two replies are the same if the API server would do the same with them: the verdict, the
//! denial's status, the warnings, the audit annotations and the patched object all agree. The
//! patches themselves may differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::json::{Children, Node, Room, TreeError, pointer};
use super::patch::{self, ResendReason};
use super::review::{MAX_WORK_BYTES, Reply, Review, Verdict, View};

/// What the API server makes of a reply.
#[derive(Clone)]
pub struct Answer {
    /// The whole object after the patch, hidden fields included. `None` for a denial.
    pub object: Option<Node>,
    /// A denial's `status`, or else null.
    pub status: Value,
    /// In the order of the reply.
    pub warnings: Vec<String>,
    pub audit_annotations: BTreeMap<String, String>,
}

/// Why a reply is no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoAnswer {
    #[error("the API server would refuse the reply: check its apiVersion, kind, uid and patchType")]
    Refused,
    /// If the reply is to a trimmed review, the proxy asks again.
    #[error(transparent)]
    Unusable(#[from] ResendReason),
}

/// The most that serde_json takes for one value: an object with one field is a node of a B-tree.
const VALUE_BYTES: usize = 768;

impl Answer {
    /// Reads the body of a successful reply to one view of `review`. `protect` rules do not count.
    pub fn read(review: &Review, view: View, reply: &[u8]) -> Result<Self, NoAnswer> {
        let room = &Room::of(MAX_WORK_BYTES);
        let read = Reply::read_within(reply, room).map_err(ResendReason::from)?;
        let object = match read.verdict(review.facts()).map_err(ResendReason::from)? {
            Verdict::Refused => return Err(NoAnswer::Refused),
            Verdict::Denied => None,
            Verdict::Allowed { patch: None } => Some(review.object(false)),
            Verdict::Allowed { patch: Some(patch) } => {
                let object =
                    review.hidden(view == View::Trimmed, room).map_err(ResendReason::from)?;
                Some(object.apply(&patch::parse(&patch, room)?)?)
            }
        };
        let remarks = read.other_fields();
        let values = memchr::memchr3_iter(b',', b'[', b'{', &remarks).count();
        room.spend(3 * remarks.len() + VALUE_BYTES * values).map_err(ResendReason::from)?;
        // The server's own decoder fails on a field of the wrong type.
        let Envelope { response } = serde_json::from_slice(reply).map_err(|_| NoAnswer::Refused)?;
        Ok(Self {
            status: if object.is_none() { response.status } else { Value::Null },
            object,
            warnings: response.warnings.unwrap_or_default(),
            audit_annotations: response.audit_annotations.unwrap_or_default(),
        })
    }

    /// Every place in which the two differ. Empty if they are the same answer.
    pub fn differences(&self, other: &Self) -> Differences {
        let mut differences = match (&self.object, &other.object) {
            (Some(left), Some(right)) => between(left, right),
            (None, None) => Differences::new(),
            _ => return [Difference::Verdict].into(),
        };
        // Policy engines warn in the order in which their rules happen to finish.
        let [left, right] = [self, other].map(|it| BTreeSet::from_iter(&it.warnings));
        let remarks = [
            (Difference::Reason, self.status != other.status),
            (Difference::Warnings, left != right),
            (Difference::AuditAnnotations, self.audit_annotations != other.audit_annotations),
        ];
        differences.extend(remarks.into_iter().filter_map(|(at, differs)| differs.then_some(at)));
        differences
    }
}

#[derive(Deserialize)]
struct Envelope {
    response: Remarks,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remarks {
    #[serde(default)]
    status: Value,
    warnings: Option<Vec<String>>,
    audit_annotations: Option<BTreeMap<String, String>>,
}

pub type Differences = BTreeSet<Difference>;

/// A place, and never the value there.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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

/// Goes down to the leaves, which a patch would not: it removes and adds a whole element whose name
/// is random, and that name would then excuse all of its siblings. A container that there
/// is no room to open differs as a whole.
fn between(left: &Node, right: &Node) -> Differences {
    let room = &Room::of(MAX_WORK_BYTES);
    let mut differences = Differences::new();
    let mut pending = vec![(String::new(), Some(left), Some(right))];
    while let Some((path, left, right)) = pending.pop() {
        let Some((left, right)) = left.zip(right) else {
            differences.insert(Difference::Presence(path));
            continue;
        };
        if left.shallow_eq(right, room) {
            continue;
        }
        let length =
            |node: &Node| node.elements(room).ok().flatten().map(|elements| elements.len());
        if length(left).zip(length(right)).is_some_and(|(left, right)| left != right) {
            differences.insert(Difference::Presence(path));
            continue;
        }
        match pairs_within(&path, left, right, room) {
            Ok(Some(pairs)) => pending.extend(pairs),
            _ if left.equals(right, room) == Ok(true) => {}
            _ => drop(differences.insert(Difference::Value(path))),
        }
    }
    differences
}

/// The differences as a list for people, each place once.
pub fn names<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> Vec<String> {
    let names: BTreeSet<_> = differences.into_iter().map(Difference::to_string).collect();
    names.into_iter().collect()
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
    room: &Room,
) -> Result<Option<Vec<Pair<'n>>>, TreeError> {
    let pair_bytes = 3 * size_of::<Pair<'_>>() + 2 * path.len();
    Ok(match (left.children(room)?, right.children(room)?) {
        (Some(Children::Object(left)), Some(Children::Object(right))) => {
            room.spend(pair_bytes * (left.len() + right.len()))?;
            let names: BTreeSet<_> =
                left.iter().chain(right.iter()).map(|(name, _)| name).collect();
            let pair = |name| {
                (format!("{path}/{}", pointer::escape(name)), left.get(name), right.get(name))
            };
            Some(names.into_iter().map(pair).collect())
        }
        (Some(Children::Array(left)), Some(Children::Array(right))) => {
            room.spend(pair_bytes * left.len())?;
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
