//! A benchmark's report for a terminal, and the wording that the HTML page shares.

use super::report::{Comparison, Ratio, Report, TargetResult, WorkloadResult};
use crate::tools::files::printable;
use crate::tools::replay::latency::Percentile;
use crate::tools::report::{terminal, units};

/// The whole of a benchmark's report but for its findings.
pub fn report(report: &Report) -> String {
    let mut text = String::new();
    for (label, target) in
        LABELS.iter().zip(report.results.first().map_or(&[][..], |result| &result.targets))
    {
        text += &format!("{label}  {}\n", target.url);
    }
    text += &format!("{}\n", method(report));
    for result in &report.results {
        text += &format!("\n{} ({})\n\n", printable(&result.name), size(result));
        let mut rows = vec![[vec![String::new()], headings()].concat()];
        let targets = LABELS.iter().zip(&result.targets);
        rows.extend(targets.map(|(&label, target)| [vec![label.into()], figures(target)].concat()));
        let histogram = terminal::histogram(&LABELS, &result.latencies(), 10);
        text += &format!("{}\n{histogram}", terminal::table(&rows));
        for comparison in &result.comparisons {
            text += "\n";
            text.extend(
                conclusions(comparison).iter().map(|line| format!("  {}\n", printable(line))),
            );
        }
    }
    text
}

/// What `bench` calls its targets.
pub(super) const LABELS: [&str; 2] = ["A", "B"];

pub(super) fn method(report: &Report) -> String {
    let connections = units::count(report.connections, "connection");
    match report.rate {
        None => format!("Closed loop on {connections}."),
        Some(rate) => {
            format!("{rate} requests a second on {connections}, timed from the scheduled send.")
        }
    }
}

pub(super) fn size(result: &WorkloadResult) -> String {
    match (result.reviews, units::bytes(result.request_bytes)) {
        (1, bytes) => bytes,
        (reviews, bytes) => format!("{reviews} reviews, {bytes} on average"),
    }
}

pub(super) fn headings() -> Vec<String> {
    let rest = ["req/s", "requests", "denied", "errors", "reply", "patch ops"];
    Percentile::ALL.map(Percentile::name).into_iter().chain(rest).map(String::from).collect()
}

pub(super) fn figures(target: &TargetResult) -> Vec<String> {
    let latencies = Percentile::ALL
        .map(|percentile| target.latencies.at(percentile).map_or("-".into(), units::time));
    let rest = [
        units::number(target.throughput),
        target.requests.to_string(),
        target.denied.to_string(),
        target.errors.to_string(),
        units::bytes(target.reply_bytes as usize),
        format!("{}", (target.patch_ops * 10.0).round() / 10.0),
    ];
    latencies.into_iter().chain(rest).collect()
}

/// A comparison in lines of text.
pub(super) fn conclusions(comparison: &Comparison) -> Vec<String> {
    let speed = match &comparison.speedup {
        None => vec!["No ratio is given, because requests failed.".into()],
        Some(speedup) => {
            let show = |Ratio { value, low, high }| match speedup.rounds {
                1 => format!("{}x", units::number(value)),
                _ => format!(
                    "{}x ({} to {})",
                    units::number(value),
                    units::number(low),
                    units::number(high)
                ),
            };
            let heading = match speedup.rounds {
                1 => "Speed of B against A, from a single round:".into(),
                rounds => format!("Speed of B against A, with the range over {rounds} rounds:"),
            };
            let [p50, p99, throughput] = [speedup.p50, speedup.p99, speedup.throughput].map(show);
            vec![heading, format!("p50 {p50}, p99 {p99}, req/s {throughput}")]
        }
    };
    let objects = match (comparison.same_object, &comparison.varying[..]) {
        (None, _) => "The results could not be compared.".into(),
        (Some(false), _) => {
            format!("The results DIFFER at {}.", units::list(&comparison.differences))
        }
        (Some(true), []) => "Both give the same verdict and the same object.".into(),
        (Some(true), varying) => {
            format!("Both give the same result, but for what varies: {}.", units::list(varying))
        }
    };
    let gap = (comparison.same_object.is_some() && comparison.not_compared > 0).then(|| {
        let reviews = units::count(comparison.not_compared, "review");
        format!(
            "That leaves out {reviews}, which one or both never answered. A longer run sends more."
        )
    });
    [objects].into_iter().chain(gap).chain(speed).collect()
}
