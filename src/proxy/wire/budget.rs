//! The memory for reviews and replies. Each takes its share once, before it is read.
//!
//! Replies have a room of their own. Reviews could otherwise fill the budget, and then all wait for
//! the replies that would free it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use memmap2::MmapMut;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::proxy::sync::Locked;

pub(crate) struct Budget {
    pub(crate) reviews: Room,
    pub(crate) replies: Room,
    /// The longest review or reply that is held.
    pub(crate) max_body: usize,
    /// Maps that earlier bodies were in, oldest first. They fill only what no share has taken.
    spares: Mutex<Vec<Spare>>,
}

/// A part of the budget.
pub(crate) struct Room {
    size: usize,
    free: Arc<Semaphore>,
}

/// Bytes that count against the budget until this is dropped.
#[derive(Default)]
pub(crate) struct Share(Option<OwnedSemaphorePermit>);

/// A memory map, and how much of it has been written to and so takes memory.
pub(super) struct Map {
    pub(super) bytes: MmapMut,
    pub(super) resident: usize,
}

struct Spare {
    map: Map,
    since: Instant,
}

const SPARE_LIFETIME: Duration = Duration::from_secs(5);

impl Budget {
    pub(crate) fn new(size: usize, for_replies: usize, max_body: usize) -> Arc<Self> {
        Arc::new(Self {
            reviews: Room::new(size - for_replies),
            replies: Room::new(for_replies),
            max_body,
            spares: Mutex::default(),
        })
    }

    /// The part of the reviews' room that reuse may fill.
    pub(crate) fn for_stored_answers(&self) -> usize {
        self.reviews.size / 16
    }

    pub(crate) fn held(&self) -> usize {
        self.reviews.size + self.replies.size - self.free()
    }

    /// Gives the spare maps back to the operating system that are idle, or whose room is needed.
    pub(crate) fn release_spares(&self) {
        let mut spares = self.spares.locked();
        let mut resident: usize = spares.iter().map(|spare| spare.map.resident).sum();
        let mut count = 0;
        while let Some(oldest) = spares.get(count)
            && (resident > self.free() || oldest.since.elapsed() >= SPARE_LIFETIME)
        {
            resident -= oldest.map.resident;
            count += 1;
        }
        let released: Vec<_> = spares.drain(..count).collect();
        // Unmapping takes a while, so it is done off the lock.
        drop(spares);
        drop(released);
    }

    /// A map of `capacity` bytes. A spare one saves a page fault for every 4 KiB.
    pub(super) fn map(&self, capacity: usize) -> Option<Map> {
        let mut spares = self.spares.locked();
        // The newest is the likeliest to be in a CPU cache.
        if let Some(index) = spares.iter().rposition(|spare| spare.map.bytes.len() == capacity) {
            return Some(spares.remove(index).map);
        }
        drop(spares);
        let bytes = MmapMut::map_anon(capacity).ok()?;
        // With huge pages the first byte would take 2 MiB. A kernel that has none refuses this.
        #[cfg(target_os = "linux")]
        let _ = bytes.advise(memmap2::Advice::NoHugePage);
        Some(Map { bytes, resident: 0 })
    }

    pub(super) fn keep_spare(&self, map: Map) {
        self.spares.locked().push(Spare { map, since: Instant::now() });
    }

    fn free(&self) -> usize {
        self.reviews.free.available_permits() + self.replies.free.available_permits()
    }
}

impl Room {
    fn new(size: usize) -> Self {
        let size = size.min(Semaphore::MAX_PERMITS);
        Self { size, free: Arc::new(Semaphore::new(size)) }
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// A share, if there is room for it now.
    pub(crate) fn try_take(&self, bytes: usize) -> Option<Share> {
        let permit = self.free.clone().try_acquire_many_owned(bytes.try_into().ok()?);
        Some(Share(Some(permit.ok()?)))
    }

    /// Waits for a share, in order of arrival. `None` if there never will be room for it.
    pub(crate) async fn take(&self, bytes: usize) -> Option<Share> {
        if bytes > self.size {
            return None;
        }
        let permit = self.free.clone().acquire_many_owned(bytes.try_into().ok()?).await;
        Some(Share(Some(permit.ok()?)))
    }
}

impl Share {
    /// Gives back all but `used` parts in `of`.
    pub(super) fn shrink(&mut self, used: usize, of: usize) {
        if let Some(permit) = &mut self.0
            && used < of
        {
            let unused = permit.num_permits() / of * (of - used);
            drop(permit.split(unused));
        }
    }
}
