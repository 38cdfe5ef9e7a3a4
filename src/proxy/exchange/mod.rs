//! One request from start to end.
//!
//! ```text
//! take memory, or stream through → read and trim → view( verify( reuse( queue( backend ))) → rewrite )
//! ```
//!
//! Each policy is a wrapper around "ask the backend", in a module of its own.

mod door;
mod inbound;
mod meter;
mod observe;
mod passthrough;
mod shared;
mod steps;
mod streamed;

use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{Request, Response};
use hyper::body::Incoming;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use self::meter::Meter;
pub(crate) use self::shared::Proxy;
use crate::proxy::backend::{Call, Reply};
use crate::proxy::fault::Fault;
use crate::proxy::queue::Place;
use crate::proxy::telemetry::Outcome;
use crate::proxy::view::Answer;
use crate::proxy::wire::Payload;

impl Proxy {
    /// Answers a request. The future is dropped when the caller leaves.
    pub(crate) async fn exchange(
        self: &Arc<Self>,
        request: Request<Incoming>,
    ) -> Response<Payload> {
        let meter = Arc::new(Meter::start(self.metrics.clone(), request.uri().clone()));
        let timeout = inbound::timeout(request.uri());
        let deadline = Instant::now() + timeout;
        let answer = async {
            // The author's own service gets it unread, so it takes nothing from the memory budget.
            if let Some(service) = self.callee.backend.fallback(request.uri().path()) {
                let response = Box::pin(service.call(request)).await?;
                meter.set_outcome(Outcome::Passthrough);
                return Ok(response);
            }
            let (head, body) = inbound::receive(request);
            let (proxy, head, meter) = (self.clone(), Arc::new(head), meter.clone());
            Exchange { proxy, head, deadline, timeout, meter, place: OnceCell::new() }
                .run(body)
                .await
        };
        let answer = timeout_at(deadline, answer).await;
        match answer.unwrap_or(Err(Fault::Timeout)) {
            Ok(response) => response.map(|body| streamed::metered(body, meter)),
            Err(fault) => {
                meter.failed(&fault);
                fault.into_response()
            }
        }
    }
}

#[derive(Clone)]
struct Exchange {
    proxy: Arc<Proxy>,
    head: Arc<Parts>,
    deadline: Instant,
    timeout: Duration,
    meter: Arc<Meter>,
    /// Its place among the calls in flight, once it has one. A resend keeps it.
    place: OnceCell<Arc<Place>>,
}

impl Exchange {
    async fn run(&self, mut body: Payload) -> Result<Response<Payload>, Fault> {
        // The other ways out are boxed, so that a waiting review does not pay for their size.
        let text = match self.take_memory(&mut body).await {
            Ok(text) => text,
            Err(Stop::Pass(why)) => return Box::pin(self.pass_through(body, why)).await,
            Err(Stop::Fail(fault)) => return Err(fault),
        };
        if self.proxy.observe {
            return Box::pin(self.observe(body, text)).await;
        }
        let call = match self.read(text).await {
            Ok(call) => call,
            Err(Stop::Pass(why)) => return Box::pin(self.pass_through(body, why)).await,
            Err(Stop::Fail(fault)) => return Err(fault),
        };
        let span = self.meter.span(&call.review);
        let answer = self.admit(call, |call| self.ask_backend(call)).instrument(span).await?;
        let response = answer.reply.into_response(answer.rewritten.body);
        Ok(response.map(|body| body.until(self.deadline)))
    }

    /// Takes a review through every policy. `ask_backend` is the one step that `--observe` swaps.
    async fn admit<F>(&self, call: Call, ask_backend: impl Fn(Call) -> F) -> Result<Answer, Fault>
    where
        F: Future<Output = Result<Reply, Fault>>,
    {
        let Proxy { views, verifier, answers, callee, recorder, .. } = &*self.proxy;
        let (review, work, ask_backend) =
            (call.review.clone(), &callee.resources.work, &ask_backend);

        let reuse = |call| answers.ask(call, work, ask_backend);
        let ask_and_rewrite = |call: Call| async move {
            let reply = verifier.ask(call.clone(), reuse).await?;
            self.rewrite(&call, reply).await
        };
        let answer = views.ask(call, work, ask_and_rewrite).await?;

        let outcome = self.meter.answered(&answer.rewritten);
        if let Some(recorder) = recorder {
            recorder.offer(self.head.uri.path(), &review, outcome, &callee.resources.budget);
        }
        Ok(answer)
    }
}

/// Why a request does not go on as a review.
enum Stop {
    /// It streams through, if the backend is a webhook.
    Pass(Passed),
    Fail(Fault),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Passed {
    NotAReview,
    Malformed,
    NoRoom,
    Stalled,
    /// Only while observing, when nothing is refused.
    TooLarge,
}

impl Passed {
    /// The value of the `reason` label.
    fn reason(self) -> &'static str {
        match self {
            Self::NotAReview => "not_a_review",
            Self::Malformed => "malformed",
            Self::NoRoom => "memory_budget",
            Self::Stalled => "stalled",
            Self::TooLarge => "too_large",
        }
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fail(fault)
    }
}
