//! `hooktrim wrap` and `hooktrim unwrap`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;

use super::{Exit, output, sidecar_flags};
use crate::tools::files::{Stream, Value, printable};
use crate::tools::wrap::{self, Options, Outcome, Problems};

#[derive(Args, Debug)]
pub(super) struct Wrap {
    /// Manifests in YAML or JSON, as they are before they are applied; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,

    /// Flags for the sidecar's `hooktrim serve`. A --config file is copied into the manifest,
    /// and --record gets a volume. --upstream replaces the pod's own address
    #[arg(value_name = "SERVE_FLAG", last = true)]
    serve: Vec<String>,

    #[command(flatten)]
    options: Options,
}

#[derive(Args, Debug)]
pub(super) struct Unwrap {
    /// Manifests in YAML or JSON, or the output of `kubectl get`; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
}

impl Wrap {
    pub(super) fn run(self) -> Result<Exit> {
        let options = Options { serve: sidecar_flags::parse(&self.serve)?, ..self.options };
        filter(&self.files, options.kustomize, |objects| {
            wrap::check_not_live(objects, &options)?;
            Ok(wrap::wrap(objects, &options)?)
        })
    }
}

impl Unwrap {
    pub(super) fn run(self) -> Result<Exit> {
        filter(&self.files, false, wrap::unwrap)
    }
}

/// Prints the files as `change` leaves their objects, or nothing at all if it fails.
fn filter(
    files: &[PathBuf],
    as_kustomize: bool,
    change: impl FnOnce(&mut [Value]) -> Result<Outcome>,
) -> Result<Exit> {
    let streams: Vec<_> = files.iter().map(|path| Stream::read(path)).collect::<Result<_, _>>()?;
    let before = wrap::objects_in(&streams)?;
    let mut after = before.clone();
    // Errors and notes hold names from the files.
    let mut outcome = change(&mut after).map_err(|error| {
        let problems =
            error.downcast().unwrap_or_else(|error| Problems(vec![format!("{error:#}")]));
        let lines: Vec<_> = problems.0.iter().map(|problem| printable(problem)).collect();
        anyhow!(lines.join("\nhooktrim: "))
    })?;
    output::print(if as_kustomize {
        wrap::to_kustomize(&before, &after, &outcome)
    } else {
        wrap::to_text(&streams, after, &mut outcome)
    })?;

    for note in outcome.notes {
        // The result is out, whether or not anyone reads this.
        let _ = writeln!(io::stderr(), "hooktrim: {}", printable(&note));
    }
    Ok(Exit::Fine)
}
