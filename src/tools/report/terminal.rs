//! Tables and histograms in plain text.

use comfy_table::{CellAlignment, Table, presets};

use super::units;
use crate::tools::files::printable;
use crate::tools::replay::latency::{Bins, Latencies, Percentile};

/// Indented columns: the first aligned left, the others right.
pub fn table(rows: &[Vec<String>]) -> String {
    table_with_text(rows, 1)
}

/// The same, with the first `text_columns` aligned left.
pub fn table_with_text(rows: &[Vec<String>], text_columns: usize) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    for column in table.column_iter_mut() {
        column.set_padding((2, 0));
        if column.index >= text_columns {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// A bar of `cells` characters, to the nearest eighth.
pub fn bar(cells: f64) -> String {
    let eighths = (cells * 8.0).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// Latency distributions side by side, on one logarithmic scale.
///
/// `rows` bins lead up to the highest p99, so that one stall cannot squeeze the rest into a single
/// row. One more holds what is slower.
pub fn histogram(labels: &[&str], latencies: &[&Latencies], rows: usize) -> String {
    // To fit in 80 columns, with room for a count after each bar.
    let column = 68 / latencies.len().max(2) - 2;
    let longest = column - 7;
    let all = latencies.iter().copied();
    let Some(bins) = Bins::spanning(all.clone(), Percentile::P99, rows) else {
        return String::new();
    };
    let slowest = all.clone().filter_map(|one| one.at(Percentile::Max)).max().unwrap_or_default();
    let columns: Vec<Vec<u64>> = all.map(|one| one.binned(&bins)).collect();
    let used = (0..=rows).rfind(|&row| columns.iter().any(|counts| counts[row] > 0)).unwrap_or(0);

    let heading: String =
        labels.iter().take(latencies.len()).map(|label| format!("  {label:<column$}")).collect();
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
