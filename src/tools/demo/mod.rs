//! A sample webhook and the real proxy in one process, over TLS on loopback.

mod injector;
mod report;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use self::injector::Injector;
use self::report::{BurstMeasurement, Measurement};
pub use self::report::{CONCLUSION, introduction};
use crate::engine::rules::{Match, RuleBook, Rules};
use crate::proxy::backend::Backend;
use crate::proxy::config::Config;
use crate::proxy::rule_source::RuleSource;
use crate::proxy::server::Server;
use crate::proxy::tls::{self, ClientTlsConfig, Generated, ServerTls};
use crate::proxy::upstream::{Upstream, UpstreamConfig};
use crate::tools::bench::report::WorkloadResult;
use crate::tools::bench::{Extent, Plan};
use crate::tools::replay::client::Target;
use crate::tools::replay::generate::Shape;
use crate::tools::replay::sample::Workload;

/// The two servers, and a directory of files for them that goes when this does.
pub struct Demo {
    injector: Arc<Injector>,
    /// The injector itself, hooktrim in front of it, and hooktrim with [`RULE`].
    targets: [Arc<Target>; 3],
    /// hooktrim with [`REUSE`].
    reusing: Arc<Target>,
    admin: SocketAddr,
    /// Ends at SIGINT or SIGTERM.
    proxy: JoinHandle<std::io::Result<()>>,
    /// One for each server, as if each were a process.
    _runtimes: [Runtime; 2],
    client: Runtime,
    directory: TempDir,
}

impl Demo {
    pub fn start() -> anyhow::Result<Self> {
        let directory = tempfile::Builder::new().prefix("hooktrim-").tempdir();
        let directory = directory.context("cannot make a temporary directory")?;
        let identity = tls::generate(&["127.0.0.1"])?.write_to(directory.path())?;
        let ca = ca_in(&directory);
        let trusted = |url: String| UpstreamConfig {
            tls: ClientTlsConfig { ca: Some(ca.clone()), identity: None },
            ..UpstreamConfig::new(url)
        };
        let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let runtime =
            || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let [for_injector, for_proxy] = [runtime()?, runtime()?];

        let listener = for_injector.block_on(tokio::net::TcpListener::bind(any_port));
        let listener = listener.context("cannot listen on loopback")?;
        let direct = listener.local_addr()?;
        let serving =
            ServerTls::load(&identity.clone().into())?.current().context("no certificate")?;
        let injector = Arc::new(Injector::default());
        for_injector.spawn(injector.clone().serve(listener, serving.into()));

        let upstream = Upstream::new(&trusted(format!("https://{direct}")))?;
        let mut config = Config::new(identity, Backend::Webhook(Box::new(upstream)));
        let on = |path: &str| Match { paths: vec![path.into()], ..Match::default() };
        let rules = RuleBook::new([
            (on(RULE_PATH), Rules::default().with_drop(RULE)?),
            (on(REUSE_PATH), Rules { reuse: Some(REUSE), ..Rules::default() }),
        ]);
        config.exchange.rules = RuleSource::Fixed(rules.into());
        let server = Server::bind(Config {
            listen: any_port,
            admin_listen: any_port,
            drain_delay: Duration::ZERO,
            ..config
        })?;
        let target =
            |at, path| Target::new(trusted(format!("https://{at}{path}")), TIMEOUT).map(Arc::new);
        let proxied = server.address();
        Ok(Self {
            injector,
            targets: [
                target(direct, DIRECT_PATH)?,
                target(proxied, PATH)?,
                target(proxied, RULE_PATH)?,
            ],
            reusing: target(proxied, REUSE_PATH)?,
            admin: server.admin_address(),
            proxy: for_proxy.spawn(server.run_until_signal()),
            _runtimes: [for_injector, for_proxy],
            client: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            directory,
        })
    }

    /// Sends one of [`PODS`] each way, and says what was measured.
    pub fn compare(&mut self, (name, bytes): (&str, usize)) -> anyhow::Result<String> {
        let workload = Workload::generated(name.into(), Shape::Pod, bytes);
        let work = async {
            let mut received = [0; 3];
            for (target, bytes) in self.targets.iter().zip(&mut received) {
                target.post(workload.samples[0].request().1, Instant::now()).await?;
                *bytes = self.injector.last_received();
            }
            let (time, warmup) = (Duration::from_millis(2500), Duration::from_millis(200));
            let result = measure(workload, &self.targets, Extent::Time(time), warmup).await?;
            Ok(Measurement { result, received }.to_string())
        };
        self.client.block_on(unless_interrupted(work, &mut self.proxy))
    }

    /// Sends the pods of one ReplicaSet directly, and through hooktrim without and with reuse.
    pub fn burst(&mut self) -> anyhow::Result<String> {
        let workload = Workload::generated("burst".into(), Shape::Burst, PODS[0].1);
        let targets = [&self.targets[0], &self.targets[1], &self.reusing].map(Arc::clone);
        self.injector.take_calls();
        // No warm-up, so that the calls which earn reuse are counted.
        let work = measure(workload, &targets, Extent::Requests(BURST_PODS), Duration::ZERO);
        let result = self.client.block_on(unless_interrupted(work, &mut self.proxy))?;
        let calls = self.injector.take_calls();
        let calls = targets.map(|target| calls.get(target.path()).copied().unwrap_or_default());
        Ok(BurstMeasurement { result, calls }.to_string())
    }

    /// Writes a review to try, and says how to send it.
    pub fn invitation(&self) -> anyhow::Result<String> {
        let review = self.directory.path().join("review.json");
        std::fs::write(&review, Shape::Pod.review(PODS[0].1))
            .context("cannot write a sample review")?;
        Ok(report::invitation(self.targets[1].url(), self.admin, &ca_in(&self.directory), &review))
    }

    pub fn serve_until_signal(self) -> anyhow::Result<()> {
        Ok(self.client.block_on(self.proxy)??)
    }
}

/// The names and sizes of the reviews. The small one is there to show what the hop costs.
pub const PODS: [(&str, usize); 2] = [("A small pod", 8_000), ("A large pod", 1_000_000)];

/// What the injector never reads, and most of a large pod once managedFields are gone.
const RULE: &str = "/spec/containers/*/env";
const REUSE: Duration = Duration::from_secs(10);
const BURST_PODS: u64 = 500;

// The injector answers alike on every path, and counts its calls by path. The proxy chooses its rules by it.
const DIRECT_PATH: &str = "/inject-directly";
const PATH: &str = "/inject";
const RULE_PATH: &str = "/inject-with-rule";
const REUSE_PATH: &str = "/inject-with-reuse";

/// The longest that the API server waits.
const TIMEOUT: Duration = Duration::from_secs(30);

async fn measure(
    workload: Workload,
    targets: &[Arc<Target>; 3],
    extent: Extent,
    warmup: Duration,
) -> anyhow::Result<WorkloadResult> {
    let plan = Plan { connections: 1, rate: None, extent, warmup, thresholds: Vec::new() };
    let mut report = plan.run(&[workload], targets).await;
    // A failed request, or a pod that differs: figures would mean nothing.
    if let Some(finding) = report.findings.first() {
        bail!("{finding}");
    }
    Ok(report.results.remove(0))
}

async fn unless_interrupted<T>(
    work: impl Future<Output = anyhow::Result<T>>,
    proxy: &mut JoinHandle<std::io::Result<()>>,
) -> anyhow::Result<T> {
    tokio::select! {
        result = work => result,
        _ = proxy => bail!("interrupted"),
    }
}

fn ca_in(directory: &TempDir) -> PathBuf {
    directory.path().join(Generated::FILES[0])
}
