//! Asking again with the original bytes, when the answer to the trimmed review will not do.

use crate::engine::patch::ResendReason;

/// What came of showing a backend one view of a review.
pub enum Attempt<T> {
    Done(T),
    /// Ask again, with nothing hidden.
    Resend(ResendReason),
}

impl<T> Attempt<T> {
    pub fn done(self) -> Result<T, ResendReason> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Resend(reason) => Err(reason),
        }
    }
}
