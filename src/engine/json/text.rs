//! A JSON text shared by the nodes that point into it, and what is known of where values end.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::{Malformed, Reader, scan};

/// Checks the whole grammar, at any depth. The error has a line and column and none of the text.
pub fn validate(text: &[u8]) -> Result<(), serde_json::Error> {
    serde_json::from_slice::<IgnoredAny>(text).map(drop)
}

/// Drops the whitespace between the tokens of valid JSON.
pub fn compact(text: Bytes) -> Bytes {
    let text = text.slice_ref(text.trim_ascii());
    let (mut out, mut copied) = (Vec::new(), 0);
    scan::for_each_gap(&text, |gap| {
        out.extend_from_slice(&text[copied..gap.start]);
        copied = gap.end;
    });
    if copied == 0 {
        return text;
    }
    out.extend_from_slice(&text[copied..]);
    out.into()
}

pub struct Text {
    bytes: Bytes,
    /// Values whose ends an earlier pass found, in order.
    known: Vec<Range<usize>>,
    /// Each level that is opened scans the levels beneath it again, which is quadratic in depth.
    /// Once this count shows that happening, `index` is built and takes over.
    scanned: AtomicUsize,
    index: OnceLock<Vec<Range<usize>>>,
}

/// One value's place in a text.
#[derive(Clone)]
pub struct Span {
    text: Arc<Text>,
    start: u32,
    end: u32,
}

/// Building the index costs about as much as this many scans.
const SCANS_BEFORE_INDEX: usize = 3;
/// Shorter values are cheaper to scan than to index.
const SHORTEST_INDEXED: usize = 128;

impl Text {
    pub fn new(bytes: Bytes) -> Arc<Self> {
        Arc::new(Self::plain(bytes))
    }

    /// For a text that will be opened in many places.
    pub fn indexed(bytes: Bytes) -> Arc<Self> {
        Arc::new(Self { index: index_containers(&bytes).into(), ..Self::plain(bytes) })
    }

    pub fn with_known_values(bytes: Bytes, mut known: Vec<Range<usize>>) -> Arc<Self> {
        known.sort_unstable_by_key(|value| value.start);
        Arc::new(Self { known, ..Self::plain(bytes) })
    }

    fn plain(bytes: Bytes) -> Self {
        let (known, scanned, index) = Default::default();
        Self { bytes, known, scanned, index }
    }

    /// The memory that is held beside the text itself.
    pub fn index_bytes(&self) -> usize {
        size_of_val(&*self.known) + self.index.get().map_or(0, |index| size_of_val(&**index))
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Offsets are kept in 32 bits, so a value beyond 4 GiB counts as malformed.
    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Result<Span, Malformed> {
        self.bytes.get(range.clone()).filter(|value| !value.is_empty()).ok_or(Malformed)?;
        let narrow = |offset| u32::try_from(offset).map_err(|_| Malformed);
        Ok(Span { text: Arc::clone(self), start: narrow(range.start)?, end: narrow(range.end)? })
    }

    /// Passes over the value at `reader`, which reads this text, without scanning where possible.
    pub fn skip(&self, reader: &mut Reader<'_>) -> Result<Range<usize>, Malformed> {
        if !matches!(reader.peek(), Some(b'{' | b'[')) {
            return reader.skip();
        }
        let values = self.index.get().map_or(&*self.known, Vec::as_slice);
        if let Ok(found) = values.binary_search_by_key(&reader.position(), |value| value.start) {
            reader.seek(values[found].end);
            return Ok(values[found].clone());
        }
        let value = reader.skip()?;
        if value.len() >= SHORTEST_INDEXED {
            let scanned = self.scanned.fetch_add(value.len(), Ordering::Relaxed);
            if scanned / SCANS_BEFORE_INDEX > self.bytes.len() {
                self.index.get_or_init(|| index_containers(&self.bytes));
            }
        }
        Ok(value)
    }
}

impl Span {
    pub fn null() -> Self {
        Self { text: Text::new(Bytes::from_static(b"null")), start: 0, end: 4 }
    }

    pub fn text(&self) -> &Arc<Text> {
        &self.text
    }

    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn bytes(&self) -> &[u8] {
        &self.text.bytes[self.range()]
    }

    /// A reader at the value's start, for one pass over its children.
    pub fn reader(&self) -> Reader<'_> {
        Reader::new(&self.text.bytes, self.start as usize)
    }
}

/// The range of every long object and array, ordered by start.
fn index_containers(text: &[u8]) -> Vec<Range<usize>> {
    let mut containers: Vec<Range<usize>> = Vec::new();
    let mut unclosed = Vec::new();
    scan::for_each_bracket(text, |at, opens| {
        if opens {
            unclosed.push(containers.len());
            containers.push(at..at);
        } else if let Some(slot) = unclosed.pop() {
            containers[slot].end = at + 1;
            if containers[slot].len() < SHORTEST_INDEXED {
                containers.truncate(slot);
            }
        }
    });
    containers.retain(|container| !container.is_empty());
    containers
}
