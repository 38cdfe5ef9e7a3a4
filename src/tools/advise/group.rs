//! The search for what to hide in one kind of object.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::candidates::{self, Candidate};
use super::replayer::{Baseline, Replayer, TrialResult};
use crate::engine::rules::{ManagedFields, Rules};
use crate::tools::files::{Stream, printable};

/// For one kind. People have to review the rules, and the largest fields come first.
pub const MAX_RULES: usize = 100;

/// The samples of one kind that get one set of rules.
pub struct Group {
    pub api_group: String,
    pub kind: String,
    pub operations: BTreeSet<String>,
    /// Whether the webhook mutated or denied in each of the operations. If it did not, the
    /// samples say nothing of what it reads.
    pub mutated_or_denied: bool,
    pub baselines: Vec<Baseline>,
    pub rules: Rules,
    /// The innermost paths that cannot be hidden, each with what hiding it does.
    pub visible: Vec<(String, String)>,
    /// Candidates for which the calls ran out.
    pub untried: usize,
}

impl Group {
    pub fn split(baselines: Vec<Baseline>, managed_fields: ManagedFields) -> Vec<Self> {
        let subject = |baseline: &Baseline| {
            let facts = baseline.sample.review().facts();
            [&facts.group, &facts.kind, &facts.operation].map(ToString::to_string)
        };
        let acts = |baseline: &&Baseline| {
            !baseline.answer.summary.allowed || baseline.answer.mutates(baseline.sample.review())
        };
        let acted_on: BTreeSet<_> = baselines.iter().filter(acts).map(subject).collect();

        let mut groups = BTreeMap::new();
        for baseline in baselines {
            let mutated_or_denied = acted_on.contains(&subject(&baseline));
            let [group, kind, operation] = subject(&baseline);
            let group = groups
                .entry((group.clone(), kind.clone(), !mutated_or_denied))
                .or_insert_with(|| Self {
                    api_group: group,
                    kind,
                    operations: BTreeSet::new(),
                    mutated_or_denied,
                    baselines: Vec::new(),
                    rules: Rules::default().with_managed_fields(managed_fields),
                    visible: Vec::new(),
                    untried: 0,
                });
            group.operations.insert(operation);
            group.baselines.push(baseline);
        }
        groups.into_values().collect()
    }

    /// Tries the largest candidate first, on top of all that has passed. One that fails gives way
    /// to those within it.
    pub async fn search(
        &mut self,
        replayer: &mut Replayer<'_>,
        min_bytes: usize,
    ) -> anyhow::Result<()> {
        let mut queue = BinaryHeap::from(self.candidates()?);
        let least = min_bytes.saturating_mul(self.baselines.len());
        while let Some(Candidate { path, inner, .. }) =
            queue.pop().filter(|candidate| candidate.bytes >= least)
        {
            if self.rules.drop.len() == MAX_RULES {
                break;
            }
            // A field with an empty name has no path.
            let Ok(rules) = self.rules.clone().with_drop(&path) else { continue };
            replayer
                .progress
                .set_message(printable(&format!("{}: {path}", self.name())).into_owned());
            match replayer.try_rules(&rules, &mut self.baselines).await? {
                TrialResult::Passed => self.rules = rules,
                TrialResult::Skipped => {}
                TrialResult::Failed(effect) => {
                    // A path is worth a line of its own until something within it explains it better.
                    self.visible.retain(|(outer, _)| !path.starts_with(&format!("{outer}/")));
                    self.visible.push((path, effect));
                    queue.extend(inner);
                }
                TrialResult::OverBudget => self.untried += 1,
            }
        }
        self.rules.drop.sort();
        Ok(())
    }

    fn candidates(&self) -> anyhow::Result<Vec<Candidate>> {
        let parse =
            |baseline: &Baseline| Stream::parse("a sample", baseline.sample.review().original());
        let streams = self.baselines.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let reviews = streams.iter().flat_map(|stream| &stream.documents);
        let objects = reviews.flat_map(|review| {
            ["/request/object", "/request/oldObject"].map(|it| review.value.pointer(it))
        });
        Ok(candidates::of(&objects.flatten().collect::<Vec<_>>()))
    }

    /// Such as `Deployment.apps CREATE, UPDATE`.
    pub fn name(&self) -> String {
        let dot = if self.api_group.is_empty() { "" } else { "." };
        let operations: Vec<_> = self.operations.iter().map(String::as_str).collect();
        printable(&format!("{}{dot}{} {}", self.kind, self.api_group, operations.join(", ")))
            .into_owned()
    }
}
