//! Checks on a sample of live reviews that hiding changes no answer.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use tokio::sync::Semaphore;

use super::reply::Reply;
use super::{Proxy, inbound};
use crate::engine::compare::{self, Answer, Difference, NoAnswer};
use crate::engine::review::{ResendReason, Review, View};
use crate::proxy::telemetry::{Metrics, throttled};
use crate::proxy::wire::Claim;

pub(super) struct Sampler {
    fraction: f64,
    slots: Arc<Semaphore>,
}

impl Sampler {
    pub(super) fn new(fraction: f64, metrics: &Metrics) -> Self {
        // Present from the start, so that an alert on an increase sees the first one.
        for result in [SAME, DIFFERENT, RESEND, SKIPPED, FAILED] {
            metrics.verifications(result).increment(0);
        }
        // An untrimmed review can be a hundred times the webhook's usual work.
        Self { fraction, slots: Arc::new(Semaphore::new(2)) }
    }
}

/// If this review falls in the sample, asks about its other view in the background, as a dry run,
/// and compares that answer with `reply`, the answer to `view`.
pub(super) fn sample(
    proxy: &Arc<Proxy>,
    head: &Parts,
    review: &Arc<Review>,
    reply: &Reply,
    view: View,
) {
    let Some(sampler) = &proxy.sampler else { return };
    if !review.hides_anything() || fastrand::f64() >= sampler.fraction {
        return;
    }
    let (Ok(slot), Some(served)) =
        (sampler.slots.clone().try_acquire_owned(), Said::new(review.clone(), reply, view))
    else {
        return proxy.metrics.verifications(SKIPPED).increment(1);
    };
    let (proxy, head) = (proxy.clone(), head.clone());
    tokio::spawn(async move {
        let comparison = compare(&proxy, &head, served);
        let result = tokio::time::timeout(inbound::MAX_TIMEOUT, comparison).await;
        drop(slot);
        proxy.metrics.verifications(result.ok().flatten().unwrap_or(FAILED)).increment(1);
    });
}

const SAME: &str = "same";
const DIFFERENT: &str = "different";
/// Only while observing: once the rules are enforced, this review is sent twice.
const RESEND: &str = "resend";
/// There was no slot or no memory for it.
const SKIPPED: &str = "skipped";
/// There was no second answer to compare with.
const FAILED: &str = "failed";

async fn compare(proxy: &Proxy, head: &Parts, served: Said) -> Option<&'static str> {
    let review = served.review.clone();
    let Some(mut copy) = proxy.budget.buffer(review.original().len() + 64, Claim::Review) else {
        return Some(SKIPPED);
    };
    let dry_run = move || {
        copy.append(&review.as_dry_run(&random_uid()), usize::MAX).ok()?;
        let rules = Arc::new(review.rules().clone());
        Review::read(copy.freeze(), |_| &rules).ok().map(Arc::new)
    };
    let dry_run = proxy.compute(true, dry_run).await.ok()?.0?;
    let view = if served.view == View::Trimmed { View::Original } else { View::Trimmed };
    let reply = proxy.ask(head, &dry_run, view).await.ok()?;
    let other = Said::new(dry_run.clone(), &reply, view)?;

    let (trimmed, original) = if view == View::Trimmed { (other, served) } else { (served, other) };
    let found = proxy.compute(true, move || differences(&trimmed, &original)).await.ok()?.0?;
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
struct Said {
    review: Arc<Review>,
    view: View,
    status: StatusCode,
    text: Option<Bytes>,
}

impl Said {
    fn new(review: Arc<Review>, reply: &Reply, view: View) -> Option<Self> {
        Some(Self { review, view, status: reply.status(), text: reply.text().ok()? })
    }

    fn outcome(&self) -> Option<Result<Answer, NoAnswer>> {
        self.text.as_ref().map(|text| Answer::read(&self.review, self.view, text))
    }
}

/// Pointers, never values, or why the trimmed answer is of no use. `None` if there is no telling.
fn differences(trimmed: &Said, original: &Said) -> Option<Result<Vec<String>, ResendReason>> {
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

/// A version 4 UUID, as the API server gives each call.
pub(crate) fn random_uid() -> String {
    let [a, b, c, d, e, f, g, h] = [(); 8].map(|()| fastrand::u16(..));
    let (version, variant) = (d & 0x0fff | 0x4000, e & 0x3fff | 0x8000);
    format!("{a:04x}{b:04x}-{c:04x}-{version:04x}-{variant:04x}-{f:04x}{g:04x}{h:04x}")
}
