//! Checks that a webhook answers replays, which are dry runs, as it answered the real requests.

use crate::proxy::telemetry::Outcome;
use crate::tools::replay::answer::Answer;
use crate::tools::replay::client::Failure;
use crate::tools::replay::sample::Input;

/// The replays say nothing about real requests, so there is no advice.
#[derive(Debug, thiserror::Error)]
#[error("no rules are advised. {0}")]
pub struct Unreliable(String);

impl Unreliable {
    pub(super) fn all_denied(path: &str) -> Self {
        Self(format!(
            "{path} denied every sample. The webhook may deny all dry runs, or refuse this caller. \
             If it does neither, add a sample that it allows."
        ))
    }
}

/// Compares the result of a replay at `path` with the recorded outcome, if there is one.
pub fn against_recording(
    path: &str,
    input: &Input,
    replay: Result<&Answer, &Failure>,
) -> Result<(), Unreliable> {
    use Outcome::{Denied, Patched, Unchanged};
    let Some(recording) = &input.recording else { return Ok(()) };
    // A reply that was relayed unread had no verdict to compare with.
    let Some(recorded) =
        [Patched, Unchanged, Denied].into_iter().find(|it| it.label() == recording.outcome)
    else {
        return Ok(());
    };
    let (now, cause) = match (recorded, replay) {
        (_, Err(failure)) => (format!("failed ({failure})"), WRONG_URL),
        (Denied, Ok(answer)) if answer.summary.allowed => ("was allowed".into(), SKIPS_DRY_RUNS),
        (Denied, Ok(_)) => return Ok(()),
        (_, Ok(answer)) if !answer.summary.allowed => ("was denied".into(), DENIES_DRY_RUNS),
        (Patched, Ok(answer)) if answer.summary.patch_ops == 0 => {
            ("was left unchanged".into(), SKIPS_DRY_RUNS)
        }
        (Unchanged, Ok(answer)) if answer.mutates(input.sample.review()) => {
            ("was patched".into(), WAS_HIDDEN)
        }
        _ => return Ok(()),
    };
    Err(Unreliable(format!(
        "{} was {} when it was recorded, but its replay at {path} {now}.\n{cause}\n\
         If instead the webhook or the cluster has changed since, record again.",
        input.name,
        recorded.label(),
    )))
}

const WRONG_URL: &str =
    "Check that --url is the webhook itself, with any token or client certificate that it wants.";
const SKIPS_DRY_RUNS: &str = "Most likely the webhook lets dry runs through unread.";
const DENIES_DRY_RUNS: &str = "Most likely the webhook denies dry runs, or it reads a field that \
    was hidden during the recording, which --observe rules out.";
const WAS_HIDDEN: &str = "Most likely the webhook reads a field that was hidden during the \
    recording, which --observe rules out.";
