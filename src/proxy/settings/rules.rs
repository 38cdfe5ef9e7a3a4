//! The flags that say what to hide, shared by every command that trims.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};

use crate::engine::rules::{ManagedFields, RulePath, Rules};
use crate::proxy::reload::FileError;
use crate::proxy::rule_source::RuleSource;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "What to hide")]
pub(crate) struct RuleArgs {
    /// What becomes of metadata.managedFields, where no --config file says [default: drop, but
    /// auto for serve --upstream, try and bench]
    #[arg(long, value_name = "MODE", env = "HOOKTRIM_MANAGED_FIELDS")]
    managed_fields: Option<ManagedFieldsMode>,

    /// Hide these fields too.
    ///
    /// PATH is a JSON Pointer into the object, in which `*` stands for every field or element,
    /// or one of the shorthands `last-applied` and `status`. Repeat the flag, or separate paths
    /// with commas.
    #[arg(long, value_name = "PATH", env = "HOOKTRIM_DROP", value_delimiter = ',')]
    drop: Vec<RulePath>,

    /// Hide all but these fields, apiVersion, kind and metadata.
    #[arg(long, value_name = "PATH", env = "HOOKTRIM_KEEP", value_delimiter = ',')]
    keep: Vec<RulePath>,

    /// Stop the webhook from removing these fields.
    #[arg(long, value_name = "PATH", env = "HOOKTRIM_PROTECT", value_delimiter = ',')]
    protect: Vec<RulePath>,

    /// Take the rules from a YAML file, which chooses them by URL path, group, kind and operation.
    ///
    /// `serve` reloads the file when it changes, and keeps the old rules if the new ones are bad.
    #[arg(
        long,
        value_name = "FILE",
        env = "HOOKTRIM_CONFIG",
        conflicts_with_all = ["drop", "keep", "protect"]
    )]
    pub(crate) config: Option<PathBuf>,
}

impl RuleArgs {
    pub(crate) fn managed_fields(&self, default: ManagedFields) -> ManagedFields {
        match self.managed_fields {
            None => default,
            Some(ManagedFieldsMode::Auto) => ManagedFields::Auto,
            Some(ManagedFieldsMode::Drop) => ManagedFields::Drop,
            Some(ManagedFieldsMode::Owners) => ManagedFields::Owners,
            Some(ManagedFieldsMode::Keep) => ManagedFields::Keep,
        }
    }

    /// What is dropped, kept and protected.
    pub(crate) fn paths(&self) -> Rules {
        let Self { drop, keep, protect, .. } = self.clone();
        Rules { drop, keep, protect, ..Rules::default() }
    }

    /// The rules, which follow their file if they came from one.
    #[cfg(feature = "rules-file")]
    pub(crate) fn source(&self, default: ManagedFields) -> Result<RuleSource, FileError> {
        let managed_fields = self.managed_fields(default);
        if let Some(file) = &self.config {
            return RuleSource::file(file.clone(), managed_fields);
        }
        let book = self.paths().with_managed_fields(managed_fields).into();
        RuleSource::log_warnings(&book);
        Ok(RuleSource::Fixed(Arc::new(book)))
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum ManagedFieldsMode {
    /// Empty each fieldsV1 only where the webhook returns patches, and stop if that changes an answer
    Auto,
    /// Hide all of it. Only for logic that never reads it
    Drop,
    /// Empty each fieldsV1. This speeds up a policy engine, if no policy reads fieldsV1 or the object's size
    Owners,
    /// Hide none of it
    Keep,
}
