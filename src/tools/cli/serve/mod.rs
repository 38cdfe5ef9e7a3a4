//! `hooktrim serve`

#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ArgGroup, Args, FromArgMatches, ValueEnum};
use humantime::format_duration;

use super::Exit;
use super::logs::LogArgs;
use super::rules::RuleArgs;
use crate::engine::rules::{ManagedFields, RulePath, parse_reuse_period};
use crate::proxy::backend::{Backend, Function, FunctionInput};
use crate::proxy::config::{
    self, AdminConfig, Config, ExchangeConfig, VerifyConfig, parse_fraction, parse_size,
};
use crate::proxy::queue::MaxConcurrency;
use crate::proxy::server::Server;
use crate::proxy::tls::{
    ClientTlsConfig, IdentitySource, KeyPairFiles, ServerTlsConfig, TlsDirConfig,
};
use crate::proxy::upstream::{Upstream, UpstreamConfig};

#[derive(Args)]
#[command(group(ArgGroup::new("backend").required(true).args(["upstream", "function"])))]
pub(super) struct Serve {
    #[command(flatten)]
    listeners: ListenerArgs,
    #[command(flatten)]
    backend: BackendArgs,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    evidence: EvidenceArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    logs: LogArgs,
}

impl Serve {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        self.logs.install();
        // As Go does. A review takes two descriptors, and the soft limit is often 1,024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
        let server = Server::bind(self.into_config()?)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let served = runtime.block_on(server.run_until_signal());
        // Dropping it would wait for a blocked look at a file, or a lookup of a name.
        runtime.shutdown_background();
        served?;
        Ok(Exit::Fine)
    }

    fn into_config(self) -> anyhow::Result<Config> {
        let Self { listeners, backend, rules, evidence, limits, .. } = self;
        // A function is written for hooktrim, and a webhook is not.
        let is_function = backend.function.is_some();
        let managed_fields = if is_function { ManagedFields::Drop } else { ManagedFields::Auto };
        let exchange = ExchangeConfig {
            resend: !backend.no_resend,
            reuse: backend.reuse,
            backend: backend.into_backend(&listeners)?,
            rules: rules.source(managed_fields)?,
            observe: evidence.observe,
            verify: evidence.verify_sample.map(|fraction| VerifyConfig {
                fraction,
                ignore: evidence.verify_ignore,
                // While observing, nothing is hidden from a real call anyway.
                suspend: !evidence.no_suspend && !evidence.observe,
            }),
            record: evidence.record,
            max_concurrency: limits.max_concurrency,
            max_body: limits.max_body,
            memory_budget: limits.memory_budget,
        };
        let is_https = |upstream: &Upstream| upstream.url().scheme_str() == Some("https");
        anyhow::ensure!(
            listeners.tls_dir.is_none() || exchange.backend.upstream().is_some_and(is_https),
            "--tls-dir needs an https --upstream, since it serves the webhook's own certificate"
        );
        Ok(Config {
            listen: listeners.listen,
            admin_listen: listeners.admin_listen,
            admin: AdminConfig::default(),
            tls: listeners.into_tls(),
            drain_delay: limits.drain_delay,
            max_connection_age: limits.max_connection_age,
            exchange,
        })
    }
}

/// Serves with these flags on the caller's runtime, for tests that control its clock. Returns the
/// serving and the admin address.
pub fn spawn_server(flags: Vec<String>) -> anyhow::Result<(SocketAddr, SocketAddr)> {
    let command = Serve::augment_args(clap::Command::new("serve").no_binary_name(true));
    let serve = Serve::from_arg_matches(&command.try_get_matches_from(flags)?)?;
    let server = Server::bind(serve.into_config()?)?;
    let addresses = (server.address(), server.admin_address());
    tokio::spawn(server.run(std::future::pending()));
    Ok(addresses)
}

#[derive(Args)]
#[command(next_help_heading = "Listening")]
struct ListenerArgs {
    /// The certificate chain to serve, in PEM. Reloaded when it changes.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_TLS_CERT")]
    #[arg(required_unless_present = "tls_dir")]
    tls_cert: Option<PathBuf>,

    /// Its private key, in PEM: PKCS#1, SEC1 or PKCS#8.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_TLS_KEY")]
    #[arg(required_unless_present = "tls_dir")]
    tls_key: Option<PathBuf>,

    /// Instead of those two, serve the pair in here that has the certificate the webhook presents.
    ///
    /// Files are matched by content, in DIR and its subdirectories one level deep. While none
    /// match, or the webhook asks for a client certificate, connections are relayed to it untrimmed.
    /// With --client-ca or any protect rule there is no relay, and the last good pair is served.
    #[arg(long, value_name = "DIR", env = "HOOKTRIM_TLS_DIR")]
    #[arg(conflicts_with_all = ["tls_cert", "tls_key", "function"])]
    tls_dir: Option<PathBuf>,

    /// With --tls-dir, do not relay to a webhook that asks for a client certificate but needs none.
    #[arg(long, env = "HOOKTRIM_NO_CLIENT_AUTH", value_parser = BoolishValueParser::new())]
    no_client_auth: bool,

    /// Refuse clients that speak only an older version of TLS.
    #[arg(long, value_name = "VERSION", env = "HOOKTRIM_TLS_MIN_VERSION", default_value = "1.2")]
    tls_min_version: TlsVersion,

    /// Where the API server connects. Port 0 takes a free one, which is logged.
    #[arg(long, value_name = "ADDRESS", env = "HOOKTRIM_LISTEN")]
    #[arg(default_value_t = config::DEFAULT_LISTEN)]
    listen: SocketAddr,

    /// Where /metrics, /livez and /readyz are served, over plain HTTP.
    #[arg(long, value_name = "ADDRESS", env = "HOOKTRIM_ADMIN_LISTEN")]
    #[arg(default_value_t = config::DEFAULT_ADMIN_LISTEN)]
    admin_listen: SocketAddr,

    /// Accept only clients whose certificate one of these CAs signed.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_CLIENT_CA")]
    client_ca: Option<PathBuf>,

    /// Start without the certificate files, and stay unready until they can be used.
    #[arg(long, env = "HOOKTRIM_WAIT_FOR_CERTS", value_parser = BoolishValueParser::new())]
    wait_for_certs: bool,
}

impl ListenerArgs {
    fn into_tls(self) -> ServerTlsConfig {
        ServerTlsConfig {
            identity: match self.tls_cert.zip(self.tls_key) {
                Some((certificate, key)) => {
                    IdentitySource::Files(KeyPairFiles { certificate, key })
                }
                None => IdentitySource::Directory(TlsDirConfig {
                    dir: self.tls_dir.unwrap_or_default(),
                    no_client_auth: self.no_client_auth,
                }),
            },
            client_ca: self.client_ca,
            versions: match self.tls_min_version {
                TlsVersion::Tls12 => rustls::DEFAULT_VERSIONS,
                TlsVersion::Tls13 => config::TLS13_ONLY,
            },
            wait_for_files: self.wait_for_certs,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum TlsVersion {
    #[value(name = "1.2")]
    Tls12,
    #[value(name = "1.3")]
    Tls13,
}

#[derive(Args)]
#[command(next_help_heading = "The webhook")]
struct BackendArgs {
    /// The webhook's scheme, host and port, such as https://127.0.0.1:9443.
    ///
    /// Each request keeps its own path and query. Brackets may hold an IPv4 or an IPv6 address.
    #[arg(long, value_name = "URL", env = "HOOKTRIM_UPSTREAM")]
    upstream: Option<String>,

    /// Instead of a webhook, a function that is sent the object and answers with the mutated one.
    #[arg(long, value_name = "URL", env = "HOOKTRIM_FUNCTION")]
    function: Option<String>,

    /// What --function is sent. Either way it answers with the mutated object.
    #[arg(long, value_name = "INPUT", env = "HOOKTRIM_FUNCTION_INPUT", default_value = "object")]
    #[arg(conflicts_with = "upstream")]
    function_input: FunctionInput,

    /// Verify the webhook's certificate against these CAs, or against this very certificate.
    ///
    /// Without it the certificate is not verified, which is allowed only on loopback or with --tls-dir.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_UPSTREAM_CA")]
    upstream_ca: Option<PathBuf>,

    /// The name to expect in the webhook's certificate [default: the URL's host, or with --tls-dir the client's]
    #[arg(long, value_name = "NAME", env = "HOOKTRIM_UPSTREAM_SERVER_NAME")]
    upstream_server_name: Option<String>,

    /// Allow plain HTTP and unverified TLS to a host that is not loopback.
    #[arg(long, env = "HOOKTRIM_UPSTREAM_INSECURE", value_parser = BoolishValueParser::new())]
    upstream_insecure: bool,

    /// A client certificate to present to the webhook, in PEM.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_UPSTREAM_CERT", requires = "upstream_key")]
    upstream_cert: Option<PathBuf>,

    /// Its private key.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_UPSTREAM_KEY", requires = "upstream_cert")]
    upstream_key: Option<PathBuf>,

    /// Never send a request twice, for a webhook with side effects.
    ///
    /// Where hooktrim would ask again with the untrimmed review, it answers 502, so
    /// `--managed-fields auto` hides nothing. The dry runs of --verify-sample are still sent.
    #[arg(long, env = "HOOKTRIM_NO_RESEND", value_parser = BoolishValueParser::new())]
    no_resend: bool,

    /// Answer a burst of identical reviews from memory, with allows up to this old, such as 10s.
    ///
    /// A minute at most. Not for a webhook that counts, allocates or spreads, or for a policy whose
    /// changes must apply sooner. Try it with --observe first. A --config file's `reuse` overrides it.
    #[arg(long, value_name = "DURATION", env = "HOOKTRIM_REUSE", value_parser = parse_reuse_period)]
    reuse: Option<Duration>,
}

impl BackendArgs {
    fn into_backend(self, listeners: &ListenerArgs) -> anyhow::Result<Backend> {
        let is_function = self.function.is_some();
        let identity = self.upstream_cert.zip(self.upstream_key);
        let upstream = Upstream::new(&UpstreamConfig {
            url: self.function.or(self.upstream).unwrap_or_default(),
            tls: ClientTlsConfig {
                ca: self.upstream_ca,
                identity: identity.map(|(certificate, key)| KeyPairFiles { certificate, key }),
            },
            server_name: self.upstream_server_name,
            insecure: self.upstream_insecure,
            same_pod: listeners.tls_dir.is_some(),
            wait_for_files: listeners.wait_for_certs,
        })?;
        if is_function {
            return Ok(Backend::Function(Box::new(Function {
                upstream,
                input: self.function_input,
            })));
        }
        anyhow::ensure!(
            upstream.url().path_and_query().is_none_or(|path| path == "/"),
            "bad upstream URL: it must end after the port, since each request brings its own path"
        );
        Ok(Backend::Webhook(Box::new(upstream)))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Evidence")]
struct EvidenceArgs {
    /// Change nothing in either direction, and report in the metrics what would be saved.
    ///
    /// No review waits for a turn either. Not with --function.
    #[arg(long, env = "HOOKTRIM_OBSERVE", value_parser = BoolishValueParser::new())]
    #[arg(conflicts_with = "function")]
    observe: bool,

    /// Compare the answers to the whole and the trimmed view for this fraction of reviews.
    ///
    /// The caller gets the answer to the whole one, and the other is sent as a dry run. Once hiding is shown to change an answer, it stops
    /// for that URL path and kind, until the rules change or the process restarts.
    #[arg(long, value_name = "FRACTION", env = "HOOKTRIM_VERIFY_SAMPLE")]
    #[arg(value_parser = parse_fraction)]
    verify_sample: Option<f64>,

    /// A place in the patched object whose differences do not count, such as a timestamp.
    ///
    /// PATH is written as for --drop, and covers all that is beneath it.
    #[arg(long, value_name = "PATH", env = "HOOKTRIM_VERIFY_IGNORE", value_delimiter = ',')]
    #[arg(requires = "verify_sample")]
    verify_ignore: Vec<RulePath>,

    /// Only report what --verify-sample finds, and go on hiding.
    #[arg(long, env = "HOOKTRIM_NO_SUSPEND", value_parser = BoolishValueParser::new())]
    no_suspend: bool,

    /// Keep a bounded sample of reviews in this directory, for `inspect` and `bench`.
    ///
    /// Reviews of Secrets are never kept.
    #[arg(long, value_name = "DIR", env = "HOOKTRIM_RECORD")]
    record: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// The most calls to have in flight at the webhook: auto, a number, or off.
    ///
    /// Further reviews wait their turn, fairly by namespace and caller. With `auto` there is no
    /// limit until the webhook is overloaded. Use 1 for one that serves a connection at a time.
    #[arg(long, value_name = "LIMIT", env = "HOOKTRIM_MAX_CONCURRENCY", default_value = "auto")]
    max_concurrency: MaxConcurrency,

    /// Answer 413 to a larger review. Other traffic streams through at any size.
    #[arg(long, value_name = "SIZE", env = "HOOKTRIM_MAX_BODY")]
    #[arg(default_value = mebibytes(config::DEFAULT_MAX_BODY), value_parser = parse_size)]
    max_body: usize,

    /// The most memory to hold for reviews and replies. Past it, reviews stream through untrimmed.
    #[arg(long, value_name = "SIZE", env = "HOOKTRIM_MEMORY_BUDGET")]
    #[arg(default_value = mebibytes(config::DEFAULT_MEMORY_BUDGET), value_parser = parse_size)]
    memory_budget: usize,

    /// After SIGTERM, keep serving this long, while the endpoint is taken out of its Service.
    #[arg(long, value_name = "DURATION", env = "HOOKTRIM_DRAIN_DELAY")]
    #[arg(default_value = format_duration(config::DEFAULT_DRAIN_DELAY).to_string())]
    #[arg(value_parser = humantime::parse_duration)]
    drain_delay: Duration,

    /// Ask a client to reconnect once its connection is about this old, so that load spreads.
    #[arg(long, value_name = "DURATION", env = "HOOKTRIM_MAX_CONNECTION_AGE")]
    #[arg(default_value = format_duration(config::DEFAULT_MAX_CONNECTION_AGE).to_string())]
    #[arg(value_parser = humantime::parse_duration)]
    max_connection_age: Duration,
}

fn mebibytes(bytes: usize) -> String {
    format!("{}MiB", bytes >> 20)
}
