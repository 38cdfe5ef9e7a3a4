//! `hooktrim wrap`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, value_parser};

use super::{Exit, manifests, sidecar_flags};
use crate::tools::wrap::{self, CertificateOptions, Options, PortOptions, Resources};

#[derive(Args, Debug)]
pub(super) struct Wrap {
    /// Manifests in YAML or JSON, as they are before they are applied; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,

    /// The sidecar's image
    #[arg(long, value_parser = image)]
    image: String,

    /// A Secret to add to the pod's imagePullSecrets, if the image is in a private registry
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pull_secret: Option<String>,

    /// Print only the changes, as a kustomize Component, for Flux and Argo CD
    #[arg(long)]
    kustomize: bool,

    /// Let the sidecar listen on a new port number, where nothing moves the webhook off its own
    ///
    /// Open that port first, in any firewall between the API server and the pods. The refusal
    /// without this flag says which it is.
    #[arg(long)]
    allow_new_port: bool,

    /// Reuse answers even if the webhook is not seen to declare `sideEffects: None`
    ///
    /// A reused answer skips whatever else the call would have done, such as an Event or a report.
    #[arg(long)]
    allow_side_effects: bool,

    /// The sidecar's resources, such as requests.cpu=100m,limits.memory=200Mi
    ///
    /// What is left out keeps its default. A memory limit sets --memory-budget to that limit less 128 MiB.
    #[arg(long, value_name = "LIST", value_parser = Resources::parse)]
    resources: Option<Resources>,

    /// Leave the webhook's preStop hook as it is, and add none
    ///
    /// For a hook that already outlasts the proxy, and for Kubernetes before 1.30.
    #[arg(long)]
    keep_pre_stop: bool,

    /// Give the sidecar no seccomp profile, for a cluster whose policy refuses one
    #[arg(long)]
    no_seccomp_profile: bool,

    /// Flags for the sidecar's `hooktrim serve`. A --config file is copied into the manifest,
    /// and --record gets a volume. --upstream replaces the pod's own address
    #[arg(value_name = "SERVE_FLAG", last = true)]
    serve: Vec<String>,

    #[command(flatten)]
    overrides: OverrideArgs,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Instead of what is found in the manifests")]
struct OverrideArgs {
    /// The Deployment, StatefulSet or DaemonSet to wrap: NAME, KIND/NAME or NAMESPACE/NAME
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    workload: Option<String>,

    /// The webhook's container
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    container: Option<String>,

    /// The webhook's port, as the Service's targetPort gives it
    #[arg(long, value_name = "NAME_OR_NUMBER", value_parser = port)]
    port: Option<String>,

    /// Take the port's number or fail, so that firewalls need no change
    #[arg(long)]
    take_number: bool,

    /// Take only the port's name, and leave the webhook on its number. Implies --allow-new-port
    #[arg(long, conflicts_with_all = ["take_number", "port_flag", "port_env"])]
    take_name: bool,

    /// The webhook's flag that sets its port, so that the sidecar can take the number
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    port_flag: Option<String>,

    /// The variable that sets it, instead of a flag
    #[arg(long, value_name = "NAME", conflicts_with = "port_flag")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    port_env: Option<String>,

    /// The new port of the sidecar, or of the webhook if that moves [default: the first free from 7443]
    #[arg(long, value_name = "NUMBER", value_parser = value_parser!(u16).range(1024..))]
    spare_port: Option<u16>,

    /// The sidecar's port for probes and metrics [default: the first free from 7080]
    #[arg(long, value_name = "NUMBER", value_parser = value_parser!(u16).range(1024..))]
    admin_port: Option<u16>,

    /// The Secret that holds the webhook's serving certificate
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    secret: Option<String>,

    /// The pod's volume that holds it, instead of a Secret
    #[arg(long, value_name = "NAME", conflicts_with = "secret")]
    cert_volume: Option<String>,

    /// The certificate's name in the Secret or volume
    #[arg(long, value_name = "NAME", requires = "key_file")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    cert_file: Option<String>,

    /// Its key's name there
    #[arg(long, value_name = "NAME", requires = "cert_file")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    key_file: Option<String>,

    /// The webhook needs no client certificate, even if it asks for one or the manifests suggest so
    #[arg(long)]
    no_client_auth: bool,
}

impl Wrap {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        let overrides = self.overrides;
        let options = Options {
            image: self.image,
            pull_secret: self.pull_secret,
            workload: overrides.workload,
            container: overrides.container,
            ports: PortOptions {
                webhook: overrides.port,
                take_number: overrides.take_number,
                take_name: overrides.take_name,
                allow_new: self.allow_new_port || overrides.take_name,
                flag: overrides.port_flag,
                env: overrides.port_env,
                spare: overrides.spare_port,
                admin: overrides.admin_port,
            },
            certificate: CertificateOptions {
                secret: overrides.secret,
                volume: overrides.cert_volume,
                files: overrides.cert_file.zip(overrides.key_file),
            },
            as_patch: self.kustomize,
            resources: self.resources.unwrap_or_default(),
            allow_side_effects: self.allow_side_effects,
            no_seccomp_profile: self.no_seccomp_profile,
            keep_pre_stop: self.keep_pre_stop,
            no_client_auth: overrides.no_client_auth,
            serve: sidecar_flags::parse(&self.serve)?,
        };
        manifests::filter(&self.files, self.kustomize, |manifests| {
            wrap::check_not_live(&manifests.objects, &options)?;
            Ok(wrap::wrap(&mut manifests.objects, &options)?)
        })
    }
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_valid =
        !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control());
    is_valid
        .then(|| text.to_owned())
        .ok_or("expected an image, such as registry.example.com/hooktrim:0.3.0")
}

fn port(text: &str) -> Result<String, &'static str> {
    let is_name = text.contains(|c: char| c.is_ascii_alphabetic());
    let is_valid = is_name || text.parse().is_ok_and(|number: u16| number != 0);
    is_valid.then(|| text.to_owned()).ok_or("expected a port's name, or a number from 1 to 65535")
}
