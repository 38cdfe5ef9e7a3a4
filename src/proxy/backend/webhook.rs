//! An existing webhook, which is sent the review and answers with one.

use std::time::Duration;

use http::request::Parts;

use super::reply::{Reply, ReplyText};
use super::resources::{BadGzip, Resources};
use crate::engine::review::{ResendReason, View};
use crate::proxy::fault::{Fault, relayed};
use crate::proxy::upstream::Upstream;
use crate::proxy::wire::{NotHeld, Payload, SMALL_BODY};

/// Sends `body`, which is one view of a review, and reads the reply's body if the API server would.
pub(crate) async fn ask(
    webhook: &Upstream,
    resources: &Resources,
    head: &Parts,
    body: Payload,
    view: View,
) -> Result<Reply, Fault> {
    let mut response = relayed(webhook.send(head, body, resources.retry).await?)?;
    // https://github.com/kubernetes/client-go/blob/v0.34.3/rest/request.go, `transformResponse`
    if !(200..=206).contains(&response.status().as_u16()) {
        // An error that breaks off can then still be told as a 502.
        response.body_mut().peek(SMALL_BODY).await.map_err(Fault::BrokenReply)?;
        return Ok(Reply { response, ..Reply::new(ReplyText::HttpError, view) });
    }
    let text = match resources.hold(&mut response).await {
        Ok(text) => ReplyText::Read(text),
        Err(NotHeld::TooLarge) => ReplyText::Unusable(ResendReason::ReplyTooLarge),
        Err(NotHeld::NoRoom | NotHeld::Stalled) => ReplyText::Unusable(ResendReason::MemoryBudget),
        Err(NotHeld::Broken(error)) if error.is::<BadGzip>() => {
            ReplyText::Unusable(ResendReason::Unreadable)
        }
        Err(NotHeld::Broken(error)) => return Err(Fault::BrokenReply(error)),
    };
    Ok(Reply { response, text, view, waited: Duration::ZERO })
}
