//! Bytes that count against the budget for as long as anything refers to them.
//!
//! A large buffer is a memory map of its own, which takes memory only where it is written to. It is
//! kept for the next request, and unmapped once it has been idle: no allocator gets to hoard it.

use std::sync::Arc;

use bytes::Bytes;
use memmap2::MmapMut;

use super::budget::{Grant, Growth};
use super::{Budget, BufferError, Charge, Claim, SMALL_BODY};

pub(crate) struct Buffer {
    store: Store,
    length: usize,
    /// The length that it is expected to reach, or 0 if that is unknown.
    expected: usize,
    claim: Claim,
    charge: Charge,
    /// Its place in the line, once it has had to wait.
    ticket: Option<u64>,
}

enum Store {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

impl Buffer {
    /// An empty buffer, which is charged as it fills.
    pub(crate) fn new(budget: &Arc<Budget>, expected: usize, claim: Claim) -> Self {
        let (store, charge) = (Store::Heap(Vec::new()), Charge::new(budget.clone()));
        Self { store, length: 0, expected, claim, charge, ticket: None }
    }

    /// A buffer with room for `length` bytes, if the budget has that now.
    pub(crate) fn with_room(budget: &Arc<Budget>, length: usize, claim: Claim) -> Option<Self> {
        let mut buffer = Self::new(budget, length, claim);
        buffer.make_room(length).ok()?;
        Some(buffer)
    }

    /// Adds `bytes`, up to a length of `limit`. After an error its content is as it was.
    pub(crate) fn append(&mut self, bytes: &[u8], limit: usize) -> Result<(), BufferError> {
        let end = self.length + bytes.len();
        if end > limit {
            return Err(BufferError::TooLarge);
        }
        self.make_room(end)?;
        match &mut self.store {
            Store::Heap(heap) => heap.extend_from_slice(bytes),
            Store::Mapped(map) => map[self.length..end].copy_from_slice(bytes),
        }
        self.length = end;
        Ok(())
    }

    /// Waits until `more` bytes can be added. Past the expected length it does not wait, since
    /// others have not left room for that.
    pub(crate) async fn wait_for_room(&mut self, more: usize) -> Result<(), BufferError> {
        let end = self.length + more;
        let Some(growth) = self.growth(end).filter(|_| end <= self.expected) else { return Ok(()) };
        let (map, before) = (growth.map, self.charge.bytes());
        let grant = self.charge.grow_in_turn(growth, &mut self.ticket).await;
        self.settle(map, grant, before)
    }

    pub(crate) fn freeze(mut self) -> Bytes {
        self.charge.finish();
        Bytes::from_owner(self)
    }

    fn make_room(&mut self, end: usize) -> Result<(), BufferError> {
        let Some(growth) = self.growth(end) else { return Ok(()) };
        let before = self.charge.bytes();
        let grant = self.charge.grow(&growth).ok_or(BufferError::NoBudget)?;
        self.settle(growth.map, grant, before)
    }

    /// What it takes to hold `end` bytes, if anything.
    fn growth(&self, end: usize) -> Option<Growth> {
        let capacity = match &self.store {
            Store::Heap(_) => SMALL_BODY,
            Store::Mapped(map) => map.len(),
        };
        let next = if end <= self.expected { self.expected } else { end.saturating_mul(2) };
        let map = (end > capacity).then(|| size_class(next));
        let (total, claim) = (end.max(self.expected), self.claim);
        let growth = Growth { bytes: end, total, claim, ticket: None, map };
        (map.is_some() || end > self.charge.bytes()).then_some(growth)
    }

    /// Moves to a map of `capacity`, if one is given. `resident` is what the present store takes.
    fn settle(
        &mut self,
        capacity: Option<usize>,
        Grant(spare): Grant,
        resident: usize,
    ) -> Result<(), BufferError> {
        let Some(capacity) = capacity else {
            if let Store::Heap(heap) = &mut self.store {
                heap.reserve(self.expected.min(SMALL_BODY).saturating_sub(heap.len()));
            }
            return Ok(());
        };
        let mut map = spare.or_else(|| new_map(capacity)).ok_or(BufferError::NoBudget)?;
        map[..self.length].copy_from_slice(self.as_ref());
        self.replace_store(Store::Mapped(map), resident);
        Ok(())
    }

    fn replace_store(&mut self, store: Store, resident: usize) {
        if let Store::Mapped(map) = std::mem::replace(&mut self.store, store) {
            self.charge.keep_spare(map, resident);
        }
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
        self.replace_store(Store::Heap(Vec::new()), self.charge.bytes());
    }
}

fn new_map(capacity: usize) -> Option<MmapMut> {
    let map = MmapMut::map_anon(capacity).ok()?;
    // With huge pages the first byte would take 2 MiB. A kernel that has none refuses this.
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::NoHugePage);
    Some(map)
}

/// Rounds a length up by at most an eighth, so that similar bodies share maps.
fn size_class(length: usize) -> usize {
    length.checked_next_multiple_of(1 << (length.ilog2() - 3)).unwrap_or(usize::MAX)
}
