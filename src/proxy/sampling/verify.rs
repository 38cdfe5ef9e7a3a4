//! Checks on a sample of live reviews that hiding changes no answer, and stops hiding where it does.

use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;
use uuid::Uuid;

use super::check::{DryRuns, Finding, Observation, check};
use super::findings::Findings;
use crate::engine::compare::{self, Answer, Difference, Differences, NoAnswer};
use crate::engine::review::{Review, View};
use crate::engine::rules::RulePath;
use crate::proxy::backend::{Call, Callee, Purpose, Reply, ReplyText};
use crate::proxy::config::VerifyConfig;
use crate::proxy::fault::Fault;
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::{Metrics, RouteLabels, throttled};

/// Checks at once. An untrimmed review can be a hundred times the webhook's usual work.
const SLOTS: usize = 2;
/// A check keeps several answers, each with a dry run's copy of the review and the trees of a patch.
const COPIES: usize = 8;

pub(crate) struct Verifier {
    /// Without it, nothing is sampled.
    config: Option<VerifyConfig>,
    slots: Arc<Semaphore>,
    findings: Mutex<Findings>,
    callee: Arc<Callee>,
    metrics: Arc<Metrics>,
}

impl Verifier {
    pub(crate) fn new(
        config: Option<VerifyConfig>,
        callee: Arc<Callee>,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        if config.is_some() {
            // Present from the start, so that an alert on an increase sees the first one.
            for result in
                ["same", "different", "varies", "inconclusive", "resend", "skipped", "failed"]
            {
                metrics.verifications(result).increment(0);
            }
        }
        let slots = Arc::new(Semaphore::new(SLOTS));
        Arc::new(Self { config, slots, findings: Mutex::default(), callee, metrics })
    }

    /// Asks through `ask`. A sampled review is served whole, so that even a webhook that waves dry
    /// runs through shows what it would have denied, and is then checked in the background.
    pub(crate) async fn ask<F: Future<Output = Result<Reply, Fault>>>(
        self: &Arc<Self>,
        mut call: Call,
        ask: impl FnOnce(Call) -> F,
    ) -> Result<Reply, Fault> {
        let mut sampled_in = None;
        if let Some(config) = &self.config
            && call.view == View::Trimmed
        {
            let findings = self.findings.locked();
            if findings.is_suspended(call.path(), &call.review.facts().kind) {
                call.view = View::Whole;
            } else if fastrand::f64() < config.fraction {
                call = call.with(View::Whole, Purpose::Sample);
                sampled_in = Some((findings.epoch, call.clone()));
            }
        }
        let reply = ask(call).await?;
        if let Some((epoch, call)) = sampled_in {
            Sample { verifier: self.clone(), call, epoch }.check(reply.text.clone());
        }
        Ok(reply)
    }

    /// Forgets all findings, since they were about other rules.
    pub(crate) fn rules_changed(&self) {
        self.findings.locked().clear();
    }
}

/// A review that has been answered whole.
struct Sample {
    verifier: Arc<Verifier>,
    call: Call,
    epoch: u64,
}

impl Sample {
    /// Compares `reply` with dry runs in the background, if there is a slot and memory for that.
    fn check(self, reply: ReplyText) {
        let Verifier { slots, callee, metrics, .. } = &*self.verifier;
        let metrics = metrics.clone();
        let mut bytes = self.call.review.original().len();
        if let ReplyText::Read(text) = &reply {
            bytes += text.len();
        }
        let (Ok(slot), Some(share)) = (
            slots.clone().try_acquire_owned(),
            callee.resources.budget.reviews.try_take(COPIES * bytes),
        ) else {
            return metrics.verifications("skipped").increment(1);
        };
        let check = async move {
            let result = self.run(reply).await.unwrap_or("skipped");
            // The slot is free by the time that the count shows the check as done.
            drop((self, share, slot));
            metrics.verifications(result).increment(1);
        };
        tokio::spawn(check.in_current_span());
    }

    async fn run(&self, reply: ReplyText) -> Option<&'static str> {
        let Verifier { findings, config, metrics, .. } = &*self.verifier;
        let (head, facts) = (&self.call.head, self.call.review.facts());
        let scope = (head.uri.path().into(), facts.kind.clone());
        let known = findings.locked().varying(&scope);

        let real = self.observe(self.call.review.clone(), View::Original, reply).await?;
        let mut varying = known.clone();
        let finding = check(self, &real, &mut varying).await?;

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
            if must_stop && config.as_ref()?.suspend && !findings.is_suspended(&scope.0, &scope.1) {
                findings.suspend(scope.clone(), metrics.hiding_suspended(path, kind));
                tracing::warn!(path, kind, "hiding is suspended until the rules change");
            }
            if !new.is_empty() {
                findings.remember_varying(&scope, new);
            }
        }
        Some(result)
    }

    async fn observe(
        &self,
        review: Arc<Review>,
        view: View,
        reply: ReplyText,
    ) -> Option<Observation> {
        let answer = match reply {
            ReplyText::Read(text) => {
                self.compute(move || Answer::read(&review, view, &text)).await?
            }
            ReplyText::Unusable(reason) => Err(NoAnswer::Unusable(reason)),
            ReplyText::HttpError => Err(NoAnswer::Refused),
        };
        Some(match answer {
            Ok(answer) => Observation::Answer(answer),
            Err(NoAnswer::Unusable(reason)) if view == View::Trimmed => Observation::Resend(reason),
            Err(_) => Observation::NoVerdict,
        })
    }

    /// Off the threads that serve sockets, since no caller waits for it.
    async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        self.verifier.callee.resources.work.run_in_pool(work).await.ok()
    }
}

impl DryRuns for Sample {
    async fn ask(&self, view: View) -> Option<Observation> {
        let real = self.call.review.clone();
        let dry_run = self.compute(move || {
            let rules = Arc::new(real.rules().clone());
            Review::read(real.as_dry_run(&Uuid::new_v4().to_string()), |_| &rules)
        });
        let review = Arc::new(dry_run.await?.ok()?);
        let deadline = Instant::now() + self.call.timeout;
        let call = Call { review: review.clone(), view, deadline, ..self.call.clone() };
        match timeout_at(deadline, self.verifier.callee.ask_when_idle(call)).await {
            Ok(Ok(reply)) => self.observe(review, view, reply.text).await,
            Ok(Err(_)) => Some(Observation::Unreachable),
            // Under overload a dry run may get no turn, which says nothing about hiding.
            Err(_) => None,
        }
    }

    async fn compare(&self, left: &Observation, right: &Observation) -> Option<Differences> {
        let (left, right) = (left.clone(), right.clone());
        let mut differences = self.compute(move || left.differences(&right)).await?;
        let ignored = &self.verifier.config.as_ref()?.ignore;
        differences.retain(|place| !is_ignored(place, ignored));
        Some(differences)
    }
}

fn is_ignored(place: &Difference, ignored: &[RulePath]) -> bool {
    let (Difference::Value(pointer) | Difference::Presence(pointer)) = place else { return false };
    ignored.iter().any(|path| path.covers(pointer))
}
