//! Writing a file so that no reader sees half of it.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

/// Who may read a file.
#[derive(Clone, Copy)]
pub(crate) enum Readers {
    Owner = 0o600,
    Everyone = 0o644,
}

/// Replaces `path` with `content` in one step. A failure leaves the old file and no new one.
pub(crate) fn replace(path: &Path, content: &[u8], readers: Readers) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{:016x}.tmp", fastrand::u64(..)));
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, readers as u32);
    #[cfg(not(unix))]
    let _ = readers;
    let mut file = options.write(true).create_new(true).open(&draft)?;
    let written = file.write_all(content).and_then(|()| file.sync_data());
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| {
        let _ = fs::remove_file(&draft);
    })
}
