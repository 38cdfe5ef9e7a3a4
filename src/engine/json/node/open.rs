//! One opened level of a container, and how it is read from text.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use super::{Children, Elements, Fields, Node};
use crate::engine::json::{Malformed, Reader, Room, Span, TreeError, marks};

pub(super) struct Opened {
    pub(super) children: Children,
    /// The address of the text that this was opened from, which outlasts edits.
    pub(super) origin: Option<NonZeroUsize>,
    /// A text that the children were found to equal, since that is asked more than once.
    pub(super) equal_text: OnceLock<Box<Span>>,
}

/// With the allocator's header, and the counts of its `Arc`.
const OPENED_BYTES: usize = size_of::<Opened>() + 32;
/// A list that grows by doubling has up to twice the room, and is then cut into chunks.
const FIELD_BYTES: usize = 3 * size_of::<(String, Node)>();
const ELEMENT_BYTES: usize = 3 * size_of::<Node>();

impl Opened {
    #[inline(always)]
    pub(super) fn new(children: Children, origin: Option<NonZeroUsize>) -> Arc<Self> {
        Arc::new(Self { children, origin, equal_text: OnceLock::new() })
    }

    /// Reads the children of the object or array at `span`, less those that are left out of it.
    pub(super) fn read(span: &Span, room: &Room) -> Result<Arc<Self>, TreeError> {
        room.spend(OPENED_BYTES)?;
        let (text, mut left_out) = (span.text().whole(), span.left_out());
        let mut child = |reader: &mut Reader<'_>| -> Result<Option<Node>, TreeError> {
            let range = text.skip(reader, room)?;
            let text = match marks::take_before(&mut left_out, range.end) {
                [] => text,
                [mark, ..] if mark.offset == range.start => return Ok(None),
                _ => span.text(),
            };
            Ok(Some(text.span(range)?.into()))
        };
        let empty = match span.bytes() {
            [b'{', ..] => Children::Object(Fields::default()),
            _ => Children::Array(Elements::default()),
        };
        // Filled in its place, since it is too large to move about.
        let (mut opened, mut reader) = (Self::new(empty, span.address()), span.reader());
        match &mut Arc::get_mut(&mut opened).ok_or(Malformed)?.children {
            Children::Object(fields) => fields.fill(|fields| {
                reader.try_fields(|reader, key| {
                    let Some(value) = child(reader)? else { return Ok(()) };
                    if fields.len() >= fields.inline_size() || key.name.len() > size_of::<String>()
                    {
                        room.spend(FIELD_BYTES + 2 * key.name.len())?;
                    }
                    fields.push((key.name.into(), value));
                    Ok(())
                })
            })?,
            Children::Array(elements) => elements.fill(|elements| {
                reader.try_elements(|reader| -> Result<(), TreeError> {
                    room.spend(ELEMENT_BYTES)?;
                    elements.push(child(reader)?.ok_or(Malformed)?);
                    Ok(())
                })
            })?,
        }
        if reader.position() != span.range().end {
            return Err(Malformed.into());
        }
        Ok(opened)
    }

    /// The same children to edit: these, unless they are shared.
    #[inline]
    pub(super) fn unshare<'a>(
        this: &'a mut Arc<Self>,
        room: &Room,
    ) -> Result<&'a mut Children, TreeError> {
        if Arc::strong_count(this) > 1 {
            room.spend(OPENED_BYTES + this.children_bytes())?;
        }
        let opened = Arc::make_mut(this);
        opened.equal_text.take();
        Ok(&mut opened.children)
    }

    fn children_bytes(&self) -> usize {
        match &self.children {
            Children::Object(fields) => {
                fields.iter().map(|(name, _)| size_of::<(String, Node)>() + name.len()).sum()
            }
            Children::Array(elements) => elements.len() * size_of::<Node>(),
        }
    }

    fn detach_descendants(&mut self, detached: &mut Vec<Arc<Self>>) {
        let detach = |node: &mut Node| detached.extend(node.take_opened());
        match &mut self.children {
            Children::Object(fields) => fields.values_mut().for_each(detach),
            Children::Array(elements) => elements.iter_mut().for_each(detach),
        }
    }
}

impl Clone for Opened {
    fn clone(&self) -> Self {
        Self { children: self.children.clone(), origin: self.origin, equal_text: OnceLock::new() }
    }
}

/// The derived drop would recurse without limit, and a tree can be deeper than the stack. Recursion
/// is faster than a list of work, so it is kept for the top levels.
impl Drop for Opened {
    fn drop(&mut self) {
        const MAX_RECURSION: u8 = 32;
        thread_local! {
            static DEPTH: Cell<u8> = const { Cell::new(0) };
        }
        let depth = DEPTH.get();
        if depth < MAX_RECURSION {
            DEPTH.set(depth + 1);
            self.children.clear();
            return DEPTH.set(depth);
        }
        let mut detached = Vec::new();
        self.detach_descendants(&mut detached);
        while let Some(shared) = detached.pop() {
            if let Some(mut opened) = Arc::into_inner(shared) {
                opened.detach_descendants(&mut detached);
            }
        }
    }
}
