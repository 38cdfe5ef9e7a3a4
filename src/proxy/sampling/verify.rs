//! Checks on a sample of live reviews that hiding changes no answer.

use std::sync::Arc;

use http::StatusCode;
use http::request::Parts;
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::engine::compare::{self, Answer, Difference, NoAnswer};
use crate::engine::review::{ResendReason, Review, View};
use crate::proxy::backend::{Caller, Reply, ReplyText};
use crate::proxy::telemetry::{Metrics, throttled};
use crate::proxy::wire::{Claim, MAX_TIMEOUT};

pub(crate) struct Verifier {
    fraction: f64,
    slots: Arc<Semaphore>,
    caller: Arc<Caller>,
    metrics: Arc<Metrics>,
}

impl Verifier {
    pub(crate) fn new(fraction: f64, caller: Arc<Caller>, metrics: Arc<Metrics>) -> Arc<Self> {
        // Present from the start, so that an alert on an increase sees the first one.
        for result in [SAME, DIFFERENT, RESEND, SKIPPED, FAILED] {
            metrics.verifications(result).increment(0);
        }
        // An untrimmed review can be a hundred times the webhook's usual work.
        Arc::new(Self { fraction, slots: Arc::new(Semaphore::new(2)), caller, metrics })
    }

    /// If this review falls in the sample, asks about its other view in the background, as a dry
    /// run, and compares that answer with `reply`, the answer to `view`.
    pub(crate) fn sample(
        self: &Arc<Self>,
        head: &Parts,
        review: &Arc<Review>,
        reply: &Reply,
        view: View,
    ) {
        if !review.hides_anything() || fastrand::f64() >= self.fraction {
            return;
        }
        let (Ok(slot), Some(served)) =
            (self.slots.clone().try_acquire_owned(), Observed::new(review.clone(), reply, view))
        else {
            return self.metrics.verifications(SKIPPED).increment(1);
        };
        let (this, head) = (self.clone(), head.clone());
        tokio::spawn(async move {
            let result =
                tokio::time::timeout(MAX_TIMEOUT, compare(&this.caller, &head, served)).await;
            drop(slot);
            this.metrics.verifications(result.ok().flatten().unwrap_or(FAILED)).increment(1);
        });
    }
}

const SAME: &str = "same";
const DIFFERENT: &str = "different";
/// Only while observing: once the rules are enforced, this review is sent twice.
const RESEND: &str = "resend";
/// There was no slot or no memory for it.
const SKIPPED: &str = "skipped";
/// There was no second answer to compare with.
const FAILED: &str = "failed";

async fn compare(caller: &Caller, head: &Parts, served: Observed) -> Option<&'static str> {
    let review = served.review.clone();
    let Some(mut copy) =
        caller.resources.budget.buffer(review.original().len() + 64, Claim::Review)
    else {
        return Some(SKIPPED);
    };
    let dry_run = move || {
        copy.append(&review.as_dry_run(&Uuid::new_v4().to_string()), usize::MAX).ok()?;
        let rules = Arc::new(review.rules().clone());
        Review::read(copy.freeze(), |_| &rules).ok().map(Arc::new)
    };
    let dry_run = caller.resources.compute(true, dry_run).await.ok()?.0?;
    let view = if served.view == View::Trimmed { View::Original } else { View::Trimmed };
    let reply = caller.ask(head, &dry_run, view).await.ok()?.done().ok()?;
    let other = Observed::new(dry_run.clone(), &reply, view)?;

    let (trimmed, original) = if view == View::Trimmed { (other, served) } else { (served, other) };
    let found =
        caller.resources.compute(true, move || differences(&trimmed, &original)).await.ok()?.0?;
    let facts = dry_run.facts();
    let paths = match found {
        Ok(paths) if paths.is_empty() => return Some(SAME),
        Ok(paths) => paths,
        Err(reason) => {
            throttled!(
                warn,
                path = head.uri.path(),
                kind = facts.kind.as_str(),
                operation = facts.operation.as_str(),
                reason = reason.reason(),
                "these rules would have the webhook asked twice"
            );
            return Some(RESEND);
        }
    };
    throttled!(
        warn,
        path = head.uri.path(),
        kind = facts.kind.as_str(),
        operation = facts.operation.as_str(),
        namespace = facts.namespace.as_str(),
        name = facts.name.as_str(),
        count = paths.len(),
        differences = ?&paths[..paths.len().min(10)],
        "the webhook answers differently when it sees the whole review"
    );
    Some(DIFFERENT)
}

/// What a backend said to one view of a review.
struct Observed {
    review: Arc<Review>,
    view: View,
    status: StatusCode,
    text: Option<bytes::Bytes>,
}

impl Observed {
    fn new(review: Arc<Review>, reply: &Reply, view: View) -> Option<Self> {
        let text = match &reply.text {
            ReplyText::Read(text) => Some(text.clone()),
            #[cfg(feature = "cli")]
            ReplyText::HttpError => None,
            #[cfg(feature = "cli")]
            ReplyText::Unread(_) => return None,
        };
        Some(Self { review, view, status: reply.response.status(), text })
    }

    fn outcome(&self) -> Option<Result<Answer, NoAnswer>> {
        self.text.as_ref().map(|text| Answer::read(&self.review, self.view, text))
    }
}

/// Pointers, never values, or why the trimmed answer is of no use. `None` if there is no telling.
fn differences(
    trimmed: &Observed,
    original: &Observed,
) -> Option<Result<Vec<String>, ResendReason>> {
    match (trimmed.outcome(), original.outcome()) {
        (Some(Err(NoAnswer::Unusable(reason))), _) => Some(Err(reason)),
        (Some(Ok(trimmed)), Some(Ok(original))) => {
            Some(Ok(compare::names(&trimmed.differences(&original))))
        }
        (Some(Err(_)), Some(Err(_))) => Some(Ok(Vec::new())),
        // A webhook that crashes without the hidden fields does read them.
        (_, Some(_)) => Some(Ok(compare::names([&Difference::Verdict]))),
        (None, None) if trimmed.status == original.status => Some(Ok(Vec::new())),
        (_, None) => None,
    }
}
