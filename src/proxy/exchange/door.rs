//! Where a request becomes a review in memory, or is turned towards streaming through.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::Method;
use tokio::time::timeout_at;

use super::{Exchange, Passed, Stop, inbound};
use crate::engine::review::{NotAReview, Review, announces_review};
use crate::proxy::backend::{Backend, Call, Purpose};
use crate::proxy::fault::Fault;
use crate::proxy::wire::{Claim, Crowded, NotHeld, Payload};

/// A share of this many times its length covers a review, a trimmed copy and the list of its hidden
/// fields, or the trees that a mutator opens.
const COPIES: usize = 3;

impl Exchange {
    /// Takes the review's share of the budget, which is the only time that it asks for memory.
    pub(super) async fn take_memory(&self, body: &mut Payload) -> Result<Bytes, Stop> {
        let backend = &self.proxy.callee.backend;
        if !backend.serves(self.head.uri.path()) {
            return Err(Fault::NotFound.into());
        }
        if self.head.method != Method::POST {
            return Err(Stop::Pass(Passed::NotAReview));
        }

        let budget = &self.proxy.callee.resources.budget;
        let is_costly =
            matches!(backend, Backend::Mutators(_)) || self.proxy.rules.current().names_paths();
        let mut copies = if is_costly { COPIES } else { 1 };
        // This leaves most of the budget unused, for the thousands of connections that may follow.
        if self.head.extensions.get::<Crowded>().is_some() {
            copies += 2;
        }
        // Only a webhook's review has another way to go.
        let waits = backend.webhook().is_none();
        let mut last_moment = self.deadline;
        if waits {
            last_moment -= inbound::TIME_TO_ANSWER;
        }
        match timeout_at(last_moment, body.hold(budget, Claim::Review { copies, waits })).await {
            Ok(Ok(text)) => Ok(text),
            Err(_) if !waits => Err(Fault::Timeout.into()),
            Ok(Err(NotHeld::NoRoom)) | Err(_) => Err(Stop::Pass(Passed::NoRoom)),
            Ok(Err(NotHeld::Stalled)) => Err(Stop::Pass(Passed::Stalled)),
            Ok(Err(NotHeld::Broken(error))) => Err(Fault::BrokenRequest(error).into()),
            Ok(Err(NotHeld::TooLarge)) => {
                let start = body.peek(inbound::ANNOUNCEMENT).await.map_err(Fault::BrokenRequest)?;
                Err(match announces_review(&start) {
                    true if self.proxy.observe => Stop::Pass(Passed::TooLarge),
                    true => Fault::TooLarge(budget.max_body).into(),
                    false => Stop::Pass(Passed::NotAReview),
                })
            }
        }
    }

    /// Finds what the rules hide. The result is the call that would show the rest.
    pub(super) async fn read(&self, text: Bytes) -> Result<Call, Stop> {
        let (rules, head) = (self.proxy.rules.current(), self.head.clone());
        // Skipping a value is many times cheaper than following a rule's path into it.
        let bytes = if rules.names_paths() { text.len() } else { text.len() / 8 };
        let read = move || {
            let start = Instant::now();
            let review = Review::read(text, |facts| rules.choose(facts.at(head.uri.path())));
            (review, start.elapsed())
        };
        let (review, took) = self.proxy.callee.resources.work.run(bytes, read).await?;
        let mut review = match review {
            Ok(review) => review,
            Err(NotAReview::OtherKind) => return Err(Stop::Pass(Passed::NotAReview)),
            Err(NotAReview::Malformed) => return Err(Stop::Pass(Passed::Malformed)),
        };
        // The fields are so small that listing them takes more than the review's share.
        if review.is_too_costly_to_trim()
            || review.index_bytes() + review.trimmed_len() > (COPIES - 1) * review.original().len()
        {
            self.proxy.metrics.passthrough(Passed::NoRoom.reason()).increment(1);
            review = review.unhidden();
        }
        self.meter.read(&review, took);
        Ok(Call {
            head: self.head.clone(),
            view: review.first_view(),
            review: Arc::new(review),
            purpose: Purpose::First,
            deadline: self.deadline,
            timeout: self.timeout,
        })
    }
}
