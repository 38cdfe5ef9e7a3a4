//! What a mutator answers.

use crate::engine::review::Decision;

/// A verdict, from [`Request::allow`](crate::Request::allow) or
/// [`Request::deny`](crate::Request::deny).
///
/// ```
/// # async fn mutate(request: hooktrim::Request) -> hooktrim::Response {
/// request.allow().with_warning("the tag `latest` is deprecated").with_audit_annotation("tag", "latest")
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Response(pub(super) Decision);

impl Response {
    /// Adds a warning, which kubectl prints. The server drops one with a line break in it.
    pub fn with_warning(mut self, warning: impl Into<String>) -> Self {
        self.0.warnings.push(warning.into());
        self
    }

    /// Adds an entry to the audit log. The server puts the webhook's name and `/` before `key`.
    pub fn with_audit_annotation(
        mut self,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.0.audit_annotations.insert(key.into(), value.into());
        self
    }
}
