//! Results on standard output and in files.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::tools::files::printable;

/// Writes a command's result. A reader that has left, as `head` does, is no error.
pub(super) fn print(result: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(result.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Called before a long run, so that it is not lost to a mistyped path, nor an input to its result.
pub(super) fn check_writable(path: &Path, inputs: &[PathBuf]) -> anyhow::Result<()> {
    let is_same =
        |file: &PathBuf| file.canonicalize().is_ok_and(|it| path.canonicalize().ok() == Some(it));
    ensure!(!inputs.iter().any(is_same), "{}: it is an input too", cannot_write(path));
    OpenOptions::new().append(true).create(true).open(path).with_context(|| cannot_write(path))?;
    Ok(())
}

pub(super) fn write(path: &Path, result: String) -> anyhow::Result<()> {
    std::fs::write(path, result).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", printable(&path.to_string_lossy()))
}
