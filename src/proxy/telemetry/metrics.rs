//! Every metric. Those that each request touches are handles, looked up once.

use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram};

use super::registry::{Family, Labels, Registry};
use super::routes::{Outcome, Route, RouteLabels, Routes};
use crate::engine::review::PatchSize;

/// What one exchange adds to the histograms.
pub(crate) struct Report {
    pub(crate) route: Arc<Route>,
    pub(crate) outcome: Outcome,
    pub(crate) duration: Duration,
    pub(crate) review: Option<ReviewReport>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ReviewReport {
    pub(crate) upstream: Duration,
    pub(crate) waited: Duration,
    pub(crate) trim: Duration,
    pub(crate) rewrite: Option<Duration>,
    pub(crate) original_bytes: usize,
    pub(crate) trimmed_bytes: usize,
    /// The patch as it was received, and as it was sent.
    pub(crate) patch: Option<(PatchSize, PatchSize)>,
}

pub(crate) struct Metrics {
    upstream_duration: Histogram,
    overhead_duration: Histogram,
    queue_wait: Histogram,
    trim_duration: Histogram,
    patch_duration: Histogram,
    original_bytes: Histogram,
    trimmed_bytes: Histogram,
    received_ops: Histogram,
    sent_ops: Histogram,
    received_patch_bytes: Histogram,
    sent_patch_bytes: Histogram,
    pub(crate) protected: Counter,
    pub(crate) unprotected: Counter,
    pub(crate) connections: Gauge,
    pub(crate) handshake_failures: Counter,
    pub(crate) buffered_bytes: Gauge,
    routes: Routes,
    registry: Registry,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let registry = Registry::new();
        registry.gauge(BUILD_INFO, &[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        Self {
            upstream_duration: registry.histogram(UPSTREAM_DURATION, &[]),
            overhead_duration: registry.histogram(OVERHEAD_DURATION, &[]),
            queue_wait: registry.histogram(QUEUE_WAIT, &[]),
            trim_duration: registry.histogram(STAGE_DURATION, &[("stage", "trim")]),
            patch_duration: registry.histogram(STAGE_DURATION, &[("stage", "patch")]),
            original_bytes: registry.histogram(REVIEW_BYTES, &[("view", "original")]),
            trimmed_bytes: registry.histogram(REVIEW_BYTES, &[("view", "trimmed")]),
            received_ops: registry.histogram(PATCH_OPS, &[("side", "received")]),
            sent_ops: registry.histogram(PATCH_OPS, &[("side", "sent")]),
            received_patch_bytes: registry.histogram(PATCH_BYTES, &[("side", "received")]),
            sent_patch_bytes: registry.histogram(PATCH_BYTES, &[("side", "sent")]),
            protected: registry.counter(PROTECTED, &[]),
            unprotected: registry.counter(UNPROTECTED, &[]),
            connections: registry.gauge(CONNECTIONS, &[]),
            handshake_failures: registry.counter(HANDSHAKE_FAILURES, &[]),
            buffered_bytes: registry.gauge(BUFFERED_BYTES, &[]),
            routes: Routes::default(),
            registry,
        }
    }

    /// The series for requests with these labels, or the overflow series if there are too many.
    pub(crate) fn route(&self, labels: RouteLabels) -> Arc<Route> {
        self.routes.get(labels)
    }

    pub(crate) fn resends(&self, reason: &'static str) -> Counter {
        self.registry.counter(RESENDS, &[("reason", reason)])
    }

    pub(crate) fn passthrough(&self, reason: &'static str) -> Counter {
        self.registry.counter(PASSTHROUGH, &[("reason", reason)])
    }

    pub(crate) fn verifications(&self, result: &'static str) -> Counter {
        self.registry.counter(VERIFICATIONS, &[("result", result)])
    }

    /// Takes the labels of a [`Route`].
    pub(crate) fn hiding_suspended(&self, path: &str, kind: &str) -> Gauge {
        self.registry.gauge(HIDING_SUSPENDED, &[("path", path), ("kind", kind)])
    }

    /// How many routes `--managed-fields auto` has in this state.
    pub(crate) fn routes_in(&self, state: &'static str) -> Gauge {
        self.registry.gauge(ROUTES, &[("state", state)])
    }

    pub(crate) fn reuse(&self, result: &'static str, reason: &'static str) -> Counter {
        self.registry.counter(REUSE, &[("result", result), ("reason", reason)])
    }

    /// Takes the labels of a [`Route`].
    pub(crate) fn reuse_stopped(&self, path: &str, kind: &str) -> Gauge {
        self.registry.gauge(REUSE_STOPPED, &[("path", path), ("kind", kind)])
    }

    /// Notes a review's time in the queue, and why it got no turn if it did not.
    pub(crate) fn waited(&self, time: Duration, given_up: Option<&'static str>) {
        self.queue_wait.record(time);
        if let Some(reason) = given_up {
            self.registry.counter(QUEUE_GIVEN_UP, &[("reason", reason)]).increment(1);
        }
    }

    pub(crate) fn set_load(&self, limit: usize, in_flight: usize, waiting: usize) {
        self.registry.gauge(CONCURRENCY_LIMIT, &[]).set(limit as f64);
        self.registry.gauge(CALLS_IN_FLIGHT, &[]).set(in_flight as f64);
        self.registry.gauge(QUEUE_LENGTH, &[]).set(waiting as f64);
        // Present from the start, so that an alert on an increase sees the first one.
        for reason in ["deadline", "caller_left"] {
            self.registry.counter(QUEUE_GIVEN_UP, &[("reason", reason)]).increment(0);
        }
    }

    pub(crate) fn recordings(&self, result: &'static str) -> Counter {
        self.registry.counter(RECORDINGS, &[("result", result)])
    }

    pub(crate) fn certificate_expiry(&self, file: &'static str) -> Gauge {
        self.registry.gauge(CERTIFICATE_EXPIRY, &[("file", file)])
    }

    pub(crate) fn certificate_not_before(&self, file: &'static str) -> Gauge {
        self.registry.gauge(CERTIFICATE_NOT_BEFORE, &[("file", file)])
    }

    pub(crate) fn tls_dir(&self) -> TlsDirMetrics {
        TlsDirMetrics {
            matched: self.registry.gauge(CERTIFICATE_MATCHED, &[]),
            relays: self.registry.counter(TCP_RELAYS, &[]),
            open_relays: self.registry.gauge(TCP_RELAYS_OPEN, &[]),
        }
    }

    /// It has no series until /readyz is first asked.
    pub(crate) fn ready(&self) -> Gauge {
        self.registry.gauge(READY, &[])
    }

    pub(crate) fn reload_failures(&self, file: &'static str) -> Counter {
        self.registry.counter(RELOAD_FAILURES, &[("file", file)])
    }

    /// Prometheus's text format.
    pub(crate) fn render(&self) -> String {
        self.registry.render()
    }

    /// Sorts waiting samples into their buckets. Without it they pile up between scrapes.
    pub(crate) fn upkeep(&self) {
        self.registry.upkeep();
    }

    pub(crate) fn report(&self, Report { route, outcome, duration, review }: Report) {
        let register = |labels: Labels| self.registry.histogram(REQUEST_DURATION, labels);
        route.duration(outcome, register).record(duration);
        let Some(review) = review else { return };
        self.upstream_duration.record(review.upstream);
        self.overhead_duration.record(duration.saturating_sub(review.upstream + review.waited));
        self.trim_duration.record(review.trim);
        self.original_bytes.record(review.original_bytes as f64);
        self.trimmed_bytes.record(review.trimmed_bytes as f64);
        if let Some(rewrite) = review.rewrite {
            self.patch_duration.record(rewrite);
        }
        if let Some((received, sent)) = review.patch {
            self.received_ops.record(received.ops as f64);
            self.received_patch_bytes.record(received.bytes as f64);
            self.sent_ops.record(sent.ops as f64);
            self.sent_patch_bytes.record(sent.bytes as f64);
        }
    }
}

/// The series that exist only under `--tls-dir`.
pub(crate) struct TlsDirMetrics {
    pub(crate) matched: Gauge,
    pub(crate) relays: Counter,
    pub(crate) open_relays: Gauge,
}

/// Adds one to a gauge for as long as it lives.
pub(crate) struct Open<'a>(&'a Gauge);

impl<'a> Open<'a> {
    pub(crate) fn count(gauge: &'a Gauge) -> Self {
        gauge.increment(1);
        Self(gauge)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}

const REQUEST_DURATION: Family =
    Family("hooktrim_request_duration_seconds", "The whole exchange, cancelled ones included.");
const UPSTREAM_DURATION: Family =
    Family("hooktrim_upstream_duration_seconds", "A review's time in the webhook or mutator.");
const OVERHEAD_DURATION: Family = Family(
    "hooktrim_overhead_duration_seconds",
    "A review's time outside the queue and the webhook or mutator, receiving it included.",
);
const QUEUE_WAIT: Family =
    Family("hooktrim_queue_wait_seconds", "A review's time waiting for its turn at the webhook.");
const QUEUE_LENGTH: Family = Family("hooktrim_queue_length", "Reviews that wait for their turn.");
const QUEUE_GIVEN_UP: Family =
    Family("hooktrim_queue_given_up_total", "Reviews whose turn did not come in time.");
const CONCURRENCY_LIMIT: Family =
    Family("hooktrim_concurrency_limit", "The most calls at once, or 0 while there is no limit.");
const CALLS_IN_FLIGHT: Family =
    Family("hooktrim_calls_in_flight", "Calls that the webhook has been sent and not answered.");
const ROUTES: Family =
    Family("hooktrim_routes", "Routes by what --managed-fields auto does with their reviews.");
const STAGE_DURATION: Family =
    Family("hooktrim_stage_duration_seconds", "Time to trim a review or to rewrite its patch.");
const REVIEW_BYTES: Family =
    Family("hooktrim_review_bytes", "The size of a review before and after trimming.");
const PATCH_OPS: Family =
    Family("hooktrim_patch_ops", "Operations in a patch before and after rewriting.");
const PATCH_BYTES: Family =
    Family("hooktrim_patch_bytes", "The size of a patch before and after rewriting.");
const RESENDS: Family =
    Family("hooktrim_resends_total", "Reviews that were asked again with their original bytes.");
const PASSTHROUGH: Family =
    Family("hooktrim_passthrough_total", "Requests that went through untrimmed.");
const PROTECTED: Family =
    Family("hooktrim_protected_total", "Protected fields that a patch was kept from removing.");
const UNPROTECTED: Family =
    Family("hooktrim_unprotected_total", "Replies relayed as they came, since protection failed.");
const VERIFICATIONS: Family =
    Family("hooktrim_verifications_total", "Comparisons of a trimmed with an untrimmed answer.");
const HIDING_SUSPENDED: Family = Family(
    "hooktrim_hiding_suspended",
    "1 while nothing is hidden, since hiding changed an answer.",
);
const REUSE: Family = Family(
    "hooktrim_reuse_total",
    "Reviews to which reuse applies, by where the answer came from.",
);
const REUSE_STOPPED: Family = Family(
    "hooktrim_reuse_stopped",
    "1 while nothing is reused, since the webhook's answer varied.",
);
const RECORDINGS: Family = Family("hooktrim_recordings_total", "Reviews chosen for recording.");
const CERTIFICATE_EXPIRY: Family =
    Family("hooktrim_certificate_expiry_timestamp_seconds", "When a certificate in use expires.");
const CERTIFICATE_NOT_BEFORE: Family = Family(
    "hooktrim_certificate_not_before_timestamp_seconds",
    "When a certificate in use became valid.",
);
const CERTIFICATE_MATCHED: Family = Family(
    "hooktrim_certificate_matched",
    "1 while hooktrim stands in for the webhook, with its certificate.",
);
const TCP_RELAYS: Family = Family(
    "hooktrim_tcp_relays_total",
    "Connections relayed to the webhook because hooktrim could not stand in.",
);
const TCP_RELAYS_OPEN: Family =
    Family("hooktrim_tcp_relays_open", "Relayed connections that are open.");
const READY: Family = Family("hooktrim_ready", "1 if the last answer on /readyz was 200.");
const RELOAD_FAILURES: Family =
    Family("hooktrim_reload_failures_total", "Changes to a file that could not be used.");
const CONNECTIONS: Family = Family("hooktrim_connections", "Open connections from clients.");
const HANDSHAKE_FAILURES: Family =
    Family("hooktrim_handshake_failures_total", "Clients that began a TLS handshake and failed.");
const BUFFERED_BYTES: Family =
    Family("hooktrim_buffered_bytes", "Bytes that count against the memory budget.");
const BUILD_INFO: Family = Family("hooktrim_build_info", "The version that is running.");
