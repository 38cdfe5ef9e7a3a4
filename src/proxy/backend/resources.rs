//! What every backend does with a review and its answer, within the memory and threads of the server.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::Response;
use http::header::CONTENT_ENCODING;

use super::call::Call;
use super::reply::{Reply, ReplyText};
use crate::engine::review::{AdmissionRequest, Decision, Part, Review, View};
use crate::engine::{Error, ErrorKind};
use crate::proxy::fault::Fault;
use crate::proxy::upstream::Retry;
use crate::proxy::wire::{Budget, Buffer, Claim, NotHeld, Payload, SMALL_BODY, Share};
use crate::proxy::work::Work;

pub(crate) struct Resources {
    pub(crate) budget: Arc<Budget>,
    pub(crate) work: Work,
    /// Whether a review whose connection closes unanswered may be sent again.
    pub(crate) retry: Retry,
}

#[derive(Debug, thiserror::Error)]
#[error("its gzip is damaged")]
pub(super) struct BadGzip(#[source] std::io::Error);

impl Resources {
    /// A part of the review, in the call's view.
    pub(super) fn body(&self, call: &Call, part: Part) -> Result<Payload, Fault> {
        /// More pieces are cheaper to copy together than to write.
        const FEW: usize = 32;

        let review = &call.review;
        let text = review.original();
        if call.view != View::Trimmed {
            return Ok(text.slice(review.place(part)).into());
        }
        if review.hidden_fields() <= FEW || !review.rules().names_paths() {
            return Ok(review.pieces(part).map(|piece| text.slice(piece)).collect());
        }
        // Rules that name paths have the review pay for a copy at the door.
        let length = review.pieces(part).map(|piece| piece.len()).sum();
        let pieces = review.pieces(part).map(|piece| &text[piece]);
        let joined = Buffer::join(&self.budget, pieces, length, Share::default());
        Ok(joined.ok_or(Fault::NoRoom)?.into())
    }

    /// Opens only the top level of the objects.
    pub(super) async fn request(&self, call: &Call) -> Result<AdmissionRequest, Fault> {
        let (review, view) = (call.review.clone(), call.view);
        let read = move || AdmissionRequest::read(&review, view);
        self.work.run(call.review.index_bytes(), read).await?.map_err(Fault::UnusableReview)
    }

    /// Holds a reply's body and undoes its gzip. Unless it broke off, it can still be relayed.
    pub(super) async fn hold(&self, response: &mut Response<Payload>) -> Result<Bytes, NotHeld> {
        let body = response.body_mut().hold(&self.budget, Claim::Reply).await?;
        let encoding = response.headers().get(CONTENT_ENCODING);
        if !encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip")) {
            return Ok(body);
        }
        // It can grow a thousandfold, so only unpacking shows whether it is heavy work.
        let small = SMALL_BODY.min(self.budget.max_body);
        if let Ok(buffer) = Buffer::reserve(&self.budget, Some(small), Claim::Reply).await
            && let Ok(text) = gunzip(&body, buffer)
        {
            return Ok(text);
        }
        let buffer = Buffer::reserve(&self.budget, None, Claim::Reply).await?;
        let unpacked = self.work.run_in_pool(move || gunzip(&body, buffer)).await;
        unpacked.map_err(|fault| NotHeld::Broken(fault.into()))?
    }

    /// The reply that a webhook would send for a function's or a mutator's decision.
    ///
    /// `decide` opens an answer of `length` bytes. `blame` gets the reason if no patch can be made.
    pub(super) async fn reply(
        &self,
        call: &Call,
        length: usize,
        decide: impl FnOnce(&Review) -> Result<Decision, Fault> + Send + 'static,
        blame: fn(Error) -> Fault,
    ) -> Result<Reply, Fault> {
        let (review, view) = (call.review.clone(), call.view);
        let write = move || decide(&review)?.into_reply(&review, view).map_err(blame);
        let text = match self.work.run(call.work_with(length), write).await?? {
            Ok(text) => ReplyText::Read(text),
            Err(reason) if view == View::Trimmed => ReplyText::Unusable(reason),
            Err(reason) => return Err(blame(ErrorKind::Patch.error(reason))),
        };
        Ok(Reply::new(text, view))
    }
}

fn gunzip(packed: &[u8], mut text: Buffer) -> Result<Bytes, NotHeld> {
    let mut decoder = MultiGzDecoder::new(packed);
    let mut chunk = [0; 16 << 10];
    loop {
        match decoder.read(&mut chunk) {
            Ok(0) => return Ok(text.freeze()),
            Ok(length) => text.append(&chunk[..length])?,
            Err(error) => return Err(NotHeld::Broken(BadGzip(error).into())),
        }
    }
}
