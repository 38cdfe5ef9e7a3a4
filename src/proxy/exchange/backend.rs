//! What answers reviews: a webhook, or logic in this process.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;

use super::reply::Reply;
use super::{Fault, Proxy};
use crate::api::{Request, Response, answer};
use crate::engine::Error;
use crate::engine::review::{Review, View};
use crate::proxy::upstream::Upstream;
use crate::proxy::wire::{Claim, Payload};

pub(crate) enum Backend {
    /// It also gets everything that is not a review.
    Webhook(Box<Upstream>),
    Logic(Arc<dyn Logic>),
}

/// Mutators, or a function. Their answers are rewritten as a webhook's are.
pub(crate) trait Logic: Send + Sync {
    /// Whether anything answers at this URL path. If not, the client gets 404.
    fn serves(&self, path: &str) -> bool;

    /// The whole AdmissionReview to answer with. In doubt it is called again, with the original.
    fn answer<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Bytes, Fault>>;

    /// The server that it calls, if any. Readiness follows it, and its TLS files are reloaded.
    fn upstream(&self) -> Option<&Upstream> {
        None
    }
}

/// One question to a [`Logic`].
pub(crate) struct Call<'a> {
    /// The request as it came, less the hop-by-hop headers.
    pub(crate) head: &'a Parts,
    pub(crate) review: &'a Arc<Review>,
    pub(crate) view: View,
    pub(crate) proxy: &'a Proxy,
}

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

impl Call<'_> {
    pub(super) async fn request(&self) -> Result<Request, Fault> {
        let (review, view) = (self.review.clone(), self.view);
        let heavy = review.hidden_fields() > MANY_HIDDEN;
        let (request, _) = self.proxy.compute(heavy, move || Request::read(&review, view)).await?;
        request.map_err(Fault::UnusableReview)
    }

    /// The inner error is why no patch can be made of the response.
    pub(super) async fn reply(&self, response: Response) -> Result<Result<Bytes, Error>, Fault> {
        let (review, view) = (self.review.clone(), self.view);
        let heavy = review.trimmed_len() > HEAVY_OBJECT;
        Ok(self.proxy.compute(heavy, move || answer(&review, view, response)).await?.0)
    }
}

/// An object of this size, with all of it edited, takes a few milliseconds to diff.
const HEAVY_OBJECT: usize = 256 << 10;
/// So does opening the parents of this many hidden fields.
const MANY_HIDDEN: usize = 2000;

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
                    View::Trimmed => self.body_of(review.trimmed()),
                    View::Original => Payload::from(review.original().clone()),
                };
                Reply::receive(upstream.send(head, body).await?, self).await
            }
            Backend::Logic(logic) => {
                logic.answer(Call { head, review, view, proxy: self }).await.map(Reply::from)
            }
        }
    }

    /// Many short pieces are cheaper to copy together than to write, if the budget has room.
    pub(super) fn body_of(&self, pieces: Vec<Bytes>) -> Payload {
        const FEW: usize = 8;
        const SHORT: usize = 16 << 10;
        let length = pieces.iter().map(Bytes::len).sum::<usize>();
        if pieces.len() > FEW
            && length / pieces.len() < SHORT
            && let Some(mut joined) = self.budget.buffer(length, Claim::Review)
            && pieces.iter().all(|piece| joined.append(piece, length).is_ok())
        {
            return joined.freeze().into();
        }
        pieces.into_iter().collect()
    }
}
