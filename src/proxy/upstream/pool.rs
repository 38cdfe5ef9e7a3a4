//! Open connections to the upstream.
//!
//! hyper-util's pool cannot be counted or made to let a connection go. A webhook that serves one
//! connection at a time, or a few, needs that: while the pool keeps those, every other waits.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::connection::Connection;
use crate::proxy::sync::Locked;

pub(super) struct Pool {
    /// A TLS handshake shows that a connection is being served. A TCP handshake is only the kernel's.
    is_tls: bool,
    state: Mutex<State>,
    /// Cloned for each connection that the upstream has shown to be serving.
    served: Arc<()>,
    /// Cloned for each new connection that has waited too long to be served.
    stalled: Arc<()>,
}

pub(super) struct Pooled {
    pub(super) connection: Connection,
    /// Whether it has been in the pool, where the upstream may have closed it.
    pub(super) was_idle: bool,
    /// Which TLS settings it was made with.
    generation: u64,
    served: Option<Arc<()>>,
    last_used: Instant,
}

impl Pool {
    pub(super) fn new(is_tls: bool) -> Self {
        Self { is_tls, state: Mutex::default(), served: Arc::default(), stalled: Arc::default() }
    }

    /// The most recently used connection that can take a request.
    pub(super) fn take(&self) -> Option<Pooled> {
        let open = &mut self.state.locked().open;
        let index = open.iter().rposition(|it| it.connection.is_ready())?;
        let found = &mut open[index];
        let Some(connection) = found.connection.share() else { return Some(open.remove(index)) };
        found.last_used = Instant::now();
        Some(Pooled { connection, served: found.served.clone(), ..*found })
    }

    /// The connection that `dial` makes or, with TLS and if that takes long, one that falls idle.
    pub(super) async fn connect<E>(
        &self,
        dial: impl Future<Output = Result<Connection, E>>,
    ) -> Result<Pooled, E> {
        if !self.is_tls {
            return self.connect_anew(dial).await;
        }
        let idle = async {
            sleep(STALL).await;
            loop {
                match self.take() {
                    Some(pooled) => return pooled,
                    None => sleep(Duration::from_millis(2)).await,
                }
            }
        };
        tokio::select! {
            dialled = self.open(dial) => dialled,
            pooled = idle => Ok(pooled),
        }
    }

    /// The connection that `dial` makes, and no other. Idle ones are closed to make room for it.
    pub(super) async fn connect_anew<E>(
        &self,
        dial: impl Future<Output = Result<Connection, E>>,
    ) -> Result<Pooled, E> {
        self.wait_to_be_served(self.open(dial)).await
    }

    async fn open<E>(
        &self,
        dial: impl Future<Output = Result<Connection, E>>,
    ) -> Result<Pooled, E> {
        let generation = self.state.locked().generation;
        let connection = dial.await?;
        let served = self.is_tls.then(|| self.served.clone());
        Ok(Pooled { connection, was_idle: false, generation, served, last_used: Instant::now() })
    }

    /// Takes a connection back once a reply has begun. It is ready again when that has been read.
    pub(super) fn put(&self, mut pooled: Pooled) {
        pooled.was_idle = true;
        pooled.last_used = Instant::now();
        pooled.served.get_or_insert_with(|| self.served.clone());
        let mut state = self.state.locked();
        state.last_reply = Some(pooled.last_used);
        let is_shared = |it: &Pooled| matches!(it.connection, Connection::Http2(_));
        let is_spare = is_shared(&pooled)
            && state.open.iter().any(|it| is_shared(it) && it.connection.is_ready());
        // Without TLS a stalled request is sent already, and can move to no other connection.
        let is_in_the_way = !self.is_tls && Arc::strong_count(&self.stalled) > 1;
        if pooled.generation == state.generation
            && !is_in_the_way
            && state.open.len() < MAX_OPEN
            && !is_spare
        {
            state.open.push(pooled);
        }
    }

    /// Awaits the first sign of life on a new connection, and closes idle ones while that takes long.
    pub(super) async fn wait_to_be_served<T>(&self, first_sign: impl Future<Output = T>) -> T {
        let (mut first_sign, mut stalled) = (pin!(first_sign), None);
        loop {
            if let Ok(result) = timeout(STALL, &mut first_sign).await {
                return result;
            }
            stalled.get_or_insert_with(|| self.stalled.clone());
            let open = &mut self.state.locked().open;
            open.iter().position(|it| it.connection.is_ready()).map(|oldest| open.remove(oldest));
        }
    }

    /// Drops the connections that closed or that nothing needed, and counts the idle ones.
    pub(super) fn sweep(&self) -> usize {
        let mut state = self.state.locked();
        state
            .open
            .retain(|it| it.last_used.elapsed() < IDLE_LIFETIME && !it.connection.is_closed());
        state.open.iter().filter(|it| it.connection.is_ready()).count()
    }

    /// Whether the upstream is serving some connection of ours, and so is alive.
    pub(super) fn is_served(&self) -> bool {
        Arc::strong_count(&self.served) > 1
    }

    /// Keeps every connection that exists now, idle or busy, from being used again.
    pub(super) fn retire_all(&self) {
        let mut state = self.state.locked();
        state.generation += 1;
        state.open.clear();
    }

    pub(super) fn replied_within(&self, period: Duration) -> bool {
        self.state.locked().last_reply.is_some_and(|reply| reply.elapsed() < period)
    }
}

/// Enough for five API servers, which keep 25 idle connections each.
const MAX_OPEN: usize = 128;

/// Under the 90 s of Go's servers and the 75 s of aiohttp, so that this side closes first.
const IDLE_LIFETIME: Duration = Duration::from_secs(50);

/// Many times a handshake within a cluster.
const STALL: Duration = Duration::from_millis(100);

#[derive(Default)]
struct State {
    /// Least recently used first.
    open: Vec<Pooled>,
    generation: u64,
    last_reply: Option<Instant>,
}
