//! Tables and histograms in plain text.

use std::borrow::Cow;

use super::{LABELS, units};
use crate::tools::bench::report::{Report, TargetResult};
use crate::tools::files::printable;
use crate::tools::inspect::bar;
use crate::tools::replay::latency::{Bins, Percentile};

/// The whole of a benchmark's report but for its findings.
pub fn report(report: &Report) -> String {
    let mut text = String::new();
    for (label, target) in
        LABELS.iter().zip(report.results.first().map_or(&[][..], |result| &result.targets))
    {
        text += &format!("{label}  {}\n", target.url);
    }
    text += &format!("{}\n", super::method(report));
    for result in &report.results {
        text += &format!("\n{} ({})\n\n", printable(&result.name), super::size(result));
        let mut rows = vec![[vec![String::new()], super::headings()].concat()];
        let targets = LABELS.iter().zip(&result.targets);
        rows.extend(
            targets.map(|(&label, target)| [vec![label.into()], super::figures(target)].concat()),
        );
        text += &format!("{}\n{}", table(&rows), histogram(&LABELS, &result.targets, 10));
        for comparison in &result.comparisons {
            text += "\n";
            text.extend(
                super::conclusions(comparison)
                    .iter()
                    .map(|line| format!("  {}\n", printable(line))),
            );
        }
    }
    text
}

/// Indented columns: the first aligned left, the others right.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &Cow<'_, str>| cell.chars().count())
            .max()
    };
    let mut text = String::new();
    for row in &rows {
        for (column, cell) in row.iter().enumerate() {
            let width = width(column).unwrap_or(0);
            text += &if column == 0 {
                format!("  {cell:<width$}")
            } else {
                format!("  {cell:>width$}")
            };
        }
        text.truncate(text.trim_end_matches(' ').len());
        text += "\n";
    }
    text
}

/// The targets' latencies side by side, on one logarithmic scale.
///
/// `rows` bins lead up to the highest p99, so that one stall cannot squeeze the rest into a single
/// row. One more holds what is slower.
pub fn histogram(labels: &[&str], targets: &[TargetResult], rows: usize) -> String {
    // To fit in 80 columns, with room for a count after each bar.
    let column = 68 / targets.len().max(2) - 2;
    let longest = column - 7;
    let all = targets.iter().map(|target| &target.latencies);
    let Some(bins) = Bins::spanning(all.clone(), Percentile::P99, rows) else {
        return String::new();
    };
    let slowest = all.clone().filter_map(|one| one.at(Percentile::Max)).max().unwrap_or_default();
    let columns: Vec<Vec<u64>> = all.map(|one| one.binned(&bins)).collect();
    let used = (0..=rows).rfind(|&row| columns.iter().any(|counts| counts[row] > 0)).unwrap_or(0);

    let heading: String =
        labels.iter().take(targets.len()).map(|label| format!("  {label:<column$}")).collect();
    let mut text = format!("  {:>8}{}\n", "up to", heading.trim_end());
    for row in 0..=used {
        let end = if row < rows { bins.edge(row + 1) } else { slowest.as_secs_f64() };
        let mut line = format!("  {:>8} ", units::seconds(end));
        for counts in &columns {
            let cell = match (counts[row], counts.iter().max()) {
                (count @ 1.., Some(&most)) => {
                    // Never so short as to vanish.
                    format!(
                        "{} {count}",
                        bar((count as f64 / most as f64 * longest as f64).max(0.125))
                    )
                }
                _ => String::new(),
            };
            line += &format!("│{cell:<column$} ");
        }
        text += &format!("{}\n", line.trim_end());
    }
    text
}
