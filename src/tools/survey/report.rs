//! What a survey found. Its serialised form is the output of `--json`.

use serde::Serialize;

use super::configuration::{Key, Type, Webhook};
use super::hints::Hint;
use super::metrics::Reading;
use super::traffic::Source;
use super::workload::{Backend, Wrap};
use crate::engine::rules::mask_path;

#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub server_started: Option<String>,
    /// `None` if the figures are since the server's start.
    pub window_seconds: Option<f64>,
    /// Slowest first.
    pub webhooks: Vec<Row>,
    pub measurement: Option<Measurement>,
    /// Every reason for exit code 1, in words.
    pub findings: Vec<String>,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
    #[serde(flatten)]
    pub figures: Figures,
    /// Those that have a webhook of this name and type.
    pub configurations: Vec<String>,
    /// From the first of them.
    #[serde(flatten)]
    pub settings: Option<Settings>,
    pub overload: Option<Overload>,
    /// Largest first.
    pub resources: Vec<Source>,
    pub hints: Vec<Hint>,
}

/// All `None` if the server's metrics cannot be read.
#[derive(Default, Serialize)]
pub struct Figures {
    pub calls: Option<u64>,
    pub seconds: Option<f64>,
    /// Of the time of all webhooks, from 0 to 1.
    pub share: Option<f64>,
    pub mean_ms: Option<f64>,
    /// The bound of the bucket that holds it. `None` too if it is above the last.
    pub p99_at_most_ms: Option<f64>,
    pub rejected: Option<u64>,
    pub failed_open: Option<u64>,
    /// The part of `rejected` that had no answer.
    pub failed_closed: Option<u64>,
    pub buckets: Vec<Bucket>,
}

#[derive(Serialize)]
pub struct Bucket {
    pub at_most_ms: f64,
    /// With those of the buckets before it.
    pub calls: u64,
}

#[derive(Serialize)]
pub struct Settings {
    pub failure_policy: String,
    pub timeout_seconds: u64,
    pub side_effects: String,
    pub endpoint: String,
    pub namespace: Option<String>,
    pub workload: Option<String>,
    pub wrap: Wrap,
    pub wrap_reason: Option<String>,
    /// How to wrap it, in words that lead up to `command`.
    pub route: Option<String>,
    pub command: Option<String>,
}

/// What `--measure` found.
#[derive(Serialize)]
pub struct Measurement {
    pub name: String,
    pub workload: Option<String>,
    pub verdict: Verdict,
    /// For a write, across the webhooks that were called, with no flag.
    #[serde(flatten)]
    pub saving: Saving,
    /// The verdict with its reason, and the words that lead up to `command`.
    pub summary: String,
    pub command: Option<String>,
    /// One for each webhook, costliest first.
    pub objects: Vec<Timing>,
    pub owners: Extra,
    pub reuse: Extra,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Wrap,
    Unclear,
    Skip,
}

/// The median over the rounds, and their spread. Negative for a loss.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Saving {
    pub saving_ms: f64,
    pub low_ms: f64,
    pub high_ms: f64,
}

/// What a flag would add to the default's saving, for a call to the costliest webhook.
#[derive(Serialize)]
pub struct Extra {
    #[serde(flatten)]
    pub saving: Option<Saving>,
    /// With the flag's condition, or with the reason that there is no figure.
    pub text: String,
}

/// Medians for one webhook and its object.
#[derive(Default, Serialize)]
pub struct Timing {
    pub webhook: String,
    /// The object that was copied.
    pub name: String,
    pub review_bytes: usize,
    pub direct_ms: f64,
    pub wrapped_ms: f64,
    /// The part of the difference that is the way to the webhook, which a sidecar does not shorten.
    pub network_ms: f64,
    #[serde(flatten)]
    pub saving: Saving,
    pub ops_before: usize,
    pub ops_after: usize,
    pub differences: Vec<String>,
    pub varying: Vec<String>,
}

/// Calls that failed, or came near the timeout.
#[derive(Serialize)]
pub struct Overload {
    /// The calls that took longer than `slow_after_ms`.
    pub slow_calls: u64,
    pub slow_after_ms: f64,
    pub text: String,
}

impl Report {
    pub fn row(&self, webhook: &Webhook) -> Option<&Row> {
        self.webhooks.iter().find(|row| row.name == webhook.name && row.kind == webhook.kind)
    }
}

impl Row {
    pub fn seconds(&self) -> f64 {
        self.figures.seconds.unwrap_or_default()
    }

    /// Whether calls have come near their timeout.
    pub fn is_slow(&self) -> bool {
        self.overload.as_ref().is_some_and(|overload| overload.slow_calls > 0)
    }
}

impl Figures {
    /// A webhook that is not in the reading has not been called.
    pub fn new(reading: &Reading, key: &Key) -> Self {
        let series = reading.series.get(key).cloned().unwrap_or_default();
        let total: f64 = reading.series.values().map(|series| series.seconds).sum();
        let buckets = series.buckets.iter();
        let buckets: Vec<_> = buckets
            .map(|(bound, &calls)| Bucket { at_most_ms: bound.as_micros() as f64 / 1e3, calls })
            .collect();
        let was_called = series.calls > 0;
        let p99 = buckets.iter().find(|bucket| bucket.calls >= series.calls - series.calls / 100);
        Self {
            calls: Some(series.calls),
            seconds: Some(series.seconds),
            share: Some(if total > 0.0 { series.seconds / total } else { 0.0 }),
            mean_ms: was_called.then(|| series.seconds * 1e3 / series.calls as f64),
            p99_at_most_ms: p99.filter(|_| was_called).map(|bucket| bucket.at_most_ms),
            rejected: Some(series.rejected),
            failed_open: Some(series.failed_open),
            failed_closed: Some(series.failed_closed),
            buckets,
        }
    }
}

impl Settings {
    pub fn new(webhook: &Webhook, backend: &Backend) -> Self {
        let (origin, path) = webhook.url();
        Self {
            failure_policy: webhook.failure_policy.clone(),
            timeout_seconds: webhook.timeout_seconds,
            side_effects: webhook.side_effects.clone(),
            endpoint: format!("{origin}{}", mask_path(path)),
            namespace: webhook.service().map(|(namespace, _)| namespace.into()),
            workload: backend.name(),
            wrap: backend.wrap,
            wrap_reason: backend.reason.clone(),
            route: backend.route.as_ref().map(|route| route.advice.clone()),
            command: backend.route.as_ref().map(|route| route.command.clone()),
        }
    }
}
