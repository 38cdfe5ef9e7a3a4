//! One exchange's metrics and log line.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use compact_str::CompactString;
use http::Uri;
use tracing::Span;

use crate::engine::review::{Review, Rewritten, View};
use crate::engine::rules::mask_path;
use crate::proxy::backend::{Call, Purpose};
use crate::proxy::fault::Fault;
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::{
    Causes, Metrics, Outcome, Report, ReviewReport, Route, RouteLabels, throttled,
};

/// Reports when it is dropped, so that an exchange whose client left is counted too.
pub(super) struct Meter {
    metrics: Arc<Metrics>,
    uri: Uri,
    start: Instant,
    state: Mutex<State>,
}

struct State {
    outcome: Outcome,
    /// Set if the caller had its answer before the meter was dropped.
    duration: Option<Duration>,
    /// Set once the request is known to be a review.
    route: Option<Arc<Route>>,
    uid: CompactString,
    review: ReviewReport,
}

impl Meter {
    pub(super) fn start(metrics: Arc<Metrics>, uri: Uri) -> Self {
        let state = State {
            outcome: Outcome::Cancelled,
            duration: None,
            route: None,
            uid: CompactString::default(),
            review: ReviewReport::default(),
        };
        Self { metrics, uri, start: Instant::now(), state: Mutex::new(state) }
    }

    /// Leaves all later work out of the exchange's duration.
    pub(super) fn stop(&self) {
        self.state.locked().duration.get_or_insert_with(|| self.start.elapsed());
    }

    pub(super) fn set_outcome(&self, outcome: Outcome) {
        self.state.locked().outcome = outcome;
    }

    pub(super) fn read(&self, review: &Review, took: Duration) {
        let (facts, mut state) = (review.facts(), self.state.locked());
        state.route = Some(self.metrics.route(RouteLabels::of(self.uri.path(), facts)));
        state.uid = prefix(&facts.uid, 64).into();
        state.review.trim = took;
        state.review.original_bytes = review.original().len();
        state.review.trimmed_bytes = review.original().len();
    }

    /// Notes how much of the review its first call showed.
    pub(super) fn shown(&self, call: &Call, view: View) {
        if call.purpose == Purpose::First {
            self.state.locked().review.trimmed_bytes = call.review.len_in(view);
        }
    }

    /// The span that a mutator's own events fall inside. Its fields cost nothing unless it is enabled.
    pub(super) fn span(&self, review: &Review) -> Span {
        const LONGEST_NAME: usize = 253;
        let facts = review.facts();
        tracing::info_span!(
            "review",
            path = prefix(&mask_path(self.uri.path()), LONGEST_NAME),
            kind = prefix(&facts.kind, LONGEST_NAME),
            operation = prefix(&facts.operation, LONGEST_NAME),
            namespace = prefix(&facts.namespace, LONGEST_NAME),
            name = prefix(&facts.name, LONGEST_NAME),
            uid = prefix(&facts.uid, 64),
        )
    }

    pub(super) fn rewrote(&self, took: Duration) {
        *self.state.locked().review.rewrite.get_or_insert_default() += took;
    }

    /// Counts the time until the guard is dropped as the backend's.
    pub(super) fn upstream(&self) -> Stopwatch<'_> {
        Stopwatch { start: Instant::now(), meter: self }
    }

    /// Counts the time until the guard is dropped as spent in the queue.
    pub(super) fn waiting(&self) -> Wait<'_> {
        Wait { start: Instant::now(), meter: self, given_up: Some("caller_left") }
    }

    pub(super) fn resending(&self, reason: &'static str) {
        let state = self.state.locked();
        self.metrics.resends(reason).increment(1);
        tracing::debug!(uid = state.uid.as_str(), reason, "asking again with the original review");
    }

    pub(super) fn answered(&self, rewritten: &Rewritten) -> Outcome {
        let mut state = self.state.locked();
        state.review.patch = rewritten.received.zip(rewritten.sent);
        if rewritten.protected > 0 {
            self.metrics.protected.increment(rewritten.protected as u64);
        }
        if rewritten.unprotected {
            self.metrics.unprotected.increment(1);
            let uid = state.uid.as_str();
            throttled!(warn, uid, "a reply that could not be followed went out unprotected");
        }
        state.outcome = match rewritten.allowed {
            Some(true) if rewritten.sent.is_some_and(|sent| sent.ops > 0) => Outcome::Patched,
            Some(true) => Outcome::Unchanged,
            Some(false) => Outcome::Denied,
            None => Outcome::Relayed,
        };
        state.outcome
    }

    pub(super) fn failed(&self, fault: &Fault) {
        let mut state = self.state.locked();
        state.outcome = match fault {
            Fault::Timeout | Fault::NoTurn => Outcome::Timeout,
            Fault::BrokenRequest(_) => Outcome::Cancelled,
            _ if fault.status().is_client_error() => Outcome::Refused,
            _ => Outcome::Failed,
        };
        let route = self.route(&state);
        throttled!(
            warn,
            path = &*route.path,
            kind = &*route.kind,
            uid = state.uid.as_str(),
            status = fault.status().as_u16(),
            cause = %Causes(fault),
            "no verdict"
        );
    }

    fn route(&self, state: &State) -> Arc<Route> {
        let path_only = RouteLabels { path: self.uri.path(), ..RouteLabels::default() };
        state.route.clone().unwrap_or_else(|| self.metrics.route(path_only))
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let state = self.state.locked();
        let (route, outcome) = (self.route(&state), state.outcome);
        let duration = state.duration.unwrap_or_else(|| self.start.elapsed());
        tracing::debug!(
            path = &*route.path,
            kind = &*route.kind,
            operation = &*route.operation,
            uid = state.uid.as_str(),
            outcome = outcome.label(),
            seconds = duration.as_secs_f64(),
            upstream_seconds = state.review.upstream.as_secs_f64(),
            "request"
        );
        let review = state.route.is_some().then_some(state.review);
        self.metrics.report(Report { route, outcome, duration, review });
    }
}

pub(super) struct Stopwatch<'a> {
    start: Instant,
    meter: &'a Meter,
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        self.meter.state.locked().review.upstream += self.start.elapsed();
    }
}

pub(super) struct Wait<'a> {
    start: Instant,
    meter: &'a Meter,
    /// Why the review got no turn, unless it did.
    pub(super) given_up: Option<&'static str>,
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let waited = self.start.elapsed();
        self.meter.state.locked().review.waited = waited;
        self.meter.metrics.waited(waited, self.given_up);
    }
}

/// Keeps a log line short, whatever a client sends.
fn prefix(text: &str, bytes: usize) -> &str {
    text.get(..text.len().min(bytes)).unwrap_or_default()
}
