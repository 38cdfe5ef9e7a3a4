//! The flags that say how to reach a webhook, shared by `bench` and `try`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;

use crate::proxy::tls::{ClientTlsConfig, KeyPairFiles};
use crate::proxy::upstream::{SetupError, UpstreamConfig};
use crate::tools::replay::client::Target;

#[derive(Args)]
#[command(next_help_heading = "Reaching the webhook")]
pub(super) struct TargetArgs {
    /// Verify the webhook's certificate against these CAs, or against this very certificate.
    ///
    /// Without it the certificate is not verified, which is allowed on loopback only.
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,

    /// The name to expect in the certificate, such as NAME.NAMESPACE.svc [default: the URL's host]
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,

    /// Allow plain HTTP and unverified TLS to a host that is not loopback.
    #[arg(long)]
    insecure: bool,

    /// A client certificate to present, in PEM.
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,

    /// Its private key.
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,

    /// How long to wait for each answer. The webhook is told, as the API server tells it.
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    timeout: Duration,
}

impl TargetArgs {
    /// A target that has accepted a connection. `flag` is the one that gave the URL.
    pub(super) async fn connect(&self, flag: &str, url: &str) -> anyhow::Result<Arc<Target>> {
        let mut config = UpstreamConfig { insecure: self.insecure, ..UpstreamConfig::new(url) };
        // Of two targets, one may be plain HTTP, and the TLS flags are then for the other.
        if !url.to_lowercase().starts_with("http:") {
            let identity = self.cert.clone().zip(self.key.clone());
            let identity = identity.map(|(certificate, key)| KeyPairFiles { certificate, key });
            config.tls = ClientTlsConfig { ca: self.ca.clone(), identity };
            config.server_name = self.server_name.clone();
        }
        let target = Target::new(config, self.timeout).map_err(|error| match error {
            SetupError::Url(cause) => anyhow!("bad {flag}: {cause}"),
            SetupError::Plain(host) => {
                anyhow!("plain HTTP to {host} would expose objects: use https, or pass --insecure")
            }
            SetupError::Unverified(host) => {
                anyhow!("{host} would not be verified: pass --ca, or --insecure")
            }
            other => other.into(),
        })?;
        target.connect(1).await.with_context(|| target.url().to_owned())?;
        Ok(Arc::new(target))
    }
}

/// A duration of up to a day, which may be zero.
pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(text).ok().filter(|it| it.as_secs() <= 86_400);
    duration.ok_or("expected a time of up to a day with its unit, such as 500ms or 10s")
}

/// The same, but above zero.
pub(super) fn period(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|it| !it.is_zero()).ok_or("expected a time above zero")
}
