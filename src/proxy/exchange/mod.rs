//! One request from start to end.

mod backend;
mod fault;
mod function;
mod inbound;
mod meter;
mod mutators;
mod passthrough;
mod proxy;
mod reply;
mod streamed;
mod verify;

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{Method, Request, Response};
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::backend::Backend;
pub(crate) use self::fault::{Fault, plain_text};
pub(crate) use self::function::Function;
pub(crate) use self::inbound::MAX_TIMEOUT;
use self::meter::Meter;
pub(crate) use self::mutators::Mutators;
use self::proxy::catch_fault;
pub(crate) use self::proxy::{ExchangeConfig, Proxy, RuleSource};
use self::reply::{Reply, ReplyText};
#[cfg(feature = "cli")]
pub(crate) use self::verify::random_uid;
use crate::engine::review::{NotAReview, Review, Rewritten, View, announces_review};
use crate::proxy::wire::{BufferError, Claim, Payload, SMALL_BODY};

impl Proxy {
    /// Answers a request. Dropping the future cancels the call to the backend.
    pub(crate) async fn exchange(
        self: &Arc<Self>,
        request: Request<Incoming>,
    ) -> Response<Payload> {
        let meter = Meter::start(self.metrics.clone(), request.uri().clone());
        let deadline = Instant::now() + inbound::timeout(request.uri());
        let (head, body) = inbound::receive(request);
        let mut exchange = Exchange { proxy: self, head, deadline, meter };
        let answer = timeout_at(deadline, exchange.run(body)).await.unwrap_or(Err(Fault::Timeout));
        match answer {
            Ok(response) => response.map(|body| streamed::metered(body, exchange.meter)),
            Err(fault) => {
                exchange.meter.failed(&fault);
                fault.into_response()
            }
        }
    }
}

type Answer = Result<Response<Payload>, Fault>;

struct Exchange<'a> {
    proxy: &'a Arc<Proxy>,
    head: Parts,
    deadline: Instant,
    meter: Meter,
}

impl Exchange<'_> {
    async fn run(&mut self, mut body: Payload) -> Answer {
        let proxy = self.proxy;
        if let Backend::Logic(logic) = &proxy.backend
            && !logic.serves(self.head.uri.path())
        {
            return Err(Fault::NotFound);
        }
        if self.head.method != Method::POST {
            return self.pass_through(body, Passed::NotAReview).await;
        }

        let text = match self.hold(&mut body).await {
            Ok(text) => text,
            Err(BufferError::Broken(error)) => return Err(Fault::BrokenRequest(error)),
            Err(BufferError::NoBudget) => return self.pass_through(body, Passed::NoBudget).await,
            Err(BufferError::TooLarge) => {
                let start = body.peek(256).await.map_err(Fault::BrokenRequest)?;
                return match (announces_review(&start), proxy.observe) {
                    (true, false) => Err(Fault::TooLarge(proxy.max_body)),
                    (true, true) => self.pass_through(body, Passed::TooLarge).await,
                    (false, _) => self.pass_through(body, Passed::NotAReview).await,
                };
            }
        };
        let review = match self.trim(text).await? {
            Ok(review) => review,
            Err(NotAReview::OtherKind) => return self.pass_through(body, Passed::NotAReview).await,
            Err(NotAReview::Malformed) => return self.pass_through(body, Passed::Malformed).await,
        };

        let (reply, rewritten) =
            if proxy.observe { self.observe(&review).await? } else { self.admit(&review).await? };

        let outcome = self.meter.answered(&rewritten);
        if let Some(recorder) = &proxy.recorder {
            recorder.offer(self.head.uri.path(), &review, outcome);
        }
        Ok(reply.into_response(rewritten.body).map(|body| body.until(self.deadline)))
    }

    /// Asks with the trimmed review. In doubt, asks once more with the original.
    async fn admit(&mut self, review: &Arc<Review>) -> Result<(Reply, Rewritten), Fault> {
        let reply = self.ask(review, View::Trimmed).await?;
        let reason = match self.rewrite(review, reply.text(), View::Trimmed).await? {
            Ok(rewritten) => {
                verify::sample(self.proxy, &self.head, review, &reply, View::Trimmed);
                return Ok((reply, rewritten));
            }
            Err(_) if !review.hides_anything() => return Ok((reply, Rewritten::unread(review))),
            Err(reason) if !self.proxy.resend => return Err(Fault::NeedsResend(reason)),
            Err(reason) => reason,
        };
        drop(reply);
        self.meter.resending(reason);
        let reply = self.ask(review, View::Original).await?;
        let rewritten = self.rewrite(review, reply.text(), View::Original).await?;
        Ok((reply, rewritten.unwrap_or_else(|_| Rewritten::unread(review))))
    }

    /// Asks with the original and relays the reply. The rewriting is for the metrics alone.
    async fn observe(&mut self, review: &Arc<Review>) -> Result<(Reply, Rewritten), Fault> {
        let reply = self.ask(review, View::Original).await?;
        verify::sample(self.proxy, &self.head, review, &reply, View::Original);
        let would_be = match self.rewrite(review, reply.text(), View::Trimmed).await? {
            Ok(rewritten) => rewritten,
            Err(_) => self.rewrite(review, reply.text(), View::Original).await?.unwrap_or_default(),
        };
        Ok((reply, Rewritten { body: None, ..would_be }))
    }

    /// A webhook's request never waits for budget, since it can stream through instead.
    async fn hold(&self, body: &mut Payload) -> Result<Bytes, BufferError> {
        let Proxy { backend, budget, max_body, .. } = &**self.proxy;
        if matches!(backend, Backend::Webhook(_)) {
            return body.hold(budget, Claim::Review, *max_body).await;
        }
        if body.length().is_none() {
            // Most chunked bodies turn out to be small.
            body.peek(SMALL_BODY).await?;
        }
        // All the room at once: two requests that each held some could wait for each other.
        let room = body.length().unwrap_or(budget.largest_review().min(*max_body));
        if room > *max_body {
            return Err(BufferError::TooLarge);
        }
        let last_moment = self.deadline - inbound::TIME_TO_ANSWER;
        let buffer = timeout_at(last_moment, budget.wait_for_buffer(room)).await.ok().flatten();
        body.hold_in(buffer.ok_or(BufferError::NoBudget)?, *max_body).await
    }

    async fn trim(&mut self, text: Bytes) -> Result<Result<Arc<Review>, NotAReview>, Fault> {
        let (rules, uri, heavy) =
            (self.proxy.rules.current(), self.head.uri.clone(), text.len() > HEAVY_REVIEW);
        let trim = move || Review::read(text, |facts| rules.choose(facts.at(uri.path())));
        let (review, took) = self.proxy.compute(heavy, trim).await?;
        Ok(review.inspect(|review| self.meter.trimmed(review, took)).map(Arc::new))
    }

    async fn ask(&mut self, review: &Arc<Review>, view: View) -> Result<Reply, Fault> {
        let _waiting = self.meter.upstream();
        self.proxy.ask(&self.head, review, view).await
    }

    /// The inner error is the reason why this reply cannot stand for one to the whole review.
    async fn rewrite(
        &mut self,
        review: &Arc<Review>,
        reply: ReplyText,
        view: View,
    ) -> Result<Result<Rewritten, &'static str>, Fault> {
        let text = match reply {
            Ok(Some(text)) => text,
            Ok(None) => return Ok(Ok(Rewritten::default())),
            Err(reason) => return Ok(Err(reason)),
        };
        let start = std::time::Instant::now();
        let is_small = text.len() <= HEAVY_REPLY && review.original().len() <= HEAVY_REVIEW;
        let light = || is_small.then(|| review.rewrite_if_light(&text, view)).flatten();
        let (rewritten, took) = match catch_fault(light)? {
            Some(rewritten) => (rewritten, start.elapsed()),
            None => {
                let review = review.clone();
                self.proxy.compute(true, move || review.rewrite(&text, view)).await?
            }
        };
        self.meter.rewrote(took);
        Ok(rewritten.map_err(|reason| reason.reason()))
    }
}

/// Why a request is not handled as a review.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Passed {
    NotAReview,
    Malformed,
    NoBudget,
    /// Only while observing, when nothing is refused.
    TooLarge,
}

// Below these sizes the work takes about a millisecond at most, and a hop to another thread would
// cost more than it spares other requests.
const HEAVY_REVIEW: usize = 4 << 20;
const HEAVY_REPLY: usize = 32 << 10;
