//! The flags of `wrap`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, value_parser};

use super::object::{PortRef, quantity};
use crate::tools::files::Value;

/// For what the memory budget does not count: connections, TLS buffers and the program.
pub const HEADROOM: u64 = 128 << 20;
const KEYS: [&str; 4] = ["requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];

#[derive(Args, Debug, Default)]
pub struct Options {
    /// The sidecar's image
    #[arg(long, value_parser = image)]
    pub image: String,

    /// A Secret to add to the pod's imagePullSecrets, if the image is in a private registry
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub pull_secret: Option<String>,

    /// Print only the changes, as a kustomize Component, for Flux and Argo CD
    #[arg(long)]
    pub kustomize: bool,

    /// Let the sidecar listen on a new port number, where nothing moves the webhook off its own
    ///
    /// Open that port first, in any firewall between the API server and the pods. The refusal
    /// without this flag says which it is.
    #[arg(long)]
    pub allow_new_port: bool,

    /// Reuse answers even if the webhook is not seen to declare `sideEffects: None`
    ///
    /// A reused answer skips whatever else the call would have done, such as an Event or a report.
    #[arg(long)]
    pub allow_side_effects: bool,

    /// The sidecar's resources, such as requests.cpu=100m,limits.memory=200Mi
    ///
    /// What is left out keeps its default. A memory limit sets --memory-budget to that limit less 128 MiB.
    #[arg(long, value_name = "LIST", value_parser = Resources::parse)]
    pub resources: Option<Resources>,

    /// Leave the webhook's preStop hook as it is, and add none
    ///
    /// For a hook that already outlasts the proxy, and for Kubernetes before 1.30.
    #[arg(long)]
    pub keep_pre_stop: bool,

    /// Give the sidecar no seccomp profile, for a cluster whose policy refuses one
    #[arg(long)]
    pub no_seccomp_profile: bool,

    #[arg(skip)]
    pub serve: ServeOptions,

    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Instead of what is found in the manifests")]
pub struct Overrides {
    /// The Deployment, StatefulSet or DaemonSet to wrap: NAME, KIND/NAME or NAMESPACE/NAME
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub workload: Option<String>,

    /// The webhook's container
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub container: Option<String>,

    /// The webhook's port, as the Service's targetPort gives it
    #[arg(long, value_name = "NAME_OR_NUMBER", value_parser = port)]
    pub port: Option<PortRef>,

    /// Take the port's number or fail, so that firewalls need no change
    #[arg(long)]
    pub take_number: bool,

    /// Take only the port's name, and leave the webhook on its number. Implies --allow-new-port
    #[arg(long, conflicts_with_all = ["take_number", "port_flag", "port_env"])]
    pub take_name: bool,

    /// The webhook's flag that sets its port, so that the sidecar can take the number
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub port_flag: Option<String>,

    /// The variable that sets it, instead of a flag
    #[arg(long, value_name = "NAME", conflicts_with = "port_flag")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub port_env: Option<String>,

    /// The new port of the sidecar, or of the webhook if that moves [default: the first free from 7443]
    #[arg(long, value_name = "NUMBER", value_parser = value_parser!(u16).range(1024..))]
    pub spare_port: Option<u16>,

    /// The sidecar's port for probes and metrics [default: the first free from 7080]
    #[arg(long, value_name = "NUMBER", value_parser = value_parser!(u16).range(1024..))]
    pub admin_port: Option<u16>,

    /// The Secret that holds the webhook's serving certificate
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub secret: Option<String>,

    /// The pod's volume that holds it, instead of a Secret
    #[arg(long, value_name = "NAME", conflicts_with = "secret")]
    pub cert_volume: Option<String>,

    /// The certificate's name in the Secret or volume
    #[arg(long, value_name = "NAME", requires = "key_file")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub cert_file: Option<String>,

    /// Its key's name there
    #[arg(long, value_name = "NAME", requires = "cert_file")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub key_file: Option<String>,

    /// The webhook needs no client certificate, even if it asks for one or the manifests suggest so
    #[arg(long)]
    pub no_client_auth: bool,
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

fn image(text: &str) -> Result<String, &'static str> {
    let is_valid =
        !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control());
    is_valid
        .then(|| text.to_owned())
        .ok_or("expected an image, such as registry.example.com/hooktrim:0.3.0")
}

fn port(text: &str) -> Result<PortRef, &'static str> {
    let is_name = text.contains(|c: char| c.is_ascii_alphabetic());
    let is_valid = is_name || text.parse().is_ok_and(|number: u16| number != 0);
    is_valid
        .then(|| PortRef::parse(text))
        .ok_or("expected a port's name, or a number from 1 to 65535")
}
