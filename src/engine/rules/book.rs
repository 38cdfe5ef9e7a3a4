//! Chooses the rules for a request.

use std::sync::Arc;

use super::{Rules, path_matches};

/// Rules in order. The first entry that matches a request applies, alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuleBook {
    entries: Vec<(Match, Arc<Rules>)>,
    otherwise: Arc<Rules>,
}

/// A request matches if each list that is not empty holds its value, or `*`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Match {
    /// Within a path, `*` stands for one segment.
    pub paths: Vec<String>,
    pub groups: Vec<String>,
    pub kinds: Vec<String>,
    pub operations: Vec<String>,
}

/// What the rules for a request are chosen by.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub path: &'a str,
    pub group: &'a str,
    pub kind: &'a str,
    pub operation: &'a str,
}

/// What [`Match::operations`] may hold, besides `*`.
pub const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];

impl RuleBook {
    /// A request that no entry matches gets the default rules.
    pub fn new(entries: impl IntoIterator<Item = (Match, Rules)>) -> Self {
        let entries = entries.into_iter().map(|(when, rules)| (when, Arc::new(rules))).collect();
        Self { entries, otherwise: Arc::default() }
    }

    /// Gives a request that no entry matches these rules instead.
    pub(super) fn otherwise(self, rules: Rules) -> Self {
        Self { otherwise: rules.into(), ..self }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Match, &Rules)> {
        self.entries.iter().map(|(when, rules)| (when, &**rules))
    }

    /// Whether any of the rules hide more than managedFields.
    pub fn names_paths(&self) -> bool {
        self.entries.iter().any(|(_, rules)| rules.names_paths())
    }

    pub fn choose(&self, subject: Subject<'_>) -> &Arc<Rules> {
        let entry = self.entries.iter().find(|(when, _)| when.matches(subject));
        entry.map_or(&self.otherwise, |(_, rules)| rules)
    }
}

/// The same rules for every request.
impl From<Rules> for RuleBook {
    fn from(rules: Rules) -> Self {
        Self::new([(Match::default(), rules)])
    }
}

impl Match {
    fn matches(&self, subject: Subject<'_>) -> bool {
        allows(&self.paths, |pattern| path_matches(pattern, subject.path))
            && allows(&self.groups, |group| group == subject.group)
            && allows(&self.kinds, |kind| kind == subject.kind)
            && allows(&self.operations, |operation| operation == subject.operation)
    }
}

fn allows(list: &[String], matches: impl Fn(&str) -> bool) -> bool {
    list.is_empty() || list.iter().any(|item| item == "*" || matches(item))
}
