//! The life of one question's stored allow.
//!
//! Three calls that agree earn it. From then on it is reused, and a real call renews it after 4
//! reuses, then after 8, 16 and so on, and whenever half of its time is up.

use std::sync::Arc;
use std::time::Duration;

use quick_cache::Weighter;
use tokio::time::Instant;

use crate::engine::reuse::{Digest, Fate, MadeUp, Question, Template};

/// What an entry takes besides its reply, rounded up.
pub(super) const ENTRY_OVERHEAD: usize = 1 << 10;

const CALLS_TO_EARN: usize = 3;
const FIRST_REUSES: u32 = 4;

pub(super) struct Entry {
    /// The first answer. Later ones only vouch for it, so no later caller can slip text into it.
    pub(super) template: Arc<Template>,
    /// When that came.
    answered: Instant,
    /// When the latest call that gave this answer was sent. Its age counts from then.
    pub(super) vouched: Instant,
    max_age: Duration,
    /// The made-up values of the calls that count towards earning it.
    calls: Vec<Vec<MadeUp>>,
    /// The quoted values whose swap a real call has borne out. Any other may be a coincidence.
    confirmed: Vec<usize>,
    /// Since when it may be reused.
    earned: Option<Instant>,
    /// The reuses since the last renewal, and how many it is trusted for.
    reuses: u32,
    trusted_for: u32,
    /// From then on, the next request renews it.
    renew: Instant,
}

impl Entry {
    /// A first answer, to a call that was sent at `sent`.
    pub(super) fn new(template: Template, sent: Instant, max_age: Duration) -> Self {
        Self {
            calls: vec![template.made_up.clone()],
            template: Arc::new(template),
            answered: Instant::now(),
            vouched: sent,
            max_age,
            confirmed: Vec::new(),
            earned: None,
            reuses: 0,
            trusted_for: FIRST_REUSES,
            renew: sent + max_age / 2,
        }
    }

    pub(super) fn is_alive(&self, now: Instant) -> bool {
        now < self.vouched + self.max_age
    }

    /// The answer and its confirmed swaps, or why the request that came at `now` has to call.
    pub(super) fn offer(&mut self, now: Instant) -> Result<(Arc<Template>, Vec<usize>), Fate> {
        if !self.is_alive(now) {
            return Err(Fate::New);
        }
        if self.earned.is_none_or(|earned| now < earned) {
            return Err(Fate::Unproven);
        }
        let is_used_up = self.reuses == self.trusted_for;
        if is_used_up {
            self.reuses = 0;
            self.trusted_for = self.trusted_for.saturating_mul(2);
        }
        if is_used_up || now >= self.renew {
            // Others go on reusing meanwhile. If this call is lost, there is time for another.
            self.renew = now + self.max_age / 4;
            return Err(Fate::Renewal);
        }
        self.reuses += 1;
        Ok((self.template.clone(), self.confirmed.clone()))
    }

    /// Notes that a call, sent at `sent`, gave the same answer. If that `holds_time`, calls within
    /// one second would agree on it, and it would still be wrong for the next.
    pub(super) fn confirm(
        &mut self,
        question: &Question,
        swapped: Vec<usize>,
        sent: Instant,
        holds_time: bool,
    ) {
        self.confirmed.extend(swapped);
        self.confirmed.sort_unstable();
        self.confirmed.dedup();
        if self.calls.len() < CALLS_TO_EARN
            && self.calls.iter().all(|earlier| question.has_other_names_than(earlier))
        {
            self.calls.push(question.made_up.clone());
        }
        let is_steady = !holds_time || sent > self.answered + Duration::from_secs(1);
        if self.calls.len() == CALLS_TO_EARN && is_steady {
            self.earned.get_or_insert_with(Instant::now);
        }
        if sent > self.vouched {
            self.vouched = sent;
            self.renew = sent + self.max_age / 2;
        }
    }
}

#[derive(Clone)]
pub(super) struct ByReply;

impl Weighter<Digest, Entry> for ByReply {
    fn weight(&self, _: &Digest, entry: &Entry) -> u64 {
        (entry.template.reply.len() + ENTRY_OVERHEAD) as u64
    }
}
