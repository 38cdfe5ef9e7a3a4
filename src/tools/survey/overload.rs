//! Calls that failed, or came near the webhook's timeout.
//!
//! The server counts a timeout and a refused connection alike, as a 503. Only their times tell
//! them apart.

use super::report::{Figures, Overload};
use crate::tools::report::units::{bound, percent};

/// `None` if no call failed or was slow.
pub fn find(figures: &Figures, timeout_seconds: u64) -> Option<Overload> {
    let calls = figures.calls?;
    // The buckets end at 0.5, 1, 2.5, 10 and 25 s. For every timeout from 1 to 30 s, one of these
    // lies between a quarter of it and the whole. That does not hold for a half.
    let quarter_ms = timeout_seconds as f64 * 1e3 / 4.0;
    let bucket = figures.buckets.iter().find(|bucket| bucket.at_most_ms >= quarter_ms)?;
    let slow_calls = calls.saturating_sub(bucket.calls);
    let limit = format!("{} of its {timeout_seconds} s timeout", bound(bucket.at_most_ms));
    let of_all =
        |count| format!("{count} of {calls} calls ({})", percent(count as f64 / calls as f64));

    let mut sentences = Vec::new();
    let failures = [
        (figures.failed_closed, "those writes were refused"),
        (figures.failed_open, "those writes went through unchecked"),
    ];
    for (count, result) in failures {
        if let Some(count @ 1..) = count {
            sentences.push(format!("{} timed out or failed, and {result}.", of_all(count)));
        }
    }
    if slow_calls > 0 {
        sentences.push(format!(
            "{} took more than {limit}. If that happens under load, hooktrim's queue keeps it answering.",
            of_all(slow_calls)
        ));
    } else if sentences.is_empty() {
        return None;
    } else {
        sentences.push(format!(
            "None took more than {limit}, so they were errors and not timeouts. See whether it was down or restarted."
        ));
    }
    Some(Overload { slow_calls, slow_after_ms: bucket.at_most_ms, text: sentences.join(" ") })
}
