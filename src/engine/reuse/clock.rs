//! Spots the current time in an answer. Three calls within one second agree on it, and it is still
//! wrong for a fourth.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const DAY: u64 = 86_400;
/// How far the webhook's clock may be from ours.
const SKEW: u64 = 3;

/// Whether `text` seems to hold a moment of `call`, or an expiry counted from it. It errs towards
/// yes, which only delays reuse by a second.
pub fn holds_current_time(text: &[u8], call: RangeInclusive<SystemTime>) -> bool {
    let seconds = |time: &SystemTime| time.duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs());
    let (start, now) = (seconds(call.start()).saturating_sub(SKEW), seconds(call.end()) + SKEW);

    let text = String::from_utf8_lossy(text);
    // What stands between two separators in a row is empty, which keeps distant numbers apart.
    let numbers: Vec<_> = text.split(|it: char| !it.is_ascii_digit()).collect();

    // Seconds since 1970, or their leading digits in a finer unit.
    let is_unix_time = |number: &&str| {
        let seconds = number.get(..10).and_then(|digits| digits.parse().ok());
        seconds.is_some_and(|it| (now.saturating_sub(DAY)..now + 400 * DAY).contains(&it))
    };
    // Today in any time zone, as the start of 20260102030405, or in three parts in a usual order.
    let days = [now.saturating_sub(DAY), now, now + DAY].map(date);
    let is_today = |digits: &str| days.iter().any(|day| digits.starts_with(day));
    let is_date = |[a, b, c]: [&str; 3]| {
        [[a, b, c], [c, a, b], [c, b, a]]
            .iter()
            .any(|it| it[0].len() == 4 && is_today(&it.concat()))
    };
    // Any other form has the time of day. Zones and expiries are whole quarters of an hour away.
    let is_now = |parts: [&str; 3]| match parts.map(|it| (it.len(), it.parse::<u64>())) {
        [(1..=2, Ok(0..24)), (2, Ok(minute @ 0..60)), (2, Ok(second @ 0..60))] => {
            (start..=now).any(|time| time % 900 == (minute * 60 + second) % 900)
        }
        _ => false,
    };
    // A label cannot hold a colon.
    let ends_in_now = |number: &str| {
        let part = |from_end: usize| &number[number.len() - from_end..][..2];
        matches!(number.len(), 6 | 12 | 14) && is_now([6, 4, 2].map(part))
    };
    let mut triples = numbers.windows(3).map(|it| [it[0], it[1], it[2]]);
    numbers.iter().any(|number| is_unix_time(number) || is_today(number) || ends_in_now(number))
        || triples.any(|parts| is_date(parts) || is_now(parts))
}

/// Such as `20260102`.
fn date(seconds: u64) -> String {
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds));
    time.to_string().chars().filter(char::is_ascii_digit).take(8).collect()
}
