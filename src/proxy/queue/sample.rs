//! What the limit learns from.

use std::time::Duration;

use tokio::time::Instant;

/// One call that has just come.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) now: Instant,
    pub(super) timeout: Duration,
    /// The other calls.
    pub(super) in_flight: usize,
    /// When the backend was slow to take its latest connection, if it was.
    pub(super) slow_handshake: Option<Instant>,
}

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
