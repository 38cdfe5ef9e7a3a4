//! What `try` found.

use bytes::Bytes;

use crate::engine::compare::{Answer, Differences};
use crate::engine::review::ResendReason;

pub struct Outcome {
    /// The JSON of the object that was sent.
    pub before: Bytes,
    pub whole_bytes: usize,
    pub trimmed_bytes: usize,
    /// What the API server would make of hooktrim's reply.
    pub answer: Answer,
    /// What it would make of the webhook's reply to the whole review.
    pub direct: Answer,
    /// The webhook's patch, as hooktrim got it.
    pub received_patch: Option<Bytes>,
    /// The patch that hooktrim would send on.
    pub patch: Option<Bytes>,
    /// Why hooktrim would ask again with the whole review, if it would.
    pub resend: Option<ResendReason>,
    /// Between `answer` and `direct`, but for `varying`.
    pub differences: Differences,
    /// Where the answers to the whole review differed from each other.
    pub varying: Differences,
}
