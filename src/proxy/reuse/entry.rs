//! The life of one question's answer.
//!
//! It is earned by three calls that agree. From then on it is reused, and renewed by a real call
//! whenever half of its time is up. One call that disagrees stops it.

use std::sync::Arc;
use std::time::Duration;

use quick_cache::Weighter;
use tokio::time::Instant;

use crate::engine::reuse::{Digest, MadeUp, Question, Template};

/// What an entry takes besides its reply, rounded up.
pub(super) const ENTRY_OVERHEAD: usize = 1 << 10;

const CALLS_TO_EARN: usize = 3;
/// A question whose answers varied is tried again once it has not been asked for this long.
const STOPPED_FOR: Duration = Duration::from_secs(600);

pub(super) struct Entry {
    /// The first answer. Later ones only vouch for it, so no later caller can slip text into it.
    pub(super) template: Arc<Template>,
    /// The made-up values of the calls that count towards earning it.
    calls: Vec<Vec<MadeUp>>,
    /// The quoted values whose swap a real call has borne out. Any other may be a coincidence.
    confirmed: Vec<usize>,
    /// Since when it may be reused.
    earned: Option<Instant>,
    pub(super) is_stopped: bool,
    /// From then on, the next request goes to the backend.
    renew: Instant,
    /// Counted from when the latest call that gave this answer was sent.
    pub(super) expires: Instant,
}

impl Entry {
    /// A first answer, to a call that was sent at `sent`.
    pub(super) fn new(template: Template, sent: Instant, max_age: Duration) -> Self {
        Self {
            calls: vec![template.made_up.clone()],
            template: Arc::new(template),
            confirmed: Vec::new(),
            earned: None,
            is_stopped: false,
            renew: sent + max_age / 2,
            expires: sent + max_age,
        }
    }

    /// The answer that a new one has to agree with, if there is one.
    pub(super) fn current(&self) -> Option<Arc<Template>> {
        (!self.is_stopped && Instant::now() < self.expires).then(|| self.template.clone())
    }

    /// The answer and its confirmed swaps, unless the request that came at `now` has to call.
    pub(super) fn offer(
        &mut self,
        now: Instant,
        max_age: Duration,
    ) -> Option<(Arc<Template>, Vec<usize>)> {
        if now >= self.expires {
            return None;
        }
        if self.is_stopped {
            self.expires = now + STOPPED_FOR;
            return None;
        }
        self.earned.filter(|&earned| earned <= now)?;
        if now >= self.renew {
            // Others go on reusing meanwhile. If this call is lost, there is time for another.
            self.renew = now + max_age / 4;
            return None;
        }
        Some((self.template.clone(), self.confirmed.clone()))
    }

    /// Notes that a call, sent at `sent`, gave the same answer.
    pub(super) fn confirm(
        &mut self,
        question: &Question,
        swapped: Vec<usize>,
        sent: Instant,
        max_age: Duration,
    ) {
        self.confirmed.extend(swapped);
        self.confirmed.sort_unstable();
        self.confirmed.dedup();
        if self.earned.is_none() && self.calls.iter().all(|it| question.has_other_names_than(it)) {
            self.calls.push(question.made_up.clone());
            self.earned = (self.calls.len() >= CALLS_TO_EARN).then(Instant::now);
        }
        if !self.is_stopped && sent + max_age > self.expires {
            (self.renew, self.expires) = (sent + max_age / 2, sent + max_age);
        }
    }

    pub(super) fn stop(&mut self) {
        (self.is_stopped, self.expires) = (true, Instant::now() + STOPPED_FOR);
    }
}

#[derive(Clone)]
pub(super) struct ByReply;

impl Weighter<Digest, Entry> for ByReply {
    fn weight(&self, _: &Digest, entry: &Entry) -> u64 {
        (entry.template.reply.len() + ENTRY_OVERHEAD) as u64
    }
}
