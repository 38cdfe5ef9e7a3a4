//! A benchmark's report as a page with plots.

use maud::{Markup, html};

use super::report::{Report, WorkloadResult};
use super::text::{self, LABELS};
use crate::tools::files::printable;
use crate::tools::replay::latency::{Bins, Percentile};
use crate::tools::report::plot::{Axis, Plot};
use crate::tools::report::{self, units};

pub fn page(report: &Report) -> String {
    let targets = report.results.first().map_or(&[][..], |result| &result.targets);
    let body = html! {
        h1 { "Admission webhook latency" }
        @for (index, target) in targets.iter().enumerate() {
            p { (key(index)) " " code { (printable(&target.title())) } }
        }
        p { (text::method(report)) " Failed requests are counted as errors, and are in no plot." }
        @if let Some(caveat) = text::caveat(report) { p { (caveat) } }
        @for finding in &report.findings {
            p.finding { (printable(finding)) }
        }
        @if let Some(plot) = latency_by_size(&report.results) {
            h2 { "Latency against size" }
            p { @for index in 0..targets.len() { (key(index)) " " } "Solid lines are p50, dashed ones p99." }
            figure { (plot) }
        }
        @for result in &report.results { (section(result)) }
    };
    report::html::page("hooktrim bench", body)
}

fn section(result: &WorkloadResult) -> Markup {
    html! {
        h2 { (printable(&result.name)) " " small { (text::size(result)) } }
        figure {
            table {
                tr { td {} @for heading in text::headings() { th { (heading) } } }
                @for (index, target) in result.targets.iter().enumerate() {
                    tr { th { (key(index)) } @for figure in text::figures(target) { td { (figure) } } }
                }
            }
        }
        @for sentence in text::remarks(result) {
            p { (printable(&sentence)) }
        }
        @if let Some(plot) = distribution(result) { figure { (plot) } }
    }
}

fn key(index: usize) -> Markup {
    html! { span class={ "key s" (index) } { (LABELS[index]) } }
}

/// The share of each target's requests by latency.
fn distribution(result: &WorkloadResult) -> Option<Markup> {
    const BINS: usize = 60;
    let latencies = result.latencies();
    let bins = Bins::spanning(latencies.iter().copied(), Percentile::Max, BINS)?;
    let series: Vec<Vec<f64>> = latencies
        .iter()
        .map(|one| {
            let total = one.count().max(1) as f64;
            one.binned(&bins).into_iter().map(|count| count as f64 * 100.0 / total).collect()
        })
        .collect();
    let tallest = series.iter().flatten().copied().fold(0.0, f64::max);
    let plot = Plot {
        height: 240.0,
        x: Axis::logarithmic([bins.edge(0), bins.edge(BINS)].into_iter(), units::seconds)?,
        y: Axis::linear(tallest, |share| format!("{share}%")),
    };
    let bars = html! {
        @for (index, shares) in series.iter().enumerate() {
            @for (bin, &share) in shares.iter().enumerate().filter(|(_, share)| **share > 0.0) {
                @let (from, to) = (bins.edge(bin), bins.edge(bin + 1));
                @let ((left, top), (right, bottom)) = (plot.at(from, share), plot.at(to, 0.0));
                // One request in a million is the tail that people look for: it stays visible.
                @let height = (bottom - top).max(1.5);
                rect class={ "s" (index) } x=(left) y=(bottom - height) width=(right - left) height=(height) {
                    title { (LABELS[index]) ": " (units::number(share)) "% from " (units::seconds(from)) " to " (units::seconds(to)) }
                }
            }
        }
    };
    Some(plot.draw("Share of requests", "Latency", bars))
}

/// Each target's p50 and p99 by the size of the review.
fn latency_by_size(results: &[WorkloadResult]) -> Option<Markup> {
    const SHOWN: [(Percentile, &str); 2] = [(Percentile::P50, "median"), (Percentile::P99, "tail")];
    let mut results: Vec<_> = results.iter().collect();
    results.sort_by_key(|result| result.request_bytes);
    let targets = results.iter().flat_map(|result| &result.targets);
    let latencies =
        targets.flat_map(|target| SHOWN.map(|(percentile, _)| target.latencies.at(percentile)));
    let sizes = results.iter().map(|result| result.request_bytes as f64);
    let plot = Plot {
        height: 340.0,
        x: Axis::logarithmic(sizes, |bytes| units::bytes(bytes.round() as usize))?,
        y: Axis::logarithmic(latencies.flatten().map(|it| it.as_secs_f64()), units::seconds)?,
    };
    let points = |index: usize, percentile: Percentile| -> Vec<_> {
        let point = |result: &&WorkloadResult| {
            let latency = result.targets.get(index)?.latencies.at(percentile)?;
            let (name, time) = (printable(&result.name), units::time(latency));
            let title = format!("{name}: {} {} {time}", LABELS[index], percentile.name());
            Some((plot.at(result.request_bytes as f64, latency.as_secs_f64()), title))
        };
        results.iter().filter_map(point).collect()
    };
    let lines = html! {
        @for index in 0..LABELS.len() {
            @for (percentile, class) in SHOWN {
                @let points = points(index, percentile);
                g class={ "s" (index) " " (class) } {
                    polyline points={ @for ((x, y), _) in &points { (x) "," (y) " " } } {}
                    @for ((x, y), title) in &points { circle cx=(x) cy=(y) r="4" { title { (title) } } }
                }
            }
        }
    };
    Some(plot.draw("Latency", "Size of the review", lines))
}
