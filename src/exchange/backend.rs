//! What answers reviews: a webhook, or logic in this process.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;

use super::reply::Reply;
use super::{Fault, Proxy};
use crate::review::{Review, View};
use crate::upstream::Upstream;
use crate::wire::{Budget, Payload};

pub(crate) enum Backend {
    /// It also gets everything that is not a review.
    Webhook(Box<Upstream>),
    #[allow(dead_code)]
    Logic(Arc<dyn Logic>),
}

/// Mutators, or a function. Their answers are rewritten as a webhook's are.
pub(crate) trait Logic: Send + Sync {
    /// Whether anything answers at this URL path. If not, the client gets 404.
    fn serves(&self, path: &str) -> bool;

    /// The whole AdmissionReview to answer with. In doubt it is called again, with the original.
    fn answer<'a>(
        &'a self,
        call: Call<'a>,
    ) -> Pin<Box<dyn Future<Output = Result<Bytes, Fault>> + Send + 'a>>;

    /// The server that it calls, if any. Readiness follows it, and its TLS files are reloaded.
    fn upstream(&self) -> Option<&Upstream> {
        None
    }
}

/// One question to a [`Logic`].
#[allow(dead_code)]
pub(crate) struct Call<'a> {
    /// The request as it came, less the hop-by-hop headers and the length.
    pub(crate) head: &'a Parts,
    pub(crate) review: &'a Arc<Review>,
    pub(crate) view: View,
    /// For holding a function's reply, of at most `max_body` bytes.
    pub(crate) budget: &'a Arc<Budget>,
    pub(crate) max_body: usize,
}

impl Backend {
    pub(super) fn upstream(&self) -> Option<&Upstream> {
        match self {
            Self::Webhook(upstream) => Some(upstream),
            Self::Logic(logic) => logic.upstream(),
        }
    }
}

impl Proxy {
    /// Shows the backend one view of a review.
    pub(super) async fn ask(
        &self,
        head: &Parts,
        review: &Arc<Review>,
        view: View,
    ) -> Result<Reply, Fault> {
        match &self.backend {
            Backend::Webhook(upstream) => {
                let body = match view {
                    View::Trimmed => Payload::from_iter(review.trimmed()),
                    View::Original => Payload::from(review.original().clone()),
                };
                Reply::receive(upstream.send(head, body).await?, self).await
            }
            Backend::Logic(logic) => {
                let call =
                    Call { head, review, view, budget: &self.budget, max_body: self.max_body };
                logic.answer(call).await.map(Reply::from)
            }
        }
    }
}
