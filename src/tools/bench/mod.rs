//! Measures one target, or two in turns, on each of a list of workloads.

mod check;
pub mod compare;
pub mod html;
mod load;
pub mod report;
mod stats;
pub mod text;

use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use tokio::task::JoinHandle;

pub use self::load::{Extent, Form, Load, Route};
use self::report::{Comparison, Report, TargetResult, Threshold, WorkloadResult};
use self::stats::{Speed, Stats};
use crate::engine::compare::names;
use crate::tools::replay::sample::Workload;

/// How to load the targets.
pub struct Plan {
    pub connections: usize,
    /// Requests a second to whichever target has its turn, or `None` for a closed loop.
    pub rate: Option<f64>,
    /// Time is for the whole run. Requests are for each workload and target.
    pub extent: Extent,
    /// Unmeasured time before the measured, for the whole run.
    pub warmup: Duration,
    pub thresholds: Vec<Threshold>,
}

impl Plan {
    /// Runs the plan. A second route is compared with the first.
    pub async fn run_routes(&self, workloads: &[Workload], routes: &[Route]) -> Report {
        let progress = crate::tools::report::progress((workloads.len() * ROUNDS) as u64);
        let shares = workloads.len() as u32;
        let mut results = Vec::new();
        for workload in workloads {
            progress.set_message(workload.name.clone());
            results.push(self.measure(workload, routes, shares, &progress).await);
            progress.set_position((results.len() * ROUNDS) as u64);
        }
        progress.finish_and_clear();
        let findings =
            results.iter().flat_map(|result| result.findings(&self.thresholds)).collect();
        Report { version: 1, connections: self.connections, rate: self.rate, results, findings }
    }

    async fn measure(
        &self,
        workload: &Workload,
        routes: &[Route],
        shares: u32,
        progress: &ProgressBar,
    ) -> WorkloadResult {
        let mut runs: Vec<TargetRun> =
            routes.iter().map(|route| TargetRun::new(Load::new(route.clone(), workload))).collect();
        let parts = shares * runs.len() as u32;
        if !self.warmup.is_zero() {
            for run in &runs {
                self.batch(run, Extent::Time(self.warmup / parts)).await;
                // The faster target got further, and both are to be measured on the same reviews.
                run.load.rewind();
            }
        }

        let (start, rounds) = (Instant::now(), self.rounds(parts, runs.len()));
        let lone_round = if let [extent] = rounds[..] { self.expected_time(extent) } else { None };
        let ticker = lone_round.map(|time| tokio::spawn(advance(progress.clone(), time)));
        for (round, extent) in rounds.into_iter().enumerate() {
            // A B, then B A: neither target always runs in the other's wake, and a steady drift cancels out.
            for index in 0..runs.len() {
                let index = if round % 2 == 0 { index } else { runs.len() - 1 - index };
                let stats = self.batch(&runs[index], extent).await;
                runs[index].record_round(stats);
            }
            progress.inc(1);
            // Answers that take longer than a turn would otherwise stretch the run tenfold.
            if matches!(self.extent, Extent::Time(total) if start.elapsed() >= total / shares) {
                break;
            }
        }
        ticker.inspect(JoinHandle::abort);

        let comparison = match &runs[..] {
            [first, second] => Some(first.compare(second).await),
            _ => None,
        };
        WorkloadResult {
            name: workload.name.clone(),
            reviews: workload.samples.len(),
            request_bytes: workload.mean_bytes(),
            comparison,
            targets: runs.into_iter().map(TargetRun::into_result).collect(),
        }
    }

    async fn batch(&self, run: &TargetRun, extent: Extent) -> Stats {
        run.load.batch(extent, self.connections, self.rate).await
    }

    fn expected_time(&self, extent: Extent) -> Option<Duration> {
        match extent {
            Extent::Time(time) => Some(time),
            Extent::Requests(count) => {
                self.rate.map(|rate| Duration::from_secs_f64(count as f64 / rate))
            }
        }
    }

    /// The extent of each turn that a target gets on one workload. A total time is split into `parts`.
    fn rounds(&self, parts: u32, targets: usize) -> Vec<Extent> {
        // Every turn starts with an empty queue. A lone target keeps its backlog, so that overload shows in full.
        let max_rounds = if self.rate.is_some() && targets == 1 { 1 } else { ROUNDS as u64 };
        match self.extent {
            Extent::Time(total) => {
                vec![Extent::Time(total / parts / max_rounds as u32); max_rounds as usize]
            }
            Extent::Requests(total) => {
                let rounds = (total / self.connections as u64).clamp(1, max_rounds);
                (0..rounds)
                    .map(|round| {
                        Extent::Requests(total / rounds + u64::from(round < total % rounds))
                    })
                    .collect()
            }
        }
    }
}

const ROUNDS: usize = 10;

/// Moves the bar along by the clock, where there are no rounds to count.
async fn advance(progress: ProgressBar, time: Duration) {
    for _ in 1..ROUNDS {
        tokio::time::sleep(time / ROUNDS as u32).await;
        progress.inc(1);
    }
}

/// One target's part in the measurement of a workload.
struct TargetRun {
    load: Arc<Load>,
    total: Stats,
    rounds: Vec<Speed>,
}

impl TargetRun {
    fn new(load: Arc<Load>) -> Self {
        Self { load, total: Stats::default(), rounds: Vec::new() }
    }

    fn record_round(&mut self, stats: Stats) {
        self.rounds.extend(stats.speed());
        self.total.merge(stats);
    }

    async fn compare(&self, second: &Self) -> Comparison {
        // After a failure, what is not yet excused stays a difference.
        compare::repeat_differing([&self.load, &second.load]).await.ok();
        let speedup =
            self.total.speed().zip(second.total.speed()).map(|(all_first, all_second)| {
                compare::speed((all_first, &self.rounds), (all_second, &second.rounds))
            });
        Comparison { speedup, ..compare::answers(&self.load, &second.load) }
    }

    fn into_result(self) -> TargetResult {
        let Load { route, checkers, .. } = &*self.load;
        let varying: Vec<_> = checkers.iter().flat_map(|checker| checker.varying()).collect();
        let sizes = checkers.iter().map(|checker| checker.sample().review().trimmed_len());
        let unmeasured = self.load.calls() - self.total.sent();
        TargetResult {
            trimmed_bytes: (!matches!(route.form, Form::Whole))
                .then(|| sizes.sum::<usize>() / checkers.len()),
            varying: names(&varying),
            ..self.total.into_result(route.target.url().into(), unmeasured)
        }
    }
}
