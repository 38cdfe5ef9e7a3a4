//! What a mutator answers.

use std::collections::BTreeMap;

use super::Object;
use crate::engine::json::Node;

/// A verdict, from [`Request::allow`](super::Request::allow) or
/// [`Request::deny`](super::Request::deny).
///
/// ```
/// # async fn mutate(request: hooktrim::Request) -> hooktrim::Response {
/// request.allow().with_warning("the tag `latest` is deprecated").with_audit_annotation("tag", "latest")
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Response {
    pub(super) verdict: Verdict,
    pub(super) warnings: Vec<String>,
    pub(super) audit_annotations: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(super) enum Verdict {
    Allowed { shown: Option<Node>, edited: Option<Object> },
    Denied { code: u16, message: String },
}

impl Response {
    /// Adds a warning, which kubectl prints. The server drops one with a line break in it.
    pub fn with_warning(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Adds an entry to the audit log. The server puts the webhook's name and `/` before `key`.
    pub fn with_audit_annotation(
        mut self,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.audit_annotations.insert(key.into(), value.into());
        self
    }

    pub(super) fn new(verdict: Verdict) -> Self {
        Self { verdict, warnings: Vec::new(), audit_annotations: BTreeMap::new() }
    }
}
