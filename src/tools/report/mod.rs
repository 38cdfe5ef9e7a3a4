//! Results as people read them: in a terminal, or on a page.

pub mod html;
mod plot;
pub mod terminal;
pub mod units;

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::bench::report::{Comparison, Ratio, Report, TargetResult, WorkloadResult};
use crate::tools::replay::latency::Percentile;

/// A progress bar on stderr, which draws only if that is a terminal and is cleared when it is dropped.
pub fn progress(steps: u64) -> ProgressBar {
    ticking(ProgressBar::new(steps), "{bar:30} {percent:>3}% {elapsed:>4}  {wide_msg}")
}

/// The same, for calls whose number is not known beforehand.
pub fn counter() -> ProgressBar {
    ticking(ProgressBar::no_length(), "{spinner} {pos} calls {elapsed:>4}  {wide_msg}")
}

fn ticking(bar: ProgressBar, template: &str) -> ProgressBar {
    bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}

/// What `bench` calls its targets.
const LABELS: [&str; 2] = ["A", "B"];

fn method(report: &Report) -> String {
    let connections = units::count(report.connections, "connection");
    match report.rate {
        None => format!("Closed loop on {connections}."),
        Some(rate) => {
            format!("{rate} requests a second on {connections}, timed from the scheduled send.")
        }
    }
}

fn size(result: &WorkloadResult) -> String {
    match (result.reviews, units::bytes(result.request_bytes)) {
        (1, bytes) => bytes,
        (reviews, bytes) => format!("{reviews} reviews, {bytes} on average"),
    }
}

fn headings() -> Vec<String> {
    let rest = ["req/s", "requests", "denied", "errors", "reply", "patch ops"];
    Percentile::ALL.map(Percentile::name).into_iter().chain(rest).map(String::from).collect()
}

fn figures(target: &TargetResult) -> Vec<String> {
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
fn conclusions(comparison: &Comparison) -> Vec<String> {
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
