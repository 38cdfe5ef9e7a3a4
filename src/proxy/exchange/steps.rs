//! The steps that the policies wrap: wait for a turn, ask the backend, and rewrite its reply.

use std::sync::Arc;
use std::time::Instant;

use memchr::memmem;
use tokio::time::timeout_at;

use super::{Exchange, inbound};
use crate::engine::review::{Facts, Rewritten};
use crate::proxy::backend::{Call, Purpose, Reply, ReplyText};
use crate::proxy::fault::Fault;
use crate::proxy::queue::Place;
use crate::proxy::view::{Answer, Asked};

impl Exchange {
    pub(super) async fn ask_backend(&self, call: Call) -> Result<Reply, Fault> {
        if let Purpose::Resend(reason) = call.purpose {
            self.meter.resending(reason);
        }
        let place = self.wait_for_turn(call.review.facts()).await?;
        let (waited, _upstream) = (call.arrived().elapsed(), self.meter.upstream());
        let reply = self.proxy.callee.ask(call, place).await?;
        Ok(Reply { waited, ..reply })
    }

    /// The review's place among the calls in flight. `None` if there is no queue.
    pub(super) async fn wait_for_turn(&self, facts: &Facts) -> Result<Option<&Arc<Place>>, Fault> {
        let Some(queue) = &self.proxy.callee.queue else { return Ok(None) };
        let enter = async || {
            let slow_handshake = self.proxy.callee.slow_handshake();
            let ticket =
                queue.ticket(&self.head, facts, self.deadline, self.timeout, slow_handshake);
            let mut waiting = self.meter.waiting();
            let last_moment = self.deadline - inbound::TIME_TO_ANSWER;
            let place = timeout_at(last_moment, queue.enter(ticket)).await;
            waiting.given_up = place.is_err().then_some("deadline");
            place.or(Err(Fault::NoTurn))
        };
        self.place.get_or_try_init(enter).await.map(Some)
    }

    /// Turns the reply into one to the whole review, or finds that it cannot be.
    pub(super) async fn rewrite(&self, call: &Call, reply: Reply) -> Asked {
        let (review, view) = (call.review.clone(), reply.view);
        self.meter.shown(call, view);
        let rewritten = match reply.text.clone() {
            ReplyText::Read(text) => {
                // Without a patch the object is not opened, however large it is.
                let has_patch = memmem::find(&text, b"patch").is_some();
                let bytes = if has_patch { call.work_with(text.len()) } else { text.len() };
                let rewrite = move || {
                    let start = Instant::now();
                    (review.rewrite(&text, view), start.elapsed())
                };
                let (rewritten, took) =
                    self.proxy.callee.resources.work.run(bytes, rewrite).await?;
                self.meter.rewrote(took);
                rewritten
            }
            ReplyText::Unusable(reason) => review.settle(Err(reason), view),
            ReplyText::HttpError => Ok(Rewritten::default()),
        };
        Ok(rewritten.map(|rewritten| Answer { reply, rewritten }))
    }
}
