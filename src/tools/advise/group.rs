//! The search for what to hide in one kind of object.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::Duration;

use super::candidates::{self, Candidate};
use super::gain::Gain;
use super::replayer::{Baseline, Replayer, TrialResult, accept};
use super::{Mode, Search, bulk};
use crate::engine::compare::Differences;
use crate::engine::rules::{ManagedFields, Rules};
use crate::tools::files::{Stream, printable};

/// For one kind. People have to review the rules, and the largest fields come first.
pub const MAX_RULES: usize = 100;

/// The samples of one kind that get one set of rules.
#[derive(Default)]
pub struct Group {
    pub api_group: String,
    pub kind: String,
    pub operations: BTreeSet<String>,
    /// Whether the webhook mutated or denied in each of the operations. If it did not, the
    /// samples say nothing of what it reads.
    pub mutated_or_denied: bool,
    pub baselines: Vec<Baseline>,
    pub rules: Rules,
    /// Where answers vary by themselves, as far as the search found.
    pub varying: Differences,
    /// The innermost paths that cannot be hidden, each with what hiding it does.
    pub visible: Vec<(String, String)>,
    /// The paths that can be hidden and were timed, whether or not that made them rules.
    pub gains: Vec<(String, Gain)>,
    /// Whether the calls ran out before the search ended.
    pub is_unfinished: bool,
}

impl Group {
    pub fn split(baselines: Vec<Baseline>, managed_fields: ManagedFields) -> Vec<Self> {
        let subject = |baseline: &Baseline| {
            let facts = baseline.whole.sample.review().facts();
            [&facts.group, &facts.kind, &facts.operation].map(ToString::to_string)
        };
        let acted_on = baselines.iter().filter(|it| it.is_denied() || it.is_mutated());
        let acted_on: BTreeSet<_> = acted_on.map(subject).collect();

        let mut groups = BTreeMap::new();
        for baseline in baselines {
            let mutated_or_denied = acted_on.contains(&subject(&baseline));
            let [api_group, kind, operation] = subject(&baseline);
            let key = (api_group.clone(), kind.clone(), !mutated_or_denied);
            let rules = Rules::default().with_managed_fields(managed_fields);
            let empty = Self { api_group, kind, mutated_or_denied, rules, ..Self::default() };
            let group = groups.entry(key).or_insert(empty);
            group.operations.insert(operation);
            group.varying.extend(baseline.varying.iter().cloned());
            group.baselines.push(baseline);
        }
        groups.into_values().collect()
    }

    pub async fn search(
        &mut self,
        replayer: &mut Replayer<'_>,
        search: &Search,
    ) -> anyhow::Result<()> {
        if search.mode == Mode::Aggressive {
            self.try_candidates(replayer, search).await?;
            self.note_variation();
            return Ok(());
        }
        self.look_for_variation(replayer).await?;
        if self.note_variation() || self.is_unfinished {
            return Ok(());
        }
        let before = self.baselines.clone();
        self.try_candidates(replayer, search).await?;
        // Any field could feed the part of an answer that cannot be compared.
        if self.note_variation() {
            (self.baselines, self.rules.drop) = (before, Vec::new());
            (self.visible, self.gains) = (Vec::new(), Vec::new());
        }
        Ok(())
    }

    /// Such as `Deployment.apps CREATE, UPDATE`.
    pub fn name(&self) -> String {
        let dot = if self.api_group.is_empty() { "" } else { "." };
        let operations: Vec<_> = self.operations.iter().map(String::as_str).collect();
        printable(&format!("{}{dot}{} {}", self.kind, self.api_group, operations.join(", ")))
            .into_owned()
    }

    /// Sends each whole sample several more times, the last time in a later second than the first.
    async fn look_for_variation(&mut self, replayer: &mut Replayer<'_>) -> anyhow::Result<()> {
        const REPEATS: usize = 6;
        self.is_unfinished = replayer.calls_left < REPEATS * self.baselines.len();
        replayer.progress.set_message(format!("{}: looking for variation", self.name()));
        for round in 1..=REPEATS {
            if self.note_variation() || self.is_unfinished {
                break;
            }
            for baseline in &mut self.baselines {
                if round == REPEATS {
                    let later = baseline.answered_at + Duration::from_secs(1);
                    tokio::time::sleep_until(later.into()).await;
                }
                replayer.repeat_whole(baseline).await?;
            }
        }
        Ok(())
    }

    /// Gathers the places that vary, and says whether there are any.
    fn note_variation(&mut self) -> bool {
        self.varying.extend(self.baselines.iter().flat_map(|it| &it.varying).cloned());
        !self.varying.is_empty()
    }

    /// Tries the largest candidate first, on top of all that has passed. One that fails gives way
    /// to those within it.
    async fn try_candidates(
        &mut self,
        replayer: &mut Replayer<'_>,
        search: &Search,
    ) -> anyhow::Result<()> {
        let mut queue = BinaryHeap::from(self.candidates(search.mode)?);
        let least = search.min_bytes.saturating_mul(self.baselines.len());
        while let Some(Candidate { path, inner, .. }) = queue.pop().filter(|it| it.bytes >= least) {
            if self.rules.drop.len() == MAX_RULES {
                break;
            }
            // A field with an empty name has no path.
            let Ok(rules) = self.rules.clone().with_drop(&path) else { continue };
            replayer.progress.set_message(format!("{}: {}", self.name(), printable(&path)));
            match replayer.try_rules(&rules, &mut self.baselines, 1).await? {
                TrialResult::Passed(mut changes) => {
                    if search.mode != Mode::Aggressive {
                        let gain =
                            Gain::measure(replayer, &mut changes, &mut self.baselines).await?;
                        let is_worth_it = gain.as_ref().is_some_and(Gain::is_worth_a_rule);
                        self.is_unfinished |= gain.is_none();
                        self.gains.extend(gain.map(|gain| (path, gain)));
                        if !is_worth_it {
                            continue;
                        }
                    }
                    accept(changes, &mut self.baselines);
                    self.rules = rules;
                }
                TrialResult::Skipped => {}
                TrialResult::Failed(effect) => {
                    // A path is worth a line of its own until something within it explains it better.
                    self.visible.retain(|(outer, _)| !path.starts_with(&format!("{outer}/")));
                    self.visible.push((path, effect));
                    queue.extend(inner);
                }
                TrialResult::OverBudget => self.is_unfinished = true,
            }
        }
        self.rules.drop.sort();
        Ok(())
    }

    fn candidates(&self, mode: Mode) -> anyhow::Result<Vec<Candidate>> {
        let texts = self.baselines.iter().map(|it| it.whole.sample.review().original());
        let sizes: Vec<_> = texts.clone().map(|text| text.len()).collect();
        let streams = texts.map(|text| Stream::parse("a sample", text));
        let streams = streams.collect::<Result<Vec<_>, _>>()?;
        let mut objects = Vec::new();
        for (sample, review) in streams.iter().flat_map(|stream| &stream.documents).enumerate() {
            let found =
                ["/request/object", "/request/oldObject"].map(|it| review.value.pointer(it));
            objects.extend(found.into_iter().flatten().map(|object| (sample, object)));
        }
        Ok(match mode {
            Mode::Aggressive => candidates::of(&objects.iter().map(|it| it.1).collect::<Vec<_>>()),
            Mode::Default | Mode::Validating => bulk::of(&objects, &sizes),
        })
    }
}
