//! SVG plots. Their colours come from the page's style sheet, by the classes `s0` and `s1`.

use super::{LABELS, units};
use crate::tools::bench::report::{TargetResult, WorkloadResult};
use crate::tools::files::printable;
use crate::tools::replay::latency::{Bins, Percentile};

/// The share of each target's requests by latency.
pub fn distribution(targets: &[TargetResult]) -> Option<String> {
    const BINS: usize = 60;
    let bins =
        Bins::spanning(targets.iter().map(|target| &target.latencies), Percentile::Max, BINS)?;
    let shares = |target: &TargetResult| -> Vec<f64> {
        let total = target.requests.max(1) as f64;
        target
            .latencies
            .binned(&bins)
            .into_iter()
            .map(|count| count as f64 * 100.0 / total)
            .collect()
    };
    let series: Vec<_> = targets.iter().map(shares).collect();
    let tallest = series.iter().flatten().copied().fold(0.0, f64::max);
    let mut plot = Plot {
        height: 240.0,
        x: Axis::logarithmic([bins.edge(0), bins.edge(BINS)].into_iter(), units::seconds)?,
        y: Axis::linear(tallest, |share| format!("{share}%")),
        marks: String::new(),
    };
    for (index, shares) in series.iter().enumerate() {
        for (bin, &share) in shares.iter().enumerate().filter(|(_, share)| **share > 0.0) {
            let (from, to) = (bins.edge(bin), bins.edge(bin + 1));
            let ((left, top), (right, bottom)) = (plot.at(from, share), plot.at(to, 0.0));
            // One request in a million is the tail that people look for: it stays visible.
            let height = (bottom - top).max(1.5);
            let (from, to, share) =
                (units::seconds(from), units::seconds(to), units::number(share));
            plot.marks += &format!(
                r#"<rect class="s{index}" x="{left:.1}" y="{:.1}" width="{:.1}" height="{height:.1}"><title>{}: {share}% from {from} to {to}</title></rect>"#,
                bottom - height,
                right - left,
                LABELS[index],
            );
        }
    }
    Some(plot.finish("Share of requests", "Latency"))
}

/// Each target's p50 and p99 by the size of the review.
pub fn latency_by_size(results: &[WorkloadResult]) -> Option<String> {
    const SHOWN: [(Percentile, &str); 2] = [(Percentile::P50, "median"), (Percentile::P99, "tail")];
    let mut results: Vec<_> = results.iter().collect();
    results.sort_by_key(|result| result.request_bytes);
    let targets = results.iter().flat_map(|result| &result.targets);
    let latencies =
        targets.flat_map(|target| SHOWN.map(|(percentile, _)| target.latencies.at(percentile)));
    let sizes = results.iter().map(|result| result.request_bytes as f64);
    let mut plot = Plot {
        height: 340.0,
        x: Axis::logarithmic(sizes, |bytes| units::bytes(bytes.round() as usize))?,
        y: Axis::logarithmic(
            latencies.flatten().map(|latency| latency.as_secs_f64()),
            units::seconds,
        )?,
        marks: String::new(),
    };
    for (index, label) in LABELS.iter().enumerate() {
        for (percentile, class) in SHOWN {
            let (mut line, mut dots) = (String::new(), String::new());
            for result in &results {
                let Some(latency) =
                    result.targets.get(index).and_then(|it| it.latencies.at(percentile))
                else {
                    continue;
                };
                let (x, y) = plot.at(result.request_bytes as f64, latency.as_secs_f64());
                let title = format!(
                    "{}: {label} {} {}",
                    result.name,
                    percentile.name(),
                    units::time(latency)
                );
                line += &format!("{x:.1},{y:.1} ");
                dots += &format!(
                    r#"<circle cx="{x:.1}" cy="{y:.1}" r="4"><title>{}</title></circle>"#,
                    escape(&title)
                );
            }
            plot.marks +=
                &format!(r#"<g class="s{index} {class}"><polyline points="{line}"/>{dots}</g>"#);
        }
    }
    Some(plot.finish("Latency", "Size of the review"))
}

/// Text made safe for the content or a quoted attribute of an HTML or SVG element.
pub fn escape(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&#39;")
}

const WIDTH: f64 = 860.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = WIDTH - 32.0;
const TOP: f64 = 12.0;

struct Plot {
    height: f64,
    x: Axis,
    y: Axis,
    marks: String,
}

impl Plot {
    fn at(&self, x: f64, y: f64) -> (f64, f64) {
        (
            LEFT + self.x.fraction(x) * (RIGHT - LEFT),
            self.bottom() - self.y.fraction(y) * (self.bottom() - TOP),
        )
    }

    fn bottom(&self) -> f64 {
        self.height - 44.0
    }

    fn finish(self, y_title: &str, x_title: &str) -> String {
        let (height, bottom) = (self.height, self.bottom());
        let mut svg = format!(
            r#"<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{y_title}, by: {x_title}">"#
        );
        for (value, label) in self.x.labelled_ticks() {
            let (x, _) = self.at(value, self.y.low);
            svg += &format!(r#"<line x1="{x:.1}" x2="{x:.1}" y1="{TOP}" y2="{bottom}"/>"#);
            svg += &format!(
                r#"<text x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#,
                bottom + 18.0
            );
        }
        for (value, label) in self.y.labelled_ticks() {
            let (_, y) = self.at(self.x.low, value);
            svg += &format!(r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1}" y2="{y:.1}"/>"#);
            svg += &format!(
                r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#,
                LEFT - 8.0,
                y + 4.0
            );
        }
        let (across, down) = ((LEFT + RIGHT) / 2.0, (TOP + bottom) / 2.0);
        svg += &format!(
            r#"<text x="{across}" y="{}" text-anchor="middle">{x_title}</text>"#,
            height - 4.0
        );
        svg += &format!(
            r#"<text transform="translate(12 {down}) rotate(-90)" text-anchor="middle">{y_title}</text>"#
        );
        svg + &self.marks + "</svg>"
    }
}

/// An axis that starts and ends on a tick.
struct Axis {
    low: f64,
    high: f64,
    scale: fn(f64) -> f64,
    ticks: Vec<f64>,
    label: fn(f64) -> String,
}

impl Axis {
    /// `None` if there are no values.
    fn logarithmic(
        values: impl Iterator<Item = f64> + Clone,
        label: fn(f64) -> String,
    ) -> Option<Self> {
        // The margin keeps marks off the frame, and gives a single value some range.
        let (least, most) =
            (values.clone().reduce(f64::min)? / 1.05, values.reduce(f64::max)? * 1.05);
        let steps: &[f64] = if most / least > 1000.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let round: Vec<_> = (-10..=12)
            .flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)))
            .collect();
        let first = round.iter().rposition(|&tick| tick <= least)?;
        let last = round.iter().position(|&tick| tick >= most)?;
        Some(Self {
            low: round[first],
            high: round[last],
            scale: f64::ln,
            ticks: round[first..=last].to_vec(),
            label,
        })
    }

    /// From zero to a percentage.
    fn linear(most: f64, label: fn(f64) -> String) -> Self {
        let step =
            [1.0, 2.0, 5.0, 10.0].into_iter().find(|step| most <= step * 5.0).unwrap_or(20.0);
        let steps = (most / step).ceil().max(1.0);
        let ticks = (0..=steps as u32).map(|index| f64::from(index) * step).collect();
        Self { low: 0.0, high: steps * step, scale: |value| value, ticks, label }
    }

    fn fraction(&self, value: f64) -> f64 {
        let [value, low, high] = [value, self.low, self.high].map(self.scale);
        (value - low) / (high - low)
    }

    /// Ticks are round, so their labels do without the zeros after the point.
    fn labelled_ticks(&self) -> impl Iterator<Item = (f64, String)> {
        self.ticks
            .iter()
            .map(|&tick| (tick, (self.label)(tick).replace(".00 ", " ").replace(".0 ", " ")))
    }
}
