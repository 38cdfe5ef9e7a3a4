//! Bytes that count against the budget for as long as anything refers to them.
//!
//! A large buffer is a memory map of its own, which takes memory only where it is written to. It is
//! kept for the next request, and unmapped once it has been idle: no allocator gets to hoard it.

use std::sync::Arc;

use bytes::Bytes;

use super::budget::Map;
use super::{Budget, NotHeld, SMALL_BODY, Share};

/// What memory is wanted for.
#[derive(Clone, Copy)]
pub(crate) enum Claim {
    /// Takes `copies` times its length. With no room for that, it `waits` or goes without.
    Review { copies: usize, waits: bool },
    /// Waits for other replies to go, which they do as soon as they are rewritten.
    Reply,
}

pub(crate) struct Buffer {
    store: Store,
    length: usize,
    capacity: usize,
    share: Share,
    budget: Arc<Budget>,
}

enum Store {
    Heap(Vec<u8>),
    Mapped(Map),
}

/// A reply of this size is less than its connection buffers anyway, and takes no share.
const SHORT_REPLY: usize = 16 << 10;

impl Buffer {
    /// An empty buffer for a body of `length`, with its share of the budget.
    ///
    /// A body of unknown length gets a quarter of its room, and gives back what it does not fill.
    pub(crate) async fn reserve(
        budget: &Arc<Budget>,
        length: Option<usize>,
        claim: Claim,
    ) -> Result<Self, NotHeld> {
        let Budget { reviews, replies, max_body, .. } = &**budget;
        let room = if matches!(claim, Claim::Reply) { replies } else { reviews };
        let capacity = length.unwrap_or(*max_body.min(&(room.size() / 4)));
        if capacity > *max_body {
            return Err(NotHeld::TooLarge);
        }
        let share = match claim {
            Claim::Review { copies, waits } => {
                // A review that fits the room at all may have it to itself, but for stored answers.
                let most = room.size() - budget.for_stored_answers();
                let bytes = capacity.saturating_mul(copies).min(most).max(capacity);
                if waits { room.take(bytes).await } else { room.try_take(bytes) }
            }
            Claim::Reply if capacity <= SHORT_REPLY => Some(Share::default()),
            Claim::Reply => match room.try_take(capacity).or_else(|| reviews.try_take(capacity)) {
                Some(share) => Some(share),
                None => room.take(capacity).await,
            },
        };
        share.and_then(|share| Self::new(budget, capacity, share)).ok_or(NotHeld::NoRoom)
    }

    /// The `pieces`, which have `length` bytes, as one. `share` is what is not paid for yet.
    pub(crate) fn join<'a>(
        budget: &Arc<Budget>,
        pieces: impl IntoIterator<Item = &'a [u8]>,
        length: usize,
        share: Share,
    ) -> Option<Bytes> {
        let mut buffer = Self::new(budget, length, share)?;
        for piece in pieces {
            buffer.append(piece).ok()?;
        }
        Some(buffer.freeze())
    }

    /// After an error its content is as it was.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<(), NotHeld> {
        let end = self.length + bytes.len();
        if end > self.budget.max_body {
            return Err(NotHeld::TooLarge);
        }
        if end > self.capacity {
            return Err(NotHeld::NoRoom);
        }
        match &mut self.store {
            Store::Heap(heap) => heap.extend_from_slice(bytes),
            Store::Mapped(map) => {
                map.bytes[self.length..end].copy_from_slice(bytes);
                map.resident = map.resident.max(end);
            }
        }
        self.length = end;
        Ok(())
    }

    pub(crate) fn freeze(mut self) -> Bytes {
        if let Store::Mapped(map) = &self.store {
            self.share.shrink(map.resident, self.capacity);
        }
        Bytes::from_owner(self)
    }

    fn new(budget: &Arc<Budget>, capacity: usize, share: Share) -> Option<Self> {
        let store = if capacity <= SMALL_BODY {
            Store::Heap(Vec::with_capacity(capacity))
        } else {
            Store::Mapped(budget.map(size_class(capacity))?)
        };
        budget.release_spares();
        Some(Self { store, length: 0, capacity, share, budget: budget.clone() })
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        match &self.store {
            Store::Heap(heap) => heap,
            Store::Mapped(map) => &map.bytes[..self.length],
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Store::Mapped(map) = std::mem::replace(&mut self.store, Store::Heap(Vec::new())) {
            self.budget.keep_spare(map);
        }
    }
}

/// Rounds a length up by at most an eighth, so that similar bodies share maps.
fn size_class(length: usize) -> usize {
    length.checked_next_multiple_of(1 << (length.ilog2() - 3)).unwrap_or(usize::MAX)
}
