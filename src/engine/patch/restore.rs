//! Puts hidden fields back into an edited object, each into the array element that it came from.
//!
//! Ops do not say which element that is, because a webhook may have written them by hand or have
//! diffed two arrays by position. These ops on `[{"name":"app","image":"a"}]`:
//!
//! ```text
//! replace /0/name "mesh"    replace /0/image "m"    add /1 {"name":"app","image":"a"}
//! ```
//!
//! rename `app` and add another, or else put `mesh` first. An element that comes back unchanged is
//! taken to have moved, as here. An edited one is followed only if its name, the ops and its
//! content all point to the same place. Anything else is a [`ResendReason`].

use foldhash::HashSet;

use super::ResendReason::{self, HiddenOverwritten, IdentityUnclear, ParentGone};
use super::follow::{Position, Trace, distance, follow, other_fields};
use super::matching::leaves;
use super::split::{Parts, Split};
use crate::engine::json::{Children, Elements, Kind, Malformed, Node};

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

pub struct Restorer {
    pub editor: Editor,
    /// The addresses of values that typed structs emit for a field they were not shown.
    pub placeholders: HashSet<*const u8>,
    /// The edit removes something in an array that may have held a hidden field.
    pub removes_ancestor: bool,
}

impl Restorer {
    pub fn new(editor: Editor) -> Self {
        Self { editor, placeholders: HashSet::default(), removes_ancestor: false }
    }

    /// `edited`, which was `split.visible`, with the marked fields.
    pub fn restore(&self, split: Split<'_>, edited: &Node) -> Result<Node, ResendReason> {
        self.value(split, edited, false)
    }

    fn value(&self, split: Split<'_>, edited: &Node, in_array: bool) -> Result<Node, ResendReason> {
        // Equal content is not enough after an edit in place, which may have remade a part of it.
        let is_rewritten = !edited.same_origin(split.whole) && !self.removes_ancestor;
        if edited.ptr_eq(split.visible) || (is_rewritten && edited.shallow_eq(split.visible)) {
            return Ok(split.whole.clone());
        }
        if split.marks.is_empty() {
            return Ok(edited.clone());
        }
        if self.editor != Editor::File && is_managed_fields(split) {
            return repeated_entries(split, edited);
        }
        let (parts, mut restored) = (split.parts()?, edited.clone());
        match (split.visible.children()?, edited.children()?, restored.children_mut()?) {
            (Some(Children::Object(_)), _, Some(Children::Object(fields))) => {
                for hidden in &parts.fields {
                    if fields.get(hidden.name).is_some_and(|it| !self.is_placeholder(it)) {
                        return Err(HiddenOverwritten);
                    }
                    fields.insert(hidden.name, hidden.value.clone());
                }
                if in_array && self.editor != Editor::File && is_remade(split, &parts, edited)? {
                    return Err(ParentGone);
                }
                for (name, below) in &parts.in_fields {
                    let child = fields.get_mut(name).ok_or(ParentGone)?;
                    *child = self.value(*below, child, in_array)?;
                }
            }
            (
                Some(Children::Array(old)),
                Some(Children::Array(new)),
                Some(Children::Array(out)),
            ) => {
                let mut array = Array::new(self, split, edited, old, new)?;
                for (from, below) in &parts.in_elements {
                    let (to, unchanged) = array.find(*from)?;
                    let element = out.get_mut(to).ok_or(ParentGone)?;
                    *element = match unchanged && !element.same_origin(below.whole) {
                        true => below.whole.clone(),
                        false => self.value(*below, element, true)?,
                    };
                }
            }
            _ => return Err(ParentGone),
        }
        Ok(restored)
    }

    fn is_placeholder(&self, value: &Node) -> bool {
        value.raw().is_some_and(|raw| self.placeholders.contains(&raw.as_ptr()))
    }
}

fn is_managed_fields(split: Split<'_>) -> bool {
    split.whole.kind() == Kind::Array && split.marks.iter().any(|mark| !mark.by_rule)
}

/// Emptied entries may only be repeated. Even a new entry may be a copy of one, and would then have
/// had its `fieldsV1`.
fn repeated_entries(split: Split<'_>, edited: &Node) -> Result<Node, ResendReason> {
    if edited.same_origin(split.whole) || !edited.equals(split.visible)? {
        return Err(HiddenOverwritten);
    }
    Ok(split.whole.clone())
}

/// Whether an object seems to have been made anew, or a parent of hidden fields within it was.
fn is_remade(split: Split<'_>, parts: &Parts<'_>, edited: &Node) -> Result<bool, Malformed> {
    if edited.same_origin(split.whole) {
        for (name, below) in &parts.in_fields {
            if edited.field(name)?.is_some_and(|child| !child.same_origin(below.whole)) {
                return Ok(true);
            }
        }
    }
    // A diff shows a new object as edits of the old one. An edit seldom drops most fields, or
    // overwrites several and leaves fewer. What has only grown was not overwritten.
    let lost = lost(split.visible, edited)?;
    let (fields, mut dropped, mut overwritten) = (other_fields(split.visible)?.count(), 0, 0);
    if 2 * lost.len() <= fields {
        return Ok(false);
    }
    for (name, old) in lost {
        match edited.field(name)? {
            None => dropped += 1,
            Some(new) if old.children()?.is_some() && leaves(old)?.is_subset(&leaves(new)?) => {}
            Some(_) => overwritten += 1,
        }
    }
    let destroyed = dropped + overwritten;
    Ok(2 * destroyed > fields && (dropped > 0 || destroyed > 1))
}

/// The fields of `old` that `new` lacks, or has another value for.
fn lost<'a>(old: &'a Node, new: &Node) -> Result<Vec<(&'a str, &'a Node)>, Malformed> {
    let mut lost = Vec::new();
    for (name, value) in other_fields(old)? {
        if new.field(name)?.map(|it| it.equals(value)).transpose()? != Some(true) {
            lost.push((name, value));
        }
    }
    Ok(lost)
}

/// One array before and after the edit.
struct Array<'a> {
    restorer: &'a Restorer,
    old: Vec<&'a Node>,
    new: Vec<&'a Node>,
    positions: Vec<Position>,
    /// The reverse of `positions`: the old index of each new element.
    sources: Vec<Option<usize>>,
    is_in_order: bool,
    /// `None` if the array was written whole, so that the edit says nothing of its elements.
    trace: Option<Trace>,
    /// Worked out for the first edited element.
    changes: Option<Changes<'a>>,
}

impl<'a> Array<'a> {
    fn new(
        restorer: &'a Restorer,
        split: Split<'_>,
        edited: &Node,
        old: &'a Elements,
        new: &'a Elements,
    ) -> Result<Self, ResendReason> {
        let trace = edited.same_origin(split.whole).then(|| Trace::new(old, new));
        if trace.is_none() && restorer.removes_ancestor {
            return Err(IdentityUnclear);
        }
        let positions: Vec<_> = match edited.equals(split.visible)? {
            true => (0..old.len()).map(Position::ByContent).collect(),
            false => follow(old, new)?,
        };
        let mut sources = vec![None; new.len()];
        for (from, to) in found(&positions) {
            sources[to] = Some(from);
        }
        let is_in_order = sources.iter().flatten().is_sorted();
        let (old, new) = (old.iter().collect(), new.iter().collect());
        Ok(Self { restorer, old, new, positions, sources, is_in_order, trace, changes: None })
    }

    /// The new index of the element that was at `from`, and whether it is unchanged.
    fn find(&mut self, from: usize) -> Result<(usize, bool), ResendReason> {
        let (to, by_name) = match self.positions[from] {
            Position::ByName(to) => (to, true),
            Position::ByContent(to) => (to, false),
            Position::Removed => return Err(ParentGone),
            Position::Unclear => return Err(IdentityUnclear),
        };
        let unchanged = !by_name || self.old[from].equals(self.new[to])?;
        let ops_agree = self.trace.as_ref().map(|trace| trace.index_of(from) == Some(to));
        let is_certain = match (unchanged, ops_agree) {
            (true, Some(true)) => true,
            // Without names, trading places looks the same as trading visible values.
            (true, None) => by_name || to == from,
            (true, Some(false)) => by_name && self.was_moved_by_a_diff(from, to)?,
            (false, Some(false)) => false,
            (false, _) => self.was_edited(from, to)?,
        };
        is_certain.then_some((to, unchanged)).ok_or(IdentityUnclear)
    }

    /// Whether ops that took an element's content from one index to another are a positional diff.
    fn was_moved_by_a_diff(&self, from: usize, to: usize) -> Result<bool, Malformed> {
        let (Some(trace), Editor::Patch) = (&self.trace, self.restorer.editor) else {
            return Ok(false);
        };
        // Such a diff grows or shrinks an array only at its end, and leaves alone what stays.
        if trace.has_shifted || (trace.has_replaced && self.restorer.removes_ancestor) || to == from
        {
            return Ok(false);
        }
        // If all that the ops did to the element was to rename it, they may mean just that. But
        // an insert before a row of lookalikes hands their names down the row, in order.
        let (old, Some(now)) = (self.old[from], trace.index_of(from)) else { return Ok(true) };
        Ok((self.sources[now].is_some() && self.is_in_order)
            || other_fields(old)?.next().is_none()
            || distance(old, self.new[now])? > 0)
    }

    /// Whether the element at `to` is an edit of its namesake, and not another that took the name.
    fn was_edited(&mut self, from: usize, to: usize) -> Result<bool, Malformed> {
        let changes = self.changes.take().map_or_else(|| Changes::new(self), Ok)?;
        let changes = self.changes.insert(changes);
        // If its values turn up in another element, that may be the same one under another name.
        let (old, mut taken, mut all_taken) = (self.old[from], 0, changes.has_new_elements);
        let lost = lost(old, self.new[to])?;
        for &field in &lost {
            taken += usize::from(changes.was_gained(field)?);
        }
        for field in other_fields(old)? {
            all_taken = all_taken && changes.was_gained(field)?;
        }
        Ok(!all_taken
            && match self.restorer.editor {
                Editor::File => taken <= other_fields(old)?.count() - lost.len(),
                _ => taken == 0 && !changes.is_reordered[from],
            })
    }
}

/// The old and new index of each element that was found again.
fn found(positions: &[Position]) -> impl DoubleEndedIterator<Item = (usize, usize)> {
    positions.iter().enumerate().filter_map(|(from, position)| match position {
        Position::ByName(to) | Position::ByContent(to) => Some((from, *to)),
        Position::Removed | Position::Unclear => None,
    })
}

/// What the edit did to the array as a whole.
struct Changes<'a> {
    /// The fields that any element has and did not have before, by name, with their fingerprints.
    gained: HashSet<(&'a str, u64)>,
    has_new_elements: bool,
    /// For each old element, whether it has passed another, or been passed.
    is_reordered: Vec<bool>,
}

impl<'a> Changes<'a> {
    fn new(array: &Array<'a>) -> Result<Self, Malformed> {
        let Array { old, new, positions, sources, .. } = array;
        let mut is_reordered = vec![false; old.len()];
        let (mut highest, mut lowest) = (0, usize::MAX);
        for (from, to) in found(positions) {
            highest = highest.max(to);
            is_reordered[from] |= to < highest;
        }
        for (from, to) in found(positions).rev() {
            lowest = lowest.min(to);
            is_reordered[from] |= to > lowest;
        }

        let nothing = Node::empty_object();
        let before = sources.iter().map(|from| from.map_or(&nothing, |from| old[from]));
        let mut gained = HashSet::default();
        for (element, before) in new.iter().zip(before).filter(|(new, old)| !new.shallow_eq(old)) {
            for (name, value) in lost(element, before)? {
                gained.insert((name, value.fingerprint()?));
            }
        }
        Ok(Self { gained, has_new_elements: sources.contains(&None), is_reordered })
    }

    fn was_gained(&self, (name, value): (&str, &Node)) -> Result<bool, Malformed> {
        Ok(self.gained.contains(&(name, value.fingerprint()?)))
    }
}
