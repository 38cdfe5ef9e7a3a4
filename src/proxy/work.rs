//! Where the work on reviews and patches runs.
//!
//! Small work runs in place, since a hop to another thread would cost more than it spares other
//! requests. The rest goes to one small pool. That keeps a large diff from stalling the sockets,
//! and bounds memory on any number of cores: the allocator keeps for each thread the most that it
//! ever used.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;

use super::fault::Fault;

/// Each may take [`MAX_WORK_BYTES`](crate::engine::review::MAX_WORK_BYTES), outside the budget.
const THREADS: usize = 2;

/// The most JSON that the threads which serve sockets work on at once, all together.
const IN_PLACE_BYTES: usize = 1 << 20;
/// The most for one of them, which is a few milliseconds of work.
const IN_PLACE_BYTES_EACH: usize = 512 << 10;

pub(crate) struct Work {
    /// Work waits here and not in the runtime, so that it is dropped with its request.
    turns: Arc<Semaphore>,
    /// A fixed set of threads. Tokio's blocking pool would take turns among many.
    pool: OnceLock<std::io::Result<Runtime>>,
}

impl Work {
    pub(crate) fn new() -> Self {
        Self { turns: Arc::new(Semaphore::new(THREADS)), pool: OnceLock::new() }
    }

    /// Runs `work`, which opens about this many `bytes` of JSON. A bug in it fails one request.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let share = IN_PLACE_BYTES / Handle::current().metrics().num_workers();
        if bytes <= share.min(IN_PLACE_BYTES_EACH) {
            return catch_unwind(AssertUnwindSafe(work)).or(Err(Fault::Internal));
        }
        // Boxed, since most requests never get here.
        Box::pin(self.run_in_pool(work)).await
    }

    pub(crate) async fn run_in_pool<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let turn = self.turns.clone().acquire_owned().await;
        let pool = self.pool.get_or_init(|| {
            Builder::new_multi_thread().worker_threads(THREADS).thread_name("hooktrim-work").build()
        });
        let Ok(pool) = pool else { return Err(Fault::Internal) };
        let task = pool.spawn(async move {
            // Held here, since the work goes on when its request is cancelled.
            let _turn = turn;
            work()
        });
        task.await.or(Err(Fault::Internal))
    }
}

impl Drop for Work {
    /// A runtime's own drop would block, which is not allowed within another.
    fn drop(&mut self) {
        if let Some(Ok(pool)) = self.pool.take() {
            pool.shutdown_background();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::thread;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 64)]
    async fn large_work_runs_on_two_threads_however_many_serve_sockets() {
        let work = Work::new();
        let threads_for = async |bytes| {
            let all = join_all((0..100).map(|_| work.run(bytes, || thread::current().id()))).await;
            all.into_iter().map(Result::unwrap).collect::<HashSet<_>>()
        };
        let here = HashSet::from([thread::current().id()]);
        assert_eq!(threads_for(10 << 10).await, here);
        let pool = threads_for(100 << 10).await;
        assert!(pool.len() <= 2 && pool.is_disjoint(&here));
    }
}
