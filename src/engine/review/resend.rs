//! Asking again with the original bytes, when the answer to the trimmed review will not do.

use super::rewrite::View;
use crate::engine::patch::ResendReason;

/// What came of showing a backend one view of a review.
pub enum Attempt<T> {
    Done(T),
    /// Ask again, with nothing hidden.
    Resend(ResendReason),
}

impl<T> Attempt<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Attempt<U> {
        match self {
            Self::Done(value) => Attempt::Done(convert(value)),
            Self::Resend(reason) => Attempt::Resend(reason),
        }
    }

    pub fn done(self) -> Result<T, ResendReason> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Resend(reason) => Err(reason),
        }
    }
}

/// Asks about the view `first`, and at most once more about the original. `before_resend` learns
/// the reason, and can refuse.
pub async fn ask_with_resend<
    T,
    E: From<ResendReason>,
    F: Future<Output = Result<Attempt<T>, E>>,
>(
    first: View,
    ask: impl Fn(View) -> F,
    before_resend: impl FnOnce(ResendReason) -> Result<(), E>,
) -> Result<T, E> {
    let (mut view, mut before_resend) = (first, Some(before_resend));
    loop {
        let reason = match ask(view).await? {
            Attempt::Done(answer) => return Ok(answer),
            Attempt::Resend(reason) => reason,
        };
        before_resend.take().filter(|_| view == View::Trimmed).ok_or(reason)?(reason)?;
        view = View::Original;
    }
}
