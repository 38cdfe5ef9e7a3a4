//! The input and output of `wrap` and `unwrap`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::anyhow;

use super::{Exit, output};
use crate::tools::files::{Stream, Value, printable};
use crate::tools::wrap::{Manifests, Note};

/// Prints the files as `change` leaves their objects, or nothing at all if it fails.
pub(super) fn filter(
    files: &[PathBuf],
    as_kustomize: bool,
    change: impl FnOnce(&mut [Value]) -> anyhow::Result<Vec<Note>>,
) -> anyhow::Result<Exit> {
    let streams = files.iter().map(|path| Stream::read(path)).collect::<Result<_, _>>()?;
    let mut manifests = Manifests::new(streams)?;
    // Errors and notes hold names from the files.
    let mut notes = change(&mut manifests.objects)
        .map_err(|error| anyhow!("{}", printable(&format!("{error:#}"))))?;
    output::print(if as_kustomize {
        manifests.to_kustomize()
    } else {
        manifests.to_text(&mut notes)
    })?;

    for note in notes {
        let line = match note {
            Note::Done(text) => text,
            Note::Warning(text) => format!("warning: {text}"),
        };
        // The result is out, whether or not anyone reads this.
        let _ = writeln!(io::stderr(), "hooktrim: {}", printable(&line));
    }
    Ok(Exit::Fine)
}
