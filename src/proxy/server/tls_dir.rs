//! `--tls-dir`: serves the certificate that the webhook presents, or else relays to the webhook.
//!
//! A renewal, for a webhook that reads its Secret through the API:
//!
//! | The webhook presents | The directory has | A new connection |
//! |---|---|---|
//! | A | A | is served with A |
//! | B | A, since the kubelet lags | is relayed, and so sees B |
//! | B | B | is served with B |

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use tokio::net::TcpStream;
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::relay::relay;
use crate::proxy::exchange::Proxy;
use crate::proxy::reload::FileError;
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::{Causes, Metrics, Open, TlsDirMetrics, throttled};
use crate::proxy::tls::{self, ServerTls, Validity};
use crate::proxy::upstream::UpstreamError;

pub(super) struct TlsDir {
    dir: PathBuf,
    tls: Arc<ServerTls>,
    proxy: Arc<Proxy>,
    metrics: Arc<Metrics>,
    series: TlsDirMetrics,
    state: Mutex<State>,
    relays: TaskTracker,
}

struct State {
    /// The chain that the webhook last presented.
    presented: Option<Vec<CertificateDer<'static>>>,
    /// Whether the pair in use has that chain, and if not, why.
    matched: Result<(), String>,
    /// Whether the webhook took the last connection, and if not, why.
    reachable: Result<(), String>,
}

impl TlsDir {
    /// With `wait`, a missing directory is no error.
    pub(super) fn open(
        dir: PathBuf,
        wait: bool,
        tls: Arc<ServerTls>,
        proxy: Arc<Proxy>,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>, FileError> {
        if !wait {
            dir.read_dir().map_err(|error| FileError::new(&dir, error))?;
        }
        let not_yet = Err("the webhook's certificate has not been seen yet".to_owned());
        let state = State { presented: None, matched: not_yet.clone(), reachable: not_yet };
        let (state, relays) = (Mutex::new(state), TaskTracker::new());
        Ok(Arc::new(Self { dir, tls, proxy, series: metrics.tls_dir(), metrics, state, relays }))
    }

    /// Keeps asking the webhook for its certificate, and the directory for a match.
    pub(super) async fn watch(self: Arc<Self>) {
        let Some(webhook) = self.proxy.upstream() else { return };
        loop {
            let presented = webhook.certificate_chain().await;
            if let Err(error) = &presented {
                tracing::debug!(error = %Causes(error), "cannot read the webhook's certificate");
            }
            let this = self.clone();
            // A panic has been printed, and the next round may fare better.
            let _ = tokio::task::spawn_blocking(move || this.update(presented)).await;
            sleep(PERIOD).await;
        }
    }

    /// Whether a new connection goes straight to the webhook.
    pub(super) fn is_relaying(&self) -> bool {
        let is_matched = self.state.locked().matched.is_ok();
        !is_matched && self.may_relay()
    }

    /// Relays the connection in a task of its own, which only its two ends can stop.
    pub(super) fn relay(self: &Arc<Self>, client: TcpStream, peer: SocketAddr) {
        let this = self.clone();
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
            let error = relay(client, webhook).await.err();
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
        let is_relaying = self.is_relaying();
        let state = self.state.locked();
        if !is_relaying && self.tls.current().is_none() {
            return state.matched.clone().err().map(Err);
        }
        // A webhook that serves one connection at a time takes no other while one is relayed.
        if !self.relays.is_empty() {
            return Some(Ok(()));
        }
        is_relaying.then(|| state.reachable.clone())
    }

    /// A relay would skip these checks.
    fn may_relay(&self) -> bool {
        !self.tls.verifies_clients() && !self.proxy.protects_fields()
    }

    /// Blocks. After a failed handshake the webhook is taken to present what it last did.
    fn update(&self, presented: Result<Vec<CertificateDer<'static>>, UpstreamError>) {
        let reachable = match &presented {
            Err(error @ UpstreamError::Connect(_)) => Err(Causes(error).to_string()),
            _ => Ok(()),
        };
        let presented =
            presented.or_else(|error| self.state.locked().presented.clone().ok_or(error));
        let matched = match &presented {
            Ok(chain) => self.serve_matching(chain).map_err(|error| error.to_string()),
            Err(error) => Err(format!("cannot read the webhook's certificate: {}", Causes(error))),
        };
        let may_relay = self.may_relay();
        let in_use = self.tls.identity();
        let seen_by_clients = match &presented {
            Ok(chain) if may_relay => chain.first(),
            _ => in_use.as_ref().and_then(|identity| identity.chain().first()),
        };
        if let Some(Ok(validity)) = seen_by_clients.map(Validity::of) {
            validity.report("serving", &self.metrics);
        }
        self.series.matched.set(u8::from(matched.is_ok()));

        let mut state = self.state.locked();
        if matched != state.matched {
            match &matched {
                Ok(()) => tracing::info!("a pair matches the webhook's certificate"),
                // The webhook often starts after its sidecar.
                Err(cause) if reachable.is_err() => {
                    tracing::info!(cause, "waiting for the webhook")
                }
                Err(cause) if may_relay => {
                    tracing::warn!(cause, "no matching pair; relaying new connections untrimmed");
                }
                Err(cause) => tracing::warn!(
                    cause,
                    "no matching pair, and a relay would skip --client-ca or protect; \
                     the last good pair, if any, stays in use"
                ),
            }
        }
        *state = State { presented: presented.ok(), matched, reachable };
    }

    /// The pair in use stays good when its files go first, as long as the webhook presents it.
    fn serve_matching(&self, chain: &[CertificateDer<'static>]) -> Result<(), FileError> {
        if self.tls.identity().is_none_or(|identity| identity.chain() != chain) {
            let (identity, key_file) = tls::find_pair(&self.dir, chain)?;
            self.tls.set_identity(Arc::new(identity));
            tracing::info!(key = %key_file.display(), "serving the webhook's certificate");
        }
        Ok(())
    }
}

/// About the longest that clients are shown a certificate that the webhook has replaced.
const PERIOD: Duration = Duration::from_secs(1);
