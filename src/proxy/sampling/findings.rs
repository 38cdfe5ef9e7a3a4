//! What verification has learned about each URL path and kind, under the current rules.

use std::time::Duration;

use compact_str::CompactString;
use foldhash::HashMap;
use metrics::Gauge;
use tokio::time::Instant;

use crate::engine::compare::{Difference, Differences};

/// While a place counts as varying, a real difference there goes unseen.
const VARYING_LIFETIME: Duration = Duration::from_secs(600);
/// Callers choose the paths, and a webhook may make up keys.
const MAX_SCOPES: usize = 1000;
const MAX_PLACES: usize = 256;

/// A URL path and a kind.
pub(super) type Scope = (CompactString, CompactString);

#[derive(Default)]
pub(super) struct Findings {
    /// Counts changes of the rules, so that a check that began before one is not believed after it.
    pub(super) epoch: u64,
    varying: HashMap<Scope, HashMap<Difference, Instant>>,
    suspended: HashMap<Scope, Gauge>,
}

impl Findings {
    pub(super) fn varying(&self, scope: &Scope) -> Differences {
        let places = self.varying.get(scope).into_iter().flatten();
        places.filter(|(_, since)| is_recent(since)).map(|(place, _)| place.clone()).collect()
    }

    /// A verdict that varies is never remembered: it would excuse a policy that hiding switches off.
    pub(super) fn remember_varying(&mut self, scope: &Scope, places: Differences) {
        self.varying.retain(|_, places| {
            places.retain(|_, since| is_recent(since));
            !places.is_empty()
        });
        if self.varying.len() < MAX_SCOPES {
            let known = self.varying.entry(scope.clone()).or_default();
            let places = places.into_iter().filter(|place| *place != Difference::Verdict);
            let room = MAX_PLACES.saturating_sub(known.len());
            known.extend(places.take(room).map(|place| (place, Instant::now())));
        }
    }

    /// With too many to tell apart, all are.
    pub(super) fn is_suspended(&self, path: &str, kind: &str) -> bool {
        let count = self.suspended.len();
        count >= MAX_SCOPES || count > 0 && self.suspended.contains_key(&(path.into(), kind.into()))
    }

    pub(super) fn suspend(&mut self, scope: Scope, gauge: Gauge) {
        gauge.set(1);
        self.suspended.insert(scope, gauge);
    }

    pub(super) fn clear(&mut self) {
        self.suspended.values().for_each(|gauge| gauge.set(0));
        *self = Self { epoch: self.epoch + 1, ..Self::default() };
    }
}

fn is_recent(since: &Instant) -> bool {
    since.elapsed() < VARYING_LIFETIME
}
