//! What the demo prints, in 80 columns.

use std::fmt::{self, Display, Formatter};
use std::net::SocketAddr;
use std::path::Path;

use crate::replay::bench::report::{Ratio, WorkloadResult};
use crate::replay::latency::Percentile;
use crate::replay::render::{terminal, units};

pub const INTRODUCTION: &str = "\
A sample webhook adds a label and a sidecar to each pod. It is called directly
and through hooktrim, in turns, over TLS on this machine.
";

/// One review, sent both ways with no failure.
pub struct Trial {
    pub result: WorkloadResult,
    /// The bytes that reached the webhook each way, by its own count.
    pub received: [usize; 2],
}

const WAYS: [&str; 2] = ["direct", "hooktrim"];

impl Display for Trial {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { result, received } = self;
        let headings = ["", "webhook reads", "patch ops", "patch size", "p50", "p99"];
        let mut rows = vec![headings.map(String::from).to_vec()];
        for ((way, target), received) in WAYS.into_iter().zip(&result.targets).zip(received) {
            let latency =
                |percentile| target.latencies.at(percentile).map(units::time).unwrap_or_default();
            rows.push(vec![
                way.into(),
                units::bytes(*received),
                format!("{:.0}", target.patch_ops),
                units::bytes(target.patch_bytes as usize),
                latency(Percentile::P50),
                latency(Percentile::P99),
            ]);
        }
        write!(f, "\n{}", result.name)?;
        if let Some(comparison) = &result.comparison
            && let (Some(true), Some(speedup)) = (comparison.same_object, &comparison.speedup)
        {
            write!(f, ": {} through hooktrim, and the same result", verdict(speedup.p50))?;
        }
        write!(
            f,
            "\n\n{}\n{}",
            terminal::table(&rows),
            terminal::histogram(WAYS, &result.targets, 7)
        )
    }
}

/// How to call the proxy that is left running.
pub fn invitation(url: &str, admin: SocketAddr, ca: &Path, review: &Path) -> String {
    let [ca, review] = [ca, review].map(shell_word);
    format!(
        "\nhooktrim is still running. Send it a review, then read its histograms:\n\n  \
         curl {url} --cacert {ca} \\\n    \
         -H 'Content-Type: application/json' --data-binary @{review}\n  \
         curl http://{admin}/metrics\n\n\
         Ctrl-C stops it.\n"
    )
}

/// The ratio of the medians in words, whichever way it falls.
fn verdict(Ratio { value, .. }: Ratio) -> String {
    match value {
        1.05.. => format!("{value:.1} times as fast"),
        0.95.. => "about as fast".into(),
        _ => format!("{:.0}% slower", (1.0 / value - 1.0) * 100.0),
    }
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_called_a_loss() {
        let verdicts =
            [2.54, 1.04, 0.96, 0.8].map(|value| verdict(Ratio::new(value, [].into_iter())));
        assert_eq!(verdicts, ["2.5 times as fast", "about as fast", "about as fast", "25% slower"]);
    }

    #[test]
    fn a_path_stays_one_word() {
        assert_eq!(shell_word(Path::new("/tmp/a-1/ca.crt")), "/tmp/a-1/ca.crt");
        assert_eq!(shell_word(Path::new("/o'b $x")), r"'/o'\''b $x'");
    }
}
