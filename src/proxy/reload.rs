//! Values that are read from files and follow the files' content.
//!
//! Content is compared, never times or inodes, because a mounted Secret or ConfigMap changes by a
//! swap of the `..data` link above the file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use crate::proxy::sync::Locked;

/// A value built from some files. It keeps the last good one while they are bad or missing.
pub(crate) struct Watched<T> {
    paths: Vec<PathBuf>,
    build: Box<Build<T>>,
    current: RwLock<Option<Arc<T>>>,
    seen: Mutex<Seen>,
}

type Build<T> = dyn Fn(&[Content]) -> Result<T, FileError> + Send + Sync;

impl<T> Watched<T> {
    /// Reads the files now. With `wait`, bad files are no error: there is just no value yet.
    pub(crate) fn load(
        paths: Vec<PathBuf>,
        build: impl Fn(&[Content]) -> Result<T, FileError> + Send + Sync + 'static,
        wait: bool,
    ) -> Result<Self, FileError> {
        let reading = read_all(&paths);
        let current = match reading.clone().and_then(|files| build(&files)) {
            Ok(value) => Some(Arc::new(value)),
            Err(error) if wait => {
                tracing::info!(%error, "waiting for a file");
                None
            }
            Err(error) => return Err(error),
        };
        let seen = Mutex::new(Seen { reading, judged: true });
        Ok(Self { paths, build: Box::new(build), current: RwLock::new(current), seen })
    }

    pub(crate) fn current(&self) -> Option<Arc<T>> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Looks at the files again, blocking. Each change is reported once.
    ///
    /// A change counts when two calls in a row read the same. That skips a half-written file, and
    /// a pair that was read across a swap.
    pub(crate) fn refresh(&self) -> Refresh {
        let reading = read_all(&self.paths);
        let mut seen = self.seen.locked();
        if reading != seen.reading {
            *seen = Seen { reading, judged: false };
            return Refresh::Unchanged;
        }
        if std::mem::replace(&mut seen.judged, true) {
            return Refresh::Unchanged;
        }
        match reading.and_then(|files| (self.build)(&files)) {
            Ok(value) => {
                *self.current.write().unwrap_or_else(PoisonError::into_inner) = Some(value.into());
                tracing::info!(file = %self.paths[0].display(), "reloaded");
                Refresh::Reloaded
            }
            Err(error) => {
                tracing::warn!(%error, "cannot reload; the last good content stays in use");
                Refresh::Failed
            }
        }
    }
}

/// What a look at the files came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refresh {
    Unchanged,
    Reloaded,
    Failed,
}

/// One file's bytes.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Content {
    pub(crate) path: PathBuf,
    pub(crate) bytes: Vec<u8>,
}

impl Content {
    pub(crate) fn error(&self, cause: impl ToString) -> FileError {
        FileError::new(&self.path, cause)
    }
}

/// A file that cannot be used, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub(crate) struct FileError {
    path: PathBuf,
    cause: String,
    /// Set if the file could not be read, as opposed to its content being wrong.
    pub(crate) io: Option<io::ErrorKind>,
}

impl FileError {
    pub(crate) fn new(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string(), io: None }
    }
}

struct Seen {
    reading: Result<Vec<Content>, FileError>,
    judged: bool,
}

/// Four times what a Secret or a ConfigMap can hold.
const MAX_FILE: u64 = 4 << 20;

fn read_all(paths: &[PathBuf]) -> Result<Vec<Content>, FileError> {
    paths.iter().map(|path| read(path)).collect()
}

/// Reads one file, up to a limit on its size.
pub(crate) fn read(path: &Path) -> Result<Content, FileError> {
    let mut bytes = Vec::new();
    let length = File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| FileError { io: Some(error.kind()), ..FileError::new(path, error) })?;
    if length as u64 > MAX_FILE {
        return Err(FileError::new(path, "larger than 4 MiB"));
    }
    Ok(Content { path: path.to_owned(), bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(files: &[Content]) -> Result<u32, FileError> {
        String::from_utf8_lossy(&files[0].bytes).parse().map_err(|error| files[0].error(error))
    }

    #[test]
    fn a_change_counts_once_it_has_settled_and_a_bad_one_is_reported_once() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("number");
        let watched = Watched::load(vec![path.clone()], number, true).unwrap();
        assert_eq!(watched.current(), None);

        std::fs::write(&path, "1").unwrap();
        assert_eq!(watched.refresh(), Refresh::Unchanged);
        std::fs::write(&path, "12").unwrap();
        assert_eq!(watched.refresh(), Refresh::Unchanged);
        assert_eq!(watched.refresh(), Refresh::Reloaded);

        std::fs::write(&path, "twelve").unwrap();
        let refreshes = [(); 3].map(|()| watched.refresh());
        assert_eq!(refreshes, [Refresh::Unchanged, Refresh::Failed, Refresh::Unchanged]);
        assert_eq!(watched.current().as_deref(), Some(&12));
    }
}
