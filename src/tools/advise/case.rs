//! The search for what to hide in one kind of object.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::candidates::{self, Candidate};
use super::trial::{Examiner, Trial, Witness};
use crate::engine::rules::{ManagedFields, Rules};
use crate::tools::files::{Stream, printable};

/// For one kind. People have to review the rules, and the largest fields come first.
pub const MAX_RULES: usize = 100;

/// The samples of one kind that get one set of rules.
pub struct Case {
    pub group: String,
    pub kind: String,
    pub operations: BTreeSet<String>,
    /// Whether the webhook mutated or denied in each of the operations. If it did not, the
    /// samples say nothing of what it reads.
    pub saw_action: bool,
    pub witnesses: Vec<Witness>,
    pub rules: Rules,
    /// The innermost paths that cannot be hidden, each with what hiding it does.
    pub visible: Vec<(String, String)>,
    /// Candidates for which the calls ran out.
    pub untried: usize,
}

impl Case {
    pub fn group(witnesses: Vec<Witness>, managed_fields: ManagedFields) -> Vec<Self> {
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
                    witnesses: Vec::new(),
                    rules: Rules::default().with_managed_fields(managed_fields),
                    visible: Vec::new(),
                    untried: 0,
                });
            case.operations.insert(operation);
            case.witnesses.push(witness);
        }
        cases.into_values().collect()
    }

    /// Tries the largest candidate first, on top of all that has passed. One that fails gives way
    /// to those within it.
    pub async fn search(
        &mut self,
        examiner: &mut Examiner<'_>,
        min_bytes: usize,
    ) -> anyhow::Result<()> {
        let mut queue = BinaryHeap::from(self.candidates()?);
        let least = min_bytes.saturating_mul(self.witnesses.len());
        while let Some(Candidate { path, inner, .. }) =
            queue.pop().filter(|candidate| candidate.bytes >= least)
        {
            if self.rules.drop.len() == MAX_RULES {
                break;
            }
            // A field with an empty name has no path.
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
    pub fn name(&self) -> String {
        let dot = if self.group.is_empty() { "" } else { "." };
        let operations: Vec<_> = self.operations.iter().map(String::as_str).collect();
        printable(&format!("{}{dot}{} {}", self.kind, self.group, operations.join(", ")))
            .into_owned()
    }
}
