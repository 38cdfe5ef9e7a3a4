//! The way to the webhook, and a proxy in this process at the start of it.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Child;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::engine::rules::{ManagedFields, RuleBook, Rules};
use crate::proxy::backend::Backend;
use crate::proxy::config::Config;
use crate::proxy::rule_source::RuleSource;
use crate::proxy::server::Server;
use crate::proxy::tls::{self, ClientTlsConfig};
use crate::proxy::upstream::{Upstream, UpstreamConfig, is_loopback};
use crate::tools::replay::client::Target;
use crate::tools::survey::configuration::Webhook;
use crate::tools::survey::kubectl::{Failed, Kubectl};
use crate::tools::wrap::ServiceRef;

/// How to reach the webhook, where its configuration does not do.
pub struct Options {
    /// `HOST:PORT`, instead of a port-forward or the URL's host.
    pub address: Option<String>,
    /// Instead of the `caBundle`.
    pub ca: Option<PathBuf>,
}

/// How to call a webhook, verified as the API server verifies it.
pub struct Connection {
    /// With no path.
    origin: UpstreamConfig,
    path: String,
    /// The webhook is on another machine, so that carrying a review takes time.
    pub is_remote: bool,
    directory: TempDir,
    _port_forward: Option<PortForward>,
}

/// The real proxy. It stops when this is dropped.
pub struct Proxy {
    pub target: Arc<Target>,
    _runtime: Runtime,
}

impl Connection {
    pub fn open(kubectl: &Kubectl, webhook: &Webhook, options: &Options) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("hooktrim-").tempdir();
        let directory = directory.context("cannot make a temporary directory")?;
        let bundle = webhook.entry()["clientConfig"]["caBundle"].text();
        let mut ca = directory.path().join("webhook-ca.crt");
        if let Some(given) = &options.ca {
            ca.clone_from(given);
        } else {
            ensure!(!bundle.is_empty(), "it has no caBundle to be verified by; pass --ca");
            std::fs::write(&ca, STANDARD.decode(bundle).context("bad caBundle")?)?;
        }

        let mut port_forward = None;
        let url = match (&options.address, &webhook.service) {
            (Some(address), _) => format!("https://{address}"),
            (None, None) => webhook.origin(),
            (None, Some(service)) => {
                let (forward, address) = PortForward::start(kubectl, service)?;
                port_forward = Some(forward);
                format!("https://{address}")
            }
        };
        Ok(Self {
            is_remote: port_forward.is_some() || !is_loopback(&host_of(&url)?),
            origin: UpstreamConfig {
                tls: ClientTlsConfig { ca: Some(ca), ..ClientTlsConfig::default() },
                server_name: Some(host_of(&webhook.origin())?),
                ..UpstreamConfig::new(url)
            },
            path: webhook.url().1.into(),
            directory,
            _port_forward: port_forward,
        })
    }

    pub fn direct(&self) -> Result<Arc<Target>> {
        let url = format!("{}{}", self.origin.url, self.path);
        Ok(Arc::new(Target::new(UpstreamConfig { url, ..self.origin.clone() }, TIMEOUT)?))
    }

    /// Starts a proxy on loopback, with a thread of its own as a sidecar would have.
    /// It makes at most one call for each review.
    pub fn proxy(&self, mode: ManagedFields, reuse: Option<Duration>) -> Result<Proxy> {
        let files = tempfile::tempdir_in(&self.directory)?.keep();
        let identity = tls::generate(&["127.0.0.1"])?.write_to(&files)?;
        let backend = Backend::Webhook(Box::new(Upstream::new(&self.origin)?));
        let mut config = Config::new(identity, backend);
        config.exchange.rules = RuleSource::Fixed(rules(mode));
        config.exchange.resend = false;
        config.exchange.reuse = reuse;
        let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let server = Server::bind(Config { listen: any_port, admin_listen: any_port, ..config })?;
        let url = format!("https://{}{}", server.address(), self.path);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        runtime.spawn(server.run(std::future::pending()));
        let target = Arc::new(Target::new(UpstreamConfig::new(url), TIMEOUT)?);
        Ok(Proxy { target, _runtime: runtime })
    }
}

pub fn rules(mode: ManagedFields) -> Arc<RuleBook> {
    Arc::new(Rules::default().with_managed_fields(mode).into())
}

/// The longest that the API server waits. The webhook's own timeout allows for no port-forward.
const TIMEOUT: Duration = Duration::from_secs(30);

fn host_of(url: &str) -> Result<String> {
    let url: http::Uri = url.parse().context("bad address")?;
    Ok(url.host().unwrap_or_default().trim_matches(['[', ']']).into())
}

struct PortForward(Child);

impl PortForward {
    fn start(kubectl: &Kubectl, service: &ServiceRef) -> Result<(Self, SocketAddr)> {
        let ServiceRef { namespace, name, port } = service;
        let mut this = Self(kubectl.spawn(&[
            "port-forward",
            "--address=127.0.0.1",
            &format!("--namespace={namespace}"),
            &format!("service/{name}"),
            &format!(":{port}"),
        ])?);
        let stderr = this.0.stderr.take().expect("it is piped");
        let words = std::thread::spawn(|| std::io::read_to_string(stderr).unwrap_or_default());
        let mut lines = BufReader::new(this.0.stdout.take().expect("it is piped")).lines();
        // "Forwarding from 127.0.0.1:41237 -> 9443"
        let address = lines.by_ref().map_while(Result::ok).find_map(|line| {
            line.strip_prefix("Forwarding from ")?.split(' ').next()?.parse().ok()
        });
        let Some(address) = address else {
            let failure = Failed::new(words.join().unwrap_or_default().as_bytes(), this.0.wait()?);
            return Err(failure).context("cannot forward a port to it, nor was --address given");
        };
        // It prints a line for each connection, and must not find the pipe full or closed.
        std::thread::spawn(|| lines.map_while(Result::ok).count());
        Ok((this, address))
    }
}

impl Drop for PortForward {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
