//! The flags of `wrap`, as plain values.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::object::quantity;
use crate::tools::files::Value;

/// For what the memory budget does not count: connections, TLS buffers and the program.
pub const HEADROOM: u64 = 128 << 20;
const KEYS: [&str; 4] = ["requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];

/// What the user says. Whatever is left out is found in the manifests.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub image: String,
    pub pull_secret: Option<String>,
    /// `NAME`, `KIND/NAME` or `NAMESPACE/NAME`.
    pub workload: Option<String>,
    pub container: Option<String>,
    pub ports: PortOptions,
    pub certificate: CertificateOptions,
    /// The changes will be printed alone, to be applied to the input later.
    pub as_patch: bool,
    pub resources: Resources,
    pub allow_side_effects: bool,
    pub keep_pre_stop: bool,
    pub no_client_auth: bool,
    pub no_seccomp_profile: bool,
    pub serve: ServeOptions,
}

#[derive(Clone, Debug, Default)]
pub struct PortOptions {
    /// The webhook's port, by name or number.
    pub webhook: Option<String>,
    pub take_number: bool,
    pub take_name: bool,
    /// The API server may be sent to a new port number.
    pub allow_new: bool,
    pub flag: Option<String>,
    pub env: Option<String>,
    /// For whichever of the two needs a new port.
    pub spare: Option<u16>,
    pub admin: Option<u16>,
}

#[derive(Clone, Debug, Default)]
pub struct CertificateOptions {
    pub secret: Option<String>,
    pub volume: Option<String>,
    /// The names of the certificate and the key in either.
    pub files: Option<(String, String)>,
}

/// The quantities that the user gave, under some of [`KEYS`].
#[derive(Clone, Debug, Default)]
pub struct Resources(BTreeMap<String, Value>);

impl Resources {
    pub fn parse(list: &str) -> Result<Self> {
        let mut given = Self::default();
        for pair in list.split(',') {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            ensure!(KEYS.contains(&key), "expected KEY=QUANTITY, with one of {}", KEYS.join(", "));
            let is_positive = quantity(&value.into()).is_some_and(|amount| amount > 0.0);
            ensure!(is_positive, "{key} needs a quantity above zero, such as 100m or 200Mi");
            given.0.insert(key.to_owned(), value.into());
        }
        for resource in ["cpu", "memory"] {
            let [request, limit] = given.of(resource).map(|value| quantity(value?));
            ensure!(
                limit.is_none() || request <= limit,
                "the {resource} request is above its limit"
            );
        }
        ensure!(
            given.room_for_budget() != Some(0),
            "limits.memory must be above the 128Mi that hooktrim needs beside its memory budget"
        );
        Ok(given)
    }

    pub(super) fn of(&self, resource: &str) -> [Option<&Value>; 2] {
        ["requests", "limits"].map(|kind| self.0.get(&format!("{kind}.{resource}")))
    }

    /// In bytes, rounded down to whole MiB.
    pub(super) fn room_for_budget(&self) -> Option<u64> {
        let limit = quantity(self.0.get("limits.memory")?)? / 1000.0;
        Some((limit as u64).saturating_sub(HEADROOM) >> 20 << 20)
    }
}

/// The user's part of the sidecar's command line.
#[derive(Clone, Debug, Default)]
pub struct ServeOptions {
    /// Each as `--flag` or `--flag=value`.
    pub flags: Vec<String>,
    /// The text of a rules file.
    pub rules: Option<String>,
    pub upstream: Option<http::Uri>,
    /// In bytes, if the user gave one.
    pub memory_budget: Option<u64>,
    pub drain_seconds: u64,
    /// Whether a flag or a rule protects fields, so that the sidecar never relays.
    pub protects: bool,
    /// Whether a flag or a rule reuses answers, and --observe does not stop that.
    pub reuses: bool,
}

impl ServeOptions {
    /// A flag's value, which is empty for one that takes none.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let mut flags = self.flags.iter().map(|flag| flag.split_once('=').unwrap_or((flag, "")));
        flags.find(|(flag, _)| *flag == name).map(|(_, value)| value)
    }
}
