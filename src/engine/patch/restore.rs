//! Puts hidden fields back into an edited object, each into the array element that it came from.
//!
//! Ops do not say which element that is, because a webhook may have written them by hand or have
//! diffed two arrays by position. These ops on `[{"name":"app","image":"a"}]`:
//!
//! ```text
//! replace /0/name "mesh"    replace /0/image "m"    add /1 {"name":"app","image":"a"}
//! ```
//!
//! put `mesh` first. So a hidden field stays with the element whose visible content came back
//! unchanged, here at index 1. If there is no such element, the webhook is asked again.

use foldhash::HashSet;

use super::ResendReason::{self, HiddenOverwritten, IdentityUnclear, ParentGone};
use super::follow::follow;
use super::split::Split;
use crate::engine::json::{Children, Elements, Kind, Node, Room};

/// What made the edit, which decides how far the way it was made can be believed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Editor {
    /// A webhook's ops, which may be a positional diff.
    Patch,
    /// A mutator's calls on its object, which mean what they say.
    Mutator,
    /// The author of a second file. There is nobody to ask again, and a name means what it says.
    File,
}

pub struct Restorer<'a> {
    editor: Editor,
    room: &'a Room,
    /// The addresses of values that typed structs emit for a field they were not shown.
    pub placeholders: HashSet<*const u8>,
}

impl<'a> Restorer<'a> {
    pub fn new(editor: Editor, room: &'a Room) -> Self {
        Self { editor, room, placeholders: HashSet::default() }
    }

    /// `edited`, which was `split.visible`, with the marked fields.
    pub fn restore(&self, split: Split<'_>, edited: &Node) -> Result<Node, ResendReason> {
        let room = self.room;
        // Equal content is not enough after an edit in place, which may have remade a part of it.
        let is_rewritten = !edited.same_origin(split.whole);
        if edited.ptr_eq(split.visible) || (is_rewritten && edited.shallow_eq(split.visible, room))
        {
            return Ok(split.whole.clone());
        }
        if split.marks.is_empty() {
            return Ok(edited.clone());
        }
        // Emptied entries may only be repeated. Even a new entry may be a copy of one, and would
        // then have had its `fieldsV1`.
        if self.editor != Editor::File && is_managed_fields(split) {
            let is_repeated = is_rewritten && edited.equals(split.visible, room)?;
            return if is_repeated { Ok(split.whole.clone()) } else { Err(HiddenOverwritten) };
        }

        let mut restored = edited.clone();
        match (split.visible.children(room)?, restored.children_mut(room)?) {
            (Some(Children::Object(_)), Some(Children::Object(fields))) => {
                let parts = split.parts(room)?;
                for hidden in parts.fields {
                    if fields.get(hidden.name).is_some_and(|value| !self.is_placeholder(value)) {
                        return Err(HiddenOverwritten);
                    }
                    fields.insert(hidden.name, hidden.value.clone());
                }
                for (name, below) in parts.in_fields {
                    let child = fields.get_mut(name).ok_or(ParentGone)?;
                    *child = self.restore(below, child)?;
                }
            }
            (Some(Children::Array(before)), Some(Children::Array(elements))) => {
                self.restore_elements(split, before, elements, is_rewritten)?;
            }
            _ => return Err(ParentGone),
        }
        Ok(restored)
    }

    fn restore_elements(
        &self,
        split: Split<'_>,
        before: &Elements,
        elements: &mut Elements,
        is_rewritten: bool,
    ) -> Result<(), ResendReason> {
        let (old, new) = (Vec::from_iter(before.iter()), Vec::from_iter(elements.iter()));
        let places = follow(&old, &new, |element| Ok(element.clone()), self.room)?;
        for (from, below) in split.parts(self.room)?.in_elements {
            let place = places[from].ok_or(IdentityUnclear)?;
            let element = elements.get_mut(place.index).ok_or(IdentityUnclear)?;
            if element.ptr_eq(below.visible) {
                *element = below.whole.clone();
                continue;
            }
            // Without names, trading places looks the same as trading visible values.
            let has_moved = place.index != from;
            if has_moved && !place.by_name {
                return Err(IdentityUnclear);
            }
            if self.editor == Editor::File {
                *element = self.restore(below, element)?;
                continue;
            }
            // A positional diff builds an element again only at another index, and out of another.
            // Any other write to it is an edit or a replacement, even if it looks as it did.
            let is_rebuilt =
                self.editor == Editor::Patch && has_moved && !element.same_origin(below.whole);
            if !(is_rewritten || is_rebuilt) || !element.equals(below.visible, self.room)? {
                return Err(IdentityUnclear);
            }
            *element = below.whole.clone();
        }
        Ok(())
    }

    fn is_placeholder(&self, value: &Node) -> bool {
        value.raw().is_some_and(|raw| self.placeholders.contains(&raw.as_ptr()))
    }
}

fn is_managed_fields(split: Split<'_>) -> bool {
    split.whole.kind() == Kind::Array && split.marks.iter().any(|mark| !mark.by_rule)
}
