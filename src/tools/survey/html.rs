//! A survey as a page with plots.

use maud::{Markup, html};

use super::report::{Figures, Measurement, Report, Row};
use super::text::{self, Table};
use crate::tools::files::printable;
use crate::tools::report::{self, units};

pub fn page(report: &Report) -> String {
    let called: Vec<_> = report.webhooks.iter().filter(|it| it.figures.calls > Some(0)).collect();
    let body = html! {
        h1 { "Admission webhooks" }
        p { (text::scope(report)) }
        @for finding in &report.findings { p.finding { (prose(finding)) } }
        @if let Some(measurement) = &report.measurement { (measured(measurement)) }
        @if !called.is_empty() {
            h2 { "Total time" }
            (totals(&called))
        }
        @if let Some(figures) = text::figures(report) { (table(&figures)) }
        @if !called.is_empty() {
            h2 { "Share of calls, by how long they took" }
            (distributions(&called))
        }
        @if let Some(settings) = text::settings(report) {
            h2 { "Settings" }
            (table(&settings))
        }
        @for row in &report.webhooks {
            @let remarks = text::remarks(row);
            @if !remarks.is_empty() { h3 { (name(row)) } }
            @for (remark, remedy) in remarks {
                p { (prose(&remark)) }
                @if let Some(remedy) = remedy { pre { (printable(remedy)) } }
            }
        }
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

fn table(table: &Table) -> Markup {
    html! {
        figure { table {
            @for (index, row) in table.rows.iter().enumerate() {
                tr { @for (column, cell) in row.iter().enumerate() {
                    @let is_text = column < table.text_columns;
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
    let seconds = |row: &Row| row.figures.seconds.unwrap_or_default();
    html! {
        figure.bars { @for row in rows {
            div { (name(row)) }
            (bar(0, seconds(row), seconds(rows[0]), units::seconds(seconds(row))))
        } }
    }
}

/// A heat map, with the server's buckets as its columns.
fn distributions(rows: &[&Row]) -> Markup {
    let bounds: Vec<_> =
        rows[0].figures.buckets.iter().map(|it| text::bound(it.at_most_ms)).collect();
    html! {
        figure { table.heat {
            tr { th.text { "webhook" } @for bound in &bounds { th { "≤ " (bound) } } th { "more" } }
            @for row in rows {
                tr {
                    td.text { (name(row)) }
                    @for share in shares(&row.figures) {
                        td style={ "--share: " (format!("{share:.0}%")) } {
                            @if share >= 1.0 { (format!("{share:.0}%")) } @else if share > 0.0 { "< 1%" }
                        }
                    }
                }
            }
        } }
    }
}

/// The percentage of the calls in each bucket, and beyond the last.
fn shares(figures: &Figures) -> Vec<f64> {
    let calls = figures.calls.unwrap_or_default();
    let within = figures.buckets.iter().map(|bucket| bucket.calls);
    let within: Vec<_> = [0].into_iter().chain(within).chain([calls]).collect();
    within.windows(2).map(|it| it[1].saturating_sub(it[0]) as f64 * 100.0 / calls as f64).collect()
}

fn measured(measurement: &Measurement) -> Markup {
    let timings = measurement.objects.iter().chain(&measurement.burst);
    let max = timings.clone().map(|it| it.direct_ms.max(it.wrapped_ms)).fold(0.0, f64::max);
    html! {
        h2 { "Would wrapping help?" }
        pre { (printable(&measurement.summary)) }
        p { (prose(&text::method(measurement))) }
        figure.bars { @for timing in timings {
            div { (printable(&timing.name)) }
            div {
                (bar(0, timing.direct_ms, max, units::millis(timing.direct_ms) + " direct"))
                (bar(1, timing.wrapped_ms, max, units::millis(timing.wrapped_ms) + " wrapped"))
            }
        } }
        (table(&text::timings(measurement)))
        @for note in &measurement.notes { p { (prose(note)) } }
    }
}
