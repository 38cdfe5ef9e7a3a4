//! The load loop: one batch of requests from a set of connections to one target.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::check::Checker;
use super::stats::Stats;
use crate::engine::rules::RuleBook;
use crate::proxy::sync::Locked;
use crate::tools::replay::answer::Summary;
use crate::tools::replay::client::{Failure, Target};
use crate::tools::replay::sample::Workload;

/// How long a batch, or a run, goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Time(Duration),
    Requests(u64),
}

/// A target, and the form in which it gets each review.
#[derive(Clone)]
pub struct Route {
    pub target: Arc<Target>,
    pub form: Form,
}

#[derive(Clone)]
pub enum Form {
    Whole,
    /// As a webhook behind these rules would get it.
    Trimmed(Arc<RuleBook>),
    /// Trimmed, and then filled up with spaces to its whole size: as long to carry, and no more to decode.
    Padded(Arc<RuleBook>),
}

/// A workload on its way to one target, over connections that stay open between batches.
pub struct Load {
    pub route: Route,
    /// One for each of the workload's reviews, which are sent in rotation.
    pub checkers: Vec<Arc<Checker>>,
    /// Enough spaces to pad any of them. Empty for the other forms.
    spaces: Bytes,
    /// Counts through the reviews.
    turn: AtomicUsize,
    calls: AtomicU64,
}

impl Load {
    pub fn new(route: Route, workload: &Workload) -> Arc<Self> {
        let checkers = workload.samples.iter().map(|sample| {
            Arc::new(Checker::new(match &route.form {
                Form::Whole => sample.clone(),
                Form::Trimmed(book) | Form::Padded(book) => {
                    let subject = sample.review().facts().at(route.target.path());
                    Arc::new(sample.under(book.choose(subject)))
                }
            }))
        });
        let sizes = workload.samples.iter().map(|sample| sample.review().original().len());
        let spaces = match route.form {
            Form::Padded(_) => vec![b' '; sizes.max().unwrap_or(0)].into(),
            _ => Bytes::new(),
        };
        Arc::new(Self {
            checkers: checkers.collect(),
            route,
            spaces,
            turn: 0.into(),
            calls: 0.into(),
        })
    }

    /// Sends one of the reviews, timed from `start`, and checks the reply.
    pub async fn send(&self, index: usize, start: Instant) -> Result<(Duration, Summary), Failure> {
        self.calls.fetch_add(1, Relaxed);
        let checker = &self.checkers[index];
        let (fresh, mut body) = checker.sample().request();
        if !self.spaces.is_empty() {
            // In front, since a webhook need not read past the end of the JSON.
            let review = checker.sample().review();
            body.insert(0, self.spaces.slice(..review.original().len() - review.trimmed_len()));
        }
        let reply = self.route.target.post(body, start).await?;
        Ok((reply.latency, checker.check(reply, fresh).await?))
    }

    /// How many requests have been sent in all.
    pub fn calls(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    /// Makes the first review the next to be sent.
    pub fn rewind(&self) {
        self.turn.store(0, Relaxed);
    }

    /// Sends requests for `extent`, and waits for the last of them to end.
    ///
    /// Without a `rate`, each connection sends its next request as soon as it has an answer.
    pub async fn batch(
        self: &Arc<Self>,
        extent: Extent,
        connections: usize,
        rate: Option<f64>,
    ) -> Stats {
        // A connection that fails here fails again, and counts, when a request needs it.
        self.route.target.connect(connections).await.ok();
        let batch = Arc::new(Batch::starting_now(extent, rate, connections));
        let mut tasks: JoinSet<()> =
            (0..connections).map(|_| self.clone().work(batch.clone())).collect();
        if rate.is_some() {
            let batch = batch.clone();
            tasks.spawn_blocking(move || batch.pace());
        }
        tasks.join_all().await;
        let mut stats = std::mem::take(&mut *batch.stats.locked());
        stats.elapsed = batch.start.elapsed();
        stats
    }

    async fn work(self: Arc<Self>, batch: Arc<Batch>) {
        while let Some(slot) = batch.next_slot().await {
            let index = self.turn.fetch_add(1, Relaxed) % self.checkers.len();
            match self.send(index, slot.scheduled.unwrap_or_else(Instant::now)).await {
                Ok((latency, summary)) => batch.stats.locked().record_answer(latency, summary),
                Err(failure) => {
                    batch.stats.locked().record_failure(&failure);
                    if matches!(failure, Failure::Connect(_)) && slot.scheduled.is_none() {
                        // A refused connection fails at once, and a closed loop would spin on it.
                        tokio::time::sleep(Duration::from_millis(10)).await;
                    }
                }
            }
        }
    }
}

/// One request's place in the schedule.
struct Slot {
    /// At a fixed rate, when it was due. Time spent waiting for a free connection is part of its latency.
    scheduled: Option<Instant>,
}

struct Batch {
    start: Instant,
    schedule: Schedule,
    taken: AtomicU64,
    stats: Mutex<Stats>,
}

enum Schedule {
    /// At least `requests` requests, and more while `time` lasts.
    Closed { requests: u64, time: Duration },
    /// `requests` requests, evenly spaced. Each gets a permit when it falls due.
    Paced { requests: u64, rate: f64, due: Semaphore },
}

impl Batch {
    fn starting_now(extent: Extent, rate: Option<f64>, connections: usize) -> Self {
        let paced = |requests, rate| Schedule::Paced { requests, rate, due: Semaphore::new(0) };
        let schedule = match (extent, rate) {
            (Extent::Time(time), None) => Schedule::Closed { requests: connections as u64, time },
            (Extent::Requests(requests), None) => {
                Schedule::Closed { requests, time: Duration::ZERO }
            }
            (Extent::Time(time), Some(rate)) => {
                paced(((time.as_secs_f64() * rate).round() as u64).max(1), rate)
            }
            (Extent::Requests(requests), Some(rate)) => paced(requests, rate),
        };
        Self { start: Instant::now(), schedule, taken: AtomicU64::new(0), stats: Mutex::default() }
    }

    async fn next_slot(&self) -> Option<Slot> {
        match &self.schedule {
            Schedule::Closed { requests, time } => {
                let has_more =
                    self.taken.fetch_add(1, Relaxed) < *requests || self.start.elapsed() < *time;
                has_more.then_some(Slot { scheduled: None })
            }
            Schedule::Paced { requests, rate, due } => {
                due.acquire().await.ok()?.forget();
                let index = self.taken.fetch_add(1, Relaxed);
                if index + 1 == *requests {
                    due.close();
                }
                Some(Slot { scheduled: Some(self.due_at(index, *rate)) })
            }
        }
    }

    /// Runs on a thread of its own: tokio's timer ticks in milliseconds, which would be added to every latency.
    fn pace(&self) {
        let Schedule::Paced { requests, rate, due } = &self.schedule else { return };
        let sleep_until = |index| {
            std::thread::sleep(self.due_at(index, *rate).saturating_duration_since(Instant::now()))
        };
        for index in 0..*requests {
            sleep_until(index);
            due.add_permits(1);
        }
        // The last request has its full interval too, or back-to-back batches would exceed the rate.
        sleep_until(*requests);
    }

    fn due_at(&self, index: u64, rate: f64) -> Instant {
        self.start + Duration::from_secs_f64(index as f64 / rate)
    }
}
