//! What a mutator answers.

use crate::engine::review::{Decision, Ruling};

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

    /// Gives a denial one of Kubernetes' `StatusReason`s, which clients test for, as client-go's
    /// `IsConflict` does. It has no effect on an answer that allows.
    ///
    /// ```
    /// # use hooktrim::{Request, Rules};
    /// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
    /// let busy = |request: Request| async {
    ///     Ok(request.deny_with_code(409, "a backup is running").with_reason("Conflict"))
    /// };
    /// let request = serde_json::json!({"operation": "DELETE"});
    /// assert_eq!(hooktrim::admit(&busy, request, &Rules::default()).await?.reason.unwrap(), "Conflict");
    /// # Ok(()) }
    /// ```
    pub fn with_reason(mut self, reason: impl Into<String>) -> Self {
        if let Ruling::Deny(status) = &mut self.0.ruling {
            status.reason = Some(reason.into());
        }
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
