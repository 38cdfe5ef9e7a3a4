//! The load loop: one burst of requests from a set of connections to one target.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::judge::Judge;
use super::tally::Tally;
use crate::proxy::sync::Locked;
use crate::tools::replay::answer::Summary;
use crate::tools::replay::client::{Failure, Target};
use crate::tools::replay::sample::Workload;

/// How long a burst, or a run, goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Time(Duration),
    Requests(u64),
}

/// A workload on its way to one target, over connections that stay open between bursts.
pub struct Load {
    pub target: Arc<Target>,
    /// One for each of the workload's reviews, which are sent in rotation.
    pub judges: Vec<Arc<Judge>>,
    sent: AtomicUsize,
}

impl Load {
    pub fn new(target: Arc<Target>, workload: &Workload) -> Arc<Self> {
        let judges =
            workload.samples.iter().map(|sample| Arc::new(Judge::new(sample.clone()))).collect();
        Arc::new(Self { target, judges, sent: AtomicUsize::new(0) })
    }

    /// Makes the first review the next to be sent.
    pub fn rewind(&self) {
        self.sent.store(0, Relaxed);
    }

    /// Sends requests for `extent`, and waits for the last of them to end.
    ///
    /// Without a `rate`, each connection sends its next request as soon as it has an answer.
    pub async fn burst(
        self: &Arc<Self>,
        extent: Extent,
        connections: usize,
        rate: Option<f64>,
    ) -> Tally {
        // A connection that fails here fails again, and counts, when a request needs it.
        self.target.connect(connections).await.ok();
        let burst = Arc::new(Burst::starting_now(extent, rate, connections));
        let mut tasks: JoinSet<()> =
            (0..connections).map(|_| self.clone().work(burst.clone())).collect();
        if rate.is_some() {
            let burst = burst.clone();
            tasks.spawn_blocking(move || burst.pace());
        }
        tasks.join_all().await;
        let mut tally = std::mem::take(&mut *burst.tally.locked());
        tally.elapsed = burst.start.elapsed();
        tally
    }

    async fn work(self: Arc<Self>, burst: Arc<Burst>) {
        while let Some(turn) = burst.next_turn().await {
            match self.send(&turn).await {
                Ok((latency, summary)) => burst.tally.locked().answered(latency, summary),
                Err(failure) => {
                    burst.tally.locked().failed(&failure);
                    if matches!(failure, Failure::Connect(_)) && turn.scheduled.is_none() {
                        // A refused connection fails at once, and a closed loop would spin on it.
                        tokio::time::sleep(Duration::from_millis(10)).await;
                    }
                }
            }
        }
    }

    async fn send(&self, turn: &Turn) -> Result<(Duration, Summary), Failure> {
        let judge = &self.judges[self.sent.fetch_add(1, Relaxed) % self.judges.len()];
        let (uid, body) = judge.sample().request();
        let reply = self.target.post(body, turn.scheduled.unwrap_or_else(Instant::now)).await?;
        Ok((reply.latency, judge.check(reply, uid).await?))
    }
}

/// Leave to send one request.
struct Turn {
    /// At a fixed rate, when it was due. Time spent waiting for a free connection is part of its latency.
    scheduled: Option<Instant>,
}

struct Burst {
    start: Instant,
    schedule: Schedule,
    taken: AtomicU64,
    tally: Mutex<Tally>,
}

enum Schedule {
    /// At least `turns` requests, and more while `time` lasts.
    Closed { turns: u64, time: Duration },
    /// `turns` requests, evenly spaced. Each gets a permit when it falls due.
    Paced { turns: u64, rate: f64, due: Semaphore },
}

impl Burst {
    fn starting_now(extent: Extent, rate: Option<f64>, connections: usize) -> Self {
        let paced = |turns, rate| Schedule::Paced { turns, rate, due: Semaphore::new(0) };
        let schedule = match (extent, rate) {
            (Extent::Time(time), None) => Schedule::Closed { turns: connections as u64, time },
            (Extent::Requests(turns), None) => Schedule::Closed { turns, time: Duration::ZERO },
            (Extent::Time(time), Some(rate)) => {
                paced(((time.as_secs_f64() * rate).round() as u64).max(1), rate)
            }
            (Extent::Requests(turns), Some(rate)) => paced(turns, rate),
        };
        Self { start: Instant::now(), schedule, taken: AtomicU64::new(0), tally: Mutex::default() }
    }

    async fn next_turn(&self) -> Option<Turn> {
        match &self.schedule {
            Schedule::Closed { turns, time } => {
                let goes_on =
                    self.taken.fetch_add(1, Relaxed) < *turns || self.start.elapsed() < *time;
                goes_on.then_some(Turn { scheduled: None })
            }
            Schedule::Paced { turns, rate, due } => {
                due.acquire().await.ok()?.forget();
                let turn = self.taken.fetch_add(1, Relaxed);
                if turn + 1 == *turns {
                    due.close();
                }
                Some(Turn { scheduled: Some(self.due_at(turn, *rate)) })
            }
        }
    }

    /// Runs on a thread of its own: tokio's timer ticks in milliseconds, which would be added to every latency.
    fn pace(&self) {
        let Schedule::Paced { turns, rate, due } = &self.schedule else { return };
        let sleep_until = |turn| {
            std::thread::sleep(self.due_at(turn, *rate).saturating_duration_since(Instant::now()))
        };
        for turn in 0..*turns {
            sleep_until(turn);
            due.add_permits(1);
        }
        // The last request has its full interval too, or back-to-back bursts would exceed the rate.
        sleep_until(*turns);
    }

    fn due_at(&self, turn: u64, rate: f64) -> Instant {
        self.start + Duration::from_secs_f64(turn as f64 / rate)
    }
}
