//! One request from start to end: hold the body, trim it, ask the backend, rewrite its reply.

mod fallback;
mod inbound;
mod meter;
mod observe;
mod passthrough;
mod shared;
mod streamed;

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{Method, Request, Response};
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use self::meter::Meter;
pub(crate) use self::shared::Proxy;
use crate::engine::review::{
    Attempt, NotAReview, ResendReason, Review, Rewritten, View, announces_review, ask_with_resend,
};
use crate::proxy::backend::{Reply, ReplyText};
use crate::proxy::fault::Fault;
use crate::proxy::resources::{Computed, HEAVY_REPLY, HEAVY_REVIEW, MANY_HIDDEN, Resources};
use crate::proxy::reuse::Lookup;
use crate::proxy::sampling::Sample;
use crate::proxy::wire::{BufferError, Charge, Claim, Payload};

impl Proxy {
    /// Answers a request. Dropping the future cancels the call to the backend.
    pub(crate) async fn exchange(
        self: &Arc<Self>,
        request: Request<Incoming>,
    ) -> Response<Payload> {
        let meter = Arc::new(Meter::start(self.metrics.clone(), request.uri().clone()));
        let deadline = Instant::now() + inbound::timeout(request.uri());
        if let Some(service) = self.caller.backend.fallback(request.uri().path()) {
            return Box::pin(fallback::answer(service, request, deadline, meter)).await;
        }
        let (head, body) = inbound::receive(request);
        let mut exchange = Exchange { proxy: self.clone(), head, deadline, meter };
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

/// The API server says within this many bytes that a body is a review.
const ANNOUNCEMENT: usize = 256;

type Answer = Result<Response<Payload>, Fault>;

#[derive(Clone)]
struct Exchange {
    proxy: Arc<Proxy>,
    head: Parts,
    deadline: Instant,
    meter: Arc<Meter>,
}

impl Exchange {
    async fn run(&mut self, mut body: Payload) -> Answer {
        if !self.proxy.caller.backend.serves(self.head.uri.path()) {
            return Err(Fault::NotFound);
        }
        if self.head.method != Method::POST {
            return self.pass_through(body, Passed::NotAReview).await;
        }

        let text = match self.hold(&mut body).await {
            Ok(text) => text,
            Err(BufferError::NoBudget) => return self.pass_through(body, Passed::NoBudget).await,
            Err(BufferError::TooLarge) => {
                let start = body.peek(ANNOUNCEMENT).await.map_err(Fault::BrokenRequest)?;
                return match announces_review(&start) {
                    true if self.proxy.observe => self.pass_through(body, Passed::TooLarge).await,
                    true => Err(Fault::TooLarge(self.proxy.caller.resources.max_body)),
                    false => self.pass_through(body, Passed::NotAReview).await,
                };
            }
            Err(BufferError::Broken(error)) => return Err(Fault::BrokenRequest(error)),
        };
        if self.proxy.observe && announces_review(&text[..text.len().min(ANNOUNCEMENT)]) {
            return self.observe(text).await;
        }
        let (review, _index) = match self.trim(text).await? {
            Ok(trimmed) => trimmed,
            Err(why) => return self.pass_through(body, why).await,
        };
        if self.proxy.observe {
            return self.observe(review.original().clone()).await;
        }

        let (reply, rewritten) = self.admit(&review).instrument(self.meter.span(&review)).await?;
        self.answered(&review, &rewritten);
        Ok(reply.into_response(rewritten.body).map(|body| body.until(self.deadline)))
    }

    /// Asks with the trimmed review. In doubt, asks once more with the original.
    async fn admit(&self, review: &Arc<Review>) -> Result<(Reply, Rewritten), Fault> {
        let sample = self.proxy.verifier.as_ref().and_then(|verifier| verifier.sample(review));
        let served = sample.as_ref().map_or(View::Trimmed, Sample::view);
        // A sampled review has to reach the backend.
        let may_reuse = sample.is_none();
        let audit = sample
            .as_ref()
            .and_then(|_| self.proxy.answers.bypass(&self.head, review, Instant::now()));
        let review = if served == View::Original { &Arc::new(review.unhidden()) } else { review };

        let ask = |view| async move {
            let look = || self.proxy.answers.lookup(&self.head, review, Instant::now());
            let lookup = (may_reuse && view == View::Trimmed).then(look).flatten();
            let (attempt, view) = match self.attempt(review, view, lookup).await {
                Err(Fault::NoRoomToTrim) => {
                    self.count_untrimmed();
                    (Box::pin(self.attempt(review, View::Original, None)).await?, View::Original)
                }
                attempt => (attempt?, view),
            };
            Ok(attempt.map(|(reply, rewritten)| (reply, rewritten, view)))
        };
        let before_resend = |reason| {
            let resend = self.proxy.caller.resend.then(|| self.meter.resending(reason));
            resend.ok_or(Fault::from(reason))
        };
        let (reply, rewritten, view) = ask_with_resend(View::Trimmed, ask, before_resend).await?;

        if let (Some(audit), ReplyText::Read(text)) = (audit, reply.text.clone()) {
            let view = if served == View::Original { served } else { view };
            self.proxy
                .caller
                .resources
                .compute_once(true, move || audit.audit(&text, view))
                .await?;
        }
        // After a resend the caller has the answer to the whole review, so there is nothing to check.
        if let Some(sample) = sample.filter(|_| view == View::Trimmed) {
            sample.check(self.head.clone(), served, reply.text.clone());
        }
        Ok((reply, rewritten))
    }

    /// Gets a reply, from the store or else from the backend, and rewrites it.
    async fn attempt(
        &self,
        review: &Arc<Review>,
        view: View,
        lookup: Option<Lookup>,
    ) -> Result<Attempt<(Reply, Rewritten)>, Fault> {
        let (reply, lookup) = match lookup.as_ref().and_then(|it| it.reused.clone()) {
            Some(reused) => (Attempt::Done(reused.into()), None),
            None => (self.ask(review, view).await?, lookup),
        };
        let attempt = match reply {
            Attempt::Done(reply) => {
                self.rewrite(review, reply.text.clone(), view).await?.map(|it| (reply, it))
            }
            Attempt::Resend(reason) => Attempt::Resend(reason),
        };
        if let Some(lookup) = lookup {
            let usable = match &attempt {
                Attempt::Done((reply, rewritten)) => Some((&reply.text, rewritten)),
                Attempt::Resend(_) => None,
            };
            self.learn(lookup, review, usable).await?;
        }
        Ok(attempt)
    }

    async fn learn(
        &self,
        lookup: Lookup,
        review: &Review,
        reply: Option<(&ReplyText, &Rewritten)>,
    ) -> Result<(), Fault> {
        let reply = match reply {
            Some((ReplyText::Read(text), rewritten)) => Some((text.clone(), rewritten.clone())),
            _ => None,
        };
        let is_long = reply.as_ref().is_some_and(|(text, _)| text.len() > HEAVY_REPLY);
        let heavy = is_long || review.hidden_fields() > MANY_HIDDEN;
        self.proxy.caller.resources.compute_once(heavy, || lookup.learn(reply)).await
    }

    fn answered(&self, review: &Review, rewritten: &Rewritten) {
        let outcome = self.meter.answered(rewritten);
        if let Some(recorder) = &self.proxy.recorder {
            let budget = &self.proxy.caller.resources.budget;
            recorder.offer(self.head.uri.path(), review, outcome, budget);
        }
    }

    /// Only a webhook can be sent what is not a review, or a review that could not be held.
    async fn pass_through(&mut self, body: Payload, why: Passed) -> Answer {
        if let crate::proxy::backend::Backend::Webhook(webhook) = &self.proxy.clone().caller.backend
        {
            return self.relay(webhook, body, why).await;
        }
        drop(body);
        Err(if why == Passed::NoBudget { Fault::NoBudget } else { Fault::NotAReview })
    }

    /// A webhook's request never waits for budget, since it can stream through instead.
    async fn hold(&self, body: &mut Payload) -> Result<Bytes, BufferError> {
        let Resources { budget, max_body, .. } = &self.proxy.caller.resources;
        if self.proxy.caller.backend.takes_any_request() {
            return body.hold(budget, Claim::Review, *max_body).await;
        }
        let last_moment = self.deadline - inbound::TIME_TO_ANSWER;
        let held = timeout_at(last_moment, body.hold_in_turn(budget, *max_body)).await;
        held.unwrap_or(Err(BufferError::NoBudget))
    }

    /// The review, and the charge for the lists of what it hides.
    async fn trim(
        &self,
        text: Bytes,
    ) -> Result<Result<(Arc<Review>, Option<Charge>), Passed>, Fault> {
        let resources = &self.proxy.caller.resources;
        let (rules, uri, heavy) =
            (self.proxy.rules.current(), self.head.uri.clone(), text.len() > HEAVY_REVIEW);
        let trim = move || Review::read(text.clone(), |facts| rules.choose(facts.at(uri.path())));
        let Computed { result, took, .. } = resources.compute(heavy, trim).await?;
        let mut review = match result {
            Some(Ok(review)) => review,
            Some(Err(NotAReview::OtherKind)) => return Ok(Err(Passed::NotAReview)),
            Some(Err(NotAReview::Malformed)) => return Ok(Err(Passed::Malformed)),
            None => return Ok(Err(Passed::NoBudget)),
        };
        if let Some(verifier) = &self.proxy.verifier
            && verifier.is_suspended(self.head.uri.path(), &review.facts().kind)
        {
            review = review.unhidden();
        }
        let index = resources.budget.charge(review.index_bytes());
        if index.is_none() && review.hides_anything() {
            self.count_untrimmed();
            review = review.unhidden();
        }
        self.meter.trimmed(&review, took);
        Ok(Ok((Arc::new(review), index)))
    }

    /// Counts a review that is held, but is shown whole for want of memory.
    fn count_untrimmed(&self) {
        self.proxy.metrics.passthrough(Passed::NoBudget.reason()).increment(1);
    }

    async fn ask(&self, review: &Arc<Review>, view: View) -> Result<Attempt<Reply>, Fault> {
        let _waiting = self.meter.upstream();
        self.proxy.caller.ask(&self.head, review, view, self.deadline).await
    }

    async fn rewrite(
        &self,
        review: &Arc<Review>,
        reply: ReplyText,
        view: View,
    ) -> Result<Attempt<Rewritten>, Fault> {
        let rewritten = match reply {
            ReplyText::Read(text) => {
                let resources = &self.proxy.caller.resources;
                // A long patch takes about five times its reply's length in trees.
                let expected = 5 * text.len();
                let heavy = review.original().len() > HEAVY_REVIEW;
                let (shared, reply) = (review.clone(), text.clone());
                let rewrite = move || shared.rewrite(&reply, view);
                let Computed { mut result, took, .. } =
                    resources.compute_expecting(heavy, expected, rewrite).await?;
                self.meter.rewrote(took);
                if result.is_none() {
                    let shared = review.clone();
                    let coarsely = move || shared.rewrite_coarsely(&text, view);
                    result = Box::pin(resources.compute(true, coarsely)).await?.result;
                }
                let too_costly = || review.settle(Err(ResendReason::TooCostly), view);
                result.unwrap_or_else(too_costly).map(|rewritten| Rewritten {
                    body: rewritten.body.map(|body| resources.budget.adopt(body)),
                    ..rewritten
                })
            }
            ReplyText::Unread(reason) => review.settle(Err(reason), view),
            ReplyText::HttpError => Ok(Rewritten::default()),
        };
        Ok(rewritten.map_or_else(Attempt::Resend, Attempt::Done))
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
