//! What `bench` and `try` accept as reviews.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};

use super::files;
use crate::tools::files::printable;
use crate::tools::replay::sample::{Sample, Workload};

/// Reads a file, standard input for `-`, or the JSON and YAML files directly in a directory.
pub(super) fn read(path: &Path) -> anyhow::Result<Workload> {
    let name = name_of(path);
    let mut samples = Vec::new();
    for path in expand(path)? {
        let stream = files::read(&path)?;
        for (document, value) in files::objects(&stream)? {
            let sample = if files::is_review(&document.value) {
                // From its own text, so that escapes stay as the API server wrote them.
                Sample::new(stream.json(document).into_owned().into())
            } else if files::is_review(value) {
                Sample::new(value.to_json().into())
            } else {
                Sample::creating(value)
            };
            samples.push(Arc::new(sample.map_err(|cause| stream.error(document, cause))?));
        }
    }
    ensure!(!samples.is_empty(), "{name}: holds no review");
    Ok(Workload { name, samples })
}

fn name_of(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// The JSON and YAML files directly in a directory, or else the path itself.
pub(super) fn expand(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    files_in(path).with_context(|| name_of(path))
}

pub(super) fn files_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    const ENDINGS: [&str; 4] = [".json", ".jsonl", ".yaml", ".yml"];
    let mut files = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let is_data = ENDINGS.iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending));
        // A recording that is still being written is a hidden file.
        if is_data && !name.starts_with('.') && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}
