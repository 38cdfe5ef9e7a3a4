//! What answers reviews: a webhook, a function, or mutators in this process.

mod call;
mod function;
mod mutators;
mod reply;
mod resources;
pub(crate) mod webhook;

use std::sync::Arc;

use tokio::time::Instant;

pub(crate) use self::call::{Call, Purpose};
pub(crate) use self::function::{Function, FunctionInput};
pub(crate) use self::mutators::{Fallback, Mutators};
pub(crate) use self::reply::{Reply, ReplyText};
pub(crate) use self::resources::Resources;
use super::fault::Fault;
use super::queue::{Place, Queue};
use super::upstream::Upstream;
use super::wire::Withdrawal;
use crate::engine::review::Part;

pub(crate) enum Backend {
    /// It also gets everything that is not a review.
    Webhook(Box<Upstream>),
    /// It is sent an object, and answers with the mutated one.
    Function(Box<Function>),
    Mutators(Mutators),
}

/// A backend, with what it takes to call it.
pub(crate) struct Callee {
    pub(crate) backend: Backend,
    pub(crate) resources: Resources,
    pub(crate) queue: Option<Arc<Queue>>,
}

impl Callee {
    /// Shows the backend one view of a review. `place` is the call's in the queue, if there is one.
    pub(crate) async fn ask(
        self: &Arc<Self>,
        call: Call,
        place: Option<&Arc<Place>>,
    ) -> Result<Reply, Fault> {
        match place {
            Some(place) => {
                let is_answer = |reply: &Reply| !matches!(reply.text, ReplyText::HttpError);
                place.run(|withdrawal| self.clone().send(call, withdrawal), is_answer).await
            }
            None => Box::pin(self.clone().send(call, Withdrawal::default())).await,
        }
    }

    /// As [`Callee::ask`], for a call of our own, which waits until no real one does.
    pub(crate) async fn ask_when_idle(self: &Arc<Self>, call: Call) -> Result<Reply, Fault> {
        let Some(queue) = &self.queue else { return self.ask(call, None).await };
        let mut ticket = queue.ticket(
            &call.head,
            call.review.facts(),
            call.deadline,
            call.timeout,
            self.slow_handshake(),
        );
        ticket.yields = true;
        self.ask(call, Some(&queue.enter(ticket).await)).await
    }

    /// When the backend was slow to take its latest connection, if it was.
    pub(crate) fn slow_handshake(&self) -> Option<Instant> {
        self.backend.upstream()?.slow_handshake()
    }

    async fn send(self: Arc<Self>, call: Call, withdrawal: Withdrawal) -> Result<Reply, Fault> {
        let resources = &self.resources;
        match &self.backend {
            Backend::Webhook(upstream) => {
                let body = resources.body(&call, Part::Review)?.unless(withdrawal);
                webhook::ask(upstream, resources, &call.head, body, call.view).await
            }
            // Boxed, so that a webhook's requests do not pay for the size of these futures.
            Backend::Function(function) => {
                Box::pin(function.ask(resources, &call, withdrawal)).await
            }
            Backend::Mutators(mutators) => Box::pin(mutators.ask(resources, &call)).await,
        }
    }
}

impl Backend {
    /// Only a webhook can be sent a request that streams through unread.
    pub(crate) fn webhook(&self) -> Option<&Upstream> {
        match self {
            Self::Webhook(upstream) => Some(upstream),
            Self::Function(_) | Self::Mutators(_) => None,
        }
    }

    /// Whether anything answers at this URL path. If not, the client gets 404.
    pub(crate) fn serves(&self, path: &str) -> bool {
        !matches!(self, Self::Mutators(mutators) if !mutators.serves(path))
    }

    /// The author's own service, if that is what answers at this URL path.
    pub(crate) fn fallback(&self, path: &str) -> Option<&Fallback> {
        match self {
            Self::Mutators(mutators) => mutators.fallback_at(path),
            _ => None,
        }
    }

    /// The server that it calls, if any. Readiness follows it, and its TLS files are reloaded.
    pub(crate) fn upstream(&self) -> Option<&Upstream> {
        match self {
            Self::Webhook(upstream) => Some(upstream),
            Self::Function(function) => Some(&function.upstream),
            Self::Mutators(_) => None,
        }
    }
}
