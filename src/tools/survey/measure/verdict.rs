//! From timings to words: one verdict for the workload, and what two flags would add.

use std::time::Duration;

use crate::tools::report::units;
use crate::tools::survey::configuration::{Type, Webhook};
use crate::tools::survey::report::{Extra, Saving, Timing, Verdict};

/// The `--reuse` that is measured.
pub const REUSE: Duration = Duration::from_secs(10);

/// What a flag would save, or why there is no figure.
pub type Finding = Result<Saving, String>;

/// `slow` is a webhook of the workload whose real calls came near their timeout.
pub fn decide(
    write_ms: f64,
    saving: Saving,
    timings: &[Timing],
    slow: Option<&str>,
) -> (Verdict, String) {
    /// A patch that loses fewer ops than this is not worth a mention.
    const MANY_OPS: usize = 50;
    // A smaller gain does not pay for another container.
    let worthwhile_ms = f64::max(2.0, write_ms / 10.0);
    let before: usize = timings.iter().map(|timing| timing.ops_before).sum();
    let after: usize = timings.iter().map(|timing| timing.ops_after).sum();
    let mut gain = format!("With no flag, a write {}.", saving.in_words());
    if before >= after + MANY_OPS {
        gain += &format!(
            " Its patches also shrink from {before} ops to {after}. What that saves the API server cannot be timed from here."
        );
    }

    if let Some(timing) = timings.iter().find(|timing| !timing.differences.is_empty()) {
        let places = units::list(&timing.differences);
        let text = format!(
            "skip: trimming changes the answer of {} at {places}. Wrap it only with `--managed-fields keep`.",
            timing.webhook
        );
        (Verdict::Skip, text)
    } else if let Some(name) = slow {
        (Verdict::Wrap, format!("wrap: calls to {name} have come near their timeout. {gain}"))
    } else if saving.saving_ms >= worthwhile_ms && saving.low_ms > 0.0 {
        (Verdict::Wrap, format!("wrap: it is faster. {gain}"))
    } else if saving.high_ms >= worthwhile_ms {
        (Verdict::Unclear, format!("unclear: noise hides the answer. {gain}"))
    } else if before >= after + MANY_OPS {
        (Verdict::Unclear, format!("unclear: the calls gain too little. {gain}"))
    } else {
        (Verdict::Skip, format!("skip: the gain is not worth a sidecar. {gain}"))
    }
}

pub fn owners(webhook: &str, finding: Finding) -> Extra {
    let condition = "Use it only if no webhook of the workload decides by what is inside fieldsV1, \
                     or by an object's size. No sample can show that.";
    extra("--managed-fields owners", "a call", webhook, finding, condition)
}

pub fn reuse(webhook: &str, finding: Finding, siblings: &[&Webhook]) -> Extra {
    let mut condition = "Use it only if no webhook of the workload counts, allocates or has to \
                         see every pod, as a quota does. No sample can show that."
        .to_owned();
    if let Some(sibling) = siblings.iter().find(|sibling| sibling.side_effects != "None") {
        condition += &format!(
            " {} declares sideEffects: {}, and a reused answer skips them.",
            sibling.name, sibling.side_effects
        );
    }
    let flag = format!("--reuse {}", humantime::format_duration(REUSE));
    extra(&flag, "a burst's call", webhook, finding, &condition)
}

fn extra(flag: &str, call: &str, webhook: &str, finding: Finding, condition: &str) -> Extra {
    let text = match &finding {
        Ok(saving) => {
            format!("With `{flag}` as well, {call} to {webhook} {}. {condition}", saving.in_words())
        }
        Err(reason) => format!("`{flag}` has no figure for {webhook}: {reason}."),
    };
    Extra { saving: finding.ok(), text }
}

/// The server calls mutating webhooks one by one, and then all validating ones at once.
/// <https://kubernetes.io/docs/reference/access-authn-authz/admission-controllers/#validatingadmissionwebhook>
pub fn wait(calls: impl Iterator<Item = (Type, f64)>) -> f64 {
    let mut mutating = 0.0;
    let mut validating = 0.0;
    for (kind, millis) in calls {
        match kind {
            Type::Mutating => mutating += millis,
            Type::Validating => validating = f64::max(validating, millis),
        }
    }
    mutating + validating
}

pub fn median(rounds: &[f64]) -> f64 {
    Saving::of(rounds).saving_ms
}

impl Saving {
    /// From five rounds on, the true median lies within the spread more than nine times in ten.
    /// That still holds without the lowest and the highest once there are eight.
    pub(super) fn of(rounds: &[f64]) -> Self {
        let mut sorted = rounds.to_vec();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let outliers = usize::from(sorted.len() >= 8);
        Self {
            saving_ms: f64::midpoint(sorted[last / 2], sorted[last.div_ceil(2)]),
            low_ms: sorted[outliers],
            high_ms: sorted[last - outliers],
        }
    }

    fn in_words(self) -> String {
        let [median, low, high] =
            [self.saving_ms, self.low_ms, self.high_ms].map(|millis| units::millis(millis.abs()));
        if self.low_ms > 0.0 {
            format!("would save {median} ({low} to {high})")
        } else if self.high_ms < 0.0 {
            format!("would lose {median} ({high} to {low})")
        } else {
            format!("would lose up to {low} or save up to {high}, and noise hides which")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gain_that_stands_out_from_the_noise_and_pays_for_a_sidecar_is_advised() {
        let cases: [(f64, &[f64], &str, &str); 6] = [
            (20.0, &[7.0, 9.0, 8.0], "wrap", "save 8.00 ms (7.00 ms to 9.00 ms)."),
            (20.0, &[-90.0, 7.0, 8.0, 8.0, 8.0, 8.0, 9.0, 90.0], "wrap", "(7.00 ms to 9.00 ms)."),
            (200.0, &[7.0, 9.0, 8.0], "skip", "save 8.00 ms (7.00 ms to 9.00 ms)."),
            (3.0, &[1.0, 1.5], "skip", "save 1.25 ms (1.00 ms to 1.50 ms)."),
            (3.0, &[-0.5, -0.4, -0.7], "skip", "lose 0.50 ms (0.40 ms to 0.70 ms)."),
            (20.0, &[-1.0, 8.0, 9.0], "unclear", "save up to 9.00 ms, and noise hides which."),
        ];
        for (write_ms, rounds, start, end) in cases {
            let (_, text) = decide(write_ms, Saving::of(rounds), &[], None);
            assert!(text.starts_with(start) && text.ends_with(end), "{text}");
        }
    }

    #[test]
    fn timeouts_and_patches_count_too_and_nothing_makes_up_for_another_answer() {
        let verdict = |timing, slow| decide(9.0, Saving::of(&[-1.0]), &[timing], slow).0;
        assert_eq!(verdict(Timing::default(), Some("a")), Verdict::Wrap);
        assert_eq!(
            verdict(Timing { ops_before: 900, ..Timing::default() }, None),
            Verdict::Unclear
        );
        let differs = Timing { differences: vec!["/spec".into()], ..Timing::default() };
        assert_eq!(verdict(differs, Some("a")), Verdict::Skip);
    }

    #[test]
    fn a_write_waits_for_each_mutator_and_for_the_slowest_validator() {
        let kinds = [Type::Mutating, Type::Validating, Type::Mutating, Type::Validating];
        assert_eq!(wait(kinds.into_iter().zip([1.0, 20.0, 2.0, 10.0])), 23.0);
    }
}
