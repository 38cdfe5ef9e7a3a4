//! How many calls may be in flight.
//!
//! Under `auto` there is no limit until [`Onset`] sees overload. A [`Search`] then looks for the
//! fewest calls that keep the backend's throughput, until no call has had to wait for a while, or
//! the work has changed.

use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use tokio::time::Instant;

use super::onset::{Onset, Sign};
use super::sample::{Arrival, Ending, Sample};
use super::search::Search;

/// The value of `--max-concurrency`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MaxConcurrency {
    Auto,
    Fixed(NonZeroUsize),
    Off,
}

impl FromStr for MaxConcurrency {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "off" => Ok(Self::Off),
            _ => text.parse().map(Self::Fixed).or(Err("expected auto, off or a number above zero")),
        }
    }
}

pub(super) struct Limit {
    state: State,
    onset: Onset,
    /// The mean time of recent calls, in seconds.
    recent_seconds: f64,
    /// How many were in flight beside them.
    recent_crowd: f64,
    /// The time of the slowest of them, which fades over some dozens of calls.
    peak_seconds: f64,
}

enum State {
    Fixed(usize),
    Unlimited,
    Limited(Limited),
}

struct Limited {
    /// The limit in force. It comes down to the search's target only as calls end, so that twice
    /// the limit still leaves room beside the calls that were sent earlier.
    limit: usize,
    search: Search,
    /// Overload is only suspected, and no answer has borne that out yet.
    is_unproven: bool,
    since: Instant,
    last_wait: Instant,
}

/// A limit that has held no call back for this long is lifted.
const LIFETIME: Duration = Duration::from_secs(10);

impl Limit {
    pub(super) fn new(max: MaxConcurrency) -> Option<Self> {
        let state = match max {
            MaxConcurrency::Auto => State::Unlimited,
            MaxConcurrency::Fixed(limit) => State::Fixed(limit.get()),
            MaxConcurrency::Off => return None,
        };
        let onset = Onset::default();
        Some(Self { state, onset, recent_seconds: 0.0, recent_crowd: 1.0, peak_seconds: 0.0 })
    }

    pub(super) fn current(&self) -> Option<usize> {
        match &self.state {
            State::Fixed(limit) | State::Limited(Limited { limit, .. }) => Some(*limit),
            State::Unlimited => None,
        }
    }

    pub(super) fn may_be_passed(&self) -> bool {
        !matches!(self.state, State::Fixed(_))
    }

    /// How long before its deadline a call should be sent. Calls vary, a garbage collector or a
    /// CPU quota stops the backend now and then, and the API server started its clock before we did.
    pub(super) fn time_needed(&self) -> Duration {
        let mut seconds = self.recent_seconds;
        if let State::Limited(limited) = &self.state {
            // A higher limit may only make each call slower.
            seconds *= (limited.search.target() as f64 / self.recent_crowd).max(1.0);
        }
        Duration::from_secs_f64(1.5 * seconds.max(self.peak_seconds) + 0.15)
    }

    /// Lifts a limit that the passing of time has shown to be needless.
    pub(super) fn review(&mut self, in_flight: usize, waiting: usize, now: Instant) {
        let State::Limited(limited) = &mut self.state else { return };
        if waiting > 0 {
            limited.last_wait = now;
        }
        let is_on_trial = limited.is_unproven && in_flight == limited.search.target();
        if now - limited.last_wait > LIFETIME
            || is_on_trial && self.onset.trial_is_slow(in_flight, now)
        {
            self.lift();
        }
    }

    pub(super) fn arriving(&mut self, arrival: Arrival) {
        if matches!(self.state, State::Unlimited) && self.onset.suspects(arrival) {
            self.impose(arrival.in_flight, None, arrival.now);
        }
    }

    /// Notes how a call went. `in_flight` others are out, and some more wait if it `is_full`.
    pub(super) fn learn(&mut self, sample: &Sample, in_flight: usize, is_full: bool) {
        let mut is_typical = sample.ending != Ending::Abandoned;
        match &mut self.state {
            State::Fixed(_) => {}
            State::Unlimited => match self.onset.read(sample) {
                Sign::Healthy | Sign::Unclear => {}
                Sign::Suspect => return self.impose(in_flight, None, sample.ended),
                Sign::Overloaded { throughput } => {
                    return self.impose(in_flight, Some(throughput), sample.ended);
                }
            },
            State::Limited(limited) => {
                is_typical &= sample.sent >= limited.since;
                if is_full {
                    limited.last_wait = sample.ended;
                }
                if limited.is_unproven {
                    let is_trial = sample.sent > limited.since
                        && sample.sent_beside < 2 * limited.search.target();
                    return match self.onset.settle(sample, is_trial) {
                        Sign::Healthy => self.lift(),
                        Sign::Unclear | Sign::Suspect => {}
                        Sign::Overloaded { throughput } => {
                            self.impose(in_flight, Some(throughput), sample.ended)
                        }
                    };
                }
                if limited.search.is_outdated(sample) {
                    return self.lift();
                }
                limited.search.learn(sample, is_full);
            }
        }
        if is_typical {
            self.recent_seconds += (sample.seconds - self.recent_seconds) / 8.0;
            let seconds = sample.seconds.min(sample.timeout.as_secs_f64() / 2.0);
            self.peak_seconds = seconds.max(0.99 * self.peak_seconds);
            self.recent_crowd += (sample.crowd - self.recent_crowd) / 8.0;
        }
    }

    /// Moves the limit towards the search's target. `within` calls are in flight within the limit.
    pub(super) fn follow_down(&mut self, within: usize) {
        if let State::Limited(limited) = &mut self.state {
            limited.limit = limited.limit.min(within).max(limited.search.target());
        }
    }

    /// The backend's `throughput` is known, unless overload is only suspected.
    fn impose(&mut self, in_flight: usize, throughput: Option<f64>, now: Instant) {
        if throughput.is_some() {
            tracing::warn!("the webhook is overloaded; further calls wait their turn");
        }
        // By Little's law this many calls keep it busy. The factor leaves a margin.
        let guess = 1.2 * throughput.unwrap_or(0.0) * self.onset.usual_seconds();
        let search = Search::new(guess.round() as usize, now);
        // The latest calls were slowed down, and those sent from now on will not be.
        self.recent_seconds = 2.0 * self.onset.usual_seconds();
        self.peak_seconds = 0.0;
        self.recent_crowd = search.target() as f64;
        // Twice this leaves room for a few idle tenants, and not for a second pile.
        let limit = in_flight / 2 + search.target();
        let is_unproven = throughput.is_none();
        self.state =
            State::Limited(Limited { limit, search, is_unproven, since: now, last_wait: now });
    }

    fn lift(&mut self) {
        if matches!(self.state, State::Limited(Limited { is_unproven: false, .. })) {
            tracing::info!("the webhook keeps up again; calls no longer wait");
        }
        self.state = State::Unlimited;
    }
}
