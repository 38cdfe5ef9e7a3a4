//! Open connections to the upstream.
//!
//! hyper-util's pool cannot be counted or emptied, and a webhook that serves one connection at a
//! time needs both: while the pool keeps that one, every other waits for ever.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::connection::Connection;
use crate::proxy::sync::Locked;

#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<State>,
    /// Cloned for each connection that the upstream has shown to be serving.
    served: Arc<()>,
    /// Cloned for each new connection that has waited too long to be served.
    stalled: Arc<()>,
}

pub(super) struct Pooled {
    pub(super) connection: Connection,
    /// Which TLS settings it was made with.
    generation: u64,
    served: Option<Arc<()>>,
    last_used: Instant,
}

impl Pool {
    /// The most recently used connection that can take a request.
    pub(super) fn take(&self) -> Option<Pooled> {
        let open = &mut self.state.locked().open;
        let index = open.iter().rposition(|it| it.connection.is_ready())?;
        let found = &mut open[index];
        let Some(connection) = found.connection.share() else { return Some(open.remove(index)) };
        found.last_used = Instant::now();
        Some(Pooled { connection, served: found.served.clone(), ..*found })
    }

    /// Wraps a connection that was dialled in this [`generation`](Self::generation). A TLS
    /// handshake shows that it is being served. A TCP handshake is only the kernel's.
    pub(super) fn adopt(&self, connection: Connection, generation: u64, is_tls: bool) -> Pooled {
        let served = is_tls.then(|| self.served.clone());
        Pooled { connection, generation, served, last_used: Instant::now() }
    }

    /// Takes a connection back once a reply has begun. It is ready again when that has been read.
    pub(super) fn put(&self, mut pooled: Pooled) {
        pooled.last_used = Instant::now();
        pooled.served.get_or_insert_with(|| self.served.clone());
        let mut state = self.state.locked();
        state.last_reply = Some(pooled.last_used);
        let is_shared = |it: &Pooled| matches!(it.connection, Connection::Http2(_));
        let is_spare = is_shared(&pooled)
            && state.open.iter().any(|it| is_shared(it) && it.connection.is_ready());
        if pooled.generation == state.generation && state.open.len() < MAX_OPEN && !is_spare {
            state.open.push(pooled);
        }
        self.make_way(&mut state);
    }

    /// Awaits the first sign of life on a new connection, and makes way for it if that takes long.
    pub(super) async fn wait_to_be_served<T>(&self, first_sign: impl Future<Output = T>) -> T {
        let (mut first_sign, mut stalled) = (pin!(first_sign), None);
        loop {
            if let Ok(result) = timeout(STALL, &mut first_sign).await {
                return result;
            }
            stalled.get_or_insert_with(|| self.stalled.clone());
            self.sweep();
        }
    }

    /// Drops the connections that closed or that nothing needed, and counts the idle ones.
    pub(super) fn sweep(&self) -> usize {
        let mut state = self.state.locked();
        state
            .open
            .retain(|it| it.last_used.elapsed() < IDLE_LIFETIME && !it.connection.is_closed());
        self.make_way(&mut state);
        state.open.iter().filter(|it| it.connection.is_ready()).count()
    }

    /// Whether the upstream is serving one of our connections, and perhaps can serve no other.
    pub(super) fn has_one_served(&self) -> bool {
        Arc::strong_count(&self.served) == 2
    }

    /// Keeps every connection that exists now, idle or busy, from being used again.
    pub(super) fn retire_all(&self) {
        let mut state = self.state.locked();
        state.generation += 1;
        state.open.clear();
    }

    pub(super) fn generation(&self) -> u64 {
        self.state.locked().generation
    }

    pub(super) fn replied_within(&self, period: Duration) -> bool {
        self.state.locked().last_reply.is_some_and(|reply| reply.elapsed() < period)
    }

    /// A webhook that serves several is only slow, and more handshakes would slow it further.
    fn make_way(&self, state: &mut State) {
        if Arc::strong_count(&self.stalled) > 1 && self.has_one_served() {
            state.open.clear();
        }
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
