//! An existing webhook, which is sent the review and answers with one.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, Response};

use super::Call;
use super::reply::{Reply, ReplyText};
use crate::engine::review::{Part, ResendReason, View};
use crate::proxy::fault::{Fault, relayed};
use crate::proxy::resources::{HEAVY_REPLY, Resources};
use crate::proxy::upstream::Upstream;
use crate::proxy::wire::{Budget, Buffer, BufferError, Claim, Payload, SMALL_BODY};

pub(super) async fn ask(webhook: &Upstream, call: Call<'_>) -> Result<Reply, Fault> {
    let body = body_of(&call, Part::Review)?;
    receive(webhook.send(call.head, body, call.retry).await?, call.resources).await
}

/// Reads the reply's body if the API server would.
pub(super) async fn receive(
    response: Response<Payload>,
    resources: &Resources,
) -> Result<Reply, Fault> {
    let mut response = relayed(response)?;
    if !(200..=206).contains(&response.status().as_u16()) {
        // An error that breaks off can then still be told as a 502.
        response.body_mut().peek(SMALL_BODY).await.map_err(Fault::BrokenReply)?;
        return Ok(Reply { response, text: ReplyText::HttpError });
    }
    let text = match read_body(&mut response, resources).await {
        Ok(text) => ReplyText::Read(text),
        Err(BufferError::TooLarge) => ReplyText::Unread(ResendReason::ReplyTooLarge),
        Err(BufferError::NoBudget) => ReplyText::Unread(ResendReason::MemoryBudget),
        Err(BufferError::Broken(error)) if error.is::<BadGzip>() => {
            ReplyText::Unread(ResendReason::Unreadable)
        }
        Err(BufferError::Broken(error)) => return Err(Fault::BrokenReply(error)),
    };
    Ok(Reply { response, text })
}

/// A part of the review, in the call's view.
pub(super) fn body_of(call: &Call<'_>, part: Part) -> Result<Payload, Fault> {
    const FEW: usize = 8;
    const SHORT: usize = 16 << 10;
    /// A list of more pieces is too large to leave out of the budget.
    const MANY: usize = 1024;

    let Call { review, resources, .. } = call;
    let text = review.original();
    if call.view == View::Original {
        return Ok(text.slice(review.place(part)).into());
    }
    let pieces = || review.pieces(part);
    let (count, length) =
        pieces().fold((0, 0), |(count, length), piece| (count + 1, length + piece.len()));
    // Many short pieces are cheaper to copy together than to write, if the budget has room.
    if (count > MANY || count > FEW && length / count < SHORT)
        && let Some(mut joined) = Buffer::with_room(&resources.budget, length, Claim::Review)
        && pieces().all(|piece| joined.append(&text[piece], length).is_ok())
    {
        return Ok(joined.freeze().into());
    }
    if count > MANY {
        return Err(Fault::NoRoomToTrim);
    }
    Ok(pieces().map(|piece| text.slice(piece)).collect())
}

/// Holds a reply's body and undoes its gzip. Unless it broke off, the reply can still be relayed.
async fn read_body(
    response: &mut Response<Payload>,
    resources: &Resources,
) -> Result<Bytes, BufferError> {
    let body =
        response.body_mut().hold(&resources.budget, Claim::Reply, resources.max_body).await?;
    unpack(response.headers(), body, resources).await
}

pub(super) async fn unpack(
    headers: &HeaderMap,
    body: Bytes,
    resources: &Resources,
) -> Result<Bytes, BufferError> {
    let encoding = headers.get(CONTENT_ENCODING);
    let gzipped = encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip"));
    let (budget, limit) = (&resources.budget, resources.max_body);
    if !gzipped {
        return Ok(body);
    }
    // It can grow a thousandfold, so only unpacking shows whether it is heavy work.
    if body.len() <= HEAVY_REPLY
        && let Ok(text) = gunzip(&body, budget, limit.min(HEAVY_REPLY))
    {
        return Ok(text);
    }
    let budget = budget.clone();
    let unpacked = resources.compute(true, move || gunzip(&body, &budget, limit)).await;
    let unpacked = unpacked.map_err(|fault| BufferError::Broken(fault.into()))?;
    unpacked.result.unwrap_or(Err(BufferError::NoBudget))
}

#[derive(Debug, thiserror::Error)]
#[error("its gzip is damaged")]
struct BadGzip(#[source] std::io::Error);

fn gunzip(packed: &[u8], budget: &Arc<Budget>, limit: usize) -> Result<Bytes, BufferError> {
    let mut text = Buffer::new(budget, 0, Claim::Reply);
    let mut decoder = MultiGzDecoder::new(packed);
    let mut chunk = [0; 16 << 10];
    loop {
        match decoder
            .read(&mut chunk)
            .map_err(|error| BufferError::Broken(BadGzip(error).into()))?
        {
            0 => return Ok(text.freeze()),
            length => text.append(&chunk[..length], limit)?,
        }
    }
}
