//! The memory budget, and the buffers that count against it.
//!
//! A large buffer is a memory map of its own. It is kept for the next request, which saves a page
//! fault for every 4 KiB, and is unmapped once it has been idle: no allocator gets to hoard it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use memmap2::MmapMut;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::{BufferError, SMALL_BODY};
use crate::proxy::sync::Locked;

/// Hands out buffers while their total stays under a limit.
pub(crate) struct Budget {
    limit: usize,
    /// The part that reviews may not fill, so that those admitted have room for their replies.
    for_replies: usize,
    ledger: Mutex<Ledger>,
    freed: Notify,
}

/// What a buffer is for, which decides how full the budget may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// May fill all but what is kept for replies.
    Review,
    /// May fill it all. A small one always fits: it is no more than a connection buffers anyway.
    Reply,
}

impl Budget {
    pub(crate) fn new(limit: usize, for_replies: usize) -> Arc<Self> {
        Arc::new(Self { limit, for_replies, ledger: Mutex::default(), freed: Notify::new() })
    }

    /// A buffer for at least `length` bytes, if there is room now.
    pub(crate) fn buffer(self: &Arc<Self>, length: usize, claim: Claim) -> Option<Buffer> {
        let capacity = size_class(length);
        let small = capacity <= SMALL_BODY;
        let mut ledger = self.ledger.locked();
        let fits = ledger.held.saturating_add(capacity) <= self.ceiling(claim);
        if !(fits || small && claim == Claim::Reply) {
            return None;
        }
        ledger.held += capacity;
        let spare = if small { None } else { ledger.take_spare(capacity) };
        let evicted = ledger.evict_past(self.limit);
        drop(ledger);
        drop(evicted);

        let store = Store::Heap(Vec::new());
        let mut buffer = Buffer { store, length: 0, capacity, claim, budget: self.clone() };
        buffer.store = match spare {
            Some(map) => Store::Mapped(map),
            None if small => Store::Heap(Vec::with_capacity(capacity)),
            None => Store::Mapped(MmapMut::map_anon(capacity).ok()?),
        };
        Some(buffer)
    }

    /// Waits for room for a review, unless it could never fit. The caller must hold no buffer.
    pub(crate) async fn wait_for_buffer(self: &Arc<Self>, length: usize) -> Option<Buffer> {
        while length <= self.largest_review() {
            let freed = self.freed.notified();
            if let Some(buffer) = self.buffer(length, Claim::Review) {
                return Some(buffer);
            }
            freed.await;
        }
        None
    }

    /// The longest review that fits when nothing else is held.
    pub(crate) fn largest_review(&self) -> usize {
        let ceiling = self.ceiling(Claim::Review);
        ceiling - ceiling % class_step(ceiling)
    }

    pub(crate) fn held(&self) -> usize {
        self.ledger.locked().held
    }

    /// Gives the buffers that have been idle for a while back to the operating system.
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

/// Bytes that count against the budget for as long as anything refers to them.
pub(crate) struct Buffer {
    store: Store,
    length: usize,
    capacity: usize,
    claim: Claim,
    budget: Arc<Budget>,
}

impl Buffer {
    /// Adds `bytes`, moving to a larger buffer if it has to. After an error it is as it was.
    pub(crate) fn append(&mut self, bytes: &[u8], limit: usize) -> Result<(), BufferError> {
        let end = self.length + bytes.len();
        if end > limit {
            return Err(BufferError::TooLarge);
        }
        if end > self.capacity {
            let larger = self.budget.buffer(limit.min(end.saturating_mul(2)), self.claim);
            let mut larger = larger.ok_or(BufferError::NoBudget)?;
            larger.append(self.as_ref(), limit)?;
            *self = larger;
        }
        match &mut self.store {
            Store::Heap(heap) => heap.extend_from_slice(bytes),
            Store::Mapped(map) => map[self.length..end].copy_from_slice(bytes),
        }
        self.length = end;
        Ok(())
    }

    pub(crate) fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        match &self.store {
            Store::Heap(heap) => heap,
            Store::Mapped(map) => &map[..self.length],
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let store = std::mem::replace(&mut self.store, Store::Heap(Vec::new()));
        let mut ledger = self.budget.ledger.locked();
        ledger.held -= self.capacity;
        if let Store::Mapped(map) = store {
            ledger.spare_bytes += map.len();
            ledger.spares.push(Spare { map, since: Instant::now() });
        }
        drop(ledger);
        self.budget.freed.notify_waiters();
    }
}

const SPARE_LIFETIME: Duration = Duration::from_secs(5);

enum Store {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

#[derive(Default)]
struct Ledger {
    held: usize,
    /// Oldest first.
    spares: Vec<Spare>,
    spare_bytes: usize,
}

struct Spare {
    map: MmapMut,
    since: Instant,
}

impl Ledger {
    /// Takes the newest, which is the likeliest to be in a CPU cache.
    fn take_spare(&mut self, capacity: usize) -> Option<MmapMut> {
        let position = self.spares.iter().rposition(|spare| spare.map.len() == capacity)?;
        self.spare_bytes -= capacity;
        Some(self.spares.remove(position).map)
    }

    /// Spares are resident too, so they make way. They are returned to be unmapped off the lock.
    fn evict_past(&mut self, limit: usize) -> Vec<Spare> {
        let mut excess = (self.held + self.spare_bytes).saturating_sub(limit);
        let needed = self.spares.iter().take_while(|spare| {
            let needed = excess > 0;
            excess = excess.saturating_sub(spare.map.len());
            needed
        });
        self.remove_oldest(needed.count())
    }

    fn remove_oldest(&mut self, count: usize) -> Vec<Spare> {
        let removed: Vec<_> = self.spares.drain(..count).collect();
        self.spare_bytes -= removed.iter().map(|spare| spare.map.len()).sum::<usize>();
        removed
    }
}

/// Rounds a large length up by at most an eighth, so that similar bodies share buffers.
fn size_class(length: usize) -> usize {
    length.checked_next_multiple_of(class_step(length)).unwrap_or(usize::MAX)
}

fn class_step(length: usize) -> usize {
    if length <= SMALL_BODY { 1 } else { 1 << (length.ilog2() - 3) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn reviews_leave_room_for_replies() {
        let budget = Budget::new(8 * MIB, MIB);
        let review = budget.buffer(7 * MIB, Claim::Review).unwrap().freeze();
        assert!(budget.buffer(1, Claim::Review).is_none());
        let reply = budget.buffer(MIB, Claim::Reply).unwrap();
        assert!(budget.buffer(SMALL_BODY + 1, Claim::Reply).is_none());
        assert!(budget.buffer(SMALL_BODY, Claim::Reply).is_some());
        drop((review, reply));
        assert_eq!(budget.held(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn spares_are_reused_empty_make_way_and_expire() {
        let budget = Budget::new(8 * MIB, MIB);
        let spare_bytes = || budget.ledger.locked().spare_bytes;
        budget.buffer(6 * MIB, Claim::Review).unwrap().append(b"secret", MIB).unwrap();
        assert_eq!(spare_bytes(), 6 * MIB);

        let similar = budget.buffer(6 * MIB - 1000, Claim::Review).unwrap();
        assert_eq!((spare_bytes(), similar.as_ref()), (0, &b""[..]));
        drop(similar);
        drop(budget.buffer(3 * MIB, Claim::Review));
        budget.release_idle();
        assert_eq!(spare_bytes(), 3 * MIB);

        tokio::time::advance(SPARE_LIFETIME).await;
        budget.release_idle();
        assert_eq!(spare_bytes(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiter_gets_freed_room_and_never_waits_in_vain() {
        let budget = Budget::new(5 * MIB + 1234, MIB / 2);
        let largest = budget.largest_review();
        assert!(budget.wait_for_buffer(largest + 1).await.is_none());

        let held = budget.buffer(MIB, Claim::Review);
        let start = Instant::now();
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(2)).await;
            drop(held);
        });
        assert!(budget.wait_for_buffer(largest).await.is_some());
        assert_eq!(start.elapsed().as_secs(), 2);
    }
}
