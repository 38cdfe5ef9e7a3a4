//! The URL paths and kinds whose webhook has been seen to vary, and gets every review for now.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use foldhash::HashMap;
use metrics::Gauge;
use tokio::time::Instant;

use crate::proxy::backend::Call;
use crate::proxy::telemetry::{Metrics, RouteLabels};

const STOPPED_FOR: Duration = Duration::from_secs(3600);
/// Callers choose the paths. With more than this many stopped, all are.
const MAX_STOPS: usize = 1000;

#[derive(Default)]
pub(super) struct Stops {
    until: HashMap<u64, (Instant, Gauge)>,
    hasher: RandomState,
}

impl Stops {
    pub(super) fn covers(&self, call: &Call) -> bool {
        let count = self.until.len();
        count >= MAX_STOPS || count > 0 && self.until.contains_key(&self.key(call))
    }

    pub(super) fn add(&mut self, call: &Call, metrics: &Metrics) {
        if self.covers(call) {
            return;
        }
        let route = metrics.route(RouteLabels::of(call.path(), call.review.facts()));
        let (path, kind) = (&*route.path, &*route.kind);
        tracing::warn!(path, kind, "one question got two answers; reuse stops here for an hour");
        let gauge = metrics.reuse_stopped(path, kind);
        gauge.set(1);
        self.until.insert(self.key(call), (Instant::now() + STOPPED_FOR, gauge));
    }

    /// Lifts those that end by `now`, or all of them.
    pub(super) fn lift(&mut self, now: Option<Instant>) {
        let has_ended =
            |_: &u64, (until, _): &mut (Instant, _)| now.is_none_or(|now| *until <= now);
        for (_, (_, gauge)) in self.until.extract_if(has_ended) {
            gauge.set(0);
        }
        // Masked paths can share a gauge.
        for (_, gauge) in self.until.values() {
            gauge.set(1);
        }
    }

    fn key(&self, call: &Call) -> u64 {
        self.hasher.hash_one((call.path(), &call.review.facts().kind))
    }
}
