//! What the demo prints, in 80 columns.

use std::fmt::{self, Display, Formatter};
use std::net::SocketAddr;
use std::path::Path;

use super::{BURST_PODS, REUSE, RULE};
use crate::tools::bench::report::WorkloadResult;
use crate::tools::replay::latency::Percentile;
use crate::tools::report::{terminal, units};

pub fn introduction() -> String {
    let [direct, hooktrim, with_rule] = WAYS;
    format!(
        "A sample webhook adds a label and a sidecar to each pod. It is called three ways\n\
         in turn, over TLS on this machine:\n\n  \
         {direct:8}  with no proxy\n  \
         {hooktrim:8}  through hooktrim, which hides managedFields and shrinks the patch\n  \
         {with_rule:8}  with --drop '{RULE}' too: the webhook never reads it\n"
    )
}

/// The demo fails unless the first sentence is true of it.
pub const CONCLUSION: &str = "
All ways gave the same pods. The extra hop can cost a small pod more than it
saves. Reuse saves the webhook's own time, of which this one takes little and
a policy engine much. The API server's share of each write is not counted here.
";

/// One review, sent each way with no failure.
pub struct Measurement {
    pub result: WorkloadResult,
    /// The bytes that reached the webhook each way, by its own count.
    pub received: [usize; 3],
}

const WAYS: [&str; 3] = ["direct", "hooktrim", "+ a rule"];

impl Display for Measurement {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { result, received } = self;
        let patches = result.targets.iter().zip(received).map(|(target, received)| {
            let patch = units::bytes(target.patch_bytes as usize);
            [units::bytes(*received), patch, format!("{:.0}", target.patch_ops)]
        });
        let table = table(WAYS, ["webhook got", "patch", "ops"], patches, result);
        let histogram = terminal::histogram(&WAYS, &result.latencies(), 6);
        write!(f, "\n{}\n{table}\n{histogram}", result.name)
    }
}

/// A burst of pods, sent each way with no failure.
pub struct BurstMeasurement {
    pub result: WorkloadResult,
    /// The reviews that reached the webhook each way, by its own count.
    pub calls: [usize; 3],
}

impl Display for BurstMeasurement {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let calls = self.calls.iter().map(|calls| [calls.to_string()]);
        let table = table([WAYS[0], WAYS[1], "+ reuse"], ["webhook calls"], calls, &self.result);
        let reuse = humantime::format_duration(REUSE);
        write!(
            f,
            "\nA burst of {BURST_PODS} pods of one ReplicaSet, without and with --reuse {reuse}\n{table}"
        )
    }
}

/// How to call the proxy that is left running.
pub fn invitation(url: &str, admin: SocketAddr, ca: &Path, review: &Path) -> String {
    let [ca, review] = [ca, review].map(|path| shell_words::join([path.to_string_lossy()]));
    format!(
        "\nhooktrim is still running. Send it a review, then read its histograms:\n\n  \
         curl {url} \\\n    \
         -H 'Content-Type: application/json' \\\n    \
         --cacert {ca} \\\n    \
         --data-binary @{review}\n  \
         curl http://{admin}/metrics\n\n\
         Ctrl-C stops it.\n"
    )
}

/// A row for each way: its name, its `cells`, its latencies, and how it compares with the first.
fn table<const N: usize>(
    ways: [&str; 3],
    headings: [&str; N],
    cells: impl Iterator<Item = [String; N]>,
    result: &WorkloadResult,
) -> String {
    let headings = [&[""], &headings[..], &["p50", "p99", "at p50"]].concat();
    let mut rows = vec![headings.into_iter().map(String::from).collect()];
    let speedups = result.comparisons.iter().map(|comparison| comparison.speedup.as_ref());
    let mut speedups = [None].into_iter().chain(speedups);
    for ((way, target), cells) in ways.into_iter().zip(&result.targets).zip(cells) {
        let latencies = [Percentile::P50, Percentile::P99]
            .map(|percentile| target.latencies.at(percentile).map(units::time).unwrap_or_default());
        let speedup = speedups.next().flatten().map(|it| verdict(it.p50.value)).unwrap_or_default();
        rows.push([&[way.into()], &cells[..], &latencies, &[speedup]].concat());
    }
    terminal::table(&rows)
}

/// The ratio of the medians in words, whichever way it falls.
fn verdict(speedup: f64) -> String {
    match speedup {
        9.95.. => format!("{speedup:.0}x faster"),
        1.05.. => format!("{speedup:.1}x faster"),
        0.952.. => "the same".into(),
        _ => format!("{:.1}x slower", 1.0 / speedup),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_called_a_loss() {
        let verdicts = [31.4, 2.54, 1.04, 0.96, 0.5].map(verdict);
        assert_eq!(verdicts, ["31x faster", "2.5x faster", "the same", "the same", "2.0x slower"]);
    }
}
