//! Being a plain proxy.

use http::{Response, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;

use super::inbound::WantedUpgrade;
use super::{Answer, Backend, Exchange, Fault, Passed};
use crate::proxy::telemetry::Outcome;
use crate::proxy::upstream::Switched;
use crate::proxy::wire::{Payload, SMALL_BODY, headers};

impl Exchange<'_> {
    /// Streams a request to the webhook and its reply back, untouched.
    pub(super) async fn pass_through(&mut self, mut body: Payload, why: Passed) -> Answer {
        let Backend::Webhook(upstream) = &self.proxy.backend else {
            return Err(if why == Passed::NoBudget { Fault::NoBudget } else { Fault::NotAReview });
        };
        self.proxy.metrics.passthrough(why.reason()).increment(1);

        // A body that has arrived whole can use a pooled connection, since it can be sent twice.
        if body.length().is_some_and(|length| length <= SMALL_BODY) {
            body.peek(SMALL_BODY).await.map_err(Fault::BrokenRequest)?;
        }
        let wanted = self.head.extensions.remove::<WantedUpgrade>();
        let client = wanted.zip(self.head.extensions.remove::<OnUpgrade>());
        if let Some((WantedUpgrade(protocol), _)) = &client {
            headers::set_upgrade(&mut self.head.headers, protocol.clone());
        }

        let response = upstream.send(&self.head, body).await?;
        let response = match client {
            Some((_, client)) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                tunnel(client, response)
            }
            _ => relayed(response)?,
        };
        self.meter.outcome = Outcome::Passthrough;
        Ok(match why {
            Passed::NotAReview | Passed::Malformed => response,
            Passed::NoBudget | Passed::TooLarge => response.map(|body| body.until(self.deadline)),
        })
    }
}

/// An upstream's reply, without what belongs to the upstream's connection.
pub(super) fn relayed(mut response: Response<Payload>) -> Answer {
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        return Err(Fault::UnaskedUpgrade);
    }
    headers::remove_hop_by_hop(response.headers_mut());
    Ok(response)
}

impl Passed {
    fn reason(self) -> &'static str {
        match self {
            Self::NotAReview => "not_a_review",
            Self::Malformed => "malformed",
            Self::NoBudget => "memory_budget",
            Self::TooLarge => "too_large",
        }
    }
}

fn tunnel(client: OnUpgrade, mut response: Response<Payload>) -> Response<Payload> {
    let upstream = response.extensions_mut().remove().and_then(Switched::take);
    // Either side's error ends the tunnel, which is all that the other could be told.
    tokio::spawn(async move {
        let (early_bytes, mut upstream) = upstream?;
        let mut client = TokioIo::new(client.await.ok()?);
        client.write_all(&early_bytes).await.and(client.flush().await).ok()?;
        tokio::io::copy_bidirectional(&mut client, &mut upstream).await.ok()
    });
    response
}
