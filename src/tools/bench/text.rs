//! A benchmark's report for a terminal, and the wording that the HTML page shares.

use super::report::{Comparison, Ratio, Report, Speedup, TargetResult, WorkloadResult};
use crate::tools::files::printable;
use crate::tools::replay::latency::Percentile;
use crate::tools::report::{terminal, units};

/// The whole of a benchmark's report but for its findings.
pub fn report(report: &Report) -> String {
    let mut text = String::new();
    for (label, target) in
        LABELS.iter().zip(report.results.first().map_or(&[][..], |result| &result.targets))
    {
        text += &format!("{label}  {}\n", target.title());
    }
    text += &format!("{}\n", method(report));
    for result in &report.results {
        text += &format!("\n{} ({})\n\n", printable(&result.name), size(result));
        let mut rows = vec![[vec![String::new()], headings()].concat()];
        let targets = LABELS.iter().zip(&result.targets);
        rows.extend(targets.map(|(&label, target)| [vec![label.into()], figures(target)].concat()));
        let histogram = terminal::histogram(&LABELS, &result.latencies(), 10);
        text += &format!("{}\n{histogram}", terminal::table(&rows));
        let remarks = remarks(result);
        if !remarks.is_empty() {
            text += "\n";
            text.extend(remarks.iter().map(|line| format!("  {}\n", printable(line))));
        }
    }
    text.extend(caveat(report).map(|caveat| format!("\n{caveat}\n")));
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

/// What keeps a ratio of calls from being taken for one of writes.
pub(super) fn caveat(report: &Report) -> Option<&'static str> {
    if report.results.iter().any(|result| result.trimmed_bytes().is_some()) {
        Some(
            "This times the webhook alone. A write also takes the API server's own time, so it\n\
             gains by a smaller ratio, and the proxy's own time comes off the milliseconds saved.",
        )
    } else {
        report.results.iter().any(|result| result.comparison.is_some()).then_some(
            "This times the call alone. A write also takes the API server's own time, so go by\n\
             the milliseconds: it will not gain by these ratios.",
        )
    }
}

pub(super) fn size(result: &WorkloadResult) -> String {
    let whole = match (result.reviews, units::bytes(result.request_bytes)) {
        (1, bytes) => bytes,
        (reviews, bytes) => format!("{reviews} reviews, {bytes} on average"),
    };
    match result.trimmed_bytes() {
        Some(trimmed) => format!("{whole}, {} trimmed", units::bytes(trimmed)),
        None => whole,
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

/// What a reader should know of a result besides its figures, in lines of text.
pub(super) fn remarks(result: &WorkloadResult) -> Vec<String> {
    let mut lines = Vec::new();
    if result.targets.iter().all(TargetResult::denied_all) {
        lines.push("Every review was denied, so these are the times of denials.".into());
        lines.push("Some webhooks deny all dry runs: `hooktrim try` shows the reason.".into());
    }
    if let [target] = &result.targets[..]
        && !target.varying.is_empty()
    {
        lines.push(format!("The answers vary by themselves at {}.", units::list(&target.varying)));
    }
    lines.extend(result.comparison.iter().flat_map(conclusions));
    lines
}

fn conclusions(comparison: &Comparison) -> Vec<String> {
    let speed = match &comparison.speedup {
        None => vec!["No ratio is given, because requests failed.".into()],
        Some(speedup) => speed(speedup),
    };
    let objects = match (comparison.same_object, &comparison.varying[..]) {
        (None, _) => "The results could not be compared.".into(),
        (Some(false), _) => {
            format!("The results DIFFER at {}.", units::list(&comparison.differences))
        }
        (Some(true), []) => "Both give the same verdict and the same object.".into(),
        (Some(true), varying) => {
            format!(
                "Both give the same result, but for answers that vary by themselves at {}.",
                units::list(varying)
            )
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

fn speed(speedup: &Speedup) -> Vec<String> {
    let Ratio { value, low, high } = speedup.saved_ms;
    let verb = if value < 0.0 { "loses" } else { "saves" };
    let mut saving = format!("B {verb} {} a call at p50", units::millis(value.abs()));
    if low < 0.0 && high > 0.0 {
        saving += ", which is within the noise: each was ahead in some round";
    }
    let show = |Ratio { value, low, high }| {
        let [value, low, high] = [value, low, high].map(units::number);
        if speedup.rounds == 1 {
            format!("{value}x")
        } else {
            format!("{value}x ({low} to {high})")
        }
    };
    let heading = match speedup.rounds {
        1 => "Speed of B against A, from a single round:".into(),
        rounds => format!("Speed of B against A, with the range over {rounds} rounds:"),
    };
    let [p50, p99, throughput] = [speedup.p50, speedup.p99, speedup.throughput].map(show);
    vec![saving + ".", heading, format!("p50 {p50}, p99 {p99}, req/s {throughput}")]
}
