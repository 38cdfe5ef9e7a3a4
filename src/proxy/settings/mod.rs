//! The one reader of settings, for `serve`, for the flags that `wrap` passes on to it, and for the
//! variables of `Webhook::from_env`.

mod flags;
mod rules;

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Command, FromArgMatches};

use self::flags::{BackendArgs, EvidenceArgs, LimitArgs, ListenerArgs, TlsVersion};
pub(crate) use self::rules::RuleArgs;
use super::backend::Backend;
use super::config::{self, AdminConfig, Config, ExchangeConfig, VerifyConfig};
use super::queue::MaxConcurrency;
use super::rule_source::RuleSource;
use super::tls::{ClientTlsConfig, IdentitySource, KeyPairFiles, ServerTlsConfig, TlsDirConfig};
use super::upstream::UpstreamConfig;

#[derive(Args)]
pub(crate) struct Settings {
    #[command(flatten)]
    pub(crate) listeners: ListenerArgs,
    #[command(flatten)]
    pub(crate) backend: BackendArgs,
    #[command(flatten)]
    pub(crate) rules: RuleArgs,
    #[command(flatten)]
    pub(crate) evidence: EvidenceArgs,
    #[command(flatten)]
    pub(crate) limits: LimitArgs,
}

/// The settings whose names begin with one of these mean nothing to a server of mutators.
const NEED_AN_UPSTREAM: [&str; 6] =
    ["upstream", "function", "tls_dir", "no_client_auth", "observe", "max_concurrency"];

impl Settings {
    /// Reads the variables that apply to a server of mutators. An error is one line that names them.
    pub(crate) fn from_env() -> Result<Self, String> {
        let mut command =
            Self::augment_args(Command::new("").no_binary_name(true)).mut_args(|arg| {
                let name = arg.get_id().as_str();
                if NEED_AN_UPSTREAM.iter().any(|start| name.starts_with(start)) {
                    return arg.env(None);
                }
                arg
            });
        let matches = command.try_get_matches_from_mut([""; 0]);
        let error = match matches.and_then(|matches| Self::from_arg_matches(&matches)) {
            Ok(mut settings) => {
                settings.limits.max_concurrency = MaxConcurrency::Off;
                return Ok(settings);
            }
            Err(error) => error,
        };
        let mut cause = one_line(&error);
        for arg in command.get_arguments() {
            if let Some(variable) = arg.get_env() {
                cause = cause.replace(&arg.to_string(), &variable.to_string_lossy());
            }
        }
        Err(cause)
    }

    /// The webhook or the function.
    pub(crate) fn upstream(&self) -> UpstreamConfig {
        let backend = &self.backend;
        UpstreamConfig {
            url: backend.function.clone().or(backend.upstream.clone()).unwrap_or_default(),
            tls: ClientTlsConfig {
                ca: backend.upstream_ca.clone(),
                identity: pair(backend.upstream_cert.clone(), backend.upstream_key.clone()),
            },
            server_name: backend.upstream_server_name.clone(),
            insecure: backend.upstream_insecure,
            same_pod: self.listeners.tls_dir.is_some(),
            wait_for_files: self.listeners.wait_for_certs,
        }
    }

    /// All but the rules, whose default depends on the backend.
    pub(crate) fn into_config(self, backend: Backend) -> Config {
        let Self { listeners, evidence, limits, .. } = self;
        let identity = match pair(listeners.tls_cert, listeners.tls_key) {
            Some(files) => IdentitySource::Files(files),
            None => IdentitySource::Directory(TlsDirConfig {
                dir: listeners.tls_dir.unwrap_or_default(),
                no_client_auth: listeners.no_client_auth,
            }),
        };
        let tls = ServerTlsConfig {
            identity,
            client_ca: listeners.client_ca,
            versions: match listeners.tls_min_version {
                TlsVersion::Tls12 => rustls::DEFAULT_VERSIONS,
                TlsVersion::Tls13 => config::TLS13_ONLY,
            },
            wait_for_files: listeners.wait_for_certs,
        };
        let verify = evidence.verify_sample.map(|fraction| VerifyConfig {
            fraction,
            ignore: evidence.verify_ignore,
            // While observing, nothing is hidden from a real call anyway.
            suspend: !evidence.no_suspend && !evidence.observe,
        });
        Config {
            listen: listeners.listen,
            admin_listen: listeners.admin_listen,
            admin: AdminConfig::default(),
            tls,
            drain_delay: limits.drain_delay,
            max_connection_age: limits.max_connection_age,
            exchange: ExchangeConfig {
                backend,
                rules: RuleSource::Fixed(Arc::default()),
                resend: !self.backend.no_resend,
                reuse: self.backend.reuse,
                observe: evidence.observe,
                verify,
                record: evidence.record,
                max_concurrency: limits.max_concurrency,
                max_body: limits.max_body,
                memory_budget: limits.memory_budget,
            },
        }
    }
}

/// The cause in one of clap's errors, without its advice on usage.
pub(crate) fn one_line(error: &clap::Error) -> String {
    let message = error.to_string();
    let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    cause.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn pair(certificate: Option<PathBuf>, key: Option<PathBuf>) -> Option<KeyPairFiles> {
    Some(KeyPairFiles { certificate: certificate?, key: key? })
}
