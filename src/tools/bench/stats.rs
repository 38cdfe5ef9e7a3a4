//! Counts of what happened to requests.

use std::collections::BTreeMap;
use std::time::Duration;

use super::report::TargetResult;
use crate::tools::replay::answer::Summary;
use crate::tools::replay::client::Failure;
use crate::tools::replay::latency::{Latencies, Percentile};

/// What one target did in a stretch of time.
#[derive(Default)]
pub struct Stats {
    pub elapsed: Duration,
    latencies: Latencies,
    failures: BTreeMap<String, u64>,
    denied: u64,
    reply_bytes: u64,
    patch_bytes: u64,
    patch_ops: u64,
}

/// The figures that two targets are compared by.
#[derive(Clone, Copy)]
pub struct Speed {
    pub p50: f64,
    pub p99: f64,
    pub throughput: f64,
}

impl Stats {
    pub fn record_answer(&mut self, latency: Duration, summary: Summary) {
        self.latencies.record(latency);
        self.denied += u64::from(!summary.allowed);
        self.reply_bytes += summary.reply_bytes as u64;
        self.patch_bytes += summary.patch_bytes as u64;
        self.patch_ops += summary.patch_ops as u64;
    }

    pub fn record_failure(&mut self, failure: &Failure) {
        self.count_failures(failure.to_string(), 1);
    }

    pub fn merge(&mut self, other: Self) {
        self.elapsed += other.elapsed;
        self.latencies.merge(&other.latencies);
        self.denied += other.denied;
        self.reply_bytes += other.reply_bytes;
        self.patch_bytes += other.patch_bytes;
        self.patch_ops += other.patch_ops;
        other.failures.into_iter().for_each(|(cause, count)| self.count_failures(cause, count));
    }

    pub fn sent(&self) -> u64 {
        self.latencies.count() + self.errors()
    }

    /// `None` unless there were requests and all of them were answered well.
    pub fn speed(&self) -> Option<Speed> {
        let seconds =
            |percentile| self.latencies.at(percentile).map(|latency| latency.as_secs_f64());
        let (p50, p99) = (seconds(Percentile::P50)?, seconds(Percentile::P99)?);
        self.failures.is_empty().then(|| Speed { p50, p99, throughput: self.throughput() })
    }

    pub fn into_result(self, url: String, warmup_requests: u64) -> TargetResult {
        let requests = self.latencies.count();
        let answers = requests.max(1);
        TargetResult {
            url,
            trimmed_bytes: None,
            varying: Vec::new(),
            requests,
            denied: self.denied,
            errors: self.errors(),
            warmup_requests,
            seconds: self.elapsed.as_secs_f64(),
            throughput: self.throughput(),
            reply_bytes: self.reply_bytes / answers,
            patch_bytes: self.patch_bytes / answers,
            patch_ops: self.patch_ops as f64 / answers as f64,
            latencies: self.latencies,
            error_causes: self.failures,
        }
    }

    fn errors(&self) -> u64 {
        self.failures.values().sum()
    }

    fn throughput(&self) -> f64 {
        self.latencies.count() as f64 / self.elapsed.as_secs_f64().max(f64::MIN_POSITIVE)
    }

    fn count_failures(&mut self, cause: String, count: u64) {
        const MAX_CAUSES: usize = 8;
        let has_room = self.failures.len() < MAX_CAUSES || self.failures.contains_key(&cause);
        *self.failures.entry(if has_room { cause } else { "other causes".into() }).or_default() +=
            count;
    }
}
