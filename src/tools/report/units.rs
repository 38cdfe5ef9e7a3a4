//! Figures and names as short text.

use std::time::Duration;

/// Three significant digits, or all that come before the point.
pub fn number(value: f64) -> String {
    let decimals = [99.95, 9.995].iter().take_while(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

pub fn time(time: Duration) -> String {
    seconds(time.as_secs_f64())
}

pub fn seconds(seconds: f64) -> String {
    scaled(seconds * 1e6, &["µs", "ms", "s"])
}

/// Milliseconds of either sign, never in another unit.
pub fn millis(millis: f64) -> String {
    format!("{}{} ms", if millis < 0.0 { "-" } else { "" }, number(millis.abs()))
}

/// A share from 0 to 1. One that is not zero never reads as zero.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.01 { "< 1%".into() } else { format!("{:.0}%", share * 100.0) }
}

/// A histogram bucket's bound, which is a round number.
pub fn bound(millis: f64) -> String {
    if millis < 1e3 { format!("{millis} ms") } else { format!("{} s", millis / 1e3) }
}

pub fn bytes(bytes: usize) -> String {
    if bytes < 1000 {
        format!("{bytes} B")
    } else {
        scaled(bytes as f64 / 1e3, &["kB", "MB", "GB"])
    }
}

/// "1 round", "2 rounds".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub fn list(names: &[String]) -> String {
    const SHOWN: usize = 5;
    let shown = names[..names.len().min(SHOWN)].join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    format!("{} {}", number(value), units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_across_units() {
        let times = [0.000_012_34, 0.000_999_7, 0.009_999, 0.285, 57.0, 4_000.0].map(seconds);
        assert_eq!(times, ["12.3 µs", "1.00 ms", "10.0 ms", "285 ms", "57.0 s", "4000 s"]);
        assert_eq!(
            [999, 8_641, 999_999, 2_604_961].map(bytes),
            ["999 B", "8.64 kB", "1.00 MB", "2.60 MB"]
        );
    }
}
