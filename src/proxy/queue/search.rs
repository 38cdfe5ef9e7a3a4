//! Finds the fewest calls at once that keep an overloaded backend's throughput, by trying.
//!
//! Latency cannot tell, since a backend's own may change at any time. So the search measures the
//! answers a second at its limit, tries another limit, and keeps the better one:
//!
//! ```text
//! limit        2    4    8    4      3      4      8      4
//! answers/s    20   39   41   40     30     40     41     40
//!              rest up   up   rest   down   rest   up     rest
//! ```

use std::time::Duration;

use tokio::time::Instant;

use super::sample::{Ending, Sample};

pub(super) struct Search {
    target: usize,
    phase: Phase,
    /// When the phase began.
    since: Instant,
    /// Begins once a call that was sent in this phase has ended, so earlier ones do not count.
    count: Option<Count>,
    /// The calls in a row that were sent in this phase, in good time, and still missed their deadline.
    late: usize,
    /// The most answers a second that a limit below [`LOW_LIMIT`] has given.
    best: f64,
    /// The calls in a row that were far too slow for that, and when the first of them ended.
    dearer: Option<(usize, Instant)>,
}

#[derive(Clone, Copy)]
enum Phase {
    /// Measures the limit for at least `length`, and then tries one in the direction `next`.
    Rest { length: Duration, next: Direction },
    /// Tries a limit against the one `before`, which gave `throughput`.
    Try { direction: Direction, before: usize, throughput: f64 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Up,
    Down,
}

struct Count {
    since: Instant,
    ended: usize,
    in_time: usize,
}

/// With one call the backend would idle while each reply and the next review are on their way.
const MIN_LIMIT: usize = 2;
/// Each call takes a connection to the backend, whose memory is outside the budget.
pub(super) const MAX_LIMIT: usize = 512;
/// Twice the calls must give this many times the throughput.
const WORTH_MORE: f64 = 1.25;
/// A garbage collection or a CPU quota can move a short count by a third. So a gain of less than
/// this has to last for [`SURE_LENGTH`].
const SURELY_MORE: f64 = 1.75;
const SURE_LENGTH: Duration = Duration::from_millis(1500);
/// A quarter fewer calls must keep this much of it.
const NO_WORSE: f64 = 0.9;
/// Several periods of a CPU quota, within which answers come in lumps.
const MIN_LENGTH: Duration = Duration::from_millis(500);
/// A count of fewer calls goes on for twice as long.
const MIN_CALLS: usize = 16;
const MAX_LATE: usize = 8;
/// From a limit below the first, calls that take longer than the second would need too long to try
/// their way up.
const LOW_LIMIT: usize = 8;
const DEAR_SECONDS: f64 = 0.5;
/// Long beside a try, which costs some throughput or some latency.
const REST_LENGTH: Duration = Duration::from_secs(3);

impl Search {
    /// `guess` errs on the low side, so the first try is upwards, and comes soon.
    pub(super) fn new(guess: usize, now: Instant) -> Self {
        let phase = Phase::Rest { length: MIN_LENGTH, next: Direction::Up };
        let target = guess.clamp(MIN_LIMIT, MAX_LIMIT);
        Self { target, phase, since: now, count: None, late: 0, best: 0.0, dearer: None }
    }

    fn begin(&mut self, target: usize, phase: Phase, now: Instant) {
        *self = Self { target, phase, since: now, count: None, late: 0, ..*self };
    }

    pub(super) fn target(&self) -> usize {
        self.target
    }

    /// Whether calls now take so much longer that the limit was found for other work than theirs.
    pub(super) fn is_outdated(&mut self, sample: &Sample) -> bool {
        // By Little's law, a call took `crowd / best` seconds at that throughput.
        if sample.seconds < DEAR_SECONDS || sample.seconds * self.best <= 4.0 * sample.crowd {
            self.dearer = None;
            return false;
        }
        let (calls, first_ended) = self.dearer.get_or_insert((0, sample.ended));
        *calls += 1;
        // A pause of the backend slows only the calls that were in flight then.
        *calls >= 4 && sample.sent >= *first_ended
    }

    /// Takes in a call that has ended. The backend `is_full` if other calls are waiting.
    pub(super) fn learn(&mut self, sample: &Sample, is_full: bool) {
        let now = sample.ended;
        if sample.sent >= self.since {
            let had_time = 2.0 * sample.seconds > sample.timeout.as_secs_f64();
            self.late = if had_time && sample.ending != Ending::InTime { self.late + 1 } else { 0 };
        }
        if self.late == MAX_LATE {
            // A limit that is far too high leaves no throughput to compare, so start again.
            *self = Self::new(self.target / 4, now);
            return;
        }
        if !is_full {
            // With places to spare, throughput shows the load and not the backend.
            return self.rest(self.target, MIN_LENGTH, Direction::Up, now);
        }
        let Some((throughput, length)) = self.measure(sample) else { return };
        if self.target < LOW_LIMIT {
            self.best = self.best.max(throughput);
        }
        match self.phase {
            Phase::Rest { next, .. } => self.try_next(next, throughput, now),
            Phase::Try { direction: Direction::Up, before, throughput: earlier } => {
                if throughput <= WORTH_MORE * earlier {
                    self.rest(before, REST_LENGTH, Direction::Down, now);
                } else if throughput > SURELY_MORE * earlier || length >= SURE_LENGTH {
                    self.try_next(Direction::Up, throughput, now);
                }
            }
            Phase::Try { direction: Direction::Down, before, throughput: earlier } => {
                if throughput >= NO_WORSE * earlier {
                    // Against the best so far, or many small losses would add up.
                    self.try_next(Direction::Down, throughput.max(earlier), now);
                } else {
                    self.rest(before, REST_LENGTH, Direction::Up, now);
                }
            }
        }
    }

    /// The answers a second that came in time, and over how long, once that is long enough.
    fn measure(&mut self, sample: &Sample) -> Option<(f64, Duration)> {
        let Some(count) = &mut self.count else {
            if sample.sent >= self.since {
                self.count = Some(Count { since: sample.ended, ended: 0, in_time: 0 });
            }
            return None;
        };
        count.ended += 1;
        count.in_time += usize::from(sample.ending == Ending::InTime);

        let mut length = if count.ended < MIN_CALLS { 2 * MIN_LENGTH } else { MIN_LENGTH };
        if let Phase::Rest { length: rest, .. } = self.phase {
            length = length.max(rest);
        }
        let elapsed = sample.ended - count.since;
        // Calls that were sent together end together, so a part of such a batch would mislead.
        if elapsed < length || !count.ended.is_multiple_of(self.target) {
            return None;
        }
        Some((count.in_time as f64 / elapsed.as_secs_f64(), elapsed))
    }

    fn try_next(&mut self, direction: Direction, throughput: f64, now: Instant) {
        let before = self.target;
        let target = match direction {
            Direction::Up => MAX_LIMIT.min(2 * before),
            Direction::Down if before > MIN_LIMIT => before * 3 / 4,
            Direction::Down => return self.rest(before, REST_LENGTH, Direction::Up, now),
        };
        let phase = Phase::Try { direction, before, throughput };
        self.begin(target, phase, now);
    }

    fn rest(&mut self, target: usize, length: Duration, next: Direction, now: Instant) {
        self.begin(target, Phase::Rest { length, next }, now);
    }
}
