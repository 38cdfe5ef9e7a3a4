//! Measures how much of the webhook's round trip a rule saves.

use super::bulk;
use super::replayer::{Baseline, Changes, Replayer};

/// Shares of the round trip for a kind, with each sample weighted by the reviews it stands for.
pub struct Gain {
    pub median: f64,
    lower_quartile: f64,
}

impl Gain {
    /// Sends the changed samples with and without the rule in turns, and updates their latencies.
    ///
    /// Returns `None` if there are too few calls left.
    pub async fn measure(
        replayer: &mut Replayer<'_>,
        changes: &mut Changes,
        baselines: &mut [Baseline],
    ) -> anyhow::Result<Option<Self>> {
        let rounds = (PAIRS / changes.len()).clamp(MIN_ROUNDS, MAX_ROUNDS);
        if replayer.calls_left < 2 * rounds * changes.len() {
            return Ok(None);
        }
        // Samples that the rule does not touch take as long as they did.
        let untouched = baselines.iter().enumerate();
        let untouched = untouched.filter(|(index, _)| changes.iter().all(|(it, _)| it != index));
        let rest = untouched.map(|(_, it)| it.weight * it.trimmed.latency.as_secs_f64()).sum();

        let mut totals = vec![[rest; 2]; rounds];
        for (index, view) in changes {
            let baseline = &mut baselines[*index];
            let samples = [baseline.trimmed.sample.clone(), view.sample.clone()];
            let [before, after] = samples.each_ref().map(|it| it.review().trimmed_len());
            // Where the field is small, a difference in time is noise, and must not earn the rule.
            let counted = [0, usize::from(before.saturating_sub(after) >= bulk::MIN_BYTES)];
            let mut latencies = [Vec::new(), Vec::new()];
            for (round, total) in totals.iter_mut().enumerate() {
                // Neither view always runs in the other's wake.
                for side in [round % 2, 1 - round % 2] {
                    latencies[side].push(replayer.repeat(baseline, &samples[side]).await?);
                }
                for (total, side) in total.iter_mut().zip(counted) {
                    *total += baseline.weight * latencies[side][round].as_secs_f64();
                }
            }
            [baseline.trimmed.latency, view.latency] =
                latencies.map(|mut it| *it.select_nth_unstable(rounds / 2).1);
        }
        Ok(Some(Self::of(&totals)))
    }

    /// At least a tenth, and not by luck: the rule won three rounds in four.
    pub fn is_worth_a_rule(&self) -> bool {
        self.median >= 0.1 && self.lower_quartile > 0.0
    }

    /// Takes each round's time without and with the rule.
    fn of(rounds: &[[f64; 2]]) -> Self {
        let mut gains: Vec<_> = rounds.iter().map(|[without, with]| 1.0 - with / without).collect();
        gains.sort_by(f64::total_cmp);
        let last = gains.len() - 1;
        Self { median: gains[last / 2], lower_quartile: gains[last / 4] }
    }
}

/// How many times to send a sample each way, over all samples.
const PAIRS: usize = 64;
const MIN_ROUNDS: usize = 4;
/// These calls also show rare variation. Go ranges over a map of two in the same order 7 times in 8.
const MAX_ROUNDS: usize = 16;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gain_is_a_tenth_or_more_in_the_median_and_not_noise() {
        let is_worth = |with: [f64; 8]| Gain::of(&with.map(|it| [100.0, it])).is_worth_a_rule();
        assert!(is_worth([89.0; 8]));
        assert!(is_worth([50.0, 50.0, 50.0, 50.0, 50.0, 50.0, 50.0, 900.0]));
        assert!(!is_worth([91.0; 8]));
        assert!(!is_worth([50.0, 50.0, 50.0, 50.0, 50.0, 150.0, 150.0, 150.0]));
    }
}
