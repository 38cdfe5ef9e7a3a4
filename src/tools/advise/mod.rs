//! Finds what can be hidden from a webhook, by hiding it and comparing the answers.
//!
//! Samples never show that a field is unread: a policy reads `privileged` on every call, and hiding
//! it changes no answer until a privileged pod comes. So by default a policy loses only `fieldsV1`,
//! and a mutator only bulk whose hiding was measured to save time.

mod bulk;
mod candidates;
mod check;
mod gain;
mod group;
mod replayer;
mod report;
pub mod routing;
mod webhook;

use anyhow::ensure;

pub use self::check::Unreliable;
use self::replayer::Replayer;
use self::routing::Route;
use self::webhook::Webhook;
use crate::engine::rules::OPERATIONS;
use crate::tools::replay::sample::Input;

/// How to search, and within what limits.
pub struct Search {
    pub mode: Mode,
    pub max_calls: usize,
    /// Fields of fewer bytes than this, on average over the samples, stay visible.
    pub min_bytes: usize,
}

/// How much may be hidden beyond managedFields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Nothing from a policy, and bulk from a mutator.
    Default,
    /// Nothing: every webhook is taken for a policy.
    Validating,
    /// Every field that changes no sample's answer.
    Aggressive,
}

/// Rules for each URL path, and the evidence for them.
pub struct Advice {
    mode: Mode,
    webhooks: Vec<Webhook>,
    calls: u64,
}

impl Search {
    /// Fails with [`Unreliable`] if the replays cannot stand for real requests.
    pub async fn run(&self, routes: &[Route]) -> anyhow::Result<Advice> {
        let inputs = || routes.iter().flat_map(|route| &route.inputs);
        let mut samples_left = inputs().count();
        // Two calls to learn each answer, and enough for both ways of hiding managedFields.
        let least = samples_left * 6;
        ensure!(self.max_calls >= least, "these samples need --max-calls of {least} or more");
        ensure!(
            inputs().all(has_kind_and_operation),
            "every sample needs a request.kind and an operation: {}",
            OPERATIONS.join(", ")
        );

        let progress = crate::tools::report::counter();
        let mut webhooks = Vec::new();
        for route in routes {
            // A fair share of what is left, so that no path uses up the calls of the others.
            let calls_left = self.max_calls.saturating_sub(progress.position() as usize);
            let share = calls_left.saturating_mul(route.inputs.len()) / samples_left.max(1);
            samples_left -= route.inputs.len();
            let mut replayer = Replayer::new(&route.target, share, &progress);
            webhooks.push(Webhook::advise(route, self, &mut replayer).await?);
        }
        // The first entry that matches applies, so `/mutate/fail` has to come before `/mutate/*`.
        webhooks.sort_by_key(|webhook| webhook.path.matches('*').count());
        Ok(Advice { mode: self.mode, webhooks, calls: progress.position() })
    }
}

/// Rules are chosen by these two. With others, the file would match nothing or not load.
fn has_kind_and_operation(input: &Input) -> bool {
    let facts = input.sample.review().facts();
    !facts.kind.is_empty() && OPERATIONS.contains(&facts.operation.as_str())
}
