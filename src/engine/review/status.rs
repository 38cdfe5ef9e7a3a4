//! Why a request is denied.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One field's fault, for [`Request::deny_invalid`](crate::Request::deny_invalid).
///
/// ```
/// use hooktrim::Cause;
///
/// let cause = Cause::invalid("spec.ports[0].port", "must be below 65536");
/// assert_eq!(cause.reason, "FieldValueInvalid");
/// assert_eq!(cause.to_string(), "spec.ports[0].port: must be below 65536");
///
/// Cause::required("spec.image", "there is no default");
/// Cause::forbidden("spec.class", "cannot be changed");
/// Cause::new("FieldValueDuplicate", "spec.ports[1].name", "is taken");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// For programs: one of Kubernetes' `CauseType`s.
    pub reason: String,
    /// Written as Kubernetes does, such as `spec.containers[0].image`. It is not a JSON Pointer.
    pub field: String,
    /// For the user.
    pub message: String,
}

impl Cause {
    /// A cause with any reason.
    pub fn new(
        reason: impl Into<String>,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self { reason: reason.into(), field: field.into(), message: message.into() }
    }

    /// The field's value is wrong.
    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new("FieldValueInvalid", field, message)
    }

    /// The field is missing.
    pub fn required(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new("FieldValueRequired", field, message)
    }

    /// The value is well formed, and is not allowed here or now.
    pub fn forbidden(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new("FieldValueForbidden", field, message)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.field, self.message)
    }
}

/// The `status` of a denial.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub code: u16,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Box<Details>>,
}

#[derive(Clone, Debug, Serialize)]
struct Details {
    group: String,
    kind: String,
    name: String,
    causes: Vec<Cause>,
}

impl Status {
    pub fn new(code: u16, message: String) -> Self {
        Self { code, message, reason: None, details: None }
    }

    /// Worded as the API server refuses an invalid object. kubectl prints the details, and most
    /// other clients only the message, so both list the causes.
    pub fn invalid(group: String, kind: String, name: String, causes: Vec<Cause>) -> Self {
        let dot = if group.is_empty() { "" } else { "." };
        let faults = match &causes[..] {
            [] => String::new(),
            [cause] => format!(": {cause}"),
            all => format!(": [{}]", Vec::from_iter(all.iter().map(Cause::to_string)).join(", ")),
        };
        Self {
            code: 422,
            message: format!("{kind}{dot}{group} {name:?} is invalid{faults}"),
            reason: Some("Invalid".to_owned()),
            details: Some(Box::new(Details { group, kind, name, causes })),
        }
    }
}
