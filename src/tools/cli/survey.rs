//! `hooktrim survey`

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use clap::Args;

use super::target::period;
use super::{Exit, output, sidecar_flags};
use crate::tools::files::printable;
use crate::tools::survey::measure::{Options, Subject};
use crate::tools::survey::{Cluster, Kubectl, html, text};
use crate::tools::wrap;

#[derive(Args)]
pub(super) struct Survey {
    /// The kubeconfig context to use [default: kubectl's]
    #[arg(long, value_name = "NAME")]
    context: Option<OsString>,

    /// The kubeconfig file to use [default: kubectl's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Count the calls of the next DURATION, such as 5m, and not all since the server's start.
    #[arg(long, value_name = "DURATION", value_parser = period)]
    window: Option<Duration>,

    /// Print JSON instead of tables.
    #[arg(long)]
    json: bool,

    /// Also write a self-contained page with plots.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    #[command(flatten)]
    measure: MeasureArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Measuring a workload")]
struct MeasureArgs {
    /// Say what wrapping the workload behind this webhook would save.
    ///
    /// Its three costliest webhooks get at most 100 calls in all: dry runs with copies of the
    /// cluster's objects, and never of a Secret. Some webhooks record even dry runs. Where two
    /// webhooks have one name, write mutating/NAME, validating/NAME or CONFIGURATION/NAME.
    #[arg(long, value_name = "NAME")]
    measure: Option<String>,

    /// Reach the webhooks here, and not through `kubectl port-forward` or at their URL's host.
    #[arg(long, value_name = "HOST:PORT", requires = "measure", value_parser = address)]
    address: Option<String>,

    /// Verify their certificate against these CAs, and not their caBundle.
    #[arg(long, value_name = "FILE", requires = "measure")]
    ca: Option<PathBuf>,
}

impl Survey {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        let MeasureArgs { measure, address, ca } = self.measure;
        if let Some(path) = &self.html {
            let inputs: Vec<_> = self.kubeconfig.iter().chain(&ca).cloned().collect();
            output::check_writable(path, &inputs)?;
        }
        let flags =
            [("--context", self.context), ("--kubeconfig", self.kubeconfig.map(Into::into))];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?]));
        let serve = sidecar_flags::parse(&[])?;
        let wrap = wrap::Options { image: "hooktrim".into(), serve, ..wrap::Options::default() };
        let cluster = Cluster::read(Kubectl { flags: flags.flatten().collect() }, &wrap)?;
        let subject = measure.as_ref().map(|name| Subject::find(&cluster, name)).transpose()?;

        // Before any dry run, which would slow the calls that are being counted.
        let mut report = cluster.survey(self.window)?;
        let say = |words: &str| eprintln!("hooktrim: {}", printable(words));
        let options = Options { address, ca };
        let measured = subject.map(|subject| subject.measure(&report, &options, say)).transpose();
        // A window may have taken minutes, so its result is printed even if the measurement failed.
        let failure = measured.map(|measurement| report.measurement = measurement).err();

        output::print(if self.json {
            serde_json::to_string_pretty(&report)? + "\n"
        } else {
            text::report(&report)
        })?;
        report.findings.iter().for_each(|finding| say(finding));
        if let Some(path) = &self.html {
            output::write(path, html::page(&report))?;
        }
        if let Some((name, error)) = measure.zip(failure) {
            return Err(anyhow!("{}", printable(&format!("cannot measure {name}: {error:#}"))));
        }
        Ok(if report.findings.is_empty() { Exit::Fine } else { Exit::Finding })
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    let is_valid = text.parse().is_ok_and(|address: http::uri::Authority| address.port().is_some());
    is_valid.then(|| text.to_owned()).ok_or("expected a host and a port, such as 127.0.0.1:9443")
}
