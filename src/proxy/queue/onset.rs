//! Tells overload from a backend that is merely slow.
//!
//! A slow call proves nothing. Overload is when calls slow down *as more are sent*, which
//! [`Steps`] looks for in the answers.
//!
//! A backend that shares its time among all calls answers hardly any once a burst has begun, and by
//! then it is too late. So calls that pile up are also grounds to [suspect](Onset::suspects)
//! overload, and to hold further calls back until a trial has [settled](Onset::settle) it.
//!
//! To hold back a dear review can lose it. So no call waits without some sign that dear reviews do
//! not give: the backend is slow to take connections too, its answers are those of a queue, or they
//! have slowed until none comes in time anyway.

use std::time::Duration;

use tokio::time::Instant;

use super::sample::{Arrival, Ending, Sample};
use super::steps::{ALIKE, STEP, Steps};

/// What the answers so far say about the backend.
pub(super) enum Sign {
    Healthy,
    Unclear,
    /// It takes a trial to tell.
    Suspect,
    /// With the answers a second that it gives.
    Overloaded {
        throughput: f64,
    },
}

#[derive(Default)]
pub(super) struct Onset {
    steps: Steps,
    /// The answers in a row that came too late.
    late: u32,
    /// When the backend was slow to take its latest connection, if it was.
    slow_handshake: Option<Instant>,
    /// The same for the connection before, if both were slow. One alone may have met a pause.
    busy_at: Option<Instant>,
    /// About how many answers came in the timeout before the last one, and when that was.
    answers: Option<(f64, Instant)>,
    /// A trial has found calls slow by themselves. If overload follows, it was wrong.
    was_cleared: bool,
    pile: Pile,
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

/// Calls sent within this time share one period of a CPU quota, and are alike even in overload.
const TOGETHER: Duration = Duration::from_millis(150);
/// Calls that take less are in no danger, however they have grown.
const SLOW_SECONDS: f64 = 0.25;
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

        let is_fast = self.steps.add(sample);
        let is_busy = self.busy_at.is_some_and(|at| at > sample.sent);
        let has_slowed = sample.seconds >= SLOW_SECONDS && self.steps.has_slowed();
        self.late = if sample.ending == Ending::Late { self.late + 1 } else { 0 };
        if has_slowed && (is_busy || self.late >= SEVERAL) {
            self.pile.add(sample);
            return self.overloaded();
        }
        // A backend that grows slower by itself looks just the same. A trial tells them apart only if
        // it has far fewer calls than the pile.
        if has_slowed && sample.crowd >= f64::from(SEVERAL) && self.steps.is_worth_a_trial(sample) {
            self.pile.add(sample);
            return Sign::Suspect;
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
        let Pile { answers, seconds, .. } = self.pile;
        let mean_seconds = seconds / f64::from(answers.max(1));
        if !is_trial {
            // After slow answers a fast one shows little: the pile may be waiting for the
            // backend's own writes, which we hold.
            if is_in_time && self.steps.is_fast(sample) && mean_seconds < SLOW_SECONDS {
                return self.healthy(sample);
            }
            self.pile.add(sample);
            return Sign::Unclear;
        }
        let is_healthy = match answers {
            // One tenant's calls hang, and this is another's.
            0 => is_in_time && sample.has_neighbours,
            _ => STEP * sample.seconds > mean_seconds,
        };
        // One may just have been a cheap review, or have met a pause of the backend.
        let pile = &mut self.pile;
        if is_healthy {
            pile.slow_trials += 1;
        } else {
            pile.fast_trials += 1;
        }
        pile.answered = Some(sample.ended);
        if pile.slow_trials > pile.fast_trials {
            self.was_cleared = true;
            self.steps.come_down();
            return self.healthy(sample);
        }
        if pile.fast_trials < TRIALS {
            return Sign::Unclear;
        }
        self.overloaded()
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
        self.steps.usual_seconds = Some(mean_seconds);
        self.was_cleared = true;
        self.pile = Pile { base: in_flight, ..Pile::default() };
        true
    }

    /// Whether a call should wait for the answers to those before it.
    pub(super) fn suspects(&mut self, arrival: Arrival) -> bool {
        let Arrival { now, timeout, in_flight, slow_handshake } = arrival;
        if slow_handshake != self.slow_handshake {
            self.busy_at = slow_handshake.and(self.slow_handshake);
            self.slow_handshake = slow_handshake;
        }
        if in_flight == 0 {
            self.pile = Pile::default();
        }
        let pile = &mut self.pile;
        let age = now - *pile.since.get_or_insert(now);
        let is_busy = self.busy_at.is_some_and(|at| now - at < 2 * age);
        if !(is_busy || self.steps.answers_lag(now)) {
            return false;
        }
        // A backend that freezes piles calls up too, and holding them would not help. So only
        // those count that are beyond twice its usual load.
        let per_timeout = self.answers.map_or(0.0, |(answers, _)| answers);
        let usual_growth = per_timeout * age.div_duration_f64(timeout);
        let growth = in_flight as f64 - pile.base as f64 - 2.0 * usual_growth;
        let patience = match self.steps.usual_seconds {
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
        self.steps.usual_seconds.unwrap_or(0.0)
    }

    fn healthy(&mut self, sample: &Sample) -> Sign {
        self.pile = Pile { base: sample.sent_beside, ..Pile::default() };
        Sign::Healthy
    }

    /// Forgets the signs of overload, and keeps what is known about the backend at ease.
    fn overloaded(&mut self) -> Sign {
        let Pile { answers, crowd, seconds, .. } = self.pile;
        let throughput = if answers == 0 { 0.0 } else { crowd / seconds };
        self.steps.come_down();
        self.late = 0;
        self.pile = Pile::default();
        if std::mem::take(&mut self.was_cleared) {
            self.steps.usual_seconds = None;
        }
        Sign::Overloaded { throughput }
    }
}
