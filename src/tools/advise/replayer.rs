//! Asks a webhook whether a set of rules changes any of its answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use indicatif::ProgressBar;

use crate::engine::compare::{self, Difference, Differences};
use crate::engine::rules::Rules;
use crate::tools::replay::answer::Answer;
use crate::tools::replay::client::{Failure, Target};
use crate::tools::replay::sample::Sample;
use crate::tools::report::units;

/// One URL path of the webhook, and the calls that may still be made to it.
pub struct Replayer<'a> {
    target: &'a Target,
    pub calls_left: usize,
    /// Its position is the number of calls made.
    pub progress: &'a ProgressBar,
    /// Whether any answer so far was a denial or had a warning.
    pub saw_denial_or_warning: bool,
}

/// A sample, with what the webhook answers when it sees all of it.
#[derive(Clone)]
pub struct Baseline {
    pub whole: TimedView,
    /// Under the last rules that were accepted.
    pub trimmed: TimedView,
    pub answer: Answer,
    pub answered_at: Instant,
    /// Where that answer varies by itself.
    pub varying: Differences,
    /// How many real reviews the sample stands for.
    pub weight: f64,
}

/// A sample under some rules, and how long the webhook takes over it.
#[derive(Clone)]
pub struct TimedView {
    pub sample: Arc<Sample>,
    pub latency: Duration,
}

/// The views that new rules change, each with the index of its baseline.
pub type Changes = Vec<(usize, TimedView)>;

pub enum TrialResult {
    /// Every answer stayed the same.
    Passed(Changes),
    /// The rules hide nothing new from any sample, so the webhook was not asked.
    Skipped,
    /// With what hiding does, in words.
    Failed(String),
    OverBudget,
}

impl<'a> Replayer<'a> {
    pub fn new(target: &'a Target, calls: usize, progress: &'a ProgressBar) -> Self {
        Self { target, calls_left: calls, progress, saw_denial_or_warning: false }
    }

    /// Learns the answer to a whole sample.
    pub async fn baseline(
        &mut self,
        sample: &Arc<Sample>,
        weight: f64,
    ) -> Result<Baseline, Failure> {
        let (answer, latency) = self.ask(sample).await?;
        let whole = TimedView { sample: sample.clone(), latency };
        let (trimmed, answered_at) = (whole.clone(), Instant::now());
        Ok(Baseline { whole, trimmed, answer, answered_at, varying: Differences::new(), weight })
    }

    /// Sends the whole sample again, to see what varies by itself.
    pub async fn repeat_whole(&mut self, baseline: &mut Baseline) -> anyhow::Result<()> {
        let latency = self.repeat(baseline, &baseline.whole.sample.clone()).await?;
        baseline.whole.latency = baseline.whole.latency.min(latency);
        Ok(())
    }

    /// Sends a view that has had the baseline's answer before, and returns the latency.
    ///
    /// An error means that the webhook no longer answers as it did, whatever it is sent.
    pub async fn repeat(
        &mut self,
        baseline: &mut Baseline,
        view: &Sample,
    ) -> anyhow::Result<Duration> {
        let (answer, latency) =
            self.ask(view).await.context("the webhook failed on a review that it had answered")?;
        baseline.varying.extend(baseline.answer.differences(&answer));
        ensure!(
            !baseline.varying.contains(&Difference::Verdict),
            "the webhook both allowed and denied the very same review, so its answers prove nothing"
        );
        Ok(latency)
    }

    /// Tries `rules`, which must hide all that the last accepted ones did.
    ///
    /// A difference counts if it does not show by itself in `rechecks` calls with the whole sample.
    pub async fn try_rules(
        &mut self,
        rules: &Rules,
        baselines: &mut [Baseline],
        rechecks: usize,
    ) -> anyhow::Result<TrialResult> {
        let rules = Arc::new(rules.clone());
        let size = |sample: &Sample| sample.review().trimmed_len();
        let views = baselines.iter().map(|it| it.whole.sample.under(&rules)).enumerate();
        let views: Vec<_> = views
            .filter(|(index, view)| size(view) != size(&baselines[*index].trimmed.sample))
            .collect();
        if views.is_empty() {
            return Ok(TrialResult::Skipped);
        }
        let (total, mut changes) = (views.len(), Changes::new());
        for (index, view) in views {
            // One call for each sample to come, and one to check a difference.
            if self.calls_left < total - changes.len() + 1 {
                return Ok(TrialResult::OverBudget);
            }
            let reply = self.ask(&view).await;
            if let Some(effect) = self.effect(&mut baselines[index], &reply, rechecks).await? {
                // The sample that failed these rules is the likeliest to fail the next.
                baselines[..=index].rotate_right(1);
                return Ok(TrialResult::Failed(effect));
            }
            changes.push((index, TimedView { sample: view.into(), latency: reply?.1 }));
        }
        Ok(TrialResult::Passed(changes))
    }

    /// What hiding did, in words, or `None` if the reply to a trimmed view is the baseline's answer.
    async fn effect(
        &mut self,
        baseline: &mut Baseline,
        reply: &Result<(Answer, Duration), Failure>,
        rechecks: usize,
    ) -> anyhow::Result<Option<String>> {
        let differences = match reply {
            Ok((answer, _)) => baseline.answer.differences(answer),
            Err(Failure::NoAnswer(compare::NoAnswer::Unusable(reason))) => {
                return Ok(Some(format!("causes a resend: {reason}")));
            }
            Err(failure) => {
                // The webhook may have gone down.
                self.repeat_whole(baseline).await?;
                return Ok(Some(format!("makes the call fail: {failure}")));
            }
        };
        for _ in 0..rechecks.min(self.calls_left) {
            if differences.is_subset(&baseline.varying) {
                break;
            }
            self.repeat_whole(baseline).await?;
        }
        let places = compare::names(differences.difference(&baseline.varying));
        Ok((!places.is_empty()).then(|| format!("changes {}", units::list(&places))))
    }

    async fn ask(&mut self, sample: &Sample) -> Result<(Answer, Duration), Failure> {
        self.calls_left = self.calls_left.saturating_sub(1);
        self.progress.inc(1);
        let (fresh, body) = sample.request();
        let reply = self.target.post(body, Instant::now()).await?;
        let latency = reply.latency;
        let answer = Answer::read(sample.review(), sample.normalize(reply.into_text()?, &fresh))?;
        self.saw_denial_or_warning |= !answer.summary.allowed || answer.warns();
        Ok((answer, latency))
    }
}

impl Baseline {
    pub fn is_mutated(&self) -> bool {
        self.answer.mutates(self.whole.sample.review())
    }

    pub fn is_denied(&self) -> bool {
        !self.answer.summary.allowed
    }
}

/// Makes the rules that gave `changes` the ones that later rules build on.
pub fn accept(changes: Changes, baselines: &mut [Baseline]) {
    for (index, view) in changes {
        baselines[index].trimmed = view;
    }
}
