//! Being a plain proxy.

use http::{Response, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::inbound::WantedUpgrade;
use super::{Answer, Exchange, Passed};
use crate::proxy::fault::{Fault, relayed};
use crate::proxy::telemetry::Outcome;
use crate::proxy::upstream::{Retry, Upstream};
use crate::proxy::wire::{Payload, SMALL_BODY, headers};

impl Exchange {
    /// Streams a request to the webhook and its reply back, untouched.
    pub(super) async fn relay(
        &mut self,
        webhook: &Upstream,
        mut body: Payload,
        why: Passed,
    ) -> Answer {
        self.proxy.metrics.passthrough(why.reason()).increment(1);

        // A body that has arrived whole can use a pooled connection.
        if body.length().is_some_and(|length| length <= SMALL_BODY) {
            body.peek(SMALL_BODY).await.map_err(Fault::BrokenRequest)?;
        }
        let wanted = self.head.extensions.remove::<WantedUpgrade>();
        let client = wanted.zip(self.head.extensions.remove::<OnUpgrade>());
        if let Some((WantedUpgrade(protocol), _)) = &client {
            headers::set_upgrade(&mut self.head.headers, protocol.clone());
        }

        let response = webhook.send(&self.head, body, Retry::Never).await?;
        let response = match client {
            Some((_, client)) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                tunnel(client, response)
            }
            _ => relayed(response)?,
        };
        self.meter.set_outcome(Outcome::Passthrough);
        Ok(match why {
            Passed::NotAReview | Passed::Malformed => response,
            Passed::NoBudget | Passed::TooLarge => response.map(|body| body.until(self.deadline)),
        })
    }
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
