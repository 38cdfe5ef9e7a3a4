//! Where a server's rules come from.

use std::sync::Arc;

#[cfg(feature = "rules-file")]
use super::reload::{Content, FileError, Refresh, Watched};
use super::telemetry::Metrics;
#[cfg(feature = "rules-file")]
use crate::engine::rules::ManagedFields;
use crate::engine::rules::RuleBook;

pub(crate) enum RuleSource {
    Fixed(Arc<RuleBook>),
    #[cfg(feature = "rules-file")]
    File(Watched<RuleBook>),
}

impl RuleSource {
    /// `fallback` holds wherever the file does not set `managedFields`.
    #[cfg(feature = "rules-file")]
    pub(crate) fn file(
        path: std::path::PathBuf,
        fallback: ManagedFields,
    ) -> Result<Self, FileError> {
        let parse = move |files: &[Content]| {
            let book = RuleBook::from_yaml(&files[0].bytes, fallback);
            book.inspect(Self::log_warnings).map_err(|error| files[0].error(error))
        };
        Watched::load(vec![path], parse, false).map(Self::File)
    }

    /// Logs each rule that can match or hide nothing.
    #[cfg(feature = "rules-file")]
    pub(crate) fn log_warnings(book: &RuleBook) {
        for warning in book.warnings() {
            tracing::warn!(warning, "a rule has no effect");
        }
    }

    pub(crate) fn current(&self) -> Arc<RuleBook> {
        match self {
            Self::Fixed(rules) => rules.clone(),
            #[cfg(feature = "rules-file")]
            Self::File(rules) => rules.current().unwrap_or_default(),
        }
    }

    /// Looks at the file again, blocking.
    pub(crate) fn refresh(&self, metrics: &Metrics) {
        let failed = match self {
            Self::Fixed(_) => None,
            #[cfg(feature = "rules-file")]
            Self::File(rules) => Some(rules.refresh() == Refresh::Failed),
        };
        failed.inspect(|&failed: &bool| metrics.reload_failures("config").increment(failed.into()));
    }
}
