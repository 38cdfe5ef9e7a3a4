//! What answers reviews: a webhook, a function, or mutators in this process.

#[cfg(feature = "cli")]
mod function;
mod mutators;
mod reply;
#[cfg(feature = "cli")]
mod webhook;

use std::sync::Arc;

use http::request::Parts;
use tokio::time::Instant;

pub(crate) use self::mutators::{Fallback, Mutators};
pub(crate) use self::reply::{Reply, ReplyText};
use super::fault::Fault;
use super::resources::{HEAVY_OBJECT, MANY_HIDDEN, Resources};
#[cfg(feature = "cli")]
use super::upstream::{Retry, Upstream};
use crate::engine::Error;
use crate::engine::review::{AdmissionRequest, Attempt, Decision, Review, View};

pub(crate) enum Backend {
    /// It also gets everything that is not a review.
    #[cfg(feature = "cli")]
    Webhook(Box<Upstream>),
    /// It is sent an object, and answers with the mutated one.
    #[cfg(feature = "cli")]
    Function(Box<Upstream>),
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
        let call = Call {
            head,
            review,
            view,
            #[cfg(feature = "cli")]
            retry: self.retry(),
            resources: &self.resources,
        };
        match &self.backend {
            #[cfg(feature = "cli")]
            Backend::Webhook(upstream) => webhook::ask(upstream, call).await.map(Attempt::Done),
            // Boxed, so that a webhook's requests do not pay for the size of these futures.
            #[cfg(feature = "cli")]
            Backend::Function(upstream) => Box::pin(function::ask(upstream, call)).await,
            Backend::Mutators(mutators) => Box::pin(mutators.ask(call, deadline)).await,
        }
    }

    /// Sends a webhook a review that has not been read.
    #[cfg(feature = "cli")]
    pub(crate) async fn forward(&self, head: &Parts, review: bytes::Bytes) -> Result<Reply, Fault> {
        let Backend::Webhook(upstream) = &self.backend else { return Err(Fault::NotFound) };
        let response = upstream.send(head, review.into(), self.retry()).await?;
        webhook::receive(response, &self.resources).await
    }

    #[cfg(feature = "cli")]
    fn retry(&self) -> Retry {
        if self.resend { Retry::Once } else { Retry::Never }
    }
}

impl Backend {
    /// Whether a request can stream through to it unread.
    pub(crate) fn takes_any_request(&self) -> bool {
        match self {
            #[cfg(feature = "cli")]
            Self::Webhook(_) => true,
            _ => false,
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
            #[cfg(feature = "cli")]
            _ => None,
        }
    }

    /// The server that it calls, if any. Readiness follows it, and its TLS files are reloaded.
    #[cfg(feature = "cli")]
    pub(crate) fn upstream(&self) -> Option<&Upstream> {
        match self {
            Self::Webhook(upstream) | Self::Function(upstream) => Some(upstream),
            Self::Mutators(_) => None,
        }
    }

    /// The part of the memory budget to keep free for replies.
    pub(crate) fn room_for_replies(&self, budget: usize) -> usize {
        match self {
            // It answers with the whole object, where the others send a patch.
            #[cfg(feature = "cli")]
            Self::Function(_) => budget / 2,
            _ => budget / 8,
        }
    }
}

/// One view of one review, on its way to a backend.
struct Call<'a> {
    head: &'a Parts,
    review: &'a Arc<Review>,
    view: View,
    #[cfg(feature = "cli")]
    retry: Retry,
    resources: &'a Resources,
}

impl Call<'_> {
    async fn request(&self) -> Result<AdmissionRequest, Fault> {
        let (review, view) = (self.review.clone(), self.view);
        let heavy = review.hidden_fields() > MANY_HIDDEN;
        let read = move || AdmissionRequest::read(&review, view);
        self.resources.compute(heavy, read).await?.0.map_err(Fault::UnusableReview)
    }

    /// `blame` gets the reason if no patch can be made of the decision.
    async fn reply(
        &self,
        decision: Decision,
        blame: fn(Error) -> Fault,
    ) -> Result<Attempt<Reply>, Fault> {
        let (review, view) = (self.review.clone(), self.view);
        let heavy = review.trimmed_len() > HEAVY_OBJECT;
        let (reply, _) =
            self.resources.compute(heavy, move || decision.into_reply(&review, view)).await?;
        Ok(reply.map_err(blame)?.map(Reply::from))
    }
}
