//! `--observe`: be a plain proxy, and work out afterwards what hooktrim would have done.

use bytes::Bytes;
use http::Response;
use tokio::sync::oneshot;

use super::{Exchange, Passed, Stop, inbound};
use crate::engine::review::{View, announces_review};
use crate::proxy::backend::{Call, Reply, ReplyText, webhook};
use crate::proxy::fault::Fault;
use crate::proxy::telemetry::Outcome;
use crate::proxy::wire::Payload;

impl Exchange {
    /// Relays a request, whose `body` is `text`, and its reply. The caller waits for nothing else.
    pub(super) async fn observe(
        &self,
        body: Payload,
        text: Bytes,
    ) -> Result<Response<Payload>, Fault> {
        // Reading it is left for later, unless only that can tell whether it is a review.
        if !announces_review(&text[..text.len().min(inbound::ANNOUNCEMENT)])
            && let Err(Stop::Pass(why)) = self.read(text.clone()).await
        {
            return self.pass_through(body, why).await;
        }
        let callee = &self.proxy.callee;
        let upstream = callee.backend.webhook().ok_or(Fault::NotFound)?;

        // Started first, so that a call that fails or is cancelled still gets its labels.
        let (replied, reply) = oneshot::channel();
        let exchange = self.clone();
        tokio::spawn(async move { exchange.account(text, reply.await.ok()).await });

        let stopwatch = self.meter.upstream();
        let reply =
            webhook::ask(upstream, &callee.resources, &self.head, body, View::Original).await?;
        drop(stopwatch);
        self.meter.stop();
        let _ = replied.send(reply.text.clone());
        Ok(reply.into_response(None).map(|body| body.until(self.deadline)))
    }

    /// Takes the review down the usual path, with `reply` standing in for each call.
    async fn account(&self, text: Bytes, reply: Option<ReplyText>) {
        self.meter.stop();
        match (self.read(text).await, reply) {
            (Ok(call), Some(reply)) => {
                let replay =
                    |call: Call| std::future::ready(Ok(Reply::new(reply.clone(), call.view)));
                if let Err(fault) = self.admit(call, replay).await {
                    self.meter.failed(&fault);
                }
            }
            (Err(Stop::Pass(why)), _) => self.count_passed(why),
            (Ok(_), None) | (Err(Stop::Fail(_)), _) => {}
        }
    }

    fn count_passed(&self, why: Passed) {
        self.proxy.metrics.passthrough(why.reason()).increment(1);
        self.meter.set_outcome(Outcome::Passthrough);
    }
}
