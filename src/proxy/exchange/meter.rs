//! One exchange's metrics and log line.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use compact_str::CompactString;
use http::Uri;

use crate::engine::review::{ResendReason, Review, Rewritten};
use crate::proxy::fault::Fault;
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::{
    Causes, Metrics, Outcome, Report, ReviewReport, Route, RouteLabels, throttled,
};

/// Reports when it is dropped, so that an exchange whose client left is counted too.
pub(super) struct Meter {
    pub(super) outcome: Outcome,
    metrics: Arc<Metrics>,
    uri: Uri,
    start: Instant,
    /// Set once the request is known to be a review.
    route: Option<Arc<Route>>,
    uid: CompactString,
    review: Mutex<ReviewReport>,
}

impl Meter {
    pub(super) fn start(metrics: Arc<Metrics>, uri: Uri) -> Self {
        Self {
            outcome: Outcome::Cancelled,
            metrics,
            uri,
            start: Instant::now(),
            route: None,
            uid: CompactString::default(),
            review: Mutex::default(),
        }
    }

    pub(super) fn trimmed(&mut self, review: &Review, took: Duration) {
        let facts = review.facts();
        let (path, kind, operation) = (self.uri.path(), &*facts.kind, &*facts.operation);
        self.route = Some(self.metrics.route(RouteLabels { path, kind, operation }));
        self.uid = facts.uid.get(..facts.uid.len().min(64)).unwrap_or_default().into();
        let mut report = self.review.locked();
        report.trim = took;
        report.original_bytes = review.original().len();
        report.trimmed_bytes = review.trimmed_len();
    }

    pub(super) fn rewrote(&self, took: Duration) {
        *self.review.locked().rewrite.get_or_insert_default() += took;
    }

    /// Counts the time until the guard is dropped as the backend's.
    pub(super) fn upstream(&self) -> Stopwatch<'_> {
        Stopwatch { start: Instant::now(), report: &self.review }
    }

    pub(super) fn resending(&self, reason: ResendReason) {
        let reason = reason.reason();
        self.metrics.resends(reason).increment(1);
        tracing::debug!(uid = self.uid.as_str(), reason, "asking again with the original review");
    }

    pub(super) fn answered(&mut self, rewritten: &Rewritten) -> Outcome {
        self.review.locked().patch = rewritten.received.zip(rewritten.sent);
        if rewritten.protected > 0 {
            self.metrics.protected.increment(rewritten.protected as u64);
        }
        if rewritten.unprotected {
            self.metrics.unprotected.increment(1);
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

impl Drop for Meter {
    fn drop(&mut self) {
        let (duration, report) = (self.start.elapsed(), *self.review.locked());
        let review = self.route.is_some().then_some(report);
        let route = self.route.take().unwrap_or_else(|| self.route());
        tracing::debug!(
            path = &*route.path,
            kind = &*route.kind,
            operation = &*route.operation,
            uid = self.uid.as_str(),
            outcome = self.outcome.label(),
            seconds = duration.as_secs_f64(),
            upstream_seconds = report.upstream.as_secs_f64(),
            "request"
        );
        self.metrics.report(Report { route, outcome: self.outcome, duration, review });
    }
}

pub(super) struct Stopwatch<'a> {
    start: Instant,
    report: &'a Mutex<ReviewReport>,
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        self.report.locked().upstream += self.start.elapsed();
    }
}
