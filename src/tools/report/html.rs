//! A benchmark's report as one page that needs no script and loads nothing.

use super::LABELS;
use super::plot::{self, escape};
use crate::tools::bench::report::{Report, WorkloadResult};

pub fn page(report: &Report) -> String {
    let mut body = String::from("<h1>Admission webhook latency</h1>\n");
    for (index, target) in
        report.results.first().iter().flat_map(|result| &result.targets).enumerate()
    {
        body += &format!("<p>{} <code>{}</code></p>\n", key(index), escape(&target.url));
    }
    body += &format!(
        "<p>{} Failed requests are counted as errors, and are in no plot.</p>\n",
        super::method(report)
    );
    body.extend(
        report
            .findings
            .iter()
            .map(|finding| format!("<p class=\"finding\">{}</p>\n", escape(finding))),
    );
    if let Some(plot) = plot::latency_by_size(&report.results) {
        let keys: Vec<_> = (0..report.results[0].targets.len()).map(key).collect();
        body += "<h2>Latency against size</h2>\n";
        body += &format!("<p>{} Solid lines are p50, dashed ones p99.</p>\n", keys.join(" "));
        body += &figure(&plot);
    }
    body.extend(report.results.iter().map(section));
    format!("{HEAD}<style>\n{}</style>\n<main>\n{body}</main>\n</html>\n", include_str!("page.css"))
}

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>hooktrim bench</title>
"#;

fn section(result: &WorkloadResult) -> String {
    let cells = |tag: &str, cells: Vec<String>| -> String {
        cells.iter().map(|cell| format!("<{tag}>{cell}</{tag}>")).collect()
    };
    let mut table = format!("<table>\n<tr><td></td>{}</tr>\n", cells("th", super::headings()));
    for (index, target) in result.targets.iter().enumerate() {
        table +=
            &format!("<tr><th>{}</th>{}</tr>\n", key(index), cells("td", super::figures(target)));
    }
    let mut html =
        format!("<h2>{} <small>{}</small></h2>\n", escape(&result.name), super::size(result));
    html += &figure(&(table + "</table>"));
    let conclusions = result.comparisons.iter().flat_map(super::conclusions);
    html.extend(conclusions.map(|sentence| format!("<p>{}</p>\n", escape(&sentence))));
    html.extend(plot::distribution(&result.targets).as_deref().map(figure));
    html
}

fn figure(content: &str) -> String {
    format!("<figure>{content}</figure>\n")
}

fn key(index: usize) -> String {
    format!("<span class=\"key s{index}\">{}</span>", LABELS[index])
}
