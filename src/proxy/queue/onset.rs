//! Tells overload from a backend that is merely slow.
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
//!
//! A backend that shares its time among all calls answers hardly any once a burst has begun, and
//! by its third answer it is too late. So calls that pile up are also grounds to
//! [suspect](Onset::suspects) overload, and to hold further calls back until a trial has
//! [settled](Onset::settle) it.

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
    /// The other calls in flight when it was sent.
    pub(super) sent_beside: usize,
    /// Whether other tenants had calls in flight when it ended.
    pub(super) has_neighbours: bool,
    /// The mean number of calls in flight meanwhile, itself included.
    pub(super) crowd: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    InTime,
    Late,
    Abandoned,
}

/// What the answers so far say about the backend.
pub(super) enum Sign {
    Healthy,
    Unclear,
    /// With a first guess at the calls that keep it busy.
    Overloaded {
        guess: usize,
    },
}

#[derive(Default)]
pub(super) struct Onset {
    /// From the fastest up. Each is both slower and more crowded than the one before it.
    steps: Vec<Step>,
    /// The answers in a row that were two steps up or more.
    slowed: u32,
    /// The answers that came too late since the last steady one.
    late: u32,
    /// The mean time of calls while the load is not growing, in seconds.
    usual_seconds: Option<f64>,
    /// About how many answers came in the timeout before the last one, and when that was.
    answers: Option<(f64, Instant)>,
    /// A trial has found calls slow by themselves. If overload follows, it was wrong.
    was_cleared: bool,
    pile: Pile,
}

struct Step {
    seconds: f64,
    crowd: f64,
    /// The answers in a row that were slower than this.
    slower: u32,
}

/// What has happened since the last steady answer, which is one as fast as an earlier one.
#[derive(Default)]
struct Pile {
    /// The calls in flight when that call was sent, which is the load that it vouches for.
    base: usize,
    /// When the next call came.
    since: Option<Instant>,
    answers: u32,
    /// When the first of those was sent, and the seconds that it took.
    first: Option<(Instant, f64)>,
    /// The sums of their times and of their crowds.
    seconds: f64,
    crowd: f64,
    /// The trial calls that were much faster, and those that were not.
    fast_trials: u32,
    slow_trials: u32,
    /// When the latest answer came, and whether any call has missed its deadline.
    answered: Option<Instant>,
    is_late: bool,
}

/// A step has this many times the calls in flight, and its calls take this many times as long.
const STEP: f64 = 1.5;
/// Answers within this factor are about as fast as each other.
const ALIKE: f64 = 1.25;
/// Calls sent within this time share one period of a CPU quota, and are alike even in overload.
const TOGETHER: Duration = Duration::from_millis(150);
/// Differences below this time are noise, from a garbage collector or a busy node.
const FAST_SECONDS: f64 = 0.04;
/// Calls that take less are in no danger, however they have grown.
const SLOW_SECONDS: f64 = 0.25;
/// A step that this many answers have not come down to is no longer the backend's speed.
const STEP_LIFETIME: u32 = 100;
/// Fewer calls than this show nothing.
const SEVERAL: u32 = 8;
const TRIALS: u32 = 6;

impl Pile {
    fn add(&mut self, sample: &Sample) {
        self.answers += 1;
        self.seconds += sample.seconds;
        self.crowd += sample.crowd;
        self.answered = Some(sample.ended);
    }
}

impl Onset {
    /// Takes in one more call, while there is no limit.
    pub(super) fn read(&mut self, sample: &Sample) -> Sign {
        if sample.ending == Ending::Abandoned {
            return Sign::Unclear;
        }
        let (earlier, last) = self.answers.unwrap_or((0.0, sample.ended));
        let age = (sample.ended - last).div_duration_f64(sample.timeout);
        self.answers = Some((earlier * (-age).exp() + 1.0, sample.ended));

        let is_fast = self.climb(sample);
        self.slowed = if self.steps.len() > 2 { self.slowed + 1 } else { 0 };
        self.late += u32::from(sample.ending == Ending::Late);
        if self.slowed >= 2 && sample.seconds >= SLOW_SECONDS || self.late >= SEVERAL {
            return self.overloaded(sample.crowd / sample.seconds);
        }

        let (first_sent, first_seconds) =
            *self.pile.first.get_or_insert((sample.sent, sample.seconds));
        let is_no_slower =
            sample.sent > first_sent + TOGETHER && sample.seconds < ALIKE * first_seconds;
        if sample.ending == Ending::InTime && (is_fast || is_no_slower) {
            return self.healthy(sample);
        }
        self.pile.add(sample);
        Sign::Unclear
    }

    /// Takes in one more call, while others are held back on suspicion.
    ///
    /// Dear reviews and overload look the same until the pile is gone. A call that is sent then, as
    /// a `trial`, tells them apart: it is much faster only if the load was the cause.
    pub(super) fn settle(&mut self, sample: &Sample, is_trial: bool) -> Sign {
        let is_in_time = sample.ending == Ending::InTime;
        self.pile.is_late |= !is_in_time;
        if sample.ending == Ending::Abandoned {
            return Sign::Unclear;
        }
        let Pile { answers, seconds, crowd, .. } = self.pile;
        let mean_seconds = seconds / f64::from(answers.max(1));
        if !is_trial {
            // After slow answers a fast one shows little: the pile may be waiting for the
            // backend's own writes, which we hold.
            if is_in_time && self.is_fast(sample) && mean_seconds < SLOW_SECONDS {
                return self.healthy(sample);
            }
            self.pile.add(sample);
            return Sign::Unclear;
        }
        let is_healthy = match answers {
            // One tenant's calls hang, and this is another's.
            0 => sample.has_neighbours,
            _ => 2.0 * sample.seconds > mean_seconds,
        };
        // One may just have been a cheap review, or have met a pause of the backend.
        let pile = &mut self.pile;
        if is_in_time && is_healthy {
            pile.slow_trials += 1;
        } else {
            pile.fast_trials += 1;
        }
        pile.answered = Some(sample.ended);
        if pile.slow_trials > pile.fast_trials {
            self.was_cleared = true;
            return self.healthy(sample);
        }
        if pile.fast_trials < TRIALS {
            return Sign::Unclear;
        }
        self.overloaded(if answers == 0 { 0.0 } else { crowd / seconds })
    }

    /// Whether the calls on trial are taking so long that their answers need not be waited for.
    pub(super) fn trial_is_slow(&mut self, in_flight: usize, now: Instant) -> bool {
        let pile = &self.pile;
        let Some(answered) = pile.answered else { return false };
        if pile.is_late || pile.fast_trials > 0 || pile.answers == 0 {
            return false;
        }
        let mean_seconds = pile.seconds / f64::from(pile.answers);
        // If calls grew slower with the pile, the trial has more likely met a pause of the backend.
        let has_grown = pile.first.is_some_and(|(_, seconds)| STEP * seconds < mean_seconds);
        if has_grown || 4.0 * (now - answered).as_secs_f64() <= mean_seconds {
            return false;
        }
        // Such calls are now known to be slow by themselves, and raise no suspicion again.
        self.usual_seconds = Some(mean_seconds);
        self.was_cleared = true;
        self.pile = Pile { base: in_flight, ..Pile::default() };
        true
    }

    /// Whether a call that arrives now, beside `in_flight` others, should wait for their answers.
    pub(super) fn suspects(&mut self, in_flight: usize, timeout: Duration, now: Instant) -> bool {
        if in_flight == 0 {
            self.pile = Pile::default();
        }
        let pile = &mut self.pile;
        let age = now - *pile.since.get_or_insert(now);
        // A backend that freezes piles calls up too, and holding them would not help. So only
        // those count that are beyond twice its usual load.
        let per_timeout = self.answers.map_or(0.0, |(answers, _)| answers);
        let usual_growth = per_timeout * age.div_duration_f64(timeout);
        let growth = in_flight as f64 - pile.base as f64 - 2.0 * usual_growth;
        let patience = match self.usual_seconds {
            Some(usual) => Duration::from_secs_f64(4.0 * usual).clamp(timeout / 8, timeout),
            // It may just be starting.
            None => timeout,
        };
        let is_too_high = if pile.answers == 0 {
            // With no slow answer to go by, it takes more.
            growth > per_timeout + f64::from(2 * SEVERAL)
        } else {
            let time_to_clear = age.mul_f64(in_flight as f64 / f64::from(pile.answers));
            // Dear reviews need a moment to show that they all take the same time.
            let has_had_time = pile.first.is_some_and(|(sent, seconds)| {
                now > sent + Duration::from_secs_f64(seconds) + 2 * TOGETHER
            });
            growth > f64::from(SEVERAL) && time_to_clear > timeout / 2 && has_had_time
        };
        age > patience && is_too_high
    }

    pub(super) fn usual_seconds(&self) -> f64 {
        self.usual_seconds.unwrap_or(0.0)
    }

    fn healthy(&mut self, sample: &Sample) -> Sign {
        self.late = 0;
        self.pile = Pile { base: sample.sent_beside, ..Pile::default() };
        Sign::Healthy
    }

    /// Forgets the signs of overload, and keeps what is known about the backend at ease.
    fn overloaded(&mut self, throughput: f64) -> Sign {
        self.steps.truncate(1);
        self.slowed = 0;
        self.late = 0;
        self.pile = Pile::default();
        if std::mem::take(&mut self.was_cleared) {
            self.usual_seconds = None;
        }
        // By Little's law this many calls keep it busy. The factor leaves a margin.
        Sign::Overloaded { guess: (STEP * throughput * self.usual_seconds()).round() as usize }
    }

    fn is_fast(&self, sample: &Sample) -> bool {
        self.steps.first().is_none_or(|step| sample.seconds < ALIKE * step.seconds)
    }

    /// Puts an answer on the steps, and tells whether it is on the lowest.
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
