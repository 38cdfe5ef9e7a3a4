//! Decides, from repeated dry runs, whether hiding changes a webhook's answer to one review.
//!
//! Suppose the answers to the two views differ in `/metadata/annotations/time` and in
//! `/spec/priority`. Asked again, each view also disagrees with itself about the time, so that
//! place varies. If each keeps to its own priority for eight rounds, the webhook reads something
//! hidden to set it.

use std::time::Duration;

use crate::engine::compare::{Answer, Difference, Differences};
use crate::engine::review::{ResendReason, View};

/// A webhook that picks one of two answers at random passes for `Different` once in 30,000 checks.
const ROUNDS: usize = 8;
/// With more of the rounds lost to errors, the rest prove too little.
const MAX_DISTURBED: usize = 2;

/// What one call came to.
#[derive(Clone)]
pub(super) enum Observation {
    Answer(Answer),
    /// An HTTP error, or a reply that the API server would not act on.
    NoVerdict,
    /// No reply came.
    Unreachable,
    /// The proxy would not use this answer to the trimmed view.
    Resend(ResendReason),
}

#[derive(Debug, PartialEq)]
pub(super) enum Finding {
    Same,
    /// Each view agrees with itself, and not with the other, in these places.
    Different(Differences),
    /// The answers differ only where they also do for the same bytes.
    Varies,
    /// Dry runs get another answer than the real call did, so they show nothing.
    Inconclusive {
        places: Differences,
        hides_a_denial: bool,
    },
    Resend(ResendReason),
    /// There were too few verdicts to compare.
    Failed,
}

/// The dry runs of one review.
pub(super) trait DryRuns {
    /// `None` if hooktrim could not make the call.
    fn ask(&self, view: View) -> impl Future<Output = Option<Observation>> + Send;

    /// [`Observation::differences`], less the places that the user said to ignore. `None` if
    /// there is no memory for it.
    fn compare(
        &self,
        left: &Observation,
        right: &Observation,
    ) -> impl Future<Output = Option<Differences>> + Send;
}

/// `real` is the answer that the caller got, to `served`. `varying` has the places that are known
/// to vary, and gains those that are found to.
pub(super) async fn check(
    runs: &impl DryRuns,
    served: View,
    real: &Observation,
    varying: &mut Differences,
) -> Option<Finding> {
    let other =
        runs.ask(if served == View::Trimmed { View::Original } else { View::Trimmed }).await?;
    let (whole, trimmed) = if served == View::Trimmed { (&other, real) } else { (real, &other) };
    if let Observation::Resend(reason) = trimmed {
        return Some(Finding::Resend(*reason));
    }
    if has_no_baseline(whole, trimmed, served) || !(whole.has_verdict() || trimmed.has_verdict()) {
        return Some(Finding::Failed);
    }
    let mismatch = runs.compare(whole, trimmed).await?;
    if mismatch.is_empty() {
        return Some(Finding::Same);
    }
    if mismatch.is_subset(varying) {
        return Some(Finding::Varies);
    }

    let [first_whole, first_trimmed] = round(runs, 0).await?;
    if has_no_baseline(&first_whole, &first_trimmed, served) {
        return Some(Finding::Failed);
    }
    let (twin, repeat) = match served {
        View::Trimmed => (&first_trimmed, &first_whole),
        View::Whole | View::Original => (&first_whole, &first_trimmed),
    };
    if other.has_verdict() == repeat.has_verdict() {
        varying.extend(runs.compare(&other, repeat).await?);
    }
    let mut disturbed = 0;
    let mut between_views = runs.compare(&first_whole, &first_trimmed).await?;
    let mut real_from_dry = runs.compare(real, twin).await?;
    // A place that only one of the answers has, such as a random key, drops out of both sets.
    for number in 1..ROUNDS {
        if between_views.is_subset(varying) && real_from_dry.is_subset(varying) {
            break;
        }
        if number == ROUNDS - 1 && between_views.is_subset(varying) {
            // The dry runs may all have fallen within one second of a clock that the answer quotes.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let [whole, trimmed] = round(runs, number).await?;
        // A passing error, such as a rate limit, must not look like a verdict that varies.
        if [&whole, &trimmed].map(Observation::has_verdict)
            != [&first_whole, &first_trimmed].map(Observation::has_verdict)
        {
            disturbed += 1;
            if disturbed > MAX_DISTURBED {
                return Some(Finding::Failed);
            }
            continue;
        }
        varying.extend(runs.compare(&first_whole, &whole).await?);
        varying.extend(runs.compare(&first_trimmed, &trimmed).await?);
        between_views = &between_views & &runs.compare(&whole, &trimmed).await?;
        let twin = if served == View::Trimmed { &trimmed } else { &whole };
        real_from_dry = &real_from_dry & &runs.compare(real, twin).await?;
    }

    let (different, dry_only) = (&between_views - varying, &real_from_dry - varying);
    Some(if !different.is_subset(&dry_only) {
        Finding::Different(&different - &dry_only)
    } else if !dry_only.is_empty() {
        let hides_a_denial = served == View::Original && real.denies() && !first_trimmed.denies();
        Finding::Inconclusive { places: dry_only, hides_a_denial }
    } else {
        Finding::Varies
    })
}

/// A webhook that fails on a large whole review, as kopf does from 1 MiB on, needs the hiding. Where
/// the whole one was served, its HTTP error is what the caller got, and can be a policy.
fn has_no_baseline(whole: &Observation, trimmed: &Observation, served: View) -> bool {
    matches!(whole, Observation::Unreachable)
        || served == View::Trimmed && !whole.has_verdict() && trimmed.has_verdict()
}

/// The answers to the whole and the trimmed view. The order flips each round, or two replicas that
/// take turns and disagree would each always get the same view.
async fn round(runs: &impl DryRuns, number: usize) -> Option<[Observation; 2]> {
    if number.is_multiple_of(2) {
        return Some([runs.ask(View::Original).await?, runs.ask(View::Trimmed).await?]);
    }
    let trimmed = runs.ask(View::Trimmed).await?;
    Some([runs.ask(View::Original).await?, trimmed])
}

impl Observation {
    pub(super) fn differences(&self, other: &Self) -> Differences {
        match (self, other) {
            (Self::Answer(left), Self::Answer(right)) => left.differences(right),
            (Self::NoVerdict | Self::Unreachable, Self::NoVerdict | Self::Unreachable)
            | (Self::Resend(_), Self::Resend(_)) => Differences::new(),
            // A webhook that crashes without the hidden fields does read them.
            _ => [Difference::Verdict].into(),
        }
    }

    fn has_verdict(&self) -> bool {
        !matches!(self, Self::NoVerdict | Self::Unreachable)
    }

    fn denies(&self) -> bool {
        matches!(self, Self::Answer(answer) if answer.object.is_none())
    }
}
