//! The memory and the cores that all requests share.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::fault::Fault;
use super::wire::Budget;

// Below these sizes the work takes about a millisecond at most, and a hop to another thread would
// cost more than it spares other requests.
pub(crate) const HEAVY_REVIEW: usize = 4 << 20;
pub(crate) const HEAVY_REPLY: usize = 32 << 10;
/// An object of this size, with all of it edited, takes a few milliseconds to diff.
pub(crate) const HEAVY_OBJECT: usize = 256 << 10;
/// So does opening the parents of this many hidden fields.
pub(crate) const MANY_HIDDEN: usize = 2000;

pub(crate) struct Resources {
    pub(crate) budget: Arc<Budget>,
    pub(crate) max_body: usize,
    /// One permit a core, which also bounds the memory that open trees take.
    heavy_work: Arc<Semaphore>,
}

impl Resources {
    pub(crate) fn new(budget: Arc<Budget>, max_body: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { budget, max_body, heavy_work: Arc::new(Semaphore::new(cores)) }
    }

    /// Runs and times `work`: in place, or if it is `heavy`, off the threads that serve sockets.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        heavy: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(T, Duration), Fault> {
        if !heavy {
            return timed(work);
        }
        let permit = self.heavy_work.clone().acquire_owned().await;
        let worker = tokio::task::spawn_blocking(move || {
            // Held here, since the work goes on when its request is cancelled.
            let _permit = permit;
            timed(work)
        });
        worker.await.map_err(|_| Fault::Internal)?
    }
}

/// Runs and times `work`. A bug in it fails one request, and not its connection.
pub(crate) fn timed<T>(work: impl FnOnce() -> T) -> Result<(T, Duration), Fault> {
    let start = Instant::now();
    Ok((catch_unwind(AssertUnwindSafe(work)).map_err(|_| Fault::Internal)?, start.elapsed()))
}
