//! Decides, from repeated dry runs, whether hiding changes a webhook's answer to one review.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::engine::compare::{Answer, Difference, Differences};
use crate::engine::review::{ResendReason, View};
use crate::engine::variation::{Excuse, Variation};

/// With more of the dry runs lost to errors, the rest prove too little.
const MAX_DISTURBED: usize = 3;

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

/// `real` is the answer that the caller got, to the whole review. `varying` has the places that are
/// known to vary, and gains those that are found to. `None` if the check could not be made.
pub(super) async fn check(
    runs: &impl DryRuns,
    real: &Observation,
    varying: &mut Differences,
) -> Option<Finding> {
    let probe = runs.ask(View::Trimmed).await?;
    if let Observation::Resend(reason) = probe {
        return Some(Finding::Resend(reason));
    }
    // An HTTP error for the whole review alone is what the caller got, and can be a policy.
    if !real.has_verdict() && !probe.has_verdict() {
        return Some(Finding::Failed);
    }
    let mismatch = runs.compare(real, &probe).await?;
    if mismatch.is_empty() {
        return Some(Finding::Same);
    }
    if mismatch.is_subset(varying) {
        return Some(Finding::Varies);
    }

    let whole = runs.ask(View::Original).await?;
    if matches!(whole, Observation::Unreachable) {
        return Some(Finding::Failed);
    }
    let trimmed = runs.ask(View::Trimmed).await?;
    if probe.has_verdict() == trimmed.has_verdict() {
        varying.extend(runs.compare(&probe, &trimmed).await?);
    }
    let between_views = runs.compare(&whole, &trimmed).await?;
    let real_from_dry = runs.compare(real, &whole).await?;

    let (sides, disturbed) =
        ([(View::Original, &whole), (View::Trimmed, &trimmed)], &AtomicUsize::new(0));
    let repeat = |side: usize| async move {
        let (view, first) = sides[side];
        let again = runs.ask(view).await.ok_or(())?;
        // A passing error, such as a rate limit, must not look like a verdict that varies.
        if again.has_verdict() != first.has_verdict() {
            disturbed.fetch_add(1, Relaxed);
            return Ok(Differences::new());
        }
        runs.compare(first, &again).await.ok_or(())
    };
    let mut variation = Variation::new([varying.clone(), varying.clone()], Excuse::EitherSide);
    variation.ask_again(&(&between_views | &real_from_dry), repeat).await.ok()?;
    *varying = variation.excused();
    if between_views.is_subset(varying) && !real_from_dry.is_subset(varying) {
        // The dry runs may all have fallen within one second of a clock that the answer quotes.
        tokio::time::sleep(Duration::from_secs(1)).await;
        varying.extend(repeat(0).await.ok()?);
    }
    if disturbed.load(Relaxed) > MAX_DISTURBED {
        return Some(Finding::Failed);
    }

    let (different, dry_only) = (&between_views - varying, &real_from_dry - varying);
    Some(if !different.is_subset(&dry_only) {
        Finding::Different(&different - &dry_only)
    } else if !dry_only.is_empty() {
        Finding::Inconclusive {
            places: dry_only,
            hides_a_denial: real.denies() && !trimmed.denies(),
        }
    } else {
        Finding::Varies
    })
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
