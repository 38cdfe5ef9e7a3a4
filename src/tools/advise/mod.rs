//! Finds what can be hidden from a webhook, by hiding it and comparing the answers.

mod candidates;
mod case;
mod report;
mod trial;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{bail, ensure};

use self::case::Case;
use self::trial::{Examiner, Trial, UNSTEADY, Witness};
use crate::engine::compare::Difference;
use crate::engine::rules::{ManagedFields, Match, OPERATIONS, RuleBook, Rules};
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
    cases: Vec<Case>,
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
        let mut examiner = Examiner {
            target,
            calls_left: self.max_calls,
            progress: crate::tools::report::counter(),
        };

        examiner.progress.set_message("learning the webhook's answers");
        let (mut witnesses, mut unanswered) = (Vec::new(), BTreeMap::new());
        for sample in samples {
            match examiner.swear_in(sample).await {
                Ok(witness) if witness.varying.contains(&Difference::Verdict) => bail!(UNSTEADY),
                Ok(witness) => witnesses.push(witness),
                Err(failure) => {
                    let place = (sample.review().facts().kind.to_string(), failure.to_string());
                    *unanswered.entry(place).or_default() += 1;
                }
            }
        }
        if let (true, Some((_, cause))) = (witnesses.is_empty(), unanswered.keys().next()) {
            bail!("{} answered none of the samples: {cause}", target.url());
        }

        let (managed_fields, managed_fields_notes) =
            settle_managed_fields(&mut examiner, &mut witnesses).await?;
        let mut cases = Case::group(witnesses, managed_fields);
        let mut searches_left = cases.iter().filter(|case| case.saw_action).count();
        for case in cases.iter_mut().filter(|case| case.saw_action) {
            // An equal share of what is left, so that no kind uses up the calls of the others.
            let held_back = examiner.calls_left - examiner.calls_left / searches_left;
            examiner.calls_left -= held_back;
            case.search(&mut examiner, self.min_bytes).await?;
            examiner.calls_left += held_back;
            searches_left -= 1;
        }
        Ok(Advice {
            url_path: target.path().into(),
            managed_fields,
            managed_fields_notes,
            cases,
            calls: self.max_calls - examiner.calls_left,
            unanswered,
        })
    }
}

impl Advice {
    /// Paths are dropped only for the URL path, kind and operations that they were tried on.
    fn rule_book(&self) -> RuleBook {
        let on_path = Match { paths: vec![self.url_path.clone()], ..Match::default() };
        let entries = self.cases.iter().filter(|case| !case.rules.drop.is_empty()).map(|case| {
            let (groups, kinds) = (vec![case.group.clone()], vec![case.kind.clone()]);
            let operations = case.operations.iter().cloned().collect();
            (Match { groups, kinds, operations, ..on_path.clone() }, case.rules.clone())
        });
        let otherwise = Rules::default().with_managed_fields(self.managed_fields);
        RuleBook::new(entries.chain([(on_path.clone(), otherwise)]))
    }
}

/// The most that can be hidden of managedFields, and notes on why it is no more.
///
/// One setting holds for all kinds: a policy that reads the managers of one is likely to read those
/// of another, whose samples merely gave it no cause to act.
async fn settle_managed_fields(
    examiner: &mut Examiner<'_>,
    witnesses: &mut [Witness],
) -> anyhow::Result<(ManagedFields, Vec<String>)> {
    examiner.progress.set_message("managedFields");
    let mut notes = Vec::new();
    for (mode, what) in
        [(ManagedFields::Drop, "The managers stay"), (ManagedFields::Owners, "Their fieldsV1 stay")]
    {
        match examiner.try_rules(&Rules::default().with_managed_fields(mode), witnesses).await? {
            Trial::Passed => return Ok((mode, notes)),
            Trial::Moot if notes.is_empty() => {
                return Ok((mode, vec!["No sample has any, so hiding them is untested.".into()]));
            }
            Trial::Moot => return Ok((mode, notes)),
            Trial::Failed(effect) => notes.push(format!("{what} visible: hiding them {effect}.")),
            Trial::OverBudget => break,
        }
    }
    Ok((ManagedFields::Keep, notes))
}
