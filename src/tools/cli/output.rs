//! Results on standard output.

use std::io::{self, ErrorKind, Write};

use anyhow::Context;

/// Writes a command's result. A reader that has left, as `head` does, is no error.
pub(super) fn print(result: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(result.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
