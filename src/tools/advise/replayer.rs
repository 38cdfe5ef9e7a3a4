//! Asks a webhook whether a set of rules changes any of its answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use indicatif::ProgressBar;

use crate::engine::compare::{self, Difference, Differences};
use crate::engine::rules::Rules;
use crate::tools::replay::answer::Answer;
use crate::tools::replay::client::{Failure, Target};
use crate::tools::replay::sample::Sample;
use crate::tools::report::units;

/// The webhook, and the calls that may still be made to it.
pub struct Replayer<'a> {
    pub target: &'a Target,
    pub calls_left: usize,
    pub progress: ProgressBar,
}

/// A sample, with what the webhook answers when it sees all of it.
pub struct Baseline {
    pub sample: Arc<Sample>,
    pub answer: Answer,
    /// Where that answer varies by itself.
    pub varying: Differences,
    pub before: Cost,
    /// Under the last rules that passed.
    pub after: Cost,
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub bytes: usize,
    pub latency: Duration,
}

pub enum TrialResult {
    /// Every answer stayed the same.
    Passed,
    /// The rules hide nothing new from any sample, so the webhook was not asked.
    Skipped,
    /// With what hiding does, in words.
    Failed(String),
    OverBudget,
}

impl Replayer<'_> {
    /// Calls twice with the whole sample, to learn the answer and what in it varies by itself.
    pub async fn baseline(&mut self, sample: &Arc<Sample>) -> Result<Baseline, Failure> {
        let (answer, first) = self.ask(sample).await?;
        let (again, second) = self.ask(sample).await?;
        let varying = answer.differences(&again);
        let before = Cost { latency: first.latency.min(second.latency), ..first };
        Ok(Baseline { sample: sample.clone(), answer, varying, before, after: before })
    }

    /// Tries `rules`, which must hide all that the last ones to pass did.
    ///
    /// An error means that the webhook no longer answers as it did, whatever it is sent.
    pub async fn try_rules(
        &mut self,
        rules: &Rules,
        baselines: &mut [Baseline],
    ) -> anyhow::Result<TrialResult> {
        let rules = Arc::new(rules.clone());
        let views = baselines.iter().map(|baseline| baseline.sample.under(&rules)).enumerate();
        let changed: Vec<_> = views
            .filter(|(index, view)| view.review().trimmed_len() != baselines[*index].after.bytes)
            .collect();
        if changed.is_empty() {
            return Ok(TrialResult::Skipped);
        }
        let mut costs = Vec::new();
        for (done, (index, view)) in changed.iter().enumerate() {
            // One call for each sample to come, and one to check a difference.
            if self.calls_left < changed.len() - done + 1 {
                return Ok(TrialResult::OverBudget);
            }
            match self.replay(&mut baselines[*index], view).await? {
                Ok(cost) => costs.push((*index, cost)),
                Err(effect) => {
                    // What a sample objects to once, it is likely to object to further in.
                    baselines[..=*index].rotate_right(1);
                    return Ok(TrialResult::Failed(effect));
                }
            }
        }
        costs.into_iter().for_each(|(index, cost)| baselines[index].after = cost);
        Ok(TrialResult::Passed)
    }

    /// The cost of the trimmed `view` if its answer is the baseline's own, or else what hiding did.
    async fn replay(
        &mut self,
        baseline: &mut Baseline,
        view: &Sample,
    ) -> anyhow::Result<Result<Cost, String>> {
        let (answer, cost) = match self.ask(view).await {
            Ok(answered) => answered,
            Err(Failure::NoAnswer(compare::NoAnswer::Unusable(reason))) => {
                return Ok(Err(format!("causes a resend: {reason}")));
            }
            Err(failure) => {
                self.ask_again(baseline).await?;
                return Ok(Err(format!("makes the call fail: {failure}")));
            }
        };
        let differences = baseline.answer.differences(&answer);
        if !differences.is_subset(&baseline.varying) {
            self.ask_again(baseline).await?;
        }
        let differences = compare::names(differences.difference(&baseline.varying));
        Ok(if differences.is_empty() {
            Ok(cost)
        } else {
            Err(format!("changes {}", units::list(&differences)))
        })
    }

    /// The control: a timestamp can be the same in two quick calls, and a webhook can go down.
    async fn ask_again(&mut self, baseline: &mut Baseline) -> anyhow::Result<()> {
        let (answer, _) = self
            .ask(&baseline.sample)
            .await
            .context("the webhook failed on a review that it had answered")?;
        baseline.varying.extend(baseline.answer.differences(&answer));
        if baseline.varying.contains(&Difference::Verdict) {
            bail!(FLAKY_VERDICT);
        }
        Ok(())
    }

    async fn ask(&mut self, sample: &Sample) -> Result<(Answer, Cost), Failure> {
        self.calls_left = self.calls_left.saturating_sub(1);
        self.progress.inc(1);
        let (uid, body) = sample.request();
        let reply = self.target.post(body, Instant::now()).await?;
        let cost = Cost { bytes: sample.review().trimmed_len(), latency: reply.latency };
        Ok((Answer::read(sample.review(), sample.adopt(reply.into_text()?, &uid))?, cost))
    }
}

pub const FLAKY_VERDICT: &str =
    "the webhook both allowed and denied the very same review, so its answers prove nothing";
