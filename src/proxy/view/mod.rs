//! Chooses what the backend is shown, and asks again with the original bytes when in doubt.

mod auto;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout_at;

use self::auto::{RouteStates, State};
use super::backend::{Call, Purpose, Reply, ReplyText};
use super::fault::Fault;
use super::telemetry::Metrics;
use super::work::Work;
use crate::engine::review::{ResendReason, Rewritten, View};
use crate::engine::rules::ManagedFields;

/// A reply, and what is sent for it.
pub(crate) struct Answer {
    pub(crate) reply: Reply,
    pub(crate) rewritten: Rewritten,
}

/// What came of one call.
pub(crate) type Asked = Result<Result<Answer, ResendReason>, Fault>;

pub(crate) struct Views {
    /// Whether one review may reach the backend twice.
    resend: bool,
    routes: RouteStates,
}

impl Views {
    pub(crate) fn new(resend: bool, metrics: Arc<Metrics>) -> Self {
        Self { resend, routes: RouteStates::new(metrics) }
    }

    /// Gets an answer through `ask`, which is called twice at most.
    pub(crate) async fn ask<F: Future<Output = Asked>>(
        &self,
        mut call: Call,
        work: &Work,
        ask: impl Fn(Call) -> F,
    ) -> Result<Answer, Fault> {
        let mut state = None;
        if call.review.rules().managed_fields == ManagedFields::Auto {
            // Trimming by default is safe only because any doubt can be put to the webhook.
            state = Some(if self.resend { self.routes.state(&call) } else { State::Kept });
            if state != Some(State::Trimmed) {
                call = with_managed_fields(call, work).await?;
            }
        }

        let mut first = ask(call.clone()).await;
        if let (Some(State::Whole), Ok(Ok(answer))) = (state, &mut first) {
            self.watch_for_patch(&call, &mut answer.rewritten);
        }
        let is_on_trial = state == Some(State::Trimmed) && call.view == View::Trimmed;
        let (doubt, first) = match first {
            Ok(Err(reason)) => (Doubt::Patch(reason), None),
            Ok(Ok(answer)) => match Doubt::about(&answer) {
                Some(doubt) if is_on_trial => (doubt, Some(Box::new(answer))),
                _ => return Ok(answer),
            },
            Err(fault) if is_on_trial && fault.is_broken_connection() => {
                (Doubt::BrokenConnection, None)
            }
            Err(fault) => return Err(fault),
        };
        if !self.resend {
            return Err(Fault::NeedsResend(doubt.reason()));
        }

        let mut trial =
            Trial { routes: &self.routes, call: &call, doubt, is_on_trial, whole: None };
        // Boxed, since most requests never get here.
        let second = Box::pin(ask(call.with(View::Original, Purpose::Resend(doubt.reason()))));
        let second = match (doubt, first) {
            // Under `failurePolicy: Ignore`, no answer would admit what the webhook has denied.
            (Doubt::Denied, Some(denial)) => {
                match timeout_at(call.deadline - LAST_MOMENT, second).await {
                    Ok(Ok(second)) if !second.as_ref().is_ok_and(is_passing_error) => second,
                    _ => return Ok(*denial),
                }
            }
            _ => second.await?,
        };
        let answer = second.or(Err(Fault::Internal))?;
        trial.whole = Some(answer.rewritten.allowed);
        Ok(answer)
    }

    /// Only a mutator can send a patch with an op. Any other reply goes out as it came.
    fn watch_for_patch(&self, call: &Call, rewritten: &mut Rewritten) {
        if rewritten.received.is_some_and(|patch| patch.ops > 0) {
            self.routes.change(call, State::Trimmed, "patch");
        } else {
            rewritten.body = None;
            rewritten.sent = rewritten.received;
        }
    }
}

/// The resend itself may have caused such an error.
fn is_passing_error(answer: &Answer) -> bool {
    matches!(answer.reply.response.status().as_u16(), 429 | 500..)
}

/// An answer this long before our deadline still reaches the API server before its own.
const LAST_MOMENT: Duration = Duration::from_millis(200);

/// A resend, which tells whether trimming mattered. It is judged when it is dropped, since one that
/// runs out of time must stop trimming too, or every such write would.
struct Trial<'a> {
    routes: &'a RouteStates,
    call: &'a Call,
    doubt: Doubt,
    /// Whether `auto` chose to trim.
    is_on_trial: bool,
    /// Set once a reply has come: whether it allows, if it has a verdict.
    whole: Option<Option<bool>>,
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        let state = match (self.doubt, self.whole) {
            _ if !self.is_on_trial => return,
            (Doubt::Patch(reason), _) if reason.touches_hidden() => State::Kept,
            (Doubt::Denied, Some(Some(true))) => State::Kept,
            // It may have been a passing fault.
            (Doubt::Error | Doubt::BrokenConnection, Some(Some(_))) | (_, None) => State::paused(),
            _ => return,
        };
        self.routes.change(self.call, state, self.doubt.reason());
    }
}

/// Why the answer to a trimmed review may not be the answer to the whole one.
#[derive(Clone, Copy)]
enum Doubt {
    Patch(ResendReason),
    Denied,
    /// An HTTP error, or a reply that the API server would refuse.
    Error,
    BrokenConnection,
}

impl Doubt {
    /// What a webhook does when it needs what was hidden.
    fn about(answer: &Answer) -> Option<Self> {
        if answer.reply.view != View::Trimmed {
            return None;
        }
        match (&answer.reply.text, answer.rewritten.allowed) {
            (ReplyText::Read(_), Some(true)) => None,
            (ReplyText::Read(_), Some(false)) => Some(Self::Denied),
            _ => Some(Self::Error),
        }
    }

    /// The value of the `reason` label.
    fn reason(self) -> &'static str {
        match self {
            Self::Patch(reason) => reason.reason(),
            Self::Denied => "denied",
            Self::Error => "http_error",
            Self::BrokenConnection => "broken_connection",
        }
    }
}

/// The call with all of managedFields shown. What the user's own rules hide stays hidden.
async fn with_managed_fields(call: Call, work: &Work) -> Result<Call, Fault> {
    if !call.review.rules().names_paths() {
        return Ok(Call { view: View::Whole, ..call });
    }
    let review = call.review.clone();
    let review = work.run(call.work_with(0), move || review.with_managed_fields()).await?;
    Ok(Call { view: review.first_view(), review: Arc::new(review), ..call })
}
