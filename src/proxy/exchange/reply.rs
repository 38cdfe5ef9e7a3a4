//! A backend's reply to a review.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};

use super::passthrough::relayed;
use super::{Fault, HEAVY_REPLY, Proxy};
use crate::engine::review::ResendReason;
use crate::proxy::wire::{Budget, BufferError, Claim, Payload, SMALL_BODY};

/// A reply that can still be relayed exactly as it came, and what it says.
pub(super) struct Reply {
    response: Response<Payload>,
    text: ReplyText,
}

/// The decoded body; none if the status is not a success; or why it could not be had.
pub(super) type ReplyText = Result<Option<Bytes>, &'static str>;

impl Reply {
    /// Reads the body if the API server would.
    pub(super) async fn receive(response: Response<Payload>, proxy: &Proxy) -> Result<Self, Fault> {
        let mut response = relayed(response)?;
        if !(200..=206).contains(&response.status().as_u16()) {
            // An error that breaks off can then still be told as a 502.
            response.body_mut().peek(SMALL_BODY).await.map_err(Fault::BrokenReply)?;
            return Ok(Self { response, text: Ok(None) });
        }
        let text = read_body(&mut response, proxy).await?;
        let text = text.map(Some).map_err(|error| match error {
            BufferError::TooLarge => "reply_too_large",
            BufferError::NoBudget => "memory_budget",
            BufferError::Broken(_) => ResendReason::Unreadable.reason(),
        });
        Ok(Self { response, text })
    }

    pub(super) fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub(super) fn text(&self) -> ReplyText {
        self.text.clone()
    }

    /// The reply as it came, or with `rewritten` for its body.
    pub(super) fn into_response(self, rewritten: Option<Bytes>) -> Response<Payload> {
        let mut response = self.response;
        if let Some(rewritten) = rewritten {
            response.headers_mut().remove(CONTENT_ENCODING);
            response.headers_mut().remove(CONTENT_LENGTH);
            *response.body_mut() = rewritten.into();
        }
        response
    }
}

impl From<Bytes> for Reply {
    fn from(review: Bytes) -> Self {
        let mut response = Response::new(review.clone().into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self { response, text: Ok(Some(review)) }
    }
}

/// Holds a reply's body and undoes its gzip. If that fails, the reply can still be relayed.
pub(super) async fn read_body(
    response: &mut Response<Payload>,
    proxy: &Proxy,
) -> Result<Result<Bytes, BufferError>, Fault> {
    let encoding = response.headers().get(CONTENT_ENCODING);
    let gzipped = encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip"));
    match response.body_mut().hold(&proxy.budget, Claim::Reply, proxy.max_body).await {
        Ok(packed) if gzipped => unpack(packed, proxy).await,
        Err(BufferError::Broken(error)) => Err(Fault::BrokenReply(error)),
        held => Ok(held),
    }
}

/// It can grow a thousandfold, so only unpacking shows whether it is heavy work.
async fn unpack(packed: Bytes, proxy: &Proxy) -> Result<Result<Bytes, BufferError>, Fault> {
    let (budget, limit) = (proxy.budget.clone(), proxy.max_body);
    if packed.len() <= HEAVY_REPLY
        && let Ok(text) = gunzip(&packed, &budget, limit.min(HEAVY_REPLY))
    {
        return Ok(Ok(text));
    }
    Ok(proxy.compute(true, move || gunzip(&packed, &budget, limit)).await?.0)
}

fn gunzip(packed: &[u8], budget: &Arc<Budget>, limit: usize) -> Result<Bytes, BufferError> {
    let mut text = budget.buffer(0, Claim::Reply).ok_or(BufferError::NoBudget)?;
    let mut decoder = MultiGzDecoder::new(packed);
    let mut chunk = [0; 16 << 10];
    loop {
        match decoder.read(&mut chunk).map_err(|error| BufferError::Broken(error.into()))? {
            0 => return Ok(text.freeze()),
            length => text.append(&chunk[..length], limit)?,
        }
    }
}
