//! `--tls-dir`: stands in for the webhook where it can, and relays to it where it cannot.
//!
//! A *look* is a handshake with the webhook under a name that a client asked for. We stand in for
//! that name if the webhook presents a certificate whose key is in the directory, and asks for no
//! client certificate that we lack. A renewal, for a webhook that reads its Secret through the API:
//!
//! | The webhook presents | The directory has | A new connection |
//! |---|---|---|
//! | A | A | is served with A |
//! | B | A, since the kubelet lags | is relayed, and so sees B |
//! | B | B | is served with B |

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::TaskTracker;

use super::hello::Hello;
use super::relay::relay;
use crate::proxy::exchange::Proxy;
use crate::proxy::reload::FileError;
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::{Causes, Metrics, Open, TlsDirMetrics, throttled};
use crate::proxy::tls::{self, Identity, ServerTls, TlsDirConfig, Validity};
use crate::proxy::upstream::{AskedName, MAX_NAMES, Presented, UpstreamError};

pub(super) struct TlsDir {
    dir: PathBuf,
    no_client_auth: bool,
    tls: Arc<ServerTls>,
    proxy: Arc<Proxy>,
    metrics: Arc<Metrics>,
    series: TlsDirMetrics,
    /// The name that was asked for longest ago comes first.
    names: Mutex<Vec<Arc<Name>>>,
    /// Whether the webhook took the last connection, and if not, why.
    reachable: Mutex<Result<(), String>>,
    look_wanted: Notify,
    relays: TaskTracker,
}

/// A server name that clients ask for, or the lack of one.
struct Name {
    asked: Option<AskedName>,
    /// When a connection last started a look.
    wanted_at: Mutex<Option<Instant>>,
    finding: watch::Sender<Finding>,
}

/// The result of the last look under one name.
#[derive(Clone, Default)]
struct Finding {
    began_at: Option<Instant>,
    presented: Option<Presented>,
    /// The last pair that matched, whether or not it still does.
    pair: Option<Arc<Identity>>,
    /// Why we cannot stand in.
    obstacle: Option<String>,
}

impl Finding {
    fn pair_to_stand_in(&self) -> Option<Arc<Identity>> {
        if self.obstacle.is_some() { None } else { self.pair.clone() }
    }
}

/// About the longest that the metrics and readiness lag the webhook.
const PERIOD: Duration = Duration::from_secs(1);

/// New connections start looks no more often than this, and wait for one no longer.
const FRESH: Duration = Duration::from_millis(100);

/// A relayed connection that carries this much after we could stand in is still in use.
const BUSY_BYTES: usize = 64 << 10;

impl TlsDir {
    /// With `wait`, a missing directory is no error.
    pub(super) fn open(
        TlsDirConfig { dir, no_client_auth }: TlsDirConfig,
        wait: bool,
        tls: Arc<ServerTls>,
        proxy: Arc<Proxy>,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>, FileError> {
        if !wait {
            dir.read_dir().map_err(|error| FileError::new(&dir, error))?;
        }
        Ok(Arc::new(Self {
            dir,
            no_client_auth,
            tls,
            proxy,
            series: metrics.tls_dir(),
            metrics,
            // No client comes before we are ready, so the first looks ask for no name.
            names: Mutex::new(vec![Name::new(None, Finding::default())]),
            reachable: Mutex::new(Err("the webhook's certificate has not been seen yet".into())),
            look_wanted: Notify::new(),
            relays: TaskTracker::new(),
        }))
    }

    /// Runs the looks, one at a time: every second, and when a new connection wants one.
    pub(super) async fn watch(self: Arc<Self>) {
        let Some(webhook) = self.proxy.upstream() else { return };
        loop {
            let names = self.names.locked().clone();
            for name in names.into_iter().rev() {
                let began_at = Instant::now();
                let looked = webhook.look(name.asked.as_ref()).await;
                let this = self.clone();
                // A panic has been printed, and the next round may fare better.
                let _ =
                    tokio::task::spawn_blocking(move || this.record(&name, began_at, looked)).await;
            }
            let _ = timeout(PERIOD, self.look_wanted.notified()).await;
        }
    }

    /// The pair with which to stand in for a new connection. With none, it is to be relayed.
    pub(super) async fn choose_pair(&self, hello: &Hello) -> io::Result<Option<Arc<Identity>>> {
        if hello.parsed.is_err() && self.may_relay() {
            return Ok(None);
        }
        let (name, wanted_at) = self.want_look(hello.name());
        let mut findings = name.finding.subscribe();
        let is_fresh = |finding: &Finding| finding.began_at >= Some(wanted_at);
        let _ = timeout_at(wanted_at + FRESH, findings.wait_for(is_fresh)).await;

        let finding = name.finding();
        if !self.may_relay() {
            let pair = finding.pair.or_else(|| self.any_pair());
            return pair.map(Some).ok_or_else(|| io::Error::other("no certificate yet"));
        }
        // A slow webhook has not been seen under this name yet. Its last certificate will do if that
        // is valid for the name, since a relayed connection could stay untrimmed for good.
        if finding.began_at.is_none()
            && let Some(AskedName(asked)) = &name.asked
        {
            return Ok(finding.pair_to_stand_in().filter(|pair| pair.is_valid_for(asked)));
        }
        Ok(finding.pair_to_stand_in())
    }

    /// Relays the connection in a task of its own, which only its two ends can stop.
    pub(super) fn relay(self: &Arc<Self>, client: TcpStream, hello: Hello, peer: SocketAddr) {
        let this = self.clone();
        let asked = hello.name();
        let sent = hello.bytes;
        self.relays.spawn(async move {
            let Some(webhook) = this.proxy.upstream() else { return };
            let webhook = match webhook.connect_tcp().await {
                Ok(webhook) => webhook,
                Err(error) => {
                    return throttled!(warn, %peer, error = %Causes(&error), "cannot relay");
                }
            };
            this.series.relays.increment(1);
            let _open = Open::count(&this.series.open_relays);

            let mut needless_bytes = 0;
            let warn_if_busy = |length| {
                if needless_bytes >= BUSY_BYTES || !this.stands_in_for(asked.as_ref()) {
                    return;
                }
                needless_bytes += length;
                if needless_bytes >= BUSY_BYTES {
                    throttled!(
                        warn,
                        %peer,
                        "a relayed connection is still busy, and its reviews are neither trimmed \
                         nor queued; restart the pod to mend that"
                    );
                }
            };
            let error = relay(client, &sent, webhook, warn_if_busy).await.err();
            tracing::debug!(%peer, error = error.map(display), "relayed connection ended");
        });
    }

    /// Waits for the relayed connections to close.
    pub(super) async fn drain(&self) {
        self.relays.close();
        if !self.relays.is_empty() {
            tracing::info!(count = self.relays.len(), "waiting for relayed connections");
        }
        self.relays.wait().await;
    }

    /// The answer on /readyz, unless it is that of a server with a fixed pair.
    pub(super) fn readiness(&self) -> Option<Result<(), String>> {
        if self.may_relay() {
            return Some(self.reachable.locked().clone());
        }
        // Such a webhook may refuse every call, so the rollout must not go on.
        let lacks_certificate = |finding: &Finding| {
            finding.presented.as_ref().is_some_and(|presented| self.lacks_certificate(presented))
        };
        let findings = self.findings();
        let has_pair = findings.iter().any(|finding| finding.pair.is_some());
        if has_pair && !findings.iter().any(lacks_certificate) {
            return None;
        }
        let obstacle = findings.into_iter().find_map(|finding| finding.obstacle);
        Some(Err(obstacle.unwrap_or("no pair has matched yet".into())))
    }

    fn lacks_certificate(&self, presented: &Presented) -> bool {
        presented.misses_client_certificate && !self.no_client_auth
    }

    /// A relay would skip these checks.
    fn may_relay(&self) -> bool {
        !self.tls.verifies_clients() && !self.proxy.protects_fields()
    }

    /// Starts a look, unless a connection has just started one. Returns when that was.
    fn want_look(&self, asked: Option<AskedName>) -> (Arc<Name>, Instant) {
        let mut names = self.names.locked();
        let name = match names.iter().position(|name| name.asked == asked) {
            Some(index) => names.remove(index),
            None => {
                // Until its first look, a new name goes by the result for the name before it.
                let mut finding = names.last().map(|name| name.finding()).unwrap_or_default();
                finding.began_at = None;
                finding.presented = None;
                Name::new(asked, finding)
            }
        };
        // The nameless looks of the start go on only while no client has come.
        names.retain(|name| name.wanted_at.locked().is_some());
        if names.len() >= MAX_NAMES {
            names.remove(0);
        }
        names.push(name.clone());

        let mut wanted_at = name.wanted_at.locked();
        let at = match *wanted_at {
            Some(at) if at.elapsed() < FRESH => at,
            _ => {
                let now = *wanted_at.insert(Instant::now());
                self.look_wanted.notify_one();
                now
            }
        };
        drop(wanted_at);
        (name, at)
    }

    /// Takes in the result of a look, blocking.
    fn record(&self, name: &Name, began_at: Instant, looked: Result<Presented, UpstreamError>) {
        let is_down = matches!(looked, Err(UpstreamError::Connect(_)));
        match &looked {
            // It is overloaded, which is no reason to turn unready.
            Err(error) if error.is_silence() => {}
            Err(error) if is_down => *self.reachable.locked() = Err(Causes(error).to_string()),
            _ => *self.reachable.locked() = Ok(()),
        }

        let before = name.finding();
        let presented = match (looked, before.presented) {
            // A connection that merely failed shows nothing new.
            (Err(error), Some(last)) if !error.is_tls_refusal() => Ok(last),
            (looked, _) => looked,
        };
        let mut pair = before.pair;
        let obstacle = match &presented {
            Ok(presented) => self.find_pair(presented, &mut pair).err(),
            Err(error) => Some(format!("cannot read the webhook's certificate: {}", Causes(error))),
        };

        let is_news = before.began_at.is_none() || obstacle != before.obstacle;
        let (began_at, presented) = (Some(began_at), presented.ok());
        name.finding.send_replace(Finding {
            began_at,
            presented,
            pair,
            obstacle: obstacle.clone(),
        });
        self.report_metrics();
        if !is_news {
            return;
        }
        let name = name.asked.as_ref().map(|AskedName(name)| name.to_str());
        let name = name.as_deref();
        match obstacle {
            None => throttled!(info, name, "standing in for the webhook"),
            // The webhook often starts after its sidecar.
            Some(cause) if is_down => throttled!(info, cause, "waiting for the webhook"),
            Some(cause) if self.may_relay() => {
                throttled!(warn, name, cause, "cannot stand in; relaying new connections untrimmed")
            }
            Some(cause) => throttled!(
                warn,
                name,
                cause,
                "cannot stand in, and a relay would skip --client-ca or protect; \
                 the last good pair, if any, stays in use"
            ),
        }
    }

    /// Makes `pair` the one that matches, or says why we cannot stand in. A pair stays good when
    /// its files go first, as long as the webhook presents it.
    fn find_pair(
        &self,
        presented: &Presented,
        pair: &mut Option<Arc<Identity>>,
    ) -> Result<(), String> {
        if pair.as_ref().is_none_or(|pair| pair.chain() != presented.chain) {
            let (identity, key_file) =
                tls::find_pair(&self.dir, &presented.chain).map_err(|error| error.to_string())?;
            *pair = Some(Arc::new(identity));
            throttled!(info, key = %key_file.display(), "found the key of the webhook's certificate");
        }
        if self.lacks_certificate(presented) {
            return Err("the webhook asks for a client certificate: pass --upstream-cert, or \
                        --no-client-auth if it needs none"
                .into());
        }
        Ok(())
    }

    fn report_metrics(&self) {
        let findings = self.findings();
        let stands_in = findings.iter().any(|finding| finding.pair_to_stand_in().is_some());
        self.series.matched.set(u8::from(stands_in));

        let may_relay = self.may_relay();
        let seen_by_clients = findings.iter().filter_map(|finding| match &finding.presented {
            Some(presented) if may_relay => presented.chain.first(),
            _ => finding.pair.as_ref()?.chain().first(),
        });
        let validities = seen_by_clients.filter_map(|leaf| Validity::of(leaf).ok());
        if let Some(validity) = validities.min_by_key(|validity| validity.not_after) {
            validity.report("serving", &self.metrics);
        }
    }

    fn stands_in_for(&self, asked: Option<&AskedName>) -> bool {
        let names = self.names.locked();
        let name = names.iter().find(|name| name.asked.as_ref() == asked);
        name.is_some_and(|name| name.finding.borrow().pair_to_stand_in().is_some())
    }

    fn any_pair(&self) -> Option<Arc<Identity>> {
        self.findings().into_iter().find_map(|finding| finding.pair)
    }

    fn findings(&self) -> Vec<Finding> {
        self.names.locked().iter().map(|name| name.finding()).collect()
    }
}

impl Name {
    fn new(asked: Option<AskedName>, finding: Finding) -> Arc<Self> {
        Arc::new(Self { asked, wanted_at: Mutex::default(), finding: watch::Sender::new(finding) })
    }

    fn finding(&self) -> Finding {
        self.finding.borrow().clone()
    }
}
