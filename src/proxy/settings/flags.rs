//! Each setting's flag, variable, help and parser.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};
use humantime::format_duration;

use crate::engine::rules::{RulePath, parse_reuse_period};
use crate::proxy::backend::FunctionInput;
use crate::proxy::config;
use crate::proxy::queue::MaxConcurrency;

#[derive(Args)]
#[command(next_help_heading = "Listening")]
pub(crate) struct ListenerArgs {
    /// The certificate chain to serve, in PEM. Reloaded when it changes.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_TLS_CERT")]
    #[arg(required_unless_present = "tls_dir")]
    pub(crate) tls_cert: Option<PathBuf>,

    /// Its private key, in PEM: PKCS#1, SEC1 or PKCS#8.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_TLS_KEY")]
    #[arg(required_unless_present = "tls_dir")]
    pub(crate) tls_key: Option<PathBuf>,

    /// Instead of those two, serve the pair in here that has the certificate the webhook presents.
    ///
    /// Files are matched by content, in DIR and its subdirectories one level deep. While none
    /// match, or the webhook asks for a client certificate, connections are relayed to it untrimmed.
    /// With --client-ca or any protect rule there is no relay, and the last good pair is served.
    #[arg(long, value_name = "DIR", env = "HOOKTRIM_TLS_DIR")]
    #[arg(conflicts_with_all = ["tls_cert", "tls_key", "function"])]
    pub(crate) tls_dir: Option<PathBuf>,

    /// With --tls-dir, do not relay to a webhook that asks for a client certificate but needs none.
    #[arg(long, env = "HOOKTRIM_NO_CLIENT_AUTH", value_parser = BoolishValueParser::new())]
    pub(crate) no_client_auth: bool,

    /// Refuse clients that speak only an older version of TLS.
    #[arg(long, value_name = "VERSION", env = "HOOKTRIM_TLS_MIN_VERSION", default_value = "1.2")]
    pub(crate) tls_min_version: TlsVersion,

    /// Where the API server connects. Port 0 takes a free one, which is logged.
    #[arg(long, value_name = "ADDRESS", env = "HOOKTRIM_LISTEN")]
    #[arg(default_value_t = config::DEFAULT_LISTEN)]
    pub(crate) listen: SocketAddr,

    /// Where /metrics, /livez and /readyz are served, over plain HTTP.
    #[arg(long, value_name = "ADDRESS", env = "HOOKTRIM_ADMIN_LISTEN")]
    #[arg(default_value_t = config::DEFAULT_ADMIN_LISTEN)]
    pub(crate) admin_listen: SocketAddr,

    /// Accept only clients whose certificate one of these CAs signed.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_CLIENT_CA")]
    pub(crate) client_ca: Option<PathBuf>,

    /// Start without the certificate files, and stay unready until they can be used.
    #[arg(long, env = "HOOKTRIM_WAIT_FOR_CERTS", value_parser = BoolishValueParser::new())]
    pub(crate) wait_for_certs: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum TlsVersion {
    #[value(name = "1.2")]
    Tls12,
    #[value(name = "1.3")]
    Tls13,
}

#[derive(Args)]
#[command(next_help_heading = "The webhook")]
pub(crate) struct BackendArgs {
    /// The webhook's scheme, host and port, such as https://127.0.0.1:9443.
    ///
    /// Each request keeps its own path and query. Brackets may hold an IPv4 or an IPv6 address.
    #[arg(long, value_name = "URL", env = "HOOKTRIM_UPSTREAM")]
    pub(crate) upstream: Option<String>,

    /// Instead of a webhook, a function that is sent the object and answers with the mutated one.
    #[arg(long, value_name = "URL", env = "HOOKTRIM_FUNCTION")]
    pub(crate) function: Option<String>,

    /// What --function is sent. Either way it answers with the mutated object.
    #[arg(long, value_name = "INPUT", env = "HOOKTRIM_FUNCTION_INPUT", default_value = "object")]
    #[arg(conflicts_with = "upstream")]
    pub(crate) function_input: FunctionInput,

    /// Verify the webhook's certificate against these CAs, or against this very certificate.
    ///
    /// Without it the certificate is not verified, which is allowed only on loopback or with --tls-dir.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_UPSTREAM_CA")]
    pub(crate) upstream_ca: Option<PathBuf>,

    /// The name to expect in the webhook's certificate [default: the URL's host, or with --tls-dir the client's]
    #[arg(long, value_name = "NAME", env = "HOOKTRIM_UPSTREAM_SERVER_NAME")]
    pub(crate) upstream_server_name: Option<String>,

    /// Allow plain HTTP and unverified TLS to a host that is not loopback.
    #[arg(long, env = "HOOKTRIM_UPSTREAM_INSECURE", value_parser = BoolishValueParser::new())]
    pub(crate) upstream_insecure: bool,

    /// A client certificate to present to the webhook, in PEM.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_UPSTREAM_CERT", requires = "upstream_key")]
    pub(crate) upstream_cert: Option<PathBuf>,

    /// Its private key.
    #[arg(long, value_name = "FILE", env = "HOOKTRIM_UPSTREAM_KEY", requires = "upstream_cert")]
    pub(crate) upstream_key: Option<PathBuf>,

    /// Never send a request twice, for a webhook with side effects.
    ///
    /// Where hooktrim would ask again with the untrimmed review, it answers 502, so
    /// `--managed-fields auto` hides nothing. The dry runs of --verify-sample are still sent.
    #[arg(long, env = "HOOKTRIM_NO_RESEND", value_parser = BoolishValueParser::new())]
    pub(crate) no_resend: bool,

    /// Answer a burst of identical reviews from memory, with allows up to this old, such as 10s.
    ///
    /// A minute at most. Not for a webhook that counts, allocates or spreads, or for a policy whose
    /// changes must apply sooner. Try it with --observe first. A --config file's `reuse` overrides it.
    #[arg(long, value_name = "DURATION", env = "HOOKTRIM_REUSE", value_parser = parse_reuse_period)]
    pub(crate) reuse: Option<Duration>,
}

#[derive(Args)]
#[command(next_help_heading = "Evidence")]
pub(crate) struct EvidenceArgs {
    /// Change nothing in either direction, and report in the metrics what would be saved.
    ///
    /// No review waits for a turn either. Not with --function.
    #[arg(long, env = "HOOKTRIM_OBSERVE", value_parser = BoolishValueParser::new())]
    #[arg(conflicts_with = "function")]
    pub(crate) observe: bool,

    /// Compare the answers to the whole and the trimmed view for this fraction of reviews.
    ///
    /// The caller gets the answer to the whole one, and the other is sent as a dry run. Once hiding is shown to change an answer, it stops
    /// for that URL path and kind, until the rules change or the process restarts.
    #[arg(long, value_name = "FRACTION", env = "HOOKTRIM_VERIFY_SAMPLE")]
    #[arg(value_parser = parse_fraction)]
    pub(crate) verify_sample: Option<f64>,

    /// A place in the patched object whose differences do not count, such as a timestamp.
    ///
    /// PATH is written as for --drop, and covers all that is beneath it.
    #[arg(long, value_name = "PATH", env = "HOOKTRIM_VERIFY_IGNORE", value_delimiter = ',')]
    #[arg(requires = "verify_sample")]
    pub(crate) verify_ignore: Vec<RulePath>,

    /// Only report what --verify-sample finds, and go on hiding.
    #[arg(long, env = "HOOKTRIM_NO_SUSPEND", value_parser = BoolishValueParser::new())]
    pub(crate) no_suspend: bool,

    /// Keep a bounded sample of reviews in this directory, for `inspect` and `bench`.
    ///
    /// Reviews of Secrets are never kept.
    #[arg(long, value_name = "DIR", env = "HOOKTRIM_RECORD")]
    pub(crate) record: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
pub(crate) struct LimitArgs {
    /// The most calls to have in flight at the webhook: auto, a number, or off.
    ///
    /// Further reviews wait their turn, fairly by namespace and caller. With `auto` there is no
    /// limit until the webhook is overloaded. Use 1 for one that serves a connection at a time.
    #[arg(long, value_name = "LIMIT", env = "HOOKTRIM_MAX_CONCURRENCY", default_value = "auto")]
    pub(crate) max_concurrency: MaxConcurrency,

    /// Answer 413 to a larger review. Other traffic streams through at any size.
    #[arg(long, value_name = "SIZE", env = "HOOKTRIM_MAX_BODY")]
    #[arg(default_value = mebibytes(config::DEFAULT_MAX_BODY), value_parser = parse_size)]
    pub(crate) max_body: usize,

    /// The most memory to hold for reviews and replies. Past it, reviews stream through untrimmed.
    #[arg(long, value_name = "SIZE", env = "HOOKTRIM_MEMORY_BUDGET")]
    #[arg(default_value = mebibytes(config::DEFAULT_MEMORY_BUDGET), value_parser = parse_size)]
    pub(crate) memory_budget: usize,

    /// After SIGTERM, keep serving this long, while the endpoint is taken out of its Service.
    #[arg(long, value_name = "DURATION", env = "HOOKTRIM_DRAIN_DELAY")]
    #[arg(default_value = format_duration(config::DEFAULT_DRAIN_DELAY).to_string())]
    #[arg(value_parser = humantime::parse_duration)]
    pub(crate) drain_delay: Duration,

    /// Ask a client to reconnect once its connection is about this old, so that load spreads.
    #[arg(long, value_name = "DURATION", env = "HOOKTRIM_MAX_CONNECTION_AGE")]
    #[arg(default_value = format_duration(config::DEFAULT_MAX_CONNECTION_AGE).to_string())]
    #[arg(value_parser = humantime::parse_duration)]
    pub(crate) max_connection_age: Duration,
}

fn mebibytes(bytes: usize) -> String {
    format!("{}MiB", bytes >> 20)
}

fn parse_fraction(text: &str) -> Result<f64, &'static str> {
    let fraction = text.parse().ok().filter(|fraction| (0.0..=1.0).contains(fraction));
    fraction.ok_or("expected a number from 0 to 1, such as 0.01")
}

fn parse_size(text: &str) -> Result<usize, &'static str> {
    let bytes =
        text.parse::<bytesize::ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size above zero, such as 64MiB")
}
