//! The input and output of `wrap` and `unwrap`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::anyhow;

use super::{Exit, output};
use crate::tools::files::{Stream, printable};
use crate::tools::wrap::{Manifests, Outcome, Problems};

/// Prints the files as `change` leaves their objects, or nothing at all if it fails.
pub(super) fn filter(
    files: &[PathBuf],
    as_kustomize: bool,
    change: impl FnOnce(&mut Manifests) -> anyhow::Result<Outcome>,
) -> anyhow::Result<Exit> {
    let streams = files.iter().map(|path| Stream::read(path)).collect::<Result<_, _>>()?;
    let mut manifests = Manifests::new(streams)?;
    // Errors and notes hold names from the files.
    let mut outcome = change(&mut manifests).map_err(|error| {
        let problems =
            error.downcast().unwrap_or_else(|error| Problems(vec![format!("{error:#}")]));
        let lines: Vec<_> = problems.0.iter().map(|problem| printable(problem)).collect();
        anyhow!(lines.join("\nhooktrim: "))
    })?;
    output::print(if as_kustomize {
        manifests.to_kustomize(&outcome)
    } else {
        manifests.to_text(&mut outcome)
    })?;

    for note in outcome.notes {
        // The result is out, whether or not anyone reads this.
        let _ = writeln!(io::stderr(), "hooktrim: {}", printable(&note));
    }
    Ok(Exit::Fine)
}
