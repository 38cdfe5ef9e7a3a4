//! Sample webhooks and the real proxy in one process, over TLS on loopback.

mod scenes;
mod webhook;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use self::webhook::Webhook;
use crate::engine::rules::{ManagedFields, Match, RuleBook, Rules};
use crate::proxy::backend::Backend;
use crate::proxy::config::Config;
use crate::proxy::queue::MaxConcurrency;
use crate::proxy::rule_source::RuleSource;
use crate::proxy::server::Server;
use crate::proxy::tls::{self, ClientTlsConfig, Generated, ServerTls};
use crate::proxy::upstream::{Upstream, UpstreamConfig};
use crate::tools::replay::client::Target;
use crate::tools::replay::generate::Shape;

/// The two servers, and a directory of files for them that goes when this does.
pub struct Demo {
    stage: Stage,
    admin: SocketAddr,
    /// Ends at SIGINT or SIGTERM.
    proxy: JoinHandle<std::io::Result<()>>,
    /// One for each server, as if each were a process.
    _runtimes: [Runtime; 2],
    client: Runtime,
    directory: TempDir,
}

/// The webhooks, and the two ways to them.
struct Stage {
    webhook: Arc<Webhook>,
    direct: SocketAddr,
    proxied: SocketAddr,
    ca: PathBuf,
}

impl Demo {
    pub fn start() -> anyhow::Result<Self> {
        // Both ends of several hundred connections are in this process.
        rlimit::increase_nofile_limit(u64::MAX).ok();
        let directory = tempfile::Builder::new().prefix("hooktrim-").tempdir();
        let directory = directory.context("cannot make a temporary directory")?;
        let identity = tls::generate(&["127.0.0.1"])?.write_to(directory.path())?;
        let ca = directory.path().join(Generated::FILES[0]);
        let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let runtime =
            || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let [for_webhook, for_proxy] = [runtime()?, runtime()?];

        let listener = for_webhook.block_on(tokio::net::TcpListener::bind(any_port));
        let listener = listener.context("cannot listen on loopback")?;
        let direct = listener.local_addr()?;
        let serving =
            ServerTls::load(&identity.clone().into())?.current().context("no certificate")?;
        let webhook = Arc::new(Webhook::default());
        for_webhook.spawn(webhook.clone().serve(listener, serving.into()));

        // The defaults of `serve`, and reuse on one path.
        let upstream = Upstream::new(&trusting(&ca, format!("https://{direct}")))?;
        let mut config = Config::new(identity, Backend::Webhook(Box::new(upstream)));
        let auto = Rules::default().with_managed_fields(ManagedFields::Auto);
        let burst = Match { paths: vec![scenes::BURST_PATH.into()], ..Match::default() };
        let reusing = Rules { reuse: Some(scenes::REUSE), ..auto.clone() };
        let rules = RuleBook::new([(burst, reusing), (Match::default(), auto)]);
        config.exchange.rules = RuleSource::Fixed(rules.into());
        config.exchange.max_concurrency = MaxConcurrency::Auto;
        let server = Server::bind(Config {
            listen: any_port,
            admin_listen: any_port,
            drain_delay: Duration::ZERO,
            ..config
        })?;
        Ok(Self {
            stage: Stage { webhook, direct, proxied: server.address(), ca },
            admin: server.admin_address(),
            proxy: for_proxy.spawn(server.run_until_signal()),
            _runtimes: [for_webhook, for_proxy],
            client: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            directory,
        })
    }

    /// Measures each scene, and prints it as it goes.
    pub fn play(&mut self, print: impl Fn(String) -> anyhow::Result<()>) -> anyhow::Result<()> {
        self.client.block_on(async {
            tokio::select! {
                played = scenes::play(&self.stage, print) => played,
                _ = &mut self.proxy => bail!("interrupted"),
            }
        })
    }

    /// Writes a review to try, and says how to send it.
    pub fn invitation(&self) -> anyhow::Result<String> {
        let review = self.directory.path().join("review.json");
        std::fs::write(&review, Shape::Pod.review(scenes::SMALL_POD))
            .context("cannot write a sample review")?;
        let [ca, review] =
            [&self.stage.ca, &review].map(|path| shell_words::join([path.to_string_lossy()]));
        let (proxied, admin) = (self.stage.proxied, self.admin);
        Ok(format!(
            r"
hooktrim is still running. Send it a review, then read its histograms:

  curl https://{proxied}/inject \
    -H 'Content-Type: application/json' \
    --cacert {ca} \
    --data-binary @{review}
  curl http://{admin}/metrics

Ctrl-C stops it.
"
        ))
    }

    pub fn serve_until_signal(self) -> anyhow::Result<()> {
        Ok(self.client.block_on(self.proxy)??)
    }
}

impl Stage {
    /// The webhook itself and then hooktrim, each with a replica of its own.
    fn targets(&self, path: &str, timeout: Duration) -> anyhow::Result<[Arc<Target>; 2]> {
        let target = |url| Target::new(trusting(&self.ca, url), timeout).map(Arc::new);
        Ok([
            target(format!("https://{}{path}-directly", self.direct))?,
            target(format!("https://{}{path}", self.proxied))?,
        ])
    }
}

fn trusting(ca: &Path, url: String) -> UpstreamConfig {
    let tls = ClientTlsConfig { ca: Some(ca.into()), identity: None };
    UpstreamConfig { tls, ..UpstreamConfig::new(url) }
}
