//! Log lines that stay readable when everything fails at once.

use std::error::Error;
use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::proxy::sync::Locked;

/// Logs as `tracing::$level!` does, at most ten times a second from one place. An outage would
/// otherwise add a line for each request, and a full stderr pipe blocks the threads that serve.
macro_rules! throttled {
    ($level:ident, $($event:tt)+) => {{
        static THROTTLE: $crate::proxy::telemetry::Throttle = $crate::proxy::telemetry::Throttle::new();
        if let Some(skipped) = THROTTLE.admit() {
            tracing::$level!(lines_skipped = (skipped > 0).then_some(skipped), $($event)+);
        }
    }};
}
pub(crate) use throttled;

pub(crate) struct Throttle(Mutex<Window>);

impl Throttle {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Window { start: None, admitted: 0, skipped: 0 }))
    }

    /// If a line may be logged now, how many were skipped before it.
    pub(crate) fn admit(&self) -> Option<u64> {
        let mut window = self.0.locked();
        if window.start.is_none_or(|start| start.elapsed() >= Duration::from_secs(1)) {
            (window.start, window.admitted) = (Some(Instant::now()), 0);
        }
        if window.admitted == 10 {
            window.skipped += 1;
            return None;
        }
        window.admitted += 1;
        Some(std::mem::take(&mut window.skipped))
    }
}

struct Window {
    start: Option<Instant>,
    admitted: u32,
    skipped: u64,
}

/// Shows an error and its sources on one line.
pub(crate) struct Causes<'a>(pub(crate) &'a (dyn Error + 'static));

impl fmt::Display for Causes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        std::iter::successors(self.0.source(), |&error| error.source())
            .try_for_each(|source| write!(f, ": {source}"))
    }
}
