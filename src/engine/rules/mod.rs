//! What to hide from an object, and what to protect in it.

mod book;
#[cfg(feature = "rules-file")]
mod file;
#[cfg(feature = "rules-file")]
mod lint;
mod path;
mod url_path;

use std::time::Duration;

pub use self::book::{Match, OPERATIONS, RuleBook, Subject};
pub use self::path::{Matcher, RulePath};
pub use self::url_path::{mask_path, path_matches};
use crate::engine::{Error, ErrorKind};

/// What is hidden from mutation logic, and what that logic may not remove.
///
/// A path is a JSON Pointer into the object, in which `*` stands for every field or element, or
/// one of the shorthands `last-applied` and `status`. Only object fields are hidden, never array
/// elements. By default `metadata.managedFields` is hidden, and nothing else.
///
/// ```
/// use hooktrim::{ManagedFields, Rules};
///
/// let rules = Rules::default()
///     .with_managed_fields(ManagedFields::Owners)
///     .with_drop("status")?
///     .with_drop("/spec/containers/*/env")?;
/// # Ok::<(), hooktrim::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub(crate) managed_fields: ManagedFields,
    pub(crate) drop: Vec<RulePath>,
    pub(crate) keep: Vec<RulePath>,
    pub(crate) protect: Vec<RulePath>,
    /// How long an answer may be reused. Zero is never, and `None` leaves it to the server.
    pub(crate) reuse: Option<Duration>,
}

/// What becomes of `metadata.managedFields`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ManagedFields {
    /// Hide all of it.
    #[default]
    Drop,
    /// Empty each entry's `fieldsV1` to `{}`, so that policies can still read the managers.
    Owners,
    /// Hide none of it.
    Keep,
    /// For logic that was not written for hooktrim. A server hides nothing until a route returns a
    /// patch, and from then on does as under `Owners`, for as long as that changes no answer.
    /// Without a server it is the same as `Owners`.
    Auto,
}

impl Rules {
    /// Sets what becomes of `metadata.managedFields`.
    #[must_use]
    pub fn with_managed_fields(self, managed_fields: ManagedFields) -> Self {
        Self { managed_fields, ..self }
    }

    /// Hides the fields at `path`, even where a kept path covers them.
    pub fn with_drop(mut self, path: &str) -> Result<Self, Error> {
        self.drop.push(path.parse()?);
        Ok(self)
    }

    /// Keeps `path` visible. Once any path is kept, all else is hidden, but for `apiVersion`,
    /// `kind` and `metadata`.
    pub fn with_keep(mut self, path: &str) -> Result<Self, Error> {
        self.keep.push(path.parse()?);
        Ok(self)
    }

    /// Puts the fields at `path` back if they are removed, and adds a warning to the reply.
    pub fn with_protect(mut self, path: &str) -> Result<Self, Error> {
        self.protect.push(path.parse()?);
        Ok(self)
    }

    /// Whether they hide more than managedFields.
    pub(crate) fn names_paths(&self) -> bool {
        !self.drop.is_empty() || !self.keep.is_empty()
    }
}

/// Checks how long answers are to be reused. A change of policy can take as long to apply.
pub fn reuse_period(period: Duration) -> Result<Duration, Error> {
    if period > Duration::from_secs(60) {
        return Err(ErrorKind::Config.error("answers can be reused for a minute at most"));
    }
    Ok(period)
}

/// [`reuse_period`] from text.
pub fn parse_reuse_period(text: &str) -> Result<Duration, Error> {
    match humantime::parse_duration(text) {
        Ok(period) => reuse_period(period),
        Err(_) => Err(ErrorKind::Config.error("expected a time with its unit, such as 10s")),
    }
}
