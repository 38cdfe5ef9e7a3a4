//! Idle connections to the upstream.

use std::future::poll_fn;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::Instant;

use super::link::Link;
use crate::proxy::sync::Locked;

#[derive(Default)]
pub(super) struct Pool(Mutex<State>);

impl Pool {
    /// The most recently used link that is not known to be closed.
    pub(super) async fn take(&self) -> Option<Link> {
        loop {
            let mut link = self.0.locked().idle.pop()?.link;
            if poll_fn(|cx| Poll::Ready(link.is_usable(cx))).await {
                return Some(link);
            }
        }
    }

    /// Notes a complete reply, and takes its link back if that can be used again.
    pub(super) fn answered(&self, link: Option<Link>) {
        let now = Instant::now();
        let mut state = self.0.locked();
        state.last_answer = Some(now);
        if let Some(link) = link
            && link.generation == state.generation
            && state.idle.len() < MAX_IDLE
        {
            state.idle.push(Idle { link, since: now });
        }
    }

    /// Drops the links that the upstream closed or that nothing needed, and counts the others.
    pub(super) fn sweep(&self) -> usize {
        let mut cx = Context::from_waker(Waker::noop());
        let idle = &mut self.0.locked().idle;
        idle.retain_mut(|idle| {
            idle.since.elapsed() < IDLE_LIFETIME && idle.link.is_usable(&mut cx)
        });
        idle.len()
    }

    /// Keeps every link that exists now, idle or busy, from being used again.
    pub(super) fn retire_all(&self) {
        let mut state = self.0.locked();
        state.generation += 1;
        state.idle.clear();
    }

    pub(super) fn generation(&self) -> u64 {
        self.0.locked().generation
    }

    pub(super) fn answered_within(&self, period: Duration) -> bool {
        self.0.locked().last_answer.is_some_and(|answer| answer.elapsed() < period)
    }
}

/// Enough for five API servers, which keep 25 idle connections each.
const MAX_IDLE: usize = 128;

/// Under the 90 s of Go's servers and the 75 s of aiohttp, so that this side closes first.
const IDLE_LIFETIME: Duration = Duration::from_secs(50);

#[derive(Default)]
struct State {
    /// Oldest first.
    idle: Vec<Idle>,
    generation: u64,
    last_answer: Option<Instant>,
}

struct Idle {
    link: Link,
    since: Instant,
}
