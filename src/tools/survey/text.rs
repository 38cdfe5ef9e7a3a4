//! A survey for a terminal, and the tables and wording that the HTML page shares.

use std::time::Duration;

use indicatif::HumanCount;

use super::report::{Figures, Measurement, Report, Row, Timing};
use super::workload::Wrap;
use crate::tools::files::printable;
use crate::tools::report::{terminal, units};

/// All of a report but for its findings.
pub fn report(report: &Report) -> String {
    let mut text = format!("{}\n", scope(report));
    for table in [figures(report), settings(report)].into_iter().flatten() {
        text += &format!("\n{}", table.to_text());
    }
    for row in &report.webhooks {
        let remarks = remarks(row);
        if !remarks.is_empty() {
            text += &format!("\n{} ({})\n", printable(&row.name), row.kind.name());
        }
        for (remark, remedy) in remarks {
            text += &format!("  {}\n", printable(&remark));
            text.extend(remedy.map(|remedy| format!("    {}\n", printable(remedy))));
        }
    }
    if let Some(measurement) = &report.measurement {
        text += &format!("\n{}\n\n", printable(&method(measurement)));
        text += &format!("{}\n", timings(measurement).to_text());
        let lines = measurement.notes.iter().chain([&measurement.summary]);
        text.extend(lines.map(|line| format!("{}\n", printable(line))));
    } else if !report.webhooks.is_empty() {
        text += "\nTo learn what wrapping one would save: hooktrim survey --measure NAME\n";
    }
    text
}

/// Rows of cells, the first of which holds the headings.
pub(super) struct Table {
    pub rows: Vec<Vec<String>>,
    /// The columns after these hold figures.
    pub text_columns: usize,
}

impl Table {
    fn new(
        headings: &[&str],
        text_columns: usize,
        rows: impl Iterator<Item = Vec<String>>,
    ) -> Self {
        let headings = headings.iter().map(|&heading| heading.into()).collect();
        Self { rows: [headings].into_iter().chain(rows).collect(), text_columns }
    }

    fn to_text(&self) -> String {
        terminal::table_with_text(&self.rows, self.text_columns)
    }
}

/// What the figures cover.
pub(super) fn scope(report: &Report) -> String {
    if report.webhooks.is_empty() {
        return "No admission webhooks were found.".into();
    }
    if !has_figures(report) {
        return "The webhooks by name, since the API server's timings could not be read.".into();
    }
    let period = match (report.window_seconds, &report.server_started) {
        (Some(seconds), _) => {
            format!(
                "in the last {}",
                humantime::format_duration(Duration::from_secs(seconds as u64))
            )
        }
        (None, Some(started)) => format!("since its start at {started}"),
        (None, None) => "since its start".into(),
    };
    format!("The time that one API server has spent in each webhook {period}.")
}

pub(super) fn figures(report: &Report) -> Option<Table> {
    let headings =
        ["webhook", "type", "total", "share", "calls", "mean", "p99", "rejected", "failed open"];
    let cells = |row: &Row| {
        let it = &row.figures;
        let count = |count: Option<u64>| count.map(|count| HumanCount(count).to_string());
        let cells = [
            Some(row.name.clone()),
            Some(row.kind.name().into()),
            it.seconds.filter(|&seconds| seconds > 0.0).map(units::seconds),
            it.share.map(|share| format!("{:.0}%", share * 100.0)),
            count(it.calls),
            it.mean_ms.map(|mean| units::seconds(mean / 1e3)),
            p99(it),
            count(it.rejected),
            count(it.failed_open),
        ];
        cells.map(|cell| cell.unwrap_or("-".into())).into()
    };
    has_figures(report).then(|| Table::new(&headings, 2, report.webhooks.iter().map(cells)))
}

pub(super) fn settings(report: &Report) -> Option<Table> {
    let headings = ["webhook", "type", "on failure", "timeout", "side effects", "wrap", "runs in"];
    let cells = |row: &Row| {
        let it = row.settings.as_ref()?;
        let wrap = match it.wrap {
            Wrap::Wrapped => "wrapped",
            Wrap::Possible => "possible",
            Wrap::Refused => "refused",
            Wrap::Unknown => "unknown",
        };
        let workload = it.workload.as_ref().zip(it.namespace.as_ref());
        Some(vec![
            row.name.clone(),
            row.kind.name().into(),
            it.failure_policy.clone(),
            format!("{} s", it.timeout_seconds),
            it.side_effects.clone(),
            wrap.into(),
            workload.map_or(it.endpoint.clone(), |(name, place)| format!("{name} in {place}")),
        ])
    };
    let table = Table::new(&headings, headings.len(), report.webhooks.iter().filter_map(cells));
    (table.rows.len() > 1).then_some(table)
}

/// Sentences about one webhook, some with a line of YAML.
pub(super) fn remarks(row: &Row) -> Vec<(String, Option<&str>)> {
    let mut remarks: Vec<_> =
        row.hints.iter().map(|hint| (hint.text.clone(), Some(hint.remedy.as_str()))).collect();
    let Some(settings) = &row.settings else {
        return vec![("It is in no configuration that could be read.".into(), None)];
    };
    if let [first, _, ..] = &row.configurations[..] {
        let all = units::list(&row.configurations);
        let text = format!("The figures are the sum for {all}. The settings are those in {first}.");
        remarks.push((text, None));
    }
    if let Some(reason) = &settings.wrap_reason {
        let state = if settings.wrap == Wrap::Unknown { "cannot be checked" } else { "refuses" };
        remarks.push((format!("`wrap` {state}: {reason}"), None));
    }
    remarks
}

pub(super) fn method(measurement: &Measurement) -> String {
    format!("Dry runs to {}, direct and through hooktrim in turns. Medians:", measurement.name)
}

pub(super) fn timings(measurement: &Measurement) -> Table {
    let headings = ["object", "review", "direct", "wrapped", "network", "patch", "a write saves"];
    let cells = |it: &Timing| {
        let times = [it.direct_ms, it.wrapped_ms, it.network_ms, it.patch_ms, it.saving_ms];
        let times = times.map(|time| if time == 0.0 { "-".into() } else { units::millis(time) });
        [it.name.clone(), units::bytes(it.review_bytes)].into_iter().chain(times).collect()
    };
    Table::new(&headings, 1, measurement.objects.iter().chain(&measurement.burst).map(cells))
}

/// A bucket's bound, which is a round number.
pub(super) fn bound(millis: f64) -> String {
    if millis < 1e3 { format!("{millis} ms") } else { format!("{} s", millis / 1e3) }
}

fn has_figures(report: &Report) -> bool {
    report.webhooks.iter().any(|row| row.figures.calls.is_some())
}

/// The server's buckets are too wide for more than a bound.
fn p99(figures: &Figures) -> Option<String> {
    figures.mean_ms?;
    Some(match figures.p99_at_most_ms {
        Some(millis) => format!("≤ {}", bound(millis)),
        None => format!("> {}", bound(figures.buckets.last()?.at_most_ms)),
    })
}
