//! A survey as headings, sentences and tables. The terminal and the HTML page show the same ones.

use std::time::Duration;

use indicatif::HumanCount;

use super::hints::CAUTION;
use super::report::{Figures, Measurement, Report, Row, Timing};
use super::workload::{self, Wrap};
use crate::tools::files::printable;
use crate::tools::report::terminal;
use crate::tools::report::units::{self, bound, percent};

/// All of a report but for its findings.
pub fn report(report: &Report) -> String {
    let mut blocks = ranking(report);
    match &report.measurement {
        Some(measurement) => blocks.extend(measured(measurement)),
        None if report.webhooks.is_empty() => {}
        None => blocks.push(Block::Heading(
            "To learn what wrapping one would save: hooktrim survey --measure NAME".into(),
        )),
    }
    let mut text = format!("{}\n", scope(report));
    for block in blocks {
        text += &match block {
            Block::Heading(words) => format!("\n{}\n", printable(&words)),
            Block::Prose(words) | Block::Alarm(words) => format!("  {}\n", printable(&words)),
            Block::Code(code) => {
                code.lines().map(|line| format!("    {}\n", printable(line))).collect()
            }
            Block::Table { rows, text_columns } => terminal::table_with_text(&rows, text_columns),
        };
    }
    text
}

pub(super) enum Block {
    Heading(String),
    /// Sentences, with code in backticks.
    Prose(String),
    /// The same, about something that is wrong.
    Alarm(String),
    /// Lines to paste.
    Code(String),
    /// The first row holds the headings, and the columns after `text_columns` hold figures.
    Table {
        rows: Vec<Vec<String>>,
        text_columns: usize,
    },
}

pub(super) fn ranking(report: &Report) -> Vec<Block> {
    let mut blocks = [figures, resources, settings]
        .into_iter()
        .flat_map(|section| section(report))
        .collect::<Vec<_>>();
    for row in &report.webhooks {
        let remarks = remarks(row);
        if !remarks.is_empty() {
            blocks.push(Block::Heading(format!("{} ({})", row.name, row.kind.name())));
            blocks.extend(remarks);
        }
    }
    blocks
}

/// A table under a title, or nothing if it has no rows.
fn section(
    title: &str,
    headings: &[&str],
    text_columns: usize,
    mut rows: Vec<Vec<String>>,
) -> Vec<Block> {
    if rows.is_empty() {
        return Vec::new();
    }
    rows.insert(0, headings.iter().map(|&heading| heading.into()).collect());
    vec![Block::Heading(title.into()), Block::Table { rows, text_columns }]
}

/// What the figures cover.
pub(super) fn scope(report: &Report) -> String {
    if report.webhooks.is_empty() {
        return "No admission webhooks were found.".into();
    }
    if report.webhooks[0].figures.calls.is_none() {
        return "The webhooks by name, since the API server's timings could not be read.".into();
    }
    let period = match (report.window_seconds, &report.server_started) {
        (Some(seconds), _) => {
            let window = Duration::from_secs(seconds as u64);
            format!("in the last {}", humantime::format_duration(window))
        }
        (None, Some(started)) => format!("since its start at {started}"),
        (None, None) => "since its start".into(),
    };
    format!("The time that one API server has spent in each webhook {period}.")
}

fn figures(report: &Report) -> Vec<Block> {
    let headings = [
        "webhook",
        "type",
        "total",
        "share",
        "calls",
        "mean",
        "p99",
        "rejected",
        "failed closed",
        "failed open",
        "",
    ];
    let mut rows = Vec::new();
    for row in report.webhooks.iter().filter(|row| row.figures.calls.is_some()) {
        let figures = &row.figures;
        let count = |count: Option<u64>| count.map(|count| HumanCount(count).to_string());
        let flag = match row.overload {
            Some(_) if row.is_slow() => "NEAR TIMEOUT",
            Some(_) => "FAILING",
            None => "",
        };
        let cells = [
            Some(row.name.clone()),
            Some(row.kind.name().into()),
            figures.seconds.filter(|&seconds| seconds > 0.0).map(units::seconds),
            figures.share.map(percent),
            count(figures.calls),
            figures.mean_ms.map(|mean| units::seconds(mean / 1e3)),
            p99(figures),
            count(figures.rejected),
            count(figures.failed_closed),
            count(figures.failed_open),
            Some(flag.into()),
        ];
        rows.push(cells.map(|cell| cell.unwrap_or("-".into())).into());
    }
    section("Ranking", &headings, 2, rows)
}

fn resources(report: &Report) -> Vec<Block> {
    const SHOWN: usize = 6;
    let mut rows = Vec::new();
    for row in &report.webhooks {
        let (shown, others) = row.resources.split_at(row.resources.len().min(SHOWN));
        let mut lines: Vec<_> =
            shown.iter().map(|one| (one.resource.to_string(), std::slice::from_ref(one))).collect();
        if !others.is_empty() {
            lines.push((format!("{} more", others.len()), others));
        }
        let mut head = [row.name.clone(), row.kind.name().into()];
        for (resource, sources) in lines {
            let writes = HumanCount(sources.iter().map(|source| source.writes).sum());
            let share = percent(sources.iter().map(|source| source.share).sum());
            let [name, kind] = std::mem::take(&mut head);
            rows.push(vec![name, kind, resource, format!("about {writes}"), share]);
        }
    }
    let title = "Where the calls come from: the writes that the rules match, before any selector";
    section(title, &["webhook", "type", "resource", "writes", "share"], 3, rows)
}

fn settings(report: &Report) -> Vec<Block> {
    let headings = ["webhook", "type", "on failure", "timeout", "side effects", "wrap", "runs in"];
    let mut rows = Vec::new();
    for row in &report.webhooks {
        let Some(settings) = &row.settings else { continue };
        let wrap = match settings.wrap {
            Wrap::Wrapped => "wrapped",
            Wrap::Possible => "possible",
            Wrap::Refused => "refused",
            Wrap::Unknown => "unknown",
        };
        let place = match (&settings.workload, &settings.namespace) {
            (Some(workload), Some(namespace)) => format!("{workload} in {namespace}"),
            _ => settings.endpoint.clone(),
        };
        rows.push(vec![
            row.name.clone(),
            row.kind.name().into(),
            settings.failure_policy.clone(),
            format!("{} s", settings.timeout_seconds),
            settings.side_effects.clone(),
            wrap.into(),
            place,
        ]);
    }
    section("Settings", &headings, headings.len(), rows)
}

/// What there is to say about one webhook.
fn remarks(row: &Row) -> Vec<Block> {
    let Some(settings) = &row.settings else {
        return vec![Block::Prose("It is in no configuration that could be read.".into())];
    };
    let mut remarks = Vec::new();
    if let [first, _, ..] = &row.configurations[..] {
        let all = units::list(&row.configurations);
        let text = format!("The figures are the sum for {all}. The settings are those in {first}.");
        remarks.push(Block::Prose(text));
    }
    remarks.extend(row.overload.iter().map(|overload| Block::Alarm(overload.text.clone())));
    if let Some(reason) = &settings.wrap_reason {
        remarks.push(Block::Prose(workload::obstacle(settings.wrap, reason)));
    }
    if row.is_slow() {
        remarks.extend(settings.route.clone().map(Block::Prose));
        remarks.extend(settings.command.clone().map(Block::Code));
    }

    // A hint without a remedy is part of the remedy before it.
    for hints in row.hints.chunk_by(|_, next| next.block.is_none()) {
        remarks.extend(hints.iter().map(|hint| Block::Prose(hint.text.clone())));
        remarks.push(Block::Prose(format!(
            "{CAUTION} If it is, replace this key of the webhook's entry in {}:",
            hints[0].configuration
        )));
        remarks.extend(hints[0].block.clone().map(Block::Code));
    }
    remarks
}

pub(super) fn measured(measurement: &Measurement) -> Vec<Block> {
    let headings = [
        "webhook",
        "copy of",
        "review",
        "direct",
        "wrapped",
        "network",
        "a call saves",
        "spread",
        "ops",
    ];
    let cells = |timing: &Timing| {
        let Timing { direct_ms, wrapped_ms, network_ms, saving, .. } = *timing;
        let mut cells =
            vec![timing.webhook.clone(), timing.name.clone(), units::bytes(timing.review_bytes)];
        for millis in [direct_ms, wrapped_ms, network_ms, saving.saving_ms] {
            cells.push(if millis == 0.0 { "-".into() } else { units::millis(millis) });
        }
        cells.push(format!(
            "{} to {}",
            units::millis(saving.low_ms),
            units::millis(saving.high_ms)
        ));
        cells.push(format!("{} → {}", timing.ops_before, timing.ops_after));
        cells
    };
    let rows = measurement.objects.iter().map(cells).collect();
    let Measurement { name, workload, notes, owners, reuse, summary, command, .. } = measurement;
    let title =
        format!("Dry runs to {}, with no flag (medians)", workload.as_ref().unwrap_or(name));
    let mut blocks = section(&title, &headings, 2, rows);
    blocks.extend(notes.iter().chain([&owners.text, &reuse.text]).cloned().map(Block::Prose));
    blocks.extend([Block::Heading("Verdict".into()), Block::Prose(summary.clone())]);
    blocks.extend(command.clone().map(Block::Code));
    blocks
}

/// The server's buckets are too wide for more than a bound.
fn p99(figures: &Figures) -> Option<String> {
    figures.mean_ms?;
    Some(match figures.p99_at_most_ms {
        Some(millis) => format!("≤ {}", bound(millis)),
        None => format!("> {}", bound(figures.buckets.last()?.at_most_ms)),
    })
}
