//! A JSON text shared by the nodes that point into it, and what is known of where values end.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::validate::validate_with;
use super::{Malformed, Mark, Reader, Room, TreeError, UNLIMITED, marks, scan};

/// Drops the whitespace between the tokens of valid JSON.
pub fn compact(text: Bytes) -> Bytes {
    let text = text.slice_ref(text.trim_ascii());
    let (mut out, mut copied) = (Vec::new(), 0);
    scan::for_each_gap(&text, |gap| {
        if copied == 0 {
            out.reserve_exact(text.len());
        }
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
    /// The first few values that were scanned and are a sixteenth of the text. An edit, its diff
    /// and the check of the patch all pass over the same ones.
    remembered: [OnceLock<Range<u32>>; 8],
    /// Each level that is opened scans the levels beneath it again, which is quadratic in depth.
    /// Once this count shows that happening, `index` is built and takes over.
    scanned: AtomicUsize,
    index: OnceLock<Vec<Range<usize>>>,
    partial: Option<Partial>,
}

/// Makes a text stand for another without some of its fields.
struct Partial {
    whole: Arc<Text>,
    left_out: Arc<[Mark]>,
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

    /// Validates a text that will be opened in many places, and drops its whitespace.
    pub fn indexed(bytes: Bytes) -> Result<Arc<Self>, TreeError> {
        let mut index = Index::default();
        let valid = validate_with(&bytes, |at, opens| index.add(at, opens))?;
        let bytes = if valid.is_compact { bytes } else { compact(bytes) };
        let index =
            if valid.is_compact { index.finish() } else { index_containers(&bytes, UNLIMITED)? };
        Ok(Arc::new(Self { index: index.into(), ..Self::plain(bytes) }))
    }

    pub fn with_known_values(bytes: Bytes, mut known: Vec<Range<usize>>) -> Arc<Self> {
        known.sort_unstable_by_key(|value| value.start);
        Arc::new(Self { known, ..Self::plain(bytes) })
    }

    fn plain(bytes: Bytes) -> Self {
        Self {
            bytes,
            known: Vec::new(),
            remembered: Default::default(),
            scanned: AtomicUsize::new(0),
            index: OnceLock::new(),
            partial: None,
        }
    }

    /// This text with nothing left out.
    pub(super) fn whole(self: &Arc<Self>) -> &Arc<Self> {
        self.partial.as_ref().map_or(self, |partial| &partial.whole)
    }

    /// The memory that is held beside the text itself.
    pub fn index_bytes(&self) -> usize {
        size_of_val(&*self.known) + self.index.get().map_or(0, |index| size_of_val(&**index))
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Offsets are kept in 32 bits, so a value beyond 4 GiB counts as malformed.
    #[inline]
    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Result<Span, Malformed> {
        self.bytes.get(range.clone()).filter(|value| !value.is_empty()).ok_or(Malformed)?;
        let narrow = |offset| u32::try_from(offset).map_err(|_| Malformed);
        Ok(Span { text: Arc::clone(self), start: narrow(range.start)?, end: narrow(range.end)? })
    }

    /// Passes over the value at `reader`, which reads this text, without scanning where possible.
    #[inline]
    pub fn skip(&self, reader: &mut Reader<'_>, room: &Room) -> Result<Range<usize>, TreeError> {
        match reader.peek() {
            Some(b'{' | b'[') => self.skip_container(reader, room),
            _ => Ok(reader.skip()?),
        }
    }

    fn skip_container(
        &self,
        reader: &mut Reader<'_>,
        room: &Room,
    ) -> Result<Range<usize>, TreeError> {
        let values = self.index.get().map_or(&*self.known, Vec::as_slice);
        if let Ok(found) = values.binary_search_by_key(&reader.position(), |value| value.start) {
            reader.seek(values[found].end);
            return Ok(values[found].clone());
        }
        let mut remembered = self.remembered.iter().map_while(OnceLock::get);
        if let Some(found) = remembered.find(|value| value.start as usize == reader.position()) {
            reader.seek(found.end as usize);
            return Ok(found.start as usize..found.end as usize);
        }
        let value = reader.skip()?;
        if value.len() >= SHORTEST_INDEXED.max(self.bytes.len() / 16)
            && let (Ok(start), Ok(end)) = (value.start.try_into(), value.end.try_into())
        {
            self.remembered.iter().find(|slot| slot.set(start..end).is_ok());
        }
        if value.len() >= SHORTEST_INDEXED {
            let scanned = self.scanned.fetch_add(value.len(), Ordering::Relaxed);
            if scanned / SCANS_BEFORE_INDEX > self.bytes.len() && self.index.get().is_none() {
                let index = index_containers(&self.bytes, room)?;
                self.index.get_or_init(|| index);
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

    /// The same value without the fields that `left_out` marks in it.
    pub(super) fn without(&self, left_out: &Arc<[Mark]>) -> Self {
        let partial = Some(Partial { whole: self.text.clone(), left_out: left_out.clone() });
        Self { text: Arc::new(Text { partial, ..Text::plain(self.text.bytes.clone()) }), ..*self }
    }

    /// Whether its bytes hold fields that are no part of the value.
    pub(super) fn is_partial(&self) -> bool {
        self.text.partial.is_some()
    }

    pub(super) fn left_out(&self) -> &[Mark] {
        self.text.partial.as_ref().map_or(&[], |it| marks::within(&it.left_out, self.range()))
    }

    pub(super) fn address(&self) -> Option<NonZeroUsize> {
        NonZeroUsize::new(self.bytes().as_ptr().addr())
    }

    /// A reader at the value's start, for one pass over its children.
    pub fn reader(&self) -> Reader<'_> {
        Reader::new(&self.text.bytes, self.start as usize)
    }
}

fn index_containers(text: &[u8], room: &Room) -> Result<Vec<Range<usize>>, TreeError> {
    let mut index = Index::default();
    let mut spent = Ok(());
    scan::for_each_bracket(text, |at, opens| {
        if spent.is_ok() && opens && index.containers.len() == index.containers.capacity() {
            // Both lists are about to double.
            spent = room.spend(3 * size_of_val(&*index.containers));
        }
        if spent.is_ok() {
            index.add(at, opens);
        }
    });
    spent?;
    Ok(index.finish())
}

/// Collects the range of every long object and array, ordered by start.
#[derive(Default)]
struct Index {
    containers: Vec<Range<usize>>,
    unclosed: Vec<usize>,
}

impl Index {
    #[inline]
    fn add(&mut self, bracket: usize, opens: bool) {
        if opens {
            self.unclosed.push(self.containers.len());
            self.containers.push(bracket..bracket);
        } else if let Some(slot) = self.unclosed.pop() {
            self.containers[slot].end = bracket + 1;
            if self.containers[slot].len() < SHORTEST_INDEXED {
                self.containers.truncate(slot);
            }
        }
    }

    fn finish(mut self) -> Vec<Range<usize>> {
        self.containers.retain(|container| !container.is_empty());
        self.containers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_value_is_scanned_once_however_often_it_is_passed_over() {
        let value = format!("[{}0]", "0,".repeat(SHORTEST_INDEXED));
        let text = Text::new(format!("[{value},{value}]").into());
        for start in [1, value.len() + 2].repeat(10) {
            let mut reader = Reader::new(text.bytes(), start);
            assert_eq!(text.skip(&mut reader, UNLIMITED), Ok(start..start + value.len()));
            assert_eq!(reader.position(), start + value.len());
        }
        assert_eq!(text.scanned.load(Ordering::Relaxed), 2 * value.len());
    }
}
