//! Finds a given certificate and its key among the files of a directory, whatever their names.

use std::fs;
use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;

use super::pem::{self, Identity, KeyError};
use crate::proxy::reload::{self, FileError};

/// Searches `dir` and its subdirectories, one level deep, blocking. Returns the key's file too.
///
/// The identity has `chain` itself, since a file may hold the leaf without its intermediates.
pub(crate) fn find_pair(
    dir: &Path,
    chain: &[CertificateDer<'static>],
) -> Result<(Identity, PathBuf), FileError> {
    let is_leaf = |certificate: &CertificateDer<'_>| Some(certificate) == chain.first();
    let (mut certificate_file, mut keys) = (None, Vec::new());
    // A file that cannot be used may be the one that is needed.
    let mut unusable = None;
    for path in list(dir)? {
        match reload::read(&path) {
            Ok(file) => {
                if pem::certificates(&file).is_ok_and(|found| found.iter().any(is_leaf)) {
                    certificate_file = Some(path.clone());
                }
                keys.extend(pem::private_keys(&file).map(|key| (key, path.clone())));
            }
            Err(error) => unusable = Some(error),
        }
    }

    let cause = if let Some(certificate_file) = certificate_file {
        for (key, path) in keys {
            match Identity::new(chain.to_vec(), key) {
                Ok(identity) => return Ok((identity, path)),
                Err(KeyError::Mismatch) => {}
                Err(error) => unusable = Some(FileError::new(&path, error)),
            }
        }
        format!("no file has the key of the webhook's certificate, {}", certificate_file.display())
    } else {
        "no file has the certificate that the webhook presents".to_owned()
    };
    Err(match unusable {
        Some(error) => FileError::new(dir, format!("{cause} ({error})")),
        None => FileError::new(dir, cause),
    })
}

/// The search is repeated every second, so a directory named by mistake must not be read whole.
const MAX_FILES: usize = 256;

fn list(dir: &Path) -> Result<Vec<PathBuf>, FileError> {
    let top = entries(dir).map_err(|error| FileError::new(dir, error))?;
    let all = top.flat_map(|path| entries(&path).into_iter().flatten().chain([path]));
    // Regular files only: opening a pipe would block.
    let mut files: Vec<_> = all.filter(|path| path.is_file()).take(MAX_FILES + 1).collect();
    if files.len() > MAX_FILES {
        return Err(FileError::new(dir, format!("more than {MAX_FILES} files")));
    }
    files.sort();
    Ok(files)
}

/// Leaves out the kubelet's `..data` and `..TIMESTAMP`, which the visible names link into.
fn entries(dir: &Path) -> std::io::Result<impl Iterator<Item = PathBuf> + use<>> {
    let visible = |entry: &fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b"..");
    Ok(fs::read_dir(dir)?.flatten().filter(visible).map(|entry| entry.path()))
}
