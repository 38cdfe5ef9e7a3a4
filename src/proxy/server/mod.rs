//! The listeners, the admin port and the drain.
//!
//! A `Config` becomes a bound `Server`, which is where start-up can fail, and then a running one.

mod admin;
mod connection;
mod hello;
mod lean;
mod listen;
mod relay;
mod signal;
mod tls_dir;
mod wakes;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::signal::Signals;
use self::tls_dir::TlsDir;
use crate::proxy::config::{AdminConfig, Config};
use crate::proxy::exchange::Proxy;
use crate::proxy::reload::FileError;
use crate::proxy::telemetry::Metrics;
use crate::proxy::tls::IdentitySource;
use crate::proxy::tls::ServerTls;
use crate::proxy::wire::MAX_TIMEOUT;

/// A server that has read its files and bound its ports.
pub(crate) struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
    admin_listener: std::net::TcpListener,
    admin_address: SocketAddr,
    drain_delay: Duration,
    shared: Arc<Shared>,
}

impl Server {
    pub(crate) fn bind(config: Config) -> Result<Self, StartError> {
        let metrics = Arc::new(Metrics::new());
        let tls = Arc::new(ServerTls::load(&config.tls)?);
        let proxy = Proxy::new(config.exchange, metrics.clone())?;
        let tls_dir = match config.tls.identity {
            IdentitySource::Files(_) | IdentitySource::Memory(_) => None,
            IdentitySource::Directory(dir) => {
                let wait = config.tls.wait_for_files;
                Some(TlsDir::open(dir, wait, tls.clone(), proxy.clone(), metrics.clone())?)
            }
        };
        let bind = |at| listen::bind(at).map_err(|error| StartError::Listen(at, error));
        let (listener, address) = bind(config.listen)?;
        let (admin_listener, admin_address) = bind(config.admin_listen)?;
        let shared = Arc::new(Shared {
            tls,
            tls_dir,
            proxy,
            metrics,
            admin: config.admin,
            max_connection_age: config.max_connection_age,
            roomy_connections: Semaphore::new(lean::ROOMY_CONNECTIONS),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
            was_ready: AtomicBool::new(false),
        });
        shared.maintain();
        let drain_delay = config.drain_delay;
        Ok(Self { listener, address, admin_listener, admin_address, drain_delay, shared })
    }

    /// Where reviews are served, with the port that was really bound.
    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn admin_address(&self) -> SocketAddr {
        self.admin_address
    }

    /// Serves until SIGTERM or SIGINT, then drains. A second signal stops it at once.
    pub(crate) async fn run_until_signal(self) -> io::Result<()> {
        let mut signals = Signals::listen()?;
        let signalled = CancellationToken::new();
        let second_signal = async {
            signals.next().await;
            signalled.cancel();
            signals.next().await;
        };
        tokio::select! {
            result = self.run(signalled.cancelled()) => result,
            () = second_signal => Ok(()),
        }
    }

    /// Serves until `shutdown` completes, then drains. Dropping the future stops at once.
    pub(crate) async fn run(self, shutdown: impl Future<Output = ()>) -> io::Result<()> {
        tracing::info!(address = %self.address(), admin = %self.admin_address(), "listening");
        let Self { listener, admin_listener, drain_delay, shared, .. } = self;
        let listener = TcpListener::from_std(listener)?;
        let mut chores = JoinSet::new();
        chores.spawn(admin::serve(TcpListener::from_std(admin_listener)?, shared.clone()));
        chores.spawn(repeat(shared.clone(), Shared::maintain));
        // On its own, since a look at a file can hang.
        chores.spawn(repeat(shared.clone(), |shared| shared.metrics.upkeep()));
        if let Some(tls_dir) = &shared.tls_dir {
            chores.spawn(tls_dir.clone().watch());
        }

        // The endpoint stays in its Service for a while after the signal, so serving goes on.
        let mut drained = pin!(async {
            shutdown.await;
            tracing::info!(delay = %humantime::format_duration(drain_delay), "draining");
            shared.draining.cancel();
            sleep(drain_delay).await;
        });
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                (stream, peer) = listen::accept(&listener) => {
                    connections.spawn(connection::serve(stream, peer, shared.clone()));
                }
                Some(_) = connections.join_next() => {}
                () = &mut drained => break,
            }
        }
        for (stream, peer) in listen::close(listener) {
            connections.spawn(connection::serve(stream, peer, shared.clone()));
        }

        // A client that has only just connected is about to send a request.
        let _ = timeout(LAST_CALL, finish(&mut connections)).await;
        shared.closing.cancel();
        if timeout(MAX_TIMEOUT, finish(&mut connections)).await.is_err() {
            tracing::warn!(count = connections.len(), "closing connections that did not finish");
        }
        drop(connections);
        if let Some(tls_dir) = &shared.tls_dir {
            tls_dir.drain().await;
        }
        tracing::info!("stopped");
        Ok(())
    }
}

/// Why a server cannot start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] io::Error),
}

/// What every connection sees.
struct Shared {
    tls: Arc<ServerTls>,
    tls_dir: Option<Arc<TlsDir>>,
    proxy: Arc<Proxy>,
    metrics: Arc<Metrics>,
    admin: AdminConfig,
    max_connection_age: Duration,
    /// A connection that finds no permit here is lean.
    roomy_connections: Semaphore,
    /// Unready, and every reply asks its client to reconnect.
    draining: CancellationToken,
    /// Idle connections close, and busy ones close after their reply.
    closing: CancellationToken,
    /// The last answer on /readyz, so that only changes are logged.
    was_ready: AtomicBool,
}

impl Shared {
    /// Reloads files and gives idle resources back, blocking.
    fn maintain(&self) {
        self.tls.refresh(&self.metrics);
        self.proxy.maintain();
    }
}

const LAST_CALL: Duration = Duration::from_millis(500);

/// A changed file is in use after two of these.
const MAINTENANCE_PERIOD: Duration = Duration::from_millis(500);

async fn repeat(shared: Arc<Shared>, chore: fn(&Shared)) {
    loop {
        sleep(MAINTENANCE_PERIOD).await;
        let shared = shared.clone();
        // A panic has been printed, and the next round may fare better.
        let _ = tokio::task::spawn_blocking(move || chore(&shared)).await;
    }
}

async fn finish(connections: &mut JoinSet<()>) {
    while connections.join_next().await.is_some() {}
}
