//! Keeps a bounded sample of reviews as files.
//!
//! Reviews are sampled apart for each path, kind, operation and outcome, so that a rare denial is
//! not drowned by routine updates. A file's name is its class and a slot, so a restarted proxy
//! overwrites the files of its earlier runs.
//!
//! A file is the review as it came, with one more field at its end, which readers of reviews ignore:
//! `"hooktrim":{"path":"/mutate","outcome":"patched","count":1250}`.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use bytes::Bytes;
use foldhash::HashMap;
use foldhash::quality::FixedState;
use serde::Serialize;

use crate::engine::json::Reader;
use crate::engine::review::{Cuts, Review};
use crate::engine::rules::{ManagedFields, RulePath, Rules, mask_path};
use crate::proxy::atomic_file::{self, Readers};
use crate::proxy::reload::FileError;
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::{Metrics, Outcome, throttled};
use crate::proxy::wire::{Budget, Share};

pub(crate) struct Recorder {
    /// How many reviews of each class there have been.
    seen: Mutex<HashMap<u64, u64>>,
    queue: SyncSender<Queued>,
    metrics: Arc<Metrics>,
}

/// What a file says about its review, in the field [`Recording::FIELD`].
#[derive(Serialize)]
pub(crate) struct Recording {
    /// The URL path, with any token masked.
    path: String,
    /// As in the metrics' `outcome` label.
    outcome: String,
    /// How many reviews of its class had come by then, itself included.
    count: u64,
}

impl Recording {
    const FIELD: &str = "hooktrim";

    /// The text of a review without the field.
    pub(crate) fn strip(review: Bytes) -> Bytes {
        let mut rules = Rules::default().with_managed_fields(ManagedFields::Keep);
        rules.drop.push(RulePath::new([Self::FIELD]));
        let mut cuts = Cuts::default();
        match cuts.read_object(&mut Reader::new(&review, 0), &rules, false) {
            Ok(()) if cuts.removed_len() > 0 => {
                cuts.remainder(&review, 0..review.len()).concat().into()
            }
            _ => review,
        }
    }

    /// The text of `review` with the field. It may have one already, if a recording was sent to us.
    fn attach(&self, review: Bytes) -> io::Result<Vec<u8>> {
        let review = Self::strip(review);
        let fields =
            review.trim_ascii_end().strip_suffix(b"}").ok_or(io::ErrorKind::InvalidData)?;
        let field = format!(",\"{}\":{}}}", Self::FIELD, serde_json::to_string(self)?);
        Ok([fields, field.as_bytes()].concat())
    }
}

impl Recorder {
    /// Makes the directory, checks that it can be written, and starts the thread that writes.
    pub(crate) fn open(dir: PathBuf, metrics: Arc<Metrics>) -> Result<Self, FileError> {
        let error = |error| FileError::new(&dir, format!("cannot record here: {error}"));
        let store = Store::open(&dir).map_err(error)?;
        let (queue, reviews) = sync_channel(QUEUE);
        let counts = metrics.clone();
        let writer = std::thread::Builder::new().name("hooktrim-record".to_owned());
        writer.spawn(move || store.write_all(&reviews, &counts)).map_err(error)?;
        Ok(Self { seen: Mutex::default(), queue, metrics })
    }

    /// Never waits.
    pub(crate) fn offer(&self, path: &str, review: &Review, outcome: Outcome, budget: &Budget) {
        let facts = review.facts();
        if facts.may_hold_credentials() {
            return;
        }
        let path = mask_path(path);
        let class =
            (&*path, &facts.group, &facts.kind, &facts.sub_resource, &facts.operation, outcome);
        let class = FixedState::default().hash_one(class);
        let Some((slot, count)) = self.choose_slot(class) else { return };
        let (kind, operation) = (file_word(&facts.kind), file_word(&facts.operation));
        let name =
            format!("{kind}-{operation}-{}-{:08x}-{slot:02}.json", outcome.label(), class as u32);
        let recording = Recording { path: path.into(), outcome: outcome.label().into(), count };
        let text = review.original().clone();
        let queued = budget.reviews.try_take(text.len()).map(|copy| (name, text, recording, copy));
        if queued.is_none_or(|queued| self.queue.try_send(queued).is_err()) {
            self.metrics.recordings("skipped").increment(1);
        }
    }

    /// Reservoir sampling: each review of a class is as likely as any other to be kept.
    ///
    /// Returns the slot, and how many reviews of the class there have been.
    fn choose_slot(&self, class: u64) -> Option<(u64, u64)> {
        let mut seen = self.seen.locked();
        if seen.len() >= MAX_FILES && !seen.contains_key(&class) {
            return None;
        }
        let count = seen.entry(class).or_default();
        *count += 1;
        let slot = if *count <= SLOTS { *count - 1 } else { fastrand::u64(..*count) };
        (slot < SLOTS).then_some((slot, *count))
    }
}

/// A file's name, its review, what to add to that, and the room for the copy that is written.
type Queued = (String, Bytes, Recording, Share);

const SLOTS: u64 = 16;
const MAX_FILES: usize = 1000;
pub(crate) const MAX_BYTES: u64 = 256 << 20;
/// Queued reviews hold their share of the memory budget, which a hung disk must not use up.
const QUEUE: usize = 4;

/// The directory, with the size of each file that was found or put in it.
struct Store {
    dir: PathBuf,
    sizes: HashMap<PathBuf, u64>,
}

impl Store {
    fn open(dir: &Path) -> io::Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(dir)?;
        let probe = dir.join(format!(".probe-{:08x}", fastrand::u32(..)));
        match atomic_file::replace(&probe, b"", Readers::Owner) {
            // A full disk may get room again, and must not keep the proxy from starting.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {}
            written => written.and_then(|()| fs::remove_file(probe))?,
        }
        let sizes = fs::read_dir(dir)?.flatten();
        let sizes = sizes.filter_map(|file| Some((file.path(), file.metadata().ok()?.len())));
        Ok(Self { dir: dir.to_owned(), sizes: sizes.collect() })
    }

    fn write_all(mut self, reviews: &Receiver<Queued>, metrics: &Metrics) {
        for (name, review, recording, _copy) in reviews {
            let result = match recording.attach(review).and_then(|text| self.write(&name, &text)) {
                Ok(true) => "written",
                Ok(false) => "skipped",
                Err(error) => {
                    throttled!(warn, dir = %self.dir.display(), %error, "cannot record a review");
                    "failed"
                }
            };
            metrics.recordings(result).increment(1);
        }
    }

    /// Says whether there was room for it.
    fn write(&mut self, name: &str, review: &[u8]) -> io::Result<bool> {
        let (path, size) = (self.dir.join(name), review.len() as u64);
        if !self.has_room(&path, size) {
            // Someone may have taken files away.
            self.sizes.retain(|file, _| file.exists());
            if !self.has_room(&path, size) {
                return Ok(false);
            }
        }
        atomic_file::replace(&path, review, Readers::Owner)?;
        self.sizes.insert(path, size);
        Ok(true)
    }

    fn has_room(&self, path: &Path, size: u64) -> bool {
        let others = || self.sizes.iter().filter(|(file, _)| *file != path).map(|(_, size)| size);
        others().count() < MAX_FILES && others().sum::<u64>() + size <= MAX_BYTES
    }
}

fn file_word(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).take(40).collect::<String>().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recording_that_is_recorded_again_has_its_field_once() {
        let recording = |count| Recording { path: "/\"".into(), outcome: "denied".into(), count };
        let review = Bytes::from(r#"{"kind":"AdmissionReview","request":{"hooktrim":1.0}}"#);
        let first = recording(1).attach(review.clone()).unwrap();
        let second = recording(2).attach([&first[..], b"\n"].concat().into()).unwrap();
        assert_eq!(second, recording(2).attach(review.clone()).unwrap());
        assert!(second.ends_with(br#","hooktrim":{"path":"/\"","outcome":"denied","count":2}}"#));
        assert_eq!(Recording::strip(second.into()), review);
    }

    #[test]
    fn files_from_earlier_runs_count_until_they_are_taken_away() {
        let dir = tempfile::tempdir().unwrap();
        let old = dir.path().join("old.json");
        fs::File::create(&old).unwrap().set_len(MAX_BYTES - 2).unwrap();
        let mut store = Store::open(dir.path()).unwrap();
        assert!(store.write("a.json", b"{}").unwrap());
        assert!(store.write("a.json", b"[]").unwrap());
        assert!(!store.write("b.json", b"{}").unwrap());
        fs::remove_file(old).unwrap();
        assert!(store.write("b.json", b"{}").unwrap());
    }
}
