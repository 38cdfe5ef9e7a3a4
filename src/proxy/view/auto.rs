//! What `--managed-fields auto` has learned about each route, which is a `Host`, URL path and kind.
//!
//! ```text
//! Whole ──a patch with an op──▶ Trimmed ──trimming changed an answer──▶ Kept
//!                                 │  ▲
//!            an error that the    ▼  │ ten minutes
//!       whole review did not get  Paused
//! ```

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use http::header::HOST;
use tokio::time::Instant;

use crate::proxy::backend::Call;
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::{Metrics, RouteLabels};

/// Callers choose the routes. Those past this many stay whole.
const MAX_ROUTES: usize = 1000;
const PAUSE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// It may be a validator, so nothing changes in either direction.
    Whole,
    /// As under `owners`.
    Trimmed,
    /// As under `keep`, until then.
    Paused(Instant),
    /// As under `keep`.
    Kept,
}

pub(super) struct RouteStates {
    states: Mutex<HashMap<u64, State>>,
    /// Keyed, so that no caller can make a validator's route pass for a mutator's.
    hasher: RandomState,
    metrics: Arc<Metrics>,
}

impl RouteStates {
    pub(super) fn new(metrics: Arc<Metrics>) -> Self {
        Self { states: Mutex::default(), hasher: RandomState::new(), metrics }
    }

    pub(super) fn state(&self, call: &Call) -> State {
        let key = self.key(call);
        let mut states = self.states.locked();
        let is_full = states.len() >= MAX_ROUTES;
        match states.get_mut(&key) {
            Some(state) => {
                if matches!(*state, State::Paused(until) if until <= Instant::now()) {
                    self.set(state, State::Trimmed);
                }
                *state
            }
            None if is_full => State::Whole,
            None => {
                self.metrics.routes_in(State::Whole.label()).increment(1);
                *states.entry(key).or_insert(State::Whole)
            }
        }
    }

    /// Moves the route to a `new` state, if the drawing above has that way.
    pub(super) fn change(&self, call: &Call, new: State, reason: &str) {
        let mut states = self.states.locked();
        let Some(state) = states.get_mut(&self.key(call)) else { return };
        let what = match (*state, new) {
            (State::Whole, State::Trimmed) => {
                "the webhook mutates here, so fieldsV1 is hidden from now on"
            }
            (State::Trimmed, State::Paused(_)) => {
                "trimming may have failed a call, and pauses here"
            }
            (State::Trimmed | State::Paused(_), State::Kept) => {
                "the webhook needs managedFields here, and gets them"
            }
            _ => return,
        };
        self.set(state, new);
        drop(states);
        let route = self.metrics.route(RouteLabels::of(call.path(), call.review.facts()));
        tracing::info!(path = &*route.path, kind = &*route.kind, reason, "{what}");
    }

    fn set(&self, state: &mut State, new: State) {
        self.metrics.routes_in(state.label()).decrement(1);
        self.metrics.routes_in(new.label()).increment(1);
        *state = new;
    }

    fn key(&self, call: &Call) -> u64 {
        let facts = call.review.facts();
        self.hasher.hash_one((call.head.headers.get(HOST), call.path(), &facts.group, &facts.kind))
    }
}

impl State {
    pub(super) fn paused() -> Self {
        Self::Paused(Instant::now() + PAUSE)
    }

    fn label(self) -> &'static str {
        match self {
            Self::Whole => "whole",
            Self::Trimmed => "trimmed",
            Self::Paused(_) => "paused",
            Self::Kept => "kept",
        }
    }
}
