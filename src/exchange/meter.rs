//! One exchange's metrics and log line.

use std::sync::Arc;
use std::time::{Duration, Instant};

use compact_str::CompactString;
use http::Uri;

use super::Fault;
use crate::review::{Review, Rewritten};
use crate::telemetry::{Causes, Metrics, Outcome, Route, RouteLabels, throttled};

/// Reports when it is dropped, so that an exchange whose client left is counted too.
pub(super) struct Meter<'a> {
    pub(super) outcome: Outcome,
    metrics: &'a Metrics,
    uri: Uri,
    start: Instant,
    /// Set once the request is known to be a review.
    route: Option<Arc<Route>>,
    uid: CompactString,
    upstream: Duration,
}

impl<'a> Meter<'a> {
    pub(super) fn start(metrics: &'a Metrics, uri: Uri) -> Self {
        Self {
            outcome: Outcome::Cancelled,
            metrics,
            uri,
            start: Instant::now(),
            route: None,
            uid: CompactString::default(),
            upstream: Duration::ZERO,
        }
    }

    pub(super) fn trimmed(&mut self, review: &Review, took: Duration) {
        let facts = review.facts();
        let (path, kind, operation) = (self.uri.path(), &*facts.kind, &*facts.operation);
        self.route = Some(self.metrics.route(RouteLabels { path, kind, operation }));
        self.uid = facts.uid.chars().take(64).collect();
        self.metrics.trim_duration.record(took);
        self.metrics.original_bytes.record(review.original().len() as f64);
        self.metrics.trimmed_bytes.record(review.trimmed_len() as f64);
    }

    /// Counts the time until the guard is dropped as the backend's.
    pub(super) fn upstream(&mut self) -> Stopwatch<'_> {
        Stopwatch { start: Instant::now(), total: &mut self.upstream }
    }

    pub(super) fn resending(&self, reason: &'static str) {
        self.metrics.resends(reason).increment(1);
        tracing::debug!(uid = self.uid.as_str(), reason, "asking again with the original review");
    }

    pub(super) fn answered(&mut self, rewritten: &Rewritten) -> Outcome {
        let metrics = self.metrics;
        if let Some((received, sent)) = rewritten.received.zip(rewritten.sent) {
            metrics.received_ops.record(received.ops as f64);
            metrics.received_patch_bytes.record(received.bytes as f64);
            metrics.sent_ops.record(sent.ops as f64);
            metrics.sent_patch_bytes.record(sent.bytes as f64);
        }
        if rewritten.protected > 0 {
            metrics.protected.increment(rewritten.protected as u64);
        }
        if rewritten.unprotected {
            metrics.unprotected.increment(1);
            let uid = self.uid.as_str();
            throttled!(warn, uid, "a reply that could not be followed went out unprotected");
        }
        self.outcome = match rewritten.allowed {
            Some(true) if rewritten.sent.is_some_and(|sent| sent.ops > 0) => Outcome::Patched,
            Some(true) => Outcome::Unchanged,
            Some(false) => Outcome::Denied,
            None => Outcome::Relayed,
        };
        self.outcome
    }

    pub(super) fn failed(&mut self, fault: &Fault) {
        self.outcome = match fault {
            Fault::Timeout => Outcome::Timeout,
            Fault::BrokenRequest(_) => Outcome::Cancelled,
            _ if fault.status().is_client_error() => Outcome::Refused,
            _ => Outcome::Failed,
        };
        let route = self.route();
        throttled!(
            warn,
            path = &*route.path,
            kind = &*route.kind,
            uid = self.uid.as_str(),
            status = fault.status().as_u16(),
            cause = %Causes(fault),
            "no verdict"
        );
    }

    fn route(&self) -> Arc<Route> {
        let path_only = RouteLabels { path: self.uri.path(), ..RouteLabels::default() };
        self.route.clone().unwrap_or_else(|| self.metrics.route(path_only))
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        let (total, route) = (self.start.elapsed(), self.route());
        self.metrics.request_duration(&route, self.outcome).record(total);
        if self.route.is_some() {
            self.metrics.upstream_duration.record(self.upstream);
            self.metrics.overhead_duration.record(total.saturating_sub(self.upstream));
        }
        tracing::debug!(
            path = &*route.path,
            kind = &*route.kind,
            operation = &*route.operation,
            uid = self.uid.as_str(),
            outcome = self.outcome.label(),
            seconds = total.as_secs_f64(),
            upstream_seconds = self.upstream.as_secs_f64(),
            "request"
        );
    }
}

pub(super) struct Stopwatch<'a> {
    start: Instant,
    total: &'a mut Duration,
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        *self.total += self.start.elapsed();
    }
}
