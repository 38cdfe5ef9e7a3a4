//! What a benchmark found. Its serialised form is the output of `--json`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::tools::replay::latency::{Latencies, Percentile};
use crate::tools::report::units;

/// A whole run.
#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub connections: usize,
    /// Requests a second, or `None` for a closed loop.
    pub rate: Option<f64>,
    pub results: Vec<WorkloadResult>,
    /// Every reason for the run to count as failed, in words.
    pub findings: Vec<String>,
}

/// One workload against every target.
#[derive(Serialize)]
pub struct WorkloadResult {
    pub name: String,
    pub reviews: usize,
    /// The mean over the workload's reviews.
    pub request_bytes: usize,
    pub targets: Vec<TargetResult>,
    pub comparison: Option<Comparison>,
}

/// One workload against one target. All but the counts of errors describe good answers only.
#[derive(Serialize)]
pub struct TargetResult {
    pub url: String,
    /// The mean size of the reviews, if they were sent trimmed.
    pub trimmed_bytes: Option<usize>,
    pub requests: u64,
    pub denied: u64,
    pub errors: u64,
    pub error_causes: BTreeMap<String, u64>,
    /// Sent outside the measurement: the warm-up, and repeats to see whether answers vary.
    pub warmup_requests: u64,
    pub seconds: f64,
    pub throughput: f64,
    #[serde(rename = "latency_ms")]
    pub latencies: Latencies,
    pub reply_bytes: u64,
    pub patch_bytes: u64,
    pub patch_ops: f64,
    /// Where its answers to one review differed from each other.
    pub varying: Vec<String>,
}

/// The second target against the first.
#[derive(Serialize)]
pub struct Comparison {
    /// `None` if no review got a good answer from both.
    pub same_object: Option<bool>,
    /// The reviews that did not get one from both, as when a run ends before their turn.
    pub not_compared: usize,
    pub differences: Vec<String>,
    /// Where answers vary by themselves, so that nothing can be said.
    pub varying: Vec<String>,
    /// `None` if a request failed: a target that sheds its slow requests would look fast.
    pub speedup: Option<Speedup>,
}

/// Ratios that are above one when the second target is the faster.
#[derive(Serialize)]
pub struct Speedup {
    /// No ratio, but the first target's p50 less the second one's.
    pub saved_ms: Ratio,
    pub p50: Ratio,
    pub p99: Ratio,
    pub throughput: Ratio,
    pub rounds: usize,
}

/// A figure over the whole run, with the lowest and highest that a single round gave.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ratio {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// A latency that a percentile must not exceed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    pub percentile: Percentile,
    pub limit: Duration,
}

impl WorkloadResult {
    /// The mean size of the reviews at the target that got them trimmed.
    pub fn trimmed_bytes(&self) -> Option<usize> {
        self.targets.iter().find_map(|target| target.trimmed_bytes)
    }

    /// One distribution for each target.
    pub fn latencies(&self) -> Vec<&Latencies> {
        self.targets.iter().map(|target| &target.latencies).collect()
    }

    /// What is wrong with this result. `thresholds` hold for every target.
    pub fn findings(&self, thresholds: &[Threshold]) -> Vec<String> {
        let mut findings = Vec::new();
        for target in &self.targets {
            let place = format!("{} at {}", self.name, target.title());
            if target.errors > 0 {
                let causes: Vec<_> =
                    target.error_causes.iter().map(|(cause, n)| format!("{cause} ({n})")).collect();
                let (failed, sent) = (target.errors, target.errors + target.requests);
                findings.push(format!(
                    "{place}: {failed} of {sent} requests failed: {}",
                    causes.join("; ")
                ));
            }
            for Threshold { percentile, limit } in thresholds {
                if let Some(latency) =
                    target.latencies.at(*percentile).filter(|latency| latency > limit)
                {
                    let (name, latency, limit) =
                        (percentile.name(), units::time(latency), units::time(*limit));
                    findings.push(format!(
                        "{place}: {name} is {latency}, over the threshold of {limit}"
                    ));
                }
            }
        }
        if let Some(Comparison { same_object: Some(false), differences, .. }) = &self.comparison {
            findings.push(format!(
                "{}: the results differ at {}",
                self.name,
                units::list(differences)
            ));
        }
        findings
    }
}

impl TargetResult {
    /// The URL, and whether it got trimmed reviews.
    pub fn title(&self) -> String {
        format!("{}{}", self.url, if self.trimmed_bytes.is_some() { " (trimmed)" } else { "" })
    }

    pub fn denied_all(&self) -> bool {
        self.requests > 0 && self.denied == self.requests
    }
}

impl Ratio {
    pub fn new(value: f64, rounds: impl Iterator<Item = f64>) -> Self {
        rounds.fold(Self { value, low: value, high: value }, |ratio, round| Self {
            value,
            low: ratio.low.min(round),
            high: ratio.high.max(round),
        })
    }
}
