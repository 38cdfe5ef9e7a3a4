//! Checks on a sample of live reviews that hiding changes no answer, and stops hiding where it does.

use std::sync::{Arc, Mutex};

use http::request::Parts;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;
use uuid::Uuid;

use super::check::{DryRuns, Finding, Observation, check};
use super::findings::Findings;
use crate::engine::compare::{self, Answer, Difference, Differences, NoAnswer};
use crate::engine::review::{Attempt, Review, View};
use crate::engine::rules::RulePath;
use crate::proxy::backend::{Caller, ReplyText};
use crate::proxy::config::VerifyConfig;
use crate::proxy::fault::Fault;
use crate::proxy::resources::Computed;
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::{Metrics, RouteLabels, throttled};
use crate::proxy::wire::{Buffer, Charge, Claim, MAX_TIMEOUT};

/// Up to this size, a caller hardly notices that a sampled review goes to the webhook whole.
const MAX_SERVED_WHOLE: usize = 64_000;
/// Checks at once. An untrimmed review can be a hundred times the webhook's usual work.
const SLOTS: usize = 2;

pub(crate) struct Verifier {
    config: VerifyConfig,
    slots: Arc<Semaphore>,
    findings: Mutex<Findings>,
    caller: Arc<Caller>,
    metrics: Arc<Metrics>,
}

/// A review that will be checked once it has been answered.
pub(crate) struct Sample {
    verifier: Arc<Verifier>,
    review: Arc<Review>,
    epoch: u64,
    _slot: OwnedSemaphorePermit,
}

impl Verifier {
    pub(crate) fn new(
        config: VerifyConfig,
        caller: Arc<Caller>,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        // Present from the start, so that an alert on an increase sees the first one.
        for result in ["same", "different", "varies", "inconclusive", "resend", "skipped", "failed"]
        {
            metrics.verifications(result).increment(0);
        }
        let slots = Arc::new(Semaphore::new(SLOTS));
        Arc::new(Self { config, slots, findings: Mutex::default(), caller, metrics })
    }

    /// Whether nothing may be hidden from reviews of this kind at this URL path.
    pub(crate) fn is_suspended(&self, path: &str, kind: &str) -> bool {
        self.findings.locked().is_suspended(path, kind)
    }

    /// Forgets all findings, since they were about other rules.
    pub(crate) fn rules_changed(&self) {
        self.findings.locked().clear();
    }

    pub(crate) fn sample(self: &Arc<Self>, review: &Arc<Review>) -> Option<Sample> {
        if !review.hides_anything() || fastrand::f64() >= self.config.fraction {
            return None;
        }
        let Ok(slot) = self.slots.clone().try_acquire_owned() else {
            self.metrics.verifications("skipped").increment(1);
            return None;
        };
        let epoch = self.findings.locked().epoch;
        Some(Sample { verifier: self.clone(), review: review.clone(), epoch, _slot: slot })
    }
}

impl Sample {
    /// The view to answer the caller from. With the whole one as the real call, even a webhook that
    /// waves dry runs through shows what it would have denied.
    pub(crate) fn view(&self) -> View {
        if self.review.original().len() <= MAX_SERVED_WHOLE {
            View::Original
        } else {
            View::Trimmed
        }
    }

    /// Compares `reply`, the answer to `served`, with dry runs in the background.
    pub(crate) fn check(self, head: Parts, served: View, reply: ReplyText) {
        let check = async move {
            let result = self.run(&head, served, reply).await.unwrap_or("skipped");
            let metrics = self.verifier.metrics.clone();
            // The slot is free by the time that the count shows the check as done.
            drop(self);
            metrics.verifications(result).increment(1);
        };
        tokio::spawn(check.in_current_span());
    }

    async fn run(&self, head: &Parts, served: View, reply: ReplyText) -> Option<&'static str> {
        let Verifier { findings, config, metrics, .. } = &*self.verifier;
        let facts = self.review.facts();
        let scope = (head.uri.path().into(), facts.kind.clone());
        let known = findings.locked().varying(&scope);

        let runs = Runs { sample: self, head, trees: Mutex::default() };
        let real = runs.observe(self.review.clone(), served, reply).await?;
        let mut varying = known.clone();
        let finding = check(&runs, served, &real, &mut varying).await?;

        let route = metrics.route(RouteLabels::of(head.uri.path(), facts));
        let (path, kind, operation) = (&*route.path, &*route.kind, &*route.operation);
        let (namespace, name) = (facts.namespace.as_str(), facts.name.as_str());
        let first = |places| compare::names(places).into_iter().take(10).collect::<Vec<_>>();
        let (result, must_stop) = match &finding {
            Finding::Same => ("same", false),
            Finding::Varies => ("varies", false),
            Finding::Failed => ("failed", false),
            Finding::Resend(reason) => {
                let reason = reason.reason();
                throttled!(
                    warn,
                    path,
                    kind,
                    operation,
                    reason,
                    "these rules have the webhook asked twice"
                );
                ("resend", false)
            }
            Finding::Different(places) => {
                throttled!(
                    warn, path, kind, operation, namespace, name, count = places.len(), differences = ?first(places),
                    "the webhook answers differently when it sees the whole review"
                );
                ("different", true)
            }
            Finding::Inconclusive { places, hides_a_denial } => {
                throttled!(
                    warn, path, kind, operation, namespace, name, differences = ?first(places),
                    "the webhook answers dry runs differently, so hiding cannot be verified"
                );
                ("inconclusive", *hides_a_denial)
            }
        };

        let new = &varying - &known;
        if !new.is_empty() {
            throttled!(info, path, kind, places = ?first(&new), "the webhook's answer varies by itself");
        }
        let mut findings = findings.locked();
        if findings.epoch == self.epoch {
            if must_stop && config.suspend && !findings.is_suspended(&scope.0, &scope.1) {
                findings.suspend(scope.clone(), metrics.hiding_suspended(path, kind));
                tracing::warn!(path, kind, "hiding is suspended until the rules change");
            }
            if !new.is_empty() {
                findings.remember_varying(&scope, new);
            }
        }
        Some(result)
    }
}

struct Runs<'a> {
    sample: &'a Sample,
    head: &'a Parts,
    /// For all that the check has built so far, since it keeps answers from one call to the next.
    trees: Mutex<Vec<Charge>>,
}

impl Runs<'_> {
    async fn observe(
        &self,
        review: Arc<Review>,
        view: View,
        reply: ReplyText,
    ) -> Option<Observation> {
        Some(match reply {
            ReplyText::Read(text) => {
                match self.compute(move || Answer::read(&review, view, &text)).await? {
                    Ok(answer) => Observation::Answer(answer),
                    Err(NoAnswer::Unusable(reason)) if view == View::Trimmed => {
                        Observation::Resend(reason)
                    }
                    Err(_) => Observation::NoVerdict,
                }
            }
            ReplyText::HttpError => Observation::NoVerdict,
            ReplyText::Unread(_) => return None,
        })
    }

    /// Off the threads that serve sockets, since no caller waits for it. `None` if the budget has
    /// no room for the result.
    async fn compute<T: Send + 'static>(&self, work: impl Fn() -> T + Send + 'static) -> Option<T> {
        let resources = &self.sample.verifier.caller.resources;
        let Computed { result, bytes, .. } = resources.compute(true, work).await.ok()?;
        let charge = resources.budget.charge(bytes)?;
        self.trees.locked().push(charge);
        result
    }
}

impl DryRuns for Runs<'_> {
    async fn ask(&self, view: View) -> Option<Observation> {
        let (caller, review) = (&self.sample.verifier.caller, self.sample.review.clone());
        let budget = caller.resources.budget.clone();
        let dry_run = self.compute(move || {
            let length = review.original().len() + 128;
            let mut copy = Buffer::with_room(&budget, length, Claim::Review)?;
            copy.append(&review.as_dry_run(&Uuid::new_v4().to_string()), usize::MAX).ok()?;
            let rules = Arc::new(review.rules().clone());
            Review::read(copy.freeze(), |_| &rules).ok().map(Arc::new)
        });
        let dry_run = dry_run.await??;
        let deadline = Instant::now() + MAX_TIMEOUT;
        match timeout_at(deadline, caller.ask(self.head, &dry_run, view, deadline)).await {
            Ok(Ok(Attempt::Done(reply))) => self.observe(dry_run, view, reply.text).await,
            Ok(Ok(Attempt::Resend(reason))) => Some(Observation::Resend(reason)),
            Ok(Err(Fault::NoRoomToTrim)) => None,
            Ok(Err(_)) | Err(_) => Some(Observation::Unreachable),
        }
    }

    async fn compare(&self, left: &Observation, right: &Observation) -> Option<Differences> {
        let (left, right) = (left.clone(), right.clone());
        let mut differences = self.compute(move || left.differences(&right)).await?;
        differences.retain(|place| !is_ignored(place, &self.sample.verifier.config.ignore));
        Some(differences)
    }
}

fn is_ignored(place: &Difference, ignored: &[RulePath]) -> bool {
    let (Difference::Value(pointer) | Difference::Presence(pointer)) = place else { return false };
    ignored.iter().any(|path| path.covers(pointer))
}
