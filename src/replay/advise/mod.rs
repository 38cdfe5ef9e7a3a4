//! Finds what can be hidden from a webhook, by hiding it and comparing the answers.

mod candidates;
mod report;
mod trial;

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use anyhow::{bail, ensure};

use self::candidates::Candidate;
use self::trial::{Examiner, Trial, UNSTEADY, Witness};
use super::client::Target;
use super::difference::Difference;
use super::render;
use super::sample::Sample;
use crate::documents::{Stream, printable};
use crate::review::{ManagedFields, Match, RuleBook, Rules};

/// Limits on a search.
pub struct Search {
    pub max_calls: usize,
    /// Members of fewer bytes than this, on average over the samples, stay visible.
    pub min_bytes: usize,
}

/// Rules for a webhook, and the evidence for them.
pub struct Advice {
    url_path: String,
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
        // The rules are chosen by operation, and a file with any other would not load.
        let is_known =
            |sample: &Arc<Sample>| OPERATIONS.contains(&sample.review().facts().operation.as_str());
        ensure!(
            samples.iter().all(is_known),
            "every sample needs an operation: {}",
            OPERATIONS.join(", ")
        );
        let mut examiner =
            Examiner { target, calls_left: self.max_calls, progress: render::counter() };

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

        let mut cases = Case::group(witnesses);
        for case in &mut cases {
            case.settle_managed_fields(&mut examiner).await?;
        }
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
            cases,
            calls: self.max_calls - examiner.calls_left,
            unanswered,
        })
    }
}

impl Advice {
    /// Each entry applies only to the URL path, kind and operations that it was tried on.
    fn rule_book(&self) -> RuleBook {
        let on_path = Match { paths: vec![self.url_path.clone()], ..Match::default() };
        let entries = self.cases.iter().map(|case| {
            let (groups, kinds) = (vec![case.group.clone()], vec![case.kind.clone()]);
            let operations = case.operations.iter().cloned().collect();
            (Match { groups, kinds, operations, ..on_path.clone() }, case.rules.clone())
        });
        // A webhook that reads managedFields of one kind is likely to read those of kinds without a sample.
        let is_needed =
            |mode: &ManagedFields| self.cases.iter().any(|case| case.rules.managed_fields == *mode);
        let most_shown = [ManagedFields::Keep, ManagedFields::Owners].into_iter().find(is_needed);
        let otherwise =
            most_shown.map(|mode| (on_path.clone(), Rules::default().with_managed_fields(mode)));
        RuleBook::new(entries.chain(otherwise))
    }
}

const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];
/// For one kind. People have to review the rules, and the largest members come first.
const MOST_RULES: usize = 100;

/// The samples of one kind that get one set of rules.
struct Case {
    group: String,
    kind: String,
    operations: BTreeSet<String>,
    /// Whether the webhook mutated or denied in each of the operations. If it did not, the
    /// samples say nothing of what it reads.
    saw_action: bool,
    saw_managed_fields: bool,
    witnesses: Vec<Witness>,
    rules: Rules,
    /// The innermost paths that cannot be hidden, each with what hiding it does.
    visible: Vec<(String, String)>,
    /// Candidates for which the calls ran out.
    untried: usize,
}

impl Case {
    fn group(witnesses: Vec<Witness>) -> Vec<Self> {
        let subject = |witness: &Witness| {
            let facts = witness.sample.review().facts();
            [&facts.group, &facts.kind, &facts.operation].map(ToString::to_string)
        };
        let acts = |witness: &&Witness| {
            !witness.answer.summary.allowed || witness.answer.mutates(witness.sample.review())
        };
        let acted_on: BTreeSet<_> = witnesses.iter().filter(acts).map(subject).collect();

        let mut cases = BTreeMap::new();
        for witness in witnesses {
            let saw_action = acted_on.contains(&subject(&witness));
            let [group, kind, operation] = subject(&witness);
            let case =
                cases.entry((group.clone(), kind.clone(), !saw_action)).or_insert_with(|| Self {
                    group,
                    kind,
                    operations: BTreeSet::new(),
                    saw_action,
                    saw_managed_fields: false,
                    witnesses: Vec::new(),
                    rules: Rules::default().with_managed_fields(ManagedFields::Keep),
                    visible: Vec::new(),
                    untried: 0,
                });
            case.operations.insert(operation);
            case.witnesses.push(witness);
        }
        cases.into_values().collect()
    }

    async fn settle_managed_fields(&mut self, examiner: &mut Examiner<'_>) -> anyhow::Result<()> {
        examiner.progress.set_message(format!("{}: managedFields", self.name()));
        for (mode, path) in [
            (ManagedFields::Drop, "/metadata/managedFields"),
            (ManagedFields::Owners, "/metadata/managedFields/*/fieldsV1"),
        ] {
            let rules = Rules::default().with_managed_fields(mode);
            match examiner.try_rules(&rules, &mut self.witnesses).await? {
                trial @ (Trial::Passed | Trial::Moot) => {
                    self.saw_managed_fields |= matches!(trial, Trial::Passed);
                    self.rules = rules;
                    break;
                }
                Trial::Failed(effect) => {
                    self.saw_managed_fields = true;
                    self.visible.push((path.into(), effect));
                }
                Trial::OverBudget => self.untried += 1,
            }
        }
        Ok(())
    }

    /// Tries the largest candidate first, on top of all that has passed. One that fails gives way to those in it.
    async fn search(
        &mut self,
        examiner: &mut Examiner<'_>,
        min_bytes: usize,
    ) -> anyhow::Result<()> {
        let mut queue = BinaryHeap::from(self.candidates()?);
        let least = min_bytes.saturating_mul(self.witnesses.len());
        while let Some(Candidate { path, inner, .. }) =
            queue.pop().filter(|candidate| candidate.bytes >= least)
        {
            if self.rules.drop.len() == MOST_RULES {
                break;
            }
            // A member with an empty name has no path.
            let Ok(rules) = self.rules.clone().with_drop(&path) else { continue };
            examiner
                .progress
                .set_message(printable(&format!("{}: {path}", self.name())).into_owned());
            match examiner.try_rules(&rules, &mut self.witnesses).await? {
                Trial::Passed => self.rules = rules,
                Trial::Moot => {}
                Trial::Failed(effect) => {
                    // A path is worth a line of its own until something within it explains it better.
                    self.visible.retain(|(outer, _)| !path.starts_with(&format!("{outer}/")));
                    self.visible.push((path, effect));
                    queue.extend(inner);
                }
                Trial::OverBudget => self.untried += 1,
            }
        }
        self.rules.drop.sort();
        Ok(())
    }

    fn candidates(&self) -> anyhow::Result<Vec<Candidate>> {
        let parse =
            |witness: &Witness| Stream::parse("a sample", witness.sample.review().original());
        let streams = self.witnesses.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let reviews = streams.iter().flat_map(|stream| &stream.documents);
        let objects = reviews.flat_map(|review| {
            ["/request/object", "/request/oldObject"].map(|it| review.value.pointer(it))
        });
        Ok(candidates::of(&objects.flatten().collect::<Vec<_>>()))
    }

    /// Such as `Deployment.apps CREATE, UPDATE`.
    fn name(&self) -> String {
        let dot = if self.group.is_empty() { "" } else { "." };
        let operations: Vec<_> = self.operations.iter().map(String::as_str).collect();
        printable(&format!("{}{dot}{} {}", self.kind, self.group, operations.join(", ")))
            .into_owned()
    }
}
