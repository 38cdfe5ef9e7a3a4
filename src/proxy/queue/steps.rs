//! Tells whether calls slow down as more are sent, by setting each answer against the calls that
//! were in flight beside it:
//!
//! ```text
//! in flight      1      8       16      24
//! overloaded     20 ms  270 ms  530 ms  780 ms    two steps up, and it stays there
//! merely slow    500    500     500     500       no step
//! dear reviews   1      2000    2000    2000      one step
//! one tenant     20     2000    20      2000      each fast answer leads back down
//! ```
//!
//! Dear reviews of varied times seem to climb too, since the quicker ones end first. But their
//! answers come in any order, and ever more often. Those of an overloaded backend come
//! [in turn](Steps::is_worth_a_trial), or [no more often](Steps::answers_lag) than at first.

use std::time::Duration;

use tokio::time::Instant;

use super::sample::{Ending, Sample};

#[derive(Default)]
pub(super) struct Steps {
    /// From the fastest up. Each is both slower and more crowded than the one before it.
    steps: Vec<Step>,
    /// The answers in a row that were two steps up or more.
    slowed: u32,
    /// The answers since the last that took no longer than usual.
    rise: Option<Rise>,
    /// The mean time of calls while the load is not growing, in seconds.
    pub(super) usual_seconds: Option<f64>,
}

struct Step {
    seconds: f64,
    crowd: f64,
    /// The answers in a row that were slower than this.
    slower: u32,
}

struct Rise {
    /// When the oldest of those calls was sent.
    since: Instant,
    answers: u32,
    /// The mean moment of their answers.
    middle: Instant,
    /// The time of the first of them, and of the slowest.
    first: Duration,
    slowest: Duration,
    /// When the latest of them was sent, and how many in a row came in the order of sending.
    last_sent: Instant,
    in_turn: u32,
}

/// A step has this many times the calls in flight, and its calls take this many times as long.
pub(super) const STEP: f64 = 1.5;
/// Answers within this factor are about as fast as each other.
pub(super) const ALIKE: f64 = 1.25;
/// Differences below this time are noise, from a garbage collector or a busy node.
const FAST_SECONDS: f64 = 0.04;
/// A step that this many answers have not come down to is no longer the backend's speed.
const STEP_LIFETIME: u32 = 100;

impl Steps {
    /// Takes in an answer, and tells whether it is on the lowest step.
    pub(super) fn add(&mut self, sample: &Sample) -> bool {
        let is_fast = self.climb(sample);
        self.slowed = if self.steps.len() > 2 { self.slowed + 1 } else { 0 };
        // Calls vary even at ease. Those answers would seem to be the start of an even rate.
        if is_fast || self.usual_seconds.is_some_and(|usual| sample.seconds < 2.0 * usual) {
            self.rise = None;
            return is_fast;
        }
        let Sample { sent, ended, .. } = *sample;
        let time = ended - sent;
        let rise = self.rise.get_or_insert(Rise {
            since: sent,
            answers: 0,
            middle: ended,
            first: time,
            slowest: time,
            last_sent: sent,
            in_turn: 0,
        });
        rise.slowest = rise.slowest.max(time);
        rise.since = rise.since.min(sent);
        rise.answers = rise.answers.saturating_add(1);
        rise.middle += (ended - rise.middle) / rise.answers;
        rise.in_turn = if sent >= rise.last_sent { rise.in_turn.saturating_add(1) } else { 1 };
        rise.last_sent = sent;
        false
    }

    pub(super) fn has_slowed(&self) -> bool {
        self.slowed >= 2
    }

    /// Whether the answers up to this one are those of a queue, and calls can afford to wait and see.
    pub(super) fn is_worth_a_trial(&self, sample: &Sample) -> bool {
        let Some(rise) = &self.rise else { return false };
        // Six calls of varied times end in the order of their sending once in 720 times.
        let is_queue = rise.in_turn >= 6 || rise.answers >= 12 && self.answers_lag(sample.ended);
        // A trial holds calls back for twice their time, and they then need that time once more.
        is_queue && 3 * rise.slowest < sample.timeout
    }

    /// Whether calls have slowed down, and their answers have come no more often as they piled up.
    pub(super) fn answers_lag(&self, now: Instant) -> bool {
        let Some(rise) = &self.rise else { return false };
        // At an even rate, the mean moment of the answers is half way through their time. At a rate
        // that grows from nothing, it is at two thirds or later.
        let is_even =
            rise.answers >= 3 && rise.middle - rise.since < (now - rise.since).mul_f64(0.55);
        let is_all_in_turn = rise.answers >= 5 && rise.in_turn == rise.answers;
        rise.slowest > 2 * rise.first && (is_even || is_all_in_turn)
    }

    pub(super) fn is_fast(&self, sample: &Sample) -> bool {
        self.steps.first().is_none_or(|step| sample.seconds < ALIKE * step.seconds)
    }

    /// Keeps only what is known about the backend at ease.
    pub(super) fn come_down(&mut self) {
        self.steps.truncate(1);
        self.slowed = 0;
        self.rise = None;
    }

    fn climb(&mut self, sample: &Sample) -> bool {
        let seconds = sample.seconds.max(FAST_SECONDS);
        let crowd = sample.crowd;
        for step in &mut self.steps {
            step.slower += 1;
        }
        self.steps.retain(|step| step.slower <= STEP_LIFETIME);
        let is_crowded = self.steps.first().is_some_and(|first| crowd >= STEP * first.crowd);
        let reached = self.steps.iter().position(|step| seconds < ALIKE * step.seconds);
        if sample.ending == Ending::InTime && (reached == Some(0) || !is_crowded) {
            let usual = self.usual_seconds.get_or_insert(sample.seconds);
            *usual += (sample.seconds - *usual) / 16.0;
        }

        let Some(index) = reached else {
            let is_first = self.steps.is_empty();
            let is_above =
                |last: &Step| seconds >= STEP * last.seconds && crowd >= STEP * last.crowd;
            if self.steps.last().is_none_or(is_above) {
                self.steps.push(Step { seconds, crowd, slower: 0 });
            }
            return is_first;
        };
        // So the steps above that one were not due to the load.
        self.steps.truncate(index + 1);
        let step = &mut self.steps[index];
        // A backend that takes calls in order was not slowed by those that came later.
        let crowd = crowd.min(sample.sent_beside as f64 + 1.0);
        *step = Step { seconds: seconds.min(step.seconds), crowd, slower: 0 };
        index == 0
    }
}
