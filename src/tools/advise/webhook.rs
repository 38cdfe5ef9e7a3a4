//! The advice for one URL path: whether it is a policy or a mutator, and what each may lose.

use std::collections::{BTreeMap, HashMap};

use anyhow::bail;

use super::check::{self, Unreliable};
use super::group::Group;
use super::replayer::{Baseline, Replayer, TrialResult, accept};
use super::routing::Route;
use super::{Mode, Search};
use crate::engine::rules::{FileEntry, ManagedFields, Match, Rules};
use crate::tools::replay::sample::Input;

pub struct Webhook {
    pub path: String,
    /// Why it is taken for a policy, or `None` for a mutator.
    pub policy: Option<&'static str>,
    /// The most that can be hidden of them.
    pub managed_fields: ManagedFields,
    pub managed_fields_notes: Vec<String>,
    pub groups: Vec<Group>,
    pub unanswered: Unanswered,
}

/// How many samples the webhook did not answer even whole, by kind and cause.
pub type Unanswered = BTreeMap<(String, String), usize>;

impl Webhook {
    pub async fn advise(
        route: &Route,
        search: &Search,
        replayer: &mut Replayer<'_>,
    ) -> anyhow::Result<Self> {
        let (baselines, unanswered) = learn_answers(route, replayer).await?;
        let reasons = [
            (search.mode == Mode::Validating, "--validating says so"),
            (baselines.is_empty(), "no sample shows otherwise"),
            (baselines.iter().any(Baseline::is_denied), "it denied a sample"),
            (replayer.saw_denial_or_warning, "it warned about a sample"),
            (!baselines.iter().any(Baseline::is_mutated), "it patched no sample"),
        ];
        let mut webhook = Self {
            path: route.path.clone(),
            policy: reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason)),
            managed_fields: ManagedFields::Keep,
            managed_fields_notes: Vec::new(),
            groups: Vec::new(),
            unanswered,
        };
        webhook.search(baselines.clone(), search, replayer).await?;
        // A mutator that validates may show it only now, and other objects may break other rules.
        if search.mode == Mode::Default
            && webhook.policy.is_none()
            && replayer.saw_denial_or_warning
        {
            webhook.policy = Some("it denied or warned about a sample that had a field hidden");
            webhook.search(baselines, search, replayer).await?;
        }
        Ok(webhook)
    }

    /// Paths are dropped only for the URL path, kind and operations that they were tried on.
    pub fn entries(&self) -> impl Iterator<Item = FileEntry> {
        let on_path = Match { paths: vec![self.path.clone()], ..Match::default() };
        // Writing `drop` would undo the `--managed-fields owners` that `wrap` may have set.
        let managed_fields = Some(self.managed_fields).filter(|it| *it != ManagedFields::Drop);
        let otherwise = FileEntry { when: on_path.clone(), managed_fields, drop: Vec::new() };
        let groups = self.groups.iter().filter(|group| !group.rules.drop.is_empty());
        let entries = groups.map(move |group| {
            let (groups, kinds) = (vec![group.api_group.clone()], vec![group.kind.clone()]);
            let operations = group.operations.iter().cloned().collect();
            let when = Match { groups, kinds, operations, ..on_path.clone() };
            FileEntry { when, managed_fields, drop: group.rules.drop.clone() }
        });
        entries.chain([otherwise])
    }

    async fn search(
        &mut self,
        mut baselines: Vec<Baseline>,
        search: &Search,
        replayer: &mut Replayer<'_>,
    ) -> anyhow::Result<()> {
        self.choose_managed_fields(&mut baselines, replayer).await?;
        self.groups = Group::split(baselines, self.managed_fields);
        if self.policy.is_some() && search.mode != Mode::Aggressive {
            return Ok(());
        }
        let mut groups: Vec<_> = self.groups.iter_mut().filter(|it| it.mutated_or_denied).collect();
        for (groups_left, group) in (1..=groups.len()).rev().zip(&mut groups) {
            // An equal share of what is left, so that no kind uses up the calls of the others.
            let held_back = replayer.calls_left - replayer.calls_left / groups_left;
            replayer.calls_left -= held_back;
            group.search(replayer, search).await?;
            replayer.calls_left += held_back;
        }
        Ok(())
    }

    /// One setting holds for all kinds: a webhook that reads the managers of one is likely to read
    /// those of another, whose samples merely gave it no cause to act.
    async fn choose_managed_fields(
        &mut self,
        baselines: &mut [Baseline],
        replayer: &mut Replayer<'_>,
    ) -> anyhow::Result<()> {
        replayer.progress.set_message(format!("{}: managedFields", self.path));
        (self.managed_fields, self.managed_fields_notes) = (ManagedFields::Keep, Vec::new());
        let notes = &mut self.managed_fields_notes;
        let settings = [
            (ManagedFields::Drop, "The managers in managedFields"),
            (ManagedFields::Owners, "The fieldsV1 in managedFields"),
        ];
        // A policy may deny by a manager that no sample has.
        for (setting, what) in settings.into_iter().skip(usize::from(self.policy.is_some())) {
            let rules = Rules::default().with_managed_fields(setting);
            match replayer.try_rules(&rules, baselines, RECHECKS).await? {
                TrialResult::Passed(changes) => accept(changes, baselines),
                TrialResult::Skipped => {
                    notes.push(format!("{what} are in no sample, so hiding them is untested."));
                }
                TrialResult::Failed(effect) => {
                    notes.push(format!("{what} stay visible: hiding them {effect}."));
                    continue;
                }
                TrialResult::OverBudget => {
                    notes.push(format!("{what} stay visible, untried: raise --max-calls."));
                    continue;
                }
            }
            self.managed_fields = setting;
            break;
        }
        Ok(())
    }
}

/// Enough that an answer which is merely shuffled is seldom blamed on managedFields.
const RECHECKS: usize = 16;

/// Sends each sample whole, twice, and checks that the answers can stand for real ones.
async fn learn_answers(
    route: &Route,
    replayer: &mut Replayer<'_>,
) -> anyhow::Result<(Vec<Baseline>, Unanswered)> {
    replayer.progress.set_message(format!("{}: learning its answers", route.path));
    let (mut baselines, mut unanswered) = (Vec::new(), Unanswered::new());
    for (input, weight) in route.inputs.iter().zip(weights(&route.inputs)) {
        let learned = replayer.baseline(&input.sample, weight).await;
        check::against_recording(&route.path, input, learned.as_ref().map(|it| &it.answer))?;
        match learned {
            Ok(mut baseline) => {
                replayer.repeat_whole(&mut baseline).await?;
                baseline.trimmed = baseline.whole.clone();
                baselines.push(baseline);
            }
            Err(failure) => {
                let kind = input.sample.review().facts().kind.to_string();
                *unanswered.entry((kind, failure.to_string())).or_default() += 1;
            }
        }
    }
    if let (true, Some((_, cause))) = (baselines.is_empty(), unanswered.keys().next()) {
        bail!("{} answered none of the samples: {cause}", route.target.url());
    }
    if !baselines.is_empty() && baselines.iter().all(Baseline::is_denied) {
        bail!(Unreliable::all_denied(&route.path));
    }
    Ok((baselines, unanswered))
}

/// How many reviews each input stands for. The recordings of one class share its highest count.
fn weights(inputs: &[Input]) -> Vec<f64> {
    fn class(input: &Input) -> [&str; 5] {
        let facts = input.sample.review().facts();
        let outcome = input.recording.as_ref().map_or("", |recording| &recording.outcome);
        [&facts.group, &facts.kind, &facts.sub_resource, &facts.operation, outcome]
    }
    let mut classes = HashMap::<_, (u64, u64)>::new();
    for input in inputs {
        let (samples, reviews) = classes.entry(class(input)).or_default();
        *samples += 1;
        *reviews = input.recording.as_ref().map_or(0, |it| it.count).max(*reviews).max(*samples);
    }
    let weight = |(samples, reviews): (u64, u64)| reviews as f64 / samples as f64;
    inputs.iter().map(|input| weight(classes[&class(input)])).collect()
}
