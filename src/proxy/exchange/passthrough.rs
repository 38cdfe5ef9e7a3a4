//! Being a plain proxy.

use std::sync::Arc;

use http::request::Parts;
use http::{Response, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::inbound::WantedUpgrade;
use super::{Exchange, Passed};
use crate::engine::review::{Facts, announces_review};
use crate::proxy::backend::Callee;
use crate::proxy::fault::{Fault, relayed};
use crate::proxy::telemetry::Outcome;
use crate::proxy::upstream::Retry;
use crate::proxy::wire::{Payload, SMALL_BODY, headers};

/// A review names its namespace and its caller within this many bytes.
const INTRODUCTION: usize = 4 << 10;

impl Exchange {
    /// Streams a request to the webhook and its reply back, untouched.
    pub(super) async fn pass_through(
        &self,
        mut body: Payload,
        why: Passed,
    ) -> Result<Response<Payload>, Fault> {
        if self.proxy.callee.backend.webhook().is_none() {
            return Err(match why {
                Passed::NoRoom => Fault::NoRoom,
                Passed::Stalled => Fault::BrokenRequest("it stalled".into()),
                Passed::NotAReview | Passed::Malformed | Passed::TooLarge => Fault::NotAReview,
            });
        }
        self.proxy.metrics.passthrough(why.reason()).increment(1);

        let response = if matches!(why, Passed::NotAReview | Passed::Malformed) {
            self.clone().send_untouched(body).await?
        } else {
            let start = body.peek(INTRODUCTION).await.map_err(Fault::BrokenRequest)?;
            let (mut place, mut retry) = (None, Retry::Never);
            if announces_review(&start) {
                place = self.wait_for_turn(&Facts::from_start(&start)).await?;
                retry = self.proxy.callee.resources.retry;
            }
            let send = |body| send(self.proxy.callee.clone(), self.head.clone(), body, retry);
            let is_answer = |response: &Response<Payload>| response.status().is_success();
            let response = match place {
                Some(place) => {
                    place.run(|withdrawal| send(body.unless(withdrawal)), is_answer).await?
                }
                None => send(body).await?,
            };
            relayed(response)?.map(|body| body.until(self.deadline))
        };
        self.meter.set_outcome(Outcome::Passthrough);
        Ok(response)
    }

    /// What is not a review may also ask to switch protocols.
    async fn send_untouched(mut self, body: Payload) -> Result<Response<Payload>, Fault> {
        let head = Arc::make_mut(&mut self.head);
        let wanted = head.extensions.remove::<WantedUpgrade>();
        let client = head.extensions.remove::<OnUpgrade>();
        if let (Some(WantedUpgrade(protocol)), Some(client)) = (wanted, client) {
            headers::set_upgrade(&mut head.headers, protocol);
            let response = send(self.proxy.callee.clone(), self.head, body, Retry::Never).await?;
            if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                return Ok(tunnel(client, response));
            }
            return relayed(response);
        }
        relayed(send(self.proxy.callee.clone(), self.head, body, Retry::Never).await?)
    }
}

async fn send(
    callee: Arc<Callee>,
    head: Arc<Parts>,
    mut body: Payload,
    retry: Retry,
) -> Result<Response<Payload>, Fault> {
    // A body that has arrived whole can use a pooled connection.
    if body.length().is_some_and(|length| length <= SMALL_BODY) {
        body.peek(SMALL_BODY).await.map_err(Fault::BrokenRequest)?;
    }
    let webhook = callee.backend.webhook().ok_or(Fault::NotAReview)?;
    Ok(webhook.send(&head, body, retry).await?)
}

fn tunnel(client: OnUpgrade, mut response: Response<Payload>) -> Response<Payload> {
    let upstream = hyper::upgrade::on(&mut response);
    // Either side's error ends the tunnel, which is all that the other could be told.
    tokio::spawn(async move {
        let (client, upstream) = tokio::try_join!(client, upstream).ok()?;
        let [client, upstream] = &mut [client, upstream].map(TokioIo::new);
        tokio::io::copy_bidirectional(client, upstream).await.ok()
    });
    response
}
