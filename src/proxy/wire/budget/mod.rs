//! The memory budget: what is held, what is kept for reuse, and whose turn it is.
//!
//! A body is charged as its bytes arrive, so a declared length holds nothing. Bodies that each hold
//! a part could then wait for each other forever. One rule prevents that: a body takes more only
//! while all that it still lacks would fit. With 10 free and two bodies of 8, both may take 2. Once
//! one has taken a third, the other waits, and the first can finish.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use memmap2::MmapMut;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::SMALL_BODY;
use crate::proxy::sync::Locked;

/// Keeps the total of all charges under a limit.
pub(crate) struct Budget {
    limit: usize,
    /// The part that reviews may not fill, so that those admitted have room for their replies.
    for_replies: usize,
    ledger: Mutex<Ledger>,
    changed: Notify,
}

/// What memory is for, which decides how full the budget may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// May fill all but what is kept for replies.
    Review,
    /// May fill it all. A small one always fits: it is no more than a connection buffers anyway.
    Reply,
}

impl Budget {
    pub(crate) fn new(limit: usize, for_replies: usize) -> Arc<Self> {
        Arc::new(Self { limit, for_replies, ledger: Mutex::default(), changed: Notify::new() })
    }

    /// Counts memory that a review holds outside its buffer, if there is room now.
    pub(crate) fn charge(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        let mut charge = Charge::new(self.clone());
        if bytes > NEGLIGIBLE {
            let claim = Claim::Review;
            charge.grow(&Growth { bytes, total: bytes, claim, ticket: None, map: None })?;
        }
        Some(charge)
    }

    /// Counts memory that cannot be done without, even past the limit. Others then find no room.
    /// `None` if it is too little to count.
    pub(crate) fn overdraw(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        if bytes <= NEGLIGIBLE {
            return None;
        }
        let mut ledger = self.ledger.locked();
        ledger.held += bytes;
        let evicted = ledger.evict_past(self.limit);
        drop(ledger);
        drop(evicted);
        Some(Charge { budget: self.clone(), bytes, arriving: 0, overtaking: 0 })
    }

    /// Counts a reply that has been made already, for as long as anything refers to it.
    pub(crate) fn adopt(self: &Arc<Self>, text: Bytes) -> Bytes {
        struct Adopted {
            text: Bytes,
            _charge: Charge,
        }
        impl AsRef<[u8]> for Adopted {
            fn as_ref(&self) -> &[u8] {
                &self.text
            }
        }
        match self.overdraw(text.len()) {
            Some(_charge) => Bytes::from_owner(Adopted { text, _charge }),
            None => text,
        }
    }

    /// The longest review that fits when nothing else is held.
    pub(crate) fn largest_review(&self) -> usize {
        self.ceiling(Claim::Review)
    }

    /// The longest reply that fits once the other replies are gone, whatever reviews hold.
    pub(crate) fn room_for_replies(&self) -> usize {
        self.for_replies
    }

    /// What reviews could still take.
    pub(crate) fn room(&self) -> usize {
        self.largest_review().saturating_sub(self.held())
    }

    pub(crate) fn held(&self) -> usize {
        self.ledger.locked().held
    }

    /// Gives the maps that have been idle for a while back to the operating system.
    pub(crate) fn release_idle(&self) {
        let mut ledger = self.ledger.locked();
        let idle = ledger.spares.partition_point(|spare| spare.since.elapsed() >= SPARE_LIFETIME);
        let released = ledger.remove_oldest(idle);
        drop(ledger);
        drop(released);
    }

    fn ceiling(&self, claim: Claim) -> usize {
        match claim {
            Claim::Review => self.limit - self.for_replies,
            Claim::Reply => self.limit,
        }
    }
}

/// Bytes that count against the budget until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
    /// Its shares of the ledger's totals of the same names.
    arriving: usize,
    overtaking: usize,
}

/// What a charge is to grow to.
pub(super) struct Growth {
    /// What is needed now.
    pub(super) bytes: usize,
    /// What will be needed in the end, as far as that is known.
    pub(super) total: usize,
    pub(super) claim: Claim,
    /// Set if the body waits when it finds no room. A lower number has waited longer.
    pub(super) ticket: Option<u64>,
    /// The capacity of the map that the body moves to, if it does.
    pub(super) map: Option<usize>,
}

/// Room that was given, with a spare map if one was wanted and could be had.
pub(super) struct Grant(pub(super) Option<MmapMut>);

impl Charge {
    pub(super) fn new(budget: Arc<Budget>) -> Self {
        Self { budget, bytes: 0, arriving: 0, overtaking: 0 }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Grows if there is room now. It may grow by more than is needed.
    pub(super) fn grow(&mut self, growth: &Growth) -> Option<Grant> {
        let &Growth { bytes, total, claim, ticket, map } = growth;
        let (ceiling, is_small) = (self.budget.ceiling(claim), total <= SMALL_BODY);
        let mut ledger = self.budget.ledger.locked();
        let others = (ledger.held - self.bytes) - (ledger.overtaking - self.overtaking);
        let room = ceiling.saturating_sub(others);
        let fits = total <= room || is_small && claim == Claim::Reply;
        // A body that has begun is never held back, since those in line may need what it holds.
        // Nor is a reply, since they may need what its review holds.
        let is_new = self.bytes == 0 && claim == Claim::Review;
        let yields = |ticket| is_new && ledger.must_yield(ticket, ceiling);
        if !fits || ticket.is_some_and(yields) {
            // Small bodies have some room beside the line, where they hold up no one.
            if !(ticket.is_some() && is_small && ledger.overtaking + total <= ceiling / 8) {
                return None;
            }
            (ledger.overtaking, self.overtaking) = (ledger.overtaking + total, total);
        }

        let others_arriving = ledger.arriving - self.arriving;
        // A budget full of parts would let only one body through at a time. So once half of it is
        // parts, the rest goes to whole bodies.
        let takes_all = ticket.is_some() && (is_small || others_arriving > ceiling / 2);
        // A spare is charged before it is filled, which slow senders get to do only so far.
        let most_resident = if bytes == total { room } else { ceiling / 4 };
        let most_resident = most_resident.saturating_sub(others_arriving).min(room);
        let spare = map.and_then(|capacity| ledger.take_spare(capacity, most_resident));
        let resident = spare.as_ref().map_or(0, |spare| spare.resident);
        let charged = if takes_all { total } else { bytes }.max(resident).max(self.bytes);

        ledger.held += charged - self.bytes;
        (self.bytes, self.arriving) = (charged, if bytes < total { charged } else { 0 });
        ledger.arriving = others_arriving + self.arriving;
        let evicted = ledger.evict_past(self.budget.limit);
        drop(ledger);
        drop(evicted);
        Some(Grant(spare.map(|spare| spare.map)))
    }

    /// Waits in line until it can grow. `ticket` keeps the body's place from one wait to the next.
    pub(super) async fn grow_in_turn(&mut self, growth: Growth, ticket: &mut Option<u64>) -> Grant {
        let last = Growth { ticket: Some(ticket.unwrap_or(u64::MAX)), ..growth };
        if let Some(grant) = self.grow(&last) {
            return grant;
        }
        let budget = self.budget.clone();
        let place = Place::join(&budget, ticket, growth.total.saturating_sub(self.bytes));
        let growth = Growth { ticket: Some(place.ticket), ..growth };
        loop {
            let changed = budget.changed.notified();
            if let Some(grant) = self.grow(&growth) {
                return grant;
            }
            changed.await;
        }
    }

    /// Notes that no more of the body will come.
    pub(super) fn finish(&mut self) {
        if self.arriving > 0 {
            self.budget.ledger.locked().arriving -= std::mem::take(&mut self.arriving);
        }
    }

    /// Keeps a map for the next request, which saves that a page fault for every 4 KiB.
    pub(super) fn keep_spare(&self, map: MmapMut, resident: usize) {
        let mut ledger = self.budget.ledger.locked();
        ledger.spare_bytes += resident;
        ledger.spares.push(Spare { map, resident, since: Instant::now() });
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.bytes == 0 {
            return;
        }
        let mut ledger = self.budget.ledger.locked();
        ledger.held -= self.bytes;
        ledger.arriving -= self.arriving;
        ledger.overtaking -= self.overtaking;
        drop(ledger);
        self.budget.changed.notify_waiters();
    }
}

/// Less than a connection's own buffers, and not worth a lock.
const NEGLIGIBLE: usize = 16 << 10;

const SPARE_LIFETIME: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Ledger {
    held: usize,
    /// The part of `held` that is for bodies of which more is to come.
    arriving: usize,
    /// The part that is for small bodies that went ahead of the line.
    overtaking: usize,
    /// What each waiting body still lacks, by ticket.
    line: BTreeMap<u64, usize>,
    next_ticket: u64,
    /// Oldest first.
    spares: Vec<Spare>,
    spare_bytes: usize,
}

struct Spare {
    map: MmapMut,
    /// How much of it has been written to.
    resident: usize,
    since: Instant,
}

impl Ledger {
    /// Whether an older body waits for room that the reviews in flight will free. One that also
    /// waits for a slow sender is not waited for, or a declared length could stop the line.
    fn must_yield(&self, ticket: u64, ceiling: usize) -> bool {
        self.line.range(..ticket).any(|(_, lacks)| self.arriving + lacks <= ceiling)
    }

    /// Takes the newest, which is the likeliest to be in a CPU cache.
    fn take_spare(&mut self, capacity: usize, most_resident: usize) -> Option<Spare> {
        let suits = |spare: &Spare| spare.map.len() == capacity && spare.resident <= most_resident;
        let spare = self.spares.remove(self.spares.iter().rposition(suits)?);
        self.spare_bytes -= spare.resident;
        Some(spare)
    }

    /// Spares are resident too, so they make way. They are returned to be unmapped off the lock.
    fn evict_past(&mut self, limit: usize) -> Vec<Spare> {
        let mut excess = (self.held + self.spare_bytes).saturating_sub(limit);
        let needed = self.spares.iter().take_while(|spare| {
            let needed = excess > 0;
            excess = excess.saturating_sub(spare.resident);
            needed
        });
        self.remove_oldest(needed.count())
    }

    fn remove_oldest(&mut self, count: usize) -> Vec<Spare> {
        let removed: Vec<_> = self.spares.drain(..count).collect();
        self.spare_bytes -= removed.iter().map(|spare| spare.resident).sum::<usize>();
        removed
    }
}

/// A place in the line, until it is dropped.
struct Place<'a> {
    budget: &'a Budget,
    ticket: u64,
}

impl<'a> Place<'a> {
    fn join(budget: &'a Budget, ticket: &mut Option<u64>, lacks: usize) -> Self {
        let mut ledger = budget.ledger.locked();
        ledger.next_ticket += 1;
        let ticket = *ticket.get_or_insert(ledger.next_ticket);
        ledger.line.insert(ticket, lacks);
        Self { budget, ticket }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.budget.ledger.locked().line.remove(&self.ticket);
        self.budget.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests;
