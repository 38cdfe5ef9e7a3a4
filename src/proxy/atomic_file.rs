//! Writing a file so that no reader sees half of it.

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
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(readers as u32));
    #[cfg(not(unix))]
    let _ = readers;
    let mut draft = builder.prefix(".").suffix(".tmp").tempfile_in(path.with_file_name("."))?;
    draft.write_all(content)?;
    draft.as_file().sync_data()?;
    Ok(draft.persist(path).map(drop)?)
}
