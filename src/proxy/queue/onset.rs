//! Tells overload from a backend that is merely slow, while there is no limit.
//!
//! A slow call proves nothing. Overload is when calls slow down *as more are sent*, so each answer
//! is set against how many calls were in flight beside it:
//!
//! ```text
//! in flight      1      8       16      24
//! overloaded     20 ms  270 ms  530 ms  780 ms    two steps up, and it stays there
//! merely slow    500    500     500     500       no step
//! dear reviews   1      2000    2000    2000      one step
//! one tenant     20     2000    20      2000      each fast answer leads back down
//! ```

use std::time::Duration;

use tokio::time::Instant;

/// One call that has ended.
pub(super) struct Sample {
    pub(super) ending: Ending,
    pub(super) sent: Instant,
    pub(super) ended: Instant,
    pub(super) timeout: Duration,
    /// How long it took.
    pub(super) seconds: f64,
    /// The mean number of calls in flight meanwhile, itself included.
    pub(super) crowd: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    InTime,
    Late,
    Abandoned,
}

#[derive(Default)]
pub(super) struct Onset {
    /// From the fastest up. Each is both slower and more crowded than the one before it.
    steps: Vec<Step>,
    /// The answers in a row that were two steps up or more.
    slowed: u32,
    /// The calls that missed their deadline since the last fast answer.
    missed: u32,
    /// The mean time of calls while the load is not growing, in seconds.
    usual_seconds: Option<f64>,
    /// About how many answers came in the timeout before the last one, and when that was.
    answers: Option<(f64, Instant)>,
    /// When the first call since the last answer came.
    silent_since: Option<Instant>,
}

struct Step {
    seconds: f64,
    crowd: f64,
    /// The answers in a row that were slower than this.
    slower: u32,
}

/// A step has this many times the calls in flight, and its calls take this many times as long.
const STEP: f64 = 1.5;
/// Answers within this factor are about as fast as each other.
const ALIKE: f64 = 1.25;
/// Differences below this time are noise, from a garbage collector or a busy node.
const FAST_SECONDS: f64 = 0.04;
/// Calls that take less are in no danger, however they have grown.
const SLOW_SECONDS: f64 = 0.25;
/// A step that this many answers have not come down to is no longer the backend's speed.
const STEP_LIFETIME: u32 = 100;
/// Fewer calls than this show nothing.
const SEVERAL: u32 = 8;

impl Onset {
    /// Takes in one more call, and tells whether the backend is overloaded.
    pub(super) fn shows_overload(&mut self, sample: &Sample) -> bool {
        if sample.ending != Ending::Abandoned {
            self.count_answer(sample);
            self.climb(sample);
        }
        if sample.ending != Ending::InTime {
            self.missed += 1;
        }
        let has_slowed = self.slowed >= 2 && sample.seconds >= SLOW_SECONDS;
        has_slowed || self.missed >= SEVERAL
    }

    /// Whether a spike has silenced the backend. One that shares its time among all calls answers
    /// none for long, so there are no answers to go by.
    ///
    /// It takes more calls than the backend has lately answered in a timeout. A backend that
    /// freezes under its usual load does not have those, and holding its calls would not help.
    pub(super) fn is_swamped(&mut self, in_flight: usize, timeout: Duration, now: Instant) -> bool {
        if in_flight == 0 {
            self.silent_since = None;
        }
        let silence = now - *self.silent_since.get_or_insert(now);
        let (answers, patience) = match (self.answers, self.usual_seconds) {
            (Some((answers, _)), Some(usual)) => {
                (answers, Duration::from_secs_f64(4.0 * usual).max(timeout / 8))
            }
            // It may just be starting.
            _ => (0.0, timeout),
        };
        silence > patience && in_flight as f64 > answers + f64::from(SEVERAL)
    }

    /// A first guess at the limit, from a call that was slowed down. By Little's law the backend's
    /// throughput times its usual latency keeps it busy, and twice that leaves a margin.
    pub(super) fn calls_to_keep_busy(&self, slowed: Option<&Sample>) -> usize {
        let Some(sample) = slowed else { return 0 };
        let calls = 2.0 * sample.crowd / sample.seconds * self.usual_seconds();
        calls.min(sample.crowd).round() as usize
    }

    pub(super) fn usual_seconds(&self) -> f64 {
        self.usual_seconds.unwrap_or(0.0)
    }

    /// Forgets the signs of overload, and keeps what is known about the backend at ease.
    pub(super) fn start_over(&mut self) {
        self.steps.truncate(1);
        self.slowed = 0;
        self.missed = 0;
        self.silent_since = None;
    }

    fn count_answer(&mut self, sample: &Sample) {
        let (earlier, last) = self.answers.unwrap_or((0.0, sample.ended));
        let age = (sample.ended - last).div_duration_f64(sample.timeout);
        self.answers = Some((earlier * (-age).exp() + 1.0, sample.ended));
        self.silent_since = None;
    }

    fn climb(&mut self, sample: &Sample) {
        let mut step =
            Step { seconds: sample.seconds.max(FAST_SECONDS), crowd: sample.crowd, slower: 0 };
        let is_crowded = self.steps.first().is_some_and(|first| step.crowd >= STEP * first.crowd);

        self.steps.iter_mut().for_each(|earlier| earlier.slower += 1);
        self.steps.retain(|earlier| earlier.slower <= STEP_LIFETIME);
        let reached = self.steps.iter().position(|earlier| step.seconds < ALIKE * earlier.seconds);
        if let Some(index) = reached {
            // As fast as an earlier answer, so the steps above that one were not due to the load.
            step.seconds = step.seconds.min(self.steps[index].seconds);
            self.steps.truncate(index);
            self.steps.push(step);
        } else if self.steps.last().is_none_or(|last| {
            step.seconds >= STEP * last.seconds && step.crowd >= STEP * last.crowd
        }) {
            self.steps.push(step);
        }

        self.slowed = if self.steps.len() > 2 { self.slowed + 1 } else { 0 };
        if sample.ending == Ending::InTime && (reached == Some(0) || !is_crowded) {
            let usual = self.usual_seconds.get_or_insert(sample.seconds);
            *usual += (sample.seconds - *usual) / 16.0;
            if reached == Some(0) {
                self.missed = 0;
            }
        }
    }
}
