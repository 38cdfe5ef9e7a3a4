//! `--observe`: be a plain proxy, and work out afterwards what hooktrim would have done.

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Answer, Exchange};
use crate::engine::review::View;
use crate::proxy::backend::ReplyText;
use crate::proxy::fault::Fault;
use crate::proxy::telemetry::Outcome;

impl Exchange {
    /// Relays a review and its reply as they are. The caller waits for nothing else.
    pub(super) async fn observe(&self, text: Bytes) -> Answer {
        // Started first, so that a call that fails or is cancelled still gets its labels.
        let (replied, reply) = oneshot::channel();
        let (exchange, review) = (self.clone(), text.clone());
        let asked = Instant::now();
        tokio::spawn(async move { exchange.account(review, asked, reply.await.ok()).await });

        let waiting = self.meter.upstream();
        let reply = self.proxy.caller.forward(&self.head, text).await?;
        drop(waiting);
        self.meter.stop();
        let _ = replied.send(reply.text.clone());
        Ok(reply.into_response(None).map(|body| body.until(self.deadline)))
    }

    /// Feeds the metrics, the verifier, the store of answers and the recorder.
    async fn account(
        &self,
        text: Bytes,
        asked: Instant,
        reply: Option<ReplyText>,
    ) -> Result<(), Fault> {
        self.meter.stop();
        let ((review, _index), reply) = match (self.trim(text).await?, reply) {
            (Ok(review), Some(reply)) => (review, reply),
            (Ok(_), None) => return Ok(()),
            (Err(why), _) => {
                self.proxy.metrics.passthrough(why.reason()).increment(1);
                self.meter.set_outcome(Outcome::Passthrough);
                return Ok(());
            }
        };
        if let Some(sample) = self.proxy.verifier.as_ref().and_then(|it| it.sample(&review)) {
            sample.check(self.head.clone(), View::Original, reply.clone());
        }
        let first = self.rewrite(&review, reply.clone(), View::Trimmed).await?.done().ok();
        if let Some(lookup) = self.proxy.answers.lookup(&self.head, &review, asked) {
            self.learn(lookup, &review, first.as_ref().map(|rewritten| (&reply, rewritten)))
                .await?;
        }
        let would_be = match first {
            Some(rewritten) => rewritten,
            None => self.rewrite(&review, reply, View::Original).await?.done()?,
        };
        self.answered(&review, &would_be);
        Ok(())
    }
}
