//! A report as bars for a terminal.

use std::fmt::{self, Display, Formatter};

use indicatif::HumanCount;

use super::limits::{Level, Limit, Usage};
use super::{Manager, Report};
use crate::tools::files::printable;
use crate::tools::report::terminal::bar;

const BAR_CELLS: usize = 20;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let kind = self.kind.as_deref().unwrap_or("Object");
        let name = [self.namespace.as_deref(), self.name.as_deref()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("/");
        let title = format!("{kind} {name}");
        writeln!(
            f,
            "{} ({}:{}): {} as JSON",
            printable(title.trim_end()),
            self.file,
            self.line,
            size(self.bytes)
        )?;

        writeln!(f, "\nParts")?;
        row(f, self.managed_fields_bytes, self.bytes, "managedFields")?;
        for manager in &self.managers {
            row(f, manager.bytes, self.bytes, &format!("  {manager}"))?;
        }
        row(f, self.last_applied_bytes, self.bytes, "last-applied annotation")?;
        row(f, self.status_bytes, self.bytes, "status")?;
        let rest =
            self.bytes - self.managed_fields_bytes - self.last_applied_bytes - self.status_bytes;
        row(f, rest, self.bytes, "the rest")?;

        writeln!(f, "\nLargest subtrees")?;
        for subtree in &self.largest {
            row(f, subtree.bytes, self.bytes, &subtree.path)?;
        }

        writeln!(f, "\nLimits")?;
        for usage in &self.limits {
            row(
                f,
                usage.bytes,
                usage.limit_bytes,
                &format!("of {} for {}", size(usage.limit_bytes), subject(usage.name)),
            )?;
        }
        self.limits.iter().try_for_each(|usage| warning(f, usage))
    }
}

impl Display for Manager {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.manager.as_deref().unwrap_or("unnamed"))?;
        let details: Vec<_> = [self.operation.as_deref(), self.subresource.as_deref()]
            .into_iter()
            .flatten()
            .collect();
        if details.is_empty() { Ok(()) } else { write!(f, " ({})", details.join(" of ")) }
    }
}

/// The label comes last, so that no length or script of it can push the bars out of line.
fn row(f: &mut Formatter<'_>, bytes: usize, whole: usize, label: &str) -> fmt::Result {
    let share = bytes as f64 / whole as f64;
    let bar = bar(share.min(1.0) * BAR_CELLS as f64);
    writeln!(
        f,
        "  {bar:·<BAR_CELLS$} {:>4.0}% {:>10}  {}",
        share * 100.0,
        size(bytes),
        printable(label)
    )
}

fn warning(f: &mut Formatter<'_>, usage: &Usage) -> fmt::Result {
    let Some(remedy) = usage.remedy else { return Ok(()) };
    let verdict = if usage.level == Level::Over { "too large" } else { "near the limit" };
    let about = if usage.exact { "" } else { "about " };
    let (bytes, limit) = (HumanCount(usage.bytes as u64), HumanCount(usage.limit_bytes as u64));
    writeln!(
        f,
        "\nwarning: {verdict} for {}: {about}{bytes} bytes of {limit}\n  {remedy}",
        subject(usage.name)
    )
}

fn subject(limit: Limit) -> &'static str {
    match limit {
        Limit::Annotations => "annotations",
        Limit::ClientSideApply => "client-side apply",
        Limit::Data => "data",
        Limit::Etcd => "etcd",
        Limit::Request => "one request",
    }
}

fn size(bytes: usize) -> String {
    bytesize::ByteSize(bytes as u64).to_string()
}
