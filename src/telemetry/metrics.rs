//! Every metric. Those that each request touches are handles, looked up once.

use std::sync::Arc;

use metrics::{Counter, Gauge, Histogram};

use super::registry::{Family, Registry};
use super::routes::{Outcome, Route, RouteLabels, Routes};

pub(crate) struct Metrics {
    pub(crate) upstream_duration: Histogram,
    pub(crate) overhead_duration: Histogram,
    pub(crate) trim_duration: Histogram,
    pub(crate) patch_duration: Histogram,
    pub(crate) original_bytes: Histogram,
    pub(crate) trimmed_bytes: Histogram,
    pub(crate) received_ops: Histogram,
    pub(crate) sent_ops: Histogram,
    pub(crate) received_patch_bytes: Histogram,
    pub(crate) sent_patch_bytes: Histogram,
    pub(crate) protected: Counter,
    pub(crate) unprotected: Counter,
    pub(crate) connections: Gauge,
    pub(crate) handshake_failures: Counter,
    pub(crate) upstream_idle_connections: Gauge,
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
            upstream_idle_connections: registry.gauge(UPSTREAM_IDLE_CONNECTIONS, &[]),
            buffered_bytes: registry.gauge(BUFFERED_BYTES, &[]),
            routes: Routes::default(),
            registry,
        }
    }

    /// The series for requests with these labels, or the overflow series if there are too many.
    pub(crate) fn route(&self, labels: RouteLabels) -> Arc<Route> {
        self.routes.get(labels)
    }

    pub(crate) fn request_duration<'a>(&self, route: &'a Route, outcome: Outcome) -> &'a Histogram {
        route.duration(outcome, |labels| self.registry.histogram(REQUEST_DURATION, labels))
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

    pub(crate) fn recordings(&self, result: &'static str) -> Counter {
        self.registry.counter(RECORDINGS, &[("result", result)])
    }

    pub(crate) fn certificate_expiry(&self, file: &'static str) -> Gauge {
        self.registry.gauge(CERTIFICATE_EXPIRY, &[("file", file)])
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
}

const REQUEST_DURATION: Family =
    Family("hooktrim_request_duration_seconds", "The whole exchange, cancelled ones included.");
const UPSTREAM_DURATION: Family =
    Family("hooktrim_upstream_duration_seconds", "A review's time in the webhook or mutator.");
const OVERHEAD_DURATION: Family = Family(
    "hooktrim_overhead_duration_seconds",
    "A review's time outside the webhook or mutator, receiving it included.",
);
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
    Family("hooktrim_passthrough_total", "Requests that streamed through untouched.");
const PROTECTED: Family =
    Family("hooktrim_protected_total", "Protected members that a patch was kept from removing.");
const UNPROTECTED: Family =
    Family("hooktrim_unprotected_total", "Replies relayed as they came, since protection failed.");
const VERIFICATIONS: Family =
    Family("hooktrim_verifications_total", "Comparisons of a trimmed with an untrimmed answer.");
const RECORDINGS: Family = Family("hooktrim_recordings_total", "Reviews chosen for recording.");
const CERTIFICATE_EXPIRY: Family =
    Family("hooktrim_certificate_expiry_timestamp_seconds", "When a certificate in use expires.");
const RELOAD_FAILURES: Family =
    Family("hooktrim_reload_failures_total", "Changes to a file that could not be used.");
const CONNECTIONS: Family = Family("hooktrim_connections", "Open connections from clients.");
const HANDSHAKE_FAILURES: Family =
    Family("hooktrim_handshake_failures_total", "Clients that began a TLS handshake and failed.");
const UPSTREAM_IDLE_CONNECTIONS: Family =
    Family("hooktrim_upstream_idle_connections", "Pooled connections to the upstream.");
const BUFFERED_BYTES: Family =
    Family("hooktrim_buffered_bytes", "Bytes that count against the memory budget.");
const BUILD_INFO: Family = Family("hooktrim_build_info", "The version that is running.");
