//! `hooktrim recordings`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use serde::de::IgnoredAny;

use super::{Exit, output, samples};
use crate::tools::files::printable;

#[derive(Args, Debug)]
pub(super) struct Recordings {
    /// The directory that `serve --record` writes to
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl Recordings {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        let name = printable(&self.directory.to_string_lossy()).into_owned();
        let mut files = samples::files_in(&self.directory).context(name.clone())?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        ensure!(!files.is_empty(), "{name}: no review has been recorded here yet");
        // One at a time: this runs beside the proxy, under the same memory limit.
        for file in files {
            let name = printable(&file.to_string_lossy()).into_owned();
            let review = fs::read(&file).context(name.clone())?;
            // In the joined stream, nobody could tell which file was at fault.
            serde_json::from_slice::<IgnoredAny>(&review)
                .with_context(|| format!("{name}: not JSON as --record writes it"))?;
            output::print(review.trim_ascii_end())?;
            output::print("\n")?;
        }
        Ok(Exit::Fine)
    }
}
