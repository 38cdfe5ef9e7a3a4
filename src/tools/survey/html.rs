//! A survey as a page with plots.

use maud::{Markup, html};

use super::report::{Figures, Measurement, Report, Row};
use super::text::{self, Block};
use crate::tools::files::printable;
use crate::tools::report::{self, units};

pub fn page(report: &Report) -> String {
    let called: Vec<_> = report.webhooks.iter().filter(|row| row.figures.calls > Some(0)).collect();
    let body = html! {
        h1 { "Admission webhooks" }
        p { (text::scope(report)) }
        @for finding in &report.findings { p.finding { (prose(finding)) } }
        @for row in &report.webhooks {
            @if let Some(overload) = &row.overload { p.finding { b { (printable(&row.name)) } ": " (overload.text) } }
        }
        @if let Some(measurement) = &report.measurement {
            (blocks(&text::measured(measurement)))
            (timings(measurement))
        }
        @if !called.is_empty() {
            h2 { "Total time" }
            (totals(&called))
            h2 { "Share of calls, by how long they took" }
            (distributions(&called))
        }
        (blocks(&text::ranking(report)))
    };
    report::html::page("hooktrim survey", html! { div.wide { (body) } })
}

fn name(row: &Row) -> Markup {
    html! { (printable(&row.name)) " " small { (row.kind.name()) } }
}

/// A sentence from the text report, with what it has in backticks as code.
fn prose(text: &str) -> Markup {
    html! { @for (index, part) in printable(text).split('`').enumerate() {
        @if index % 2 == 0 { (part) } @else { code { (part) } }
    } }
}

fn blocks(blocks: &[Block]) -> Markup {
    html! { @for block in blocks { @match block {
        Block::Heading(words) => h2 { (printable(words)) },
        Block::Prose(words) => p { (prose(words)) },
        Block::Alarm(words) => p.finding { (prose(words)) },
        Block::Code(code) => pre { @for line in code.lines() { (printable(line)) "\n" } },
        Block::Table { rows, text_columns } => (table(rows, *text_columns)),
    } } }
}

fn table(rows: &[Vec<String>], text_columns: usize) -> Markup {
    html! {
        figure { table {
            @for (index, row) in rows.iter().enumerate() {
                tr { @for (column, cell) in row.iter().enumerate() {
                    @let is_text = column < text_columns;
                    @if index == 0 { th.text[is_text] { (cell) } } @else { td.text[is_text] { (printable(cell)) } }
                } }
            }
        } }
    }
}

/// One line of a bar chart, of `value` out of `max`.
fn bar(series: usize, value: f64, max: f64, label: String) -> Markup {
    let width = format!("width: {:.1}%", value / max.max(f64::MIN_POSITIVE) * 75.0);
    html! { div { span class={ "bar s" (series) } style=(width) {} " " (label) } }
}

fn totals(rows: &[&Row]) -> Markup {
    html! {
        figure.bars { @for row in rows {
            div { (name(row)) }
            (bar(0, row.seconds(), rows[0].seconds(), units::seconds(row.seconds())))
        } }
    }
}

/// A heat map, with the server's buckets as its columns.
fn distributions(rows: &[&Row]) -> Markup {
    let bounds: Vec<_> =
        rows[0].figures.buckets.iter().map(|bucket| units::bound(bucket.at_most_ms)).collect();
    html! {
        figure { table.heat {
            tr { th.text { "webhook" } @for bound in &bounds { th { "≤ " (bound) } } th { "more" } }
            @for row in rows {
                tr {
                    td.text { (name(row)) }
                    @for share in shares(&row.figures) {
                        td style={ "--share: " (format!("{:.0}%", share * 100.0)) } {
                            @if share > 0.0 { (units::percent(share)) }
                        }
                    }
                }
            }
        } }
    }
}

/// The share of the calls in each bucket, and beyond the last.
fn shares(figures: &Figures) -> Vec<f64> {
    let calls = figures.calls.unwrap_or_default();
    let within = figures.buckets.iter().map(|bucket| bucket.calls);
    let within: Vec<_> = [0].into_iter().chain(within).chain([calls]).collect();
    within.windows(2).map(|pair| pair[1].saturating_sub(pair[0]) as f64 / calls as f64).collect()
}

fn timings(measurement: &Measurement) -> Markup {
    let timings = measurement.objects.iter();
    let max =
        timings.clone().map(|timing| timing.direct_ms.max(timing.wrapped_ms)).fold(0.0, f64::max);
    html! {
        h2 { "A call, directly and wrapped" }
        figure.bars { @for timing in timings {
            div { (printable(&timing.webhook)) }
            div {
                (bar(0, timing.direct_ms, max, units::millis(timing.direct_ms) + " direct"))
                (bar(1, timing.wrapped_ms, max, units::millis(timing.wrapped_ms) + " wrapped"))
            }
        } }
    }
}
