//! The memory and the cores that all requests share.
//!
//! Bodies count against the budget. The trees that work on them builds come from the allocator,
//! which keeps for each thread the most that it ever used. So each thread has an allowance, and
//! their sum does not grow with the cores. Work that outgrows one begins again under the next:
//!
//! | Where | Threads | Allowance of them all |
//! |---|---|---|
//! | In place | Those that serve sockets | 8 MiB |
//! | `medium` | Up to 4 | 24 MiB |
//! | `large` | 1 | 24 MiB, and up to 64 MiB while the budget has the rest |

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;

use super::fault::Fault;
use super::wire::{Budget, Charge};
use crate::engine::json::allowance;
use crate::engine::review::MAX_WORK_BYTES;

// Below these sizes the work takes about a millisecond at most, and a hop to another thread would
// cost more than it spares other requests.
pub(crate) const HEAVY_REVIEW: usize = 4 << 20;
pub(crate) const HEAVY_REPLY: usize = 32 << 10;
/// An object of this size, with all of it edited, takes a few milliseconds to diff.
pub(crate) const HEAVY_OBJECT: usize = 256 << 10;
/// So does opening the parents of this many hidden fields.
pub(crate) const MANY_HIDDEN: usize = 2000;

const IN_PLACE_BYTES: usize = 8 << 20;
/// A few milliseconds of work, which is as long as a socket should be held up.
const MAX_IN_PLACE_BYTES: usize = 3 << 20;
const MEDIUM_BYTES: usize = 24 << 20;
const MAX_MEDIUM_THREADS: usize = 4;
const LARGE_BYTES: usize = 24 << 20;

pub(crate) struct Resources {
    pub(crate) budget: Arc<Budget>,
    pub(crate) max_body: usize,
    /// Made on first use, when the runtime that serves sockets is known.
    threads: OnceLock<Threads>,
}

/// What came of some work.
pub(crate) struct Computed<T> {
    /// `None` if it outgrew the largest allowance.
    pub(crate) result: Option<T>,
    /// The most that any trees in the result can take.
    pub(crate) bytes: usize,
    pub(crate) took: Duration,
}

impl Resources {
    pub(crate) fn new(budget: Arc<Budget>, max_body: usize) -> Self {
        Self { budget, max_body, threads: OnceLock::new() }
    }

    /// Runs `work` under growing allowances until one suffices, so it must have no side effects.
    /// If it is `heavy`, it never runs on the threads that serve sockets.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        heavy: bool,
        work: impl Fn() -> T + Send + 'static,
    ) -> Result<Computed<T>, Fault> {
        self.compute_expecting(heavy, 0, work).await
    }

    /// As [`Resources::compute`], but skips the allowances of less than `expected` bytes.
    pub(crate) async fn compute_expecting<T: Send + 'static>(
        &self,
        heavy: bool,
        expected: usize,
        work: impl Fn() -> T + Send + 'static,
    ) -> Result<Computed<T>, Fault> {
        let threads = self.threads();
        let mut computed = Computed { result: None, bytes: 0, took: Duration::ZERO };
        if !heavy && expected <= threads.in_place {
            computed = measure(threads.in_place, &work)?;
        }
        if computed.result.is_some() {
            return Ok(computed);
        }
        // Boxed, since most requests never get here.
        Box::pin(threads.compute(&self.budget, expected, work, computed.took)).await
    }

    /// For work that cannot be repeated, and so must keep to [`MAX_WORK_BYTES`] by itself.
    pub(crate) async fn compute_once(
        &self,
        heavy: bool,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<(), Fault> {
        if heavy { Box::pin(self.threads().large.run(work)).await } else { guarded(work) }
    }

    fn threads(&self) -> &Threads {
        self.threads.get_or_init(|| Threads::beside(Handle::current().metrics().num_workers()))
    }
}

struct Threads {
    /// The allowance of each thread that serves sockets.
    in_place: usize,
    medium: Pool,
    large: Pool,
}

impl Threads {
    fn beside(workers: usize) -> Self {
        Self {
            in_place: (IN_PLACE_BYTES / workers).min(MAX_IN_PLACE_BYTES),
            medium: Pool::new(workers.min(MAX_MEDIUM_THREADS), MEDIUM_BYTES),
            large: Pool::new(1, LARGE_BYTES),
        }
    }

    async fn compute<T: Send + 'static>(
        &self,
        budget: &Arc<Budget>,
        expected: usize,
        work: impl Fn() -> T + Send + 'static,
        took: Duration,
    ) -> Result<Computed<T>, Fault> {
        let (mut work, mut computed) = (work, Computed { result: None, bytes: 0, took });
        let pools = [(&self.medium, 0), (&self.large, MAX_WORK_BYTES - LARGE_BYTES)];
        for (pool, most_extra) in
            pools.into_iter().skip(usize::from(expected > self.medium.allowance))
        {
            let (bytes, budget, attempt) = (pool.allowance, budget.clone(), work);
            let run = move || {
                let extra = budget.charge(most_extra.min(budget.room()));
                (measure(bytes + extra.as_ref().map_or(0, Charge::bytes), &attempt), attempt)
            };
            let (measured, back) = pool.run(run).await?;
            let measured = measured?;
            (work, computed) = (back, Computed { took: computed.took + measured.took, ..measured });
            if computed.result.is_some() {
                break;
            }
        }
        Ok(computed)
    }
}

/// A fixed set of threads. Tokio's blocking pool would take turns among many.
struct Pool {
    threads: usize,
    /// Of each thread.
    allowance: usize,
    /// Work waits here and not in the runtime, so that it is dropped with its request.
    turns: Arc<Semaphore>,
    runtime: OnceLock<std::io::Result<Runtime>>,
}

impl Pool {
    fn new(threads: usize, bytes: usize) -> Self {
        let turns = Arc::new(Semaphore::new(threads));
        Self { threads, allowance: bytes / threads, turns, runtime: OnceLock::new() }
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let turn = self.turns.clone().acquire_owned().await;
        let runtime = self.runtime.get_or_init(|| {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(self.threads).thread_name("hooktrim-work").build()
        });
        let task = runtime.as_ref().map_err(|_| Fault::Internal)?.spawn(async move {
            // Held here, since the work goes on when its request is cancelled.
            let _turn = turn;
            work()
        });
        task.await.map_err(|_| Fault::Internal)
    }
}

impl Drop for Pool {
    /// A runtime's own drop would block, which is not allowed within another.
    fn drop(&mut self) {
        if let Some(Ok(runtime)) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn measure<T>(bytes: usize, work: impl FnOnce() -> T) -> Result<Computed<T>, Fault> {
    let start = Instant::now();
    let (result, bytes) = guarded(|| allowance::within(bytes, work))?;
    Ok(Computed { result, bytes, took: start.elapsed() })
}

/// A bug in `work` fails one request, and not its connection.
fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| Fault::Internal)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::thread;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 64)]
    async fn the_more_memory_work_takes_the_fewer_threads_it_runs_on() {
        let resources = Resources::new(Budget::new(0, 0), 0);
        let threads_for = async |bytes| {
            let work = move || (allowance::spend(bytes), thread::current().id());
            let all = join_all((0..100).map(|_| resources.compute(false, work))).await;
            let threads = all.into_iter().filter_map(|it| Some(it.unwrap().result?.1));
            threads.collect::<HashSet<_>>()
        };
        let here = HashSet::from([thread::current().id()]);
        assert_eq!(threads_for(100 << 10).await, here);
        let medium = threads_for(1 << 20).await;
        assert!((1..=4).contains(&medium.len()) && medium.is_disjoint(&here));
        let large = threads_for(20 << 20).await;
        assert!(large.len() == 1 && large.is_disjoint(&medium) && large != here);
    }

    #[tokio::test]
    async fn the_largest_work_needs_room_in_the_budget() {
        let resources = Resources::new(Budget::new(100 << 20, 0), 0);
        let fits = async |bytes| {
            let computed = resources.compute(true, move || allowance::spend(bytes)).await;
            computed.unwrap().result.is_some()
        };
        assert_eq!([fits(60 << 20).await, fits(MAX_WORK_BYTES).await], [true, false]);
        let _others = resources.budget.charge(90 << 20).unwrap();
        assert_eq!([fits(30 << 20).await, fits(60 << 20).await], [true, false]);
        assert_eq!(resources.budget.held(), 90 << 20);
    }
}
