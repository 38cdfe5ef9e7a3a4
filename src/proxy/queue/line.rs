//! Which calls are in flight, which wait, and who goes next. It reads no clock of its own.
//!
//! A tenant is a namespace and a caller. When a place falls free, it goes to the first call in
//! this order:
//!
//! 1. Real calls before dry runs of our own.
//! 2. Calls that have time to finish before those that may not.
//! 3. The tenant with the fewest calls in flight, and then the one that has waited longest.
//! 4. Within a tenant, each URL path in turn. A write that has passed the mutating path then need
//!    not wait behind new ones at the validating path.
//! 5. The call that must be sent soonest.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::limit::Limit;
use super::sample::{Arrival, Ending, Sample};
use super::search::MAX_LIMIT;

/// What the line knows about a call.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(super) tenant: u64,
    pub(super) path: u64,
    pub(super) deadline: Instant,
    /// All the time that the call had when it arrived.
    pub(super) timeout: Duration,
    /// When the backend was slow to take its latest connection, if it was.
    pub(super) slow_handshake: Option<Instant>,
    /// It goes only when no other call waits, and never past the limit.
    pub(crate) yields: bool,
}

/// A place that was given.
pub(super) struct Grant {
    pub(super) ticket: Ticket,
    sent: Instant,
    sent_beside: usize,
    /// The line's `call_seconds` at that moment.
    call_seconds: f64,
    is_past_limit: bool,
}

/// How a call ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Answered,
    /// It got an error, or was never sent. That says nothing about the backend's speed.
    Failed,
    /// No answer came by one timeout past its deadline.
    Abandoned,
}

/// What the gauges show.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub(crate) limit: Option<usize>,
    pub(crate) in_flight: usize,
    pub(crate) waiting: usize,
}

pub(super) struct Line {
    limit: Limit,
    /// Those with a call in flight or waiting.
    tenants: HashMap<u64, Tenant>,
    /// By their number, and so in order of arrival.
    waiting: BTreeMap<u64, Waiter>,
    in_flight: usize,
    /// Those of `in_flight` that were sent past the limit.
    past_limit: usize,
    /// Numbers the waiters and the turns.
    counter: u64,
    /// The time that all calls together had spent in flight by `counted_until`.
    call_seconds: f64,
    counted_until: Instant,
}

#[derive(Default)]
struct Tenant {
    in_flight: usize,
    waiting: usize,
    last_turn: u64,
    /// The last turn of each URL path, since the tenant began to wait.
    path_turns: HashMap<u64, u64>,
}

struct Waiter {
    ticket: Ticket,
    call: oneshot::Sender<Grant>,
}

impl Line {
    pub(super) fn new(limit: Limit) -> Self {
        Self {
            limit,
            tenants: HashMap::default(),
            waiting: BTreeMap::new(),
            in_flight: 0,
            past_limit: 0,
            counter: 0,
            call_seconds: 0.0,
            counted_until: Instant::now(),
        }
    }

    /// A place at once, or else a number in the line and where the place will be sent.
    pub(super) fn enter(
        &mut self,
        ticket: Ticket,
        now: Instant,
    ) -> Result<Grant, (u64, oneshot::Receiver<Grant>)> {
        self.review(now);
        let Ticket { timeout, slow_handshake, .. } = ticket;
        self.limit.arriving(Arrival { now, timeout, in_flight: self.in_flight, slow_handshake });
        self.counter += 1;
        // A new tenant starts at the back, or a stream of new ones would starve the old.
        let last_turn = self.counter;
        self.tenants.entry(ticket.tenant).or_insert(Tenant { last_turn, ..Tenant::default() });
        if self.has_room_for(&ticket) {
            return Ok(self.grant(ticket, now));
        }

        let (call, called) = oneshot::channel();
        let waiter = Waiter { ticket, call };
        self.waiting.insert(self.counter, waiter);
        self.update_tenant(ticket.tenant, |tenant| tenant.waiting += 1);
        Err((self.counter, called))
    }

    /// Takes a call out of the line, if it is still there.
    pub(super) fn leave(&mut self, number: u64) {
        if let Some(waiter) = self.waiting.remove(&number) {
            self.update_tenant(waiter.ticket.tenant, |tenant| tenant.waiting -= 1);
        }
    }

    /// Takes a place back, and sends as many waiting calls as there is room for.
    pub(super) fn release(&mut self, grant: &Grant, end: End, now: Instant) {
        self.count_time(now);
        let sample = self.sample(grant, end, now);
        self.in_flight -= 1;
        self.past_limit -= usize::from(grant.is_past_limit);
        self.update_tenant(grant.ticket.tenant, |tenant| tenant.in_flight -= 1);
        if let Some(sample) = sample {
            self.limit.learn(&sample, self.in_flight, !self.waiting.is_empty());
        }
        self.limit.follow_down(self.in_flight - self.past_limit);
        self.send_waiting(now);
    }

    fn send_waiting(&mut self, now: Instant) {
        while let Some(number) = self.next(now)
            && let Some(waiter) = self.waiting.remove(&number)
        {
            let Ticket { tenant, path, .. } = waiter.ticket;
            let grant = self.grant(waiter.ticket, now);
            let turn = self.counter;
            self.update_tenant(tenant, |tenant| {
                tenant.waiting -= 1;
                tenant.path_turns.insert(path, turn);
            });
            // A waiter leaves the line before it drops its receiver, so this cannot fail.
            let _ = waiter.call.send(grant);
        }
    }

    /// Does what has fallen due, with no call arriving or ending.
    pub(super) fn review(&mut self, now: Instant) {
        let before = self.limit.current();
        self.limit.review(self.in_flight, self.waiting.len(), now);
        if self.limit.current() != before {
            self.send_waiting(now);
        }
    }

    pub(super) fn load(&self) -> Load {
        Load { limit: self.limit.current(), in_flight: self.in_flight, waiting: self.waiting.len() }
    }

    /// The number of the waiting call to send now, if there is room for one.
    fn next(&self, now: Instant) -> Option<u64> {
        let time_needed = self.limit.time_needed();
        let candidates = self.waiting.iter().filter(|(_, waiter)| {
            now < waiter.ticket.deadline && self.has_room_for(&waiter.ticket)
        });
        let first = candidates.min_by_key(|(_, waiter)| {
            let ticket = &waiter.ticket;
            // However slow calls seem to be, one that has only just come has a chance.
            let send_by = ticket.deadline - time_needed.min(ticket.timeout * 9 / 10);
            let tenant = &self.tenants[&ticket.tenant];
            let path_turn = tenant.path_turns.get(&ticket.path);
            // Zero for all that have time. Of the others, the least overdue has the best chance.
            let overdue = now.saturating_duration_since(send_by);
            (ticket.yields, overdue, tenant.in_flight, tenant.last_turn, path_turn, send_by)
        });
        first.map(|(number, _)| *number)
    }

    fn has_room_for(&self, ticket: &Ticket) -> bool {
        let limit = self.limit.current().unwrap_or(MAX_LIMIT);
        if self.in_flight < limit {
            return true;
        }
        // One tenant's calls may hang in all the places, or wait for the backend's own writes.
        let is_idle = || self.tenants[&ticket.tenant].in_flight == 0;
        self.limit.may_be_passed() && self.in_flight < 2 * limit && !ticket.yields && is_idle()
    }

    fn grant(&mut self, ticket: Ticket, now: Instant) -> Grant {
        self.count_time(now);
        let is_past_limit = self.limit.current().is_some_and(|limit| self.in_flight >= limit);
        self.in_flight += 1;
        self.past_limit += usize::from(is_past_limit);
        self.counter += 1;
        let turn = self.counter;
        self.update_tenant(ticket.tenant, |tenant| {
            tenant.in_flight += 1;
            tenant.last_turn = turn;
        });
        Grant {
            ticket,
            sent: now,
            sent_beside: self.in_flight - 1,
            call_seconds: self.call_seconds,
            is_past_limit,
        }
    }

    fn sample(&self, grant: &Grant, end: End, now: Instant) -> Option<Sample> {
        let ending = match end {
            End::Failed => return None,
            End::Abandoned => Ending::Abandoned,
            End::Answered if now < grant.ticket.deadline => Ending::InTime,
            End::Answered => Ending::Late,
        };
        let seconds = (now - grant.sent).as_secs_f64().max(1e-6);
        let crowd = ((self.call_seconds - grant.call_seconds) / seconds).max(1.0);
        let timeout = grant.ticket.timeout;
        let has_neighbours = self.tenants[&grant.ticket.tenant].in_flight < self.in_flight;
        Some(Sample {
            ending,
            sent: grant.sent,
            sent_beside: grant.sent_beside,
            has_neighbours,
            ended: now,
            timeout,
            seconds,
            crowd,
        })
    }

    fn count_time(&mut self, now: Instant) {
        self.call_seconds += self.in_flight as f64 * (now - self.counted_until).as_secs_f64();
        self.counted_until = now;
    }

    /// Forgets what is no longer needed about the tenant afterwards.
    fn update_tenant(&mut self, id: u64, change: impl FnOnce(&mut Tenant)) {
        let Some(tenant) = self.tenants.get_mut(&id) else { return };
        change(tenant);
        if tenant.waiting == 0 {
            tenant.path_turns.clear();
            if tenant.in_flight == 0 {
                self.tenants.remove(&id);
            }
        }
    }
}
