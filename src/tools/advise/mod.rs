//! Finds what can be hidden from a webhook, by hiding it and comparing the answers.

mod candidates;
mod group;
mod replayer;
mod report;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{bail, ensure};

use self::group::Group;
use self::replayer::{Baseline, FLAKY_VERDICT, Replayer, TrialResult};
use crate::engine::compare::Difference;
use crate::engine::rules::{FileEntry, ManagedFields, Match, OPERATIONS, Rules};
use crate::tools::replay::client::Target;
use crate::tools::replay::sample::Sample;

/// Limits on a search.
pub struct Search {
    pub max_calls: usize,
    /// Fields of fewer bytes than this, on average over the samples, stay visible.
    pub min_bytes: usize,
}

/// Rules for a webhook, and the evidence for them.
pub struct Advice {
    url_path: String,
    managed_fields: ManagedFields,
    managed_fields_notes: Vec<String>,
    groups: Vec<Group>,
    calls: usize,
    /// Samples that the webhook did not answer even whole, by kind and cause.
    unanswered: BTreeMap<(String, String), usize>,
}

impl Search {
    pub async fn run(&self, target: &Target, samples: &[Arc<Sample>]) -> anyhow::Result<Advice> {
        // Two calls to learn each answer, and enough for both ways of hiding managedFields.
        let least = samples.len() * 6;
        ensure!(self.max_calls >= least, "these samples need --max-calls of {least} or more");
        // Rules are chosen by these two. With others, the file would match nothing or not load.
        let is_known = |sample: &Arc<Sample>| {
            let facts = sample.review().facts();
            !facts.kind.is_empty() && OPERATIONS.contains(&facts.operation.as_str())
        };
        ensure!(
            samples.iter().all(is_known),
            "every sample needs a request.kind and an operation: {}",
            OPERATIONS.join(", ")
        );
        let mut replayer = Replayer {
            target,
            calls_left: self.max_calls,
            progress: crate::tools::report::counter(),
        };

        replayer.progress.set_message("learning the webhook's answers");
        let (mut baselines, mut unanswered) = (Vec::new(), BTreeMap::new());
        for sample in samples {
            match replayer.baseline(sample).await {
                Ok(baseline) if baseline.varying.contains(&Difference::Verdict) => {
                    bail!(FLAKY_VERDICT)
                }
                Ok(baseline) => baselines.push(baseline),
                Err(failure) => {
                    let place = (sample.review().facts().kind.to_string(), failure.to_string());
                    *unanswered.entry(place).or_default() += 1;
                }
            }
        }
        if let (true, Some((_, cause))) = (baselines.is_empty(), unanswered.keys().next()) {
            bail!("{} answered none of the samples: {cause}", target.url());
        }

        let (managed_fields, managed_fields_notes) =
            choose_managed_fields(&mut replayer, &mut baselines).await?;
        let mut groups = Group::split(baselines, managed_fields);
        let mut searches_left = groups.iter().filter(|group| group.mutated_or_denied).count();
        for group in groups.iter_mut().filter(|group| group.mutated_or_denied) {
            // An equal share of what is left, so that no kind uses up the calls of the others.
            let held_back = replayer.calls_left - replayer.calls_left / searches_left;
            replayer.calls_left -= held_back;
            group.search(&mut replayer, self.min_bytes).await?;
            replayer.calls_left += held_back;
            searches_left -= 1;
        }
        Ok(Advice {
            url_path: target.path().into(),
            managed_fields,
            managed_fields_notes,
            groups,
            calls: self.max_calls - replayer.calls_left,
            unanswered,
        })
    }
}

impl Advice {
    /// Paths are dropped only for the URL path, kind and operations that they were tried on.
    fn entries(&self) -> Vec<FileEntry> {
        let on_path = Match { paths: vec![self.url_path.clone()], ..Match::default() };
        let managed_fields = Some(self.managed_fields);
        let entries =
            self.groups.iter().filter(|group| !group.rules.drop.is_empty()).map(|group| {
                let (groups, kinds) = (vec![group.api_group.clone()], vec![group.kind.clone()]);
                let operations = group.operations.iter().cloned().collect();
                let when = Match { groups, kinds, operations, ..on_path.clone() };
                FileEntry { when, managed_fields, drop: group.rules.drop.clone() }
            });
        let otherwise = FileEntry { when: on_path.clone(), managed_fields, drop: Vec::new() };
        entries.chain([otherwise]).collect()
    }
}

/// The most that can be hidden of managedFields, and notes on why it is no more.
///
/// One setting holds for all kinds: a policy that reads the managers of one is likely to read those
/// of another, whose samples merely gave it no cause to act.
async fn choose_managed_fields(
    replayer: &mut Replayer<'_>,
    baselines: &mut [Baseline],
) -> anyhow::Result<(ManagedFields, Vec<String>)> {
    replayer.progress.set_message("managedFields");
    let mut notes = Vec::new();
    for (mode, what) in
        [(ManagedFields::Drop, "The managers stay"), (ManagedFields::Owners, "Their fieldsV1 stay")]
    {
        match replayer.try_rules(&Rules::default().with_managed_fields(mode), baselines).await? {
            TrialResult::Passed => return Ok((mode, notes)),
            TrialResult::Skipped if notes.is_empty() => {
                return Ok((mode, vec!["No sample has any, so hiding them is untested.".into()]));
            }
            TrialResult::Skipped => return Ok((mode, notes)),
            TrialResult::Failed(effect) => {
                notes.push(format!("{what} visible: hiding them {effect}."))
            }
            TrialResult::OverBudget => break,
        }
    }
    Ok((ManagedFields::Keep, notes))
}
