//! The flags that say what to hide, shared by every command that trims.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args, Debug)]
#[command(next_help_heading = "What to hide")]
pub(super) struct RuleArgs {
    /// What becomes of metadata.managedFields [default: drop]
    #[arg(long, value_name = "MODE", env = "HOOKTRIM_MANAGED_FIELDS")]
    managed_fields: Option<ManagedFieldsMode>,

    /// Hide these members too.
    ///
    /// PATH is a JSON Pointer into the object, in which `*` stands for every member or element,
    /// or one of the shorthands `last-applied` and `status`. Repeat the flag, or separate paths
    /// with commas.
    #[arg(long, value_name = "PATH", env = "HOOKTRIM_DROP", value_delimiter = ',')]
    drop: Vec<String>,

    /// Hide all but these members, apiVersion, kind and metadata.
    #[arg(long, value_name = "PATH", env = "HOOKTRIM_KEEP", value_delimiter = ',')]
    keep: Vec<String>,

    /// Stop the webhook from removing these members.
    #[arg(long, value_name = "PATH", env = "HOOKTRIM_PROTECT", value_delimiter = ',')]
    protect: Vec<String>,

    /// Take the rules from a YAML file, which chooses them by URL path, group, kind and operation.
    ///
    /// `serve` reloads the file when it changes, and keeps the old rules if the new ones are bad.
    #[arg(
        long,
        value_name = "FILE",
        env = "HOOKTRIM_CONFIG",
        conflicts_with_all = ["managed_fields", "drop", "keep", "protect"]
    )]
    config: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum ManagedFieldsMode {
    /// Hide all of it
    Drop,
    /// Hide only each entry's fieldsV1, so that policies can still read the managers
    Owners,
    /// Hide none of it
    Keep,
}
