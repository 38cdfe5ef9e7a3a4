//! What answers reviews: a webhook, a function, or mutators in this process.

mod call;
mod function;
mod mutators;
mod reply;
mod webhook;

use std::sync::Arc;

use http::request::Parts;
use tokio::time::Instant;

use self::call::Call;
pub(crate) use self::function::{Function, FunctionInput};
pub(crate) use self::mutators::{Fallback, Mutators};
pub(crate) use self::reply::{Reply, ReplyText};
use super::fault::Fault;
use super::resources::Resources;
use super::upstream::{Retry, Upstream};
use crate::engine::review::{Attempt, Review, View};

pub(crate) enum Backend {
    /// It also gets everything that is not a review.
    Webhook(Box<Upstream>),
    /// It is sent an object, and answers with the mutated one.
    Function(Box<Function>),
    Mutators(Mutators),
}

/// A backend, with what it takes to call it.
pub(crate) struct Caller {
    pub(crate) backend: Backend,
    pub(crate) resources: Resources,
    /// Whether one review may reach the backend twice.
    pub(crate) resend: bool,
}

impl Caller {
    /// Shows the backend one view of a review. `head` is the request's, less the hop-by-hop headers.
    ///
    /// A function or a mutator whose edit needs the hidden fields asks for a resend itself.
    pub(crate) async fn ask(
        &self,
        head: &Parts,
        review: &Arc<Review>,
        view: View,
        deadline: Instant,
    ) -> Result<Attempt<Reply>, Fault> {
        let call = Call { head, review, view, retry: self.retry(), resources: &self.resources };
        match &self.backend {
            Backend::Webhook(upstream) => webhook::ask(upstream, call).await.map(Attempt::Done),
            // Boxed, so that a webhook's requests do not pay for the size of these futures.
            Backend::Function(function) => Box::pin(function.ask(call)).await,
            Backend::Mutators(mutators) => Box::pin(mutators.ask(call, deadline)).await,
        }
    }

    /// Sends a webhook a review that has not been read.
    pub(crate) async fn forward(&self, head: &Parts, review: bytes::Bytes) -> Result<Reply, Fault> {
        let Backend::Webhook(upstream) = &self.backend else { return Err(Fault::NotFound) };
        let response = upstream.send(head, review.into(), self.retry()).await?;
        webhook::receive(response, &self.resources).await
    }

    fn retry(&self) -> Retry {
        if self.resend { Retry::Once } else { Retry::Never }
    }
}

impl Backend {
    /// Whether a request can stream through to it unread.
    pub(crate) fn takes_any_request(&self) -> bool {
        matches!(self, Self::Webhook(_))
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

    /// The part of the memory budget to keep free for replies.
    pub(crate) fn room_for_replies(&self, budget: usize) -> usize {
        match self {
            // It answers with the whole object, where the others send a patch.
            Self::Function(_) => budget / 2,
            _ => budget / 8,
        }
    }
}
