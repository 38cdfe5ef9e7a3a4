//! Carries the change between two encodings of a typed value over to the JSON that it came from.
//!
//! ```text
//! original   {"image":"a:1","new":true}    the JSON; the type does not know `new`
//! before     {"image":"a:1","tty":false}   as the type encodes it, filling in `tty`
//! after      {"image":"a:2","tty":false}   the same after the edit
//! merged     {"image":"a:2","new":true}    only what differs between those two is written
//! ```

use foldhash::HashMap;

use super::matching::{Similarity, match_elements};
use crate::engine::json::{Children, Elements, Fields, Kind, Node, UNLIMITED};
use crate::{Error, ErrorKind};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Nulls {
    #[default]
    Write,
    LeaveOut,
}

/// `original` with the change from `before` to `after`, and whether a null was left out of it.
pub(super) fn merge(
    original: &Node,
    before: &Node,
    after: &Node,
    nulls: Nulls,
) -> Result<(Node, bool), Error> {
    let mut merge = Merge { nulls, ..Merge::default() };
    let mut merged = merge.value(Some(original), before, after)?;
    // An element may have gone to another array, which can come earlier in the object.
    if !merge.removed.is_empty() {
        merge.movable = std::mem::take(&mut merge.removed);
        merged = merge.value(Some(original), before, after)?;
    }
    Ok((merged, merge.left_out_a_null))
}

#[derive(Default)]
struct Merge {
    nulls: Nulls,
    left_out_a_null: bool,
    /// The named elements that left their array, each as it was in the JSON and as the type encoded it.
    removed: HashMap<String, (Node, Node)>,
    /// Those of the first pass, which the second looks for in other arrays.
    movable: HashMap<String, (Node, Node)>,
}

impl Merge {
    fn value(
        &mut self,
        original: Option<&Node>,
        before: &Node,
        after: &Node,
    ) -> Result<Node, Error> {
        if let Some(original) = original
            && before.equals(after, UNLIMITED)?
        {
            return Ok(original.clone());
        }
        let original = original.filter(|original| original.kind() == after.kind());
        let children = original.map(|node| node.children(UNLIMITED)).transpose()?.flatten();
        let merged = match (children, before.children(UNLIMITED)?, after.children(UNLIMITED)?) {
            (
                Some(Children::Array(original)),
                Some(Children::Array(old)),
                Some(Children::Array(new)),
            ) => Children::Array(self.array(original, old, new)?),
            (_, _, Some(Children::Array(new))) => {
                let elements = new.iter().map(|element| self.inserted(element));
                Children::Array(elements.collect::<Result<Vec<_>, _>>()?.into())
            }
            (_, _, Some(Children::Object(new))) => {
                let original = original.map(|node| node.fields(UNLIMITED)).transpose()?.flatten();
                let fields = original.cloned().unwrap_or_default();
                let old = before.fields(UNLIMITED)?.cloned().unwrap_or_default();
                Children::Object(self.object(fields, &old, new)?)
            }
            (_, _, None) => return Ok(after.clone()),
        };
        // Hidden fields go back only into what was edited, and not into what took its place.
        Ok(match original {
            Some(original) => original.with_children(merged),
            None => merged.into(),
        })
    }

    /// A value that `before` did not have. `original` may: types leave out what they take for empty.
    fn added(&mut self, original: Option<&Node>, after: &Node) -> Result<Node, Error> {
        match after.kind() {
            Kind::Object | Kind::Array => self.value(original, &Node::null(), after),
            _ => Ok(after.clone()),
        }
    }

    fn object(
        &mut self,
        mut original: Fields,
        before: &Fields,
        after: &Fields,
    ) -> Result<Fields, Error> {
        let is_null = |node: &Node| node.kind() == Kind::Null;
        let is_gone = |name, old| after.get(name).is_none_or(|new| is_null(new) && !is_null(old));
        for (name, old) in before.iter().filter(|(name, old)| is_gone(name, old)) {
            if let Some(gone) = original.remove(name)
                && let Some((gone, old)) = gone.elements(UNLIMITED)?.zip(old.elements(UNLIMITED)?)
            {
                for (gone, old) in gone.iter().zip(old.iter()) {
                    self.note_removed(gone, old)?;
                }
            }
        }
        for (name, new) in after.iter() {
            let merged = match before.get(name) {
                Some(old) if old.equals(new, UNLIMITED)? => continue,
                _ if new.kind() == Kind::Null && self.nulls == Nulls::LeaveOut => {
                    self.left_out_a_null = true;
                    original.remove(name);
                    continue;
                }
                Some(old) => self.value(original.get(name), old, new)?,
                None => self.added(original.get(name), new)?,
            };
            original.insert(name, merged);
        }
        Ok(original)
    }

    fn array(
        &mut self,
        original: &Elements,
        before: &Elements,
        after: &Elements,
    ) -> Result<Elements, Error> {
        let mut sources: Vec<_> =
            in_encoded_order(original, before)?.into_iter().zip(before.iter()).map(Some).collect();
        let mut merged = Vec::with_capacity(after.len());
        for (new, matched) in after.iter().zip(match_elements(before, after)?) {
            merged.push(match matched.and_then(|at| sources[at].take()) {
                Some((original, old)) => self.value(Some(original), old, new)?,
                None => self.inserted(new)?,
            });
        }
        for (original, old) in sources.into_iter().flatten() {
            self.note_removed(original, old)?;
        }
        Ok(merged.into())
    }

    fn note_removed(&mut self, original: &Node, before: &Node) -> Result<(), Error> {
        if let Some(name) = before.name(UNLIMITED)?
            && original.name(UNLIMITED) == Ok(Some(name.clone()))
        {
            self.removed.insert(name.into(), (original.clone(), before.clone()));
        }
        Ok(())
    }

    /// An element that is new to its array. A name alone does not show that it came from another:
    /// a volume and its mount share one.
    fn inserted(&mut self, after: &Node) -> Result<Node, Error> {
        if let Some((original, before)) =
            after.name(UNLIMITED)?.and_then(|name| self.movable.get(&*name)).cloned()
        {
            let similarity = Similarity::of(&before, after)?;
            if before.equals(after, UNLIMITED)?
                || similarity.shared > 1 + similarity.differing + similarity.missing
            {
                return self.value(Some(&original), &before, after);
            }
        }
        self.added(None, after)
    }
}

/// The original elements in the order in which the type encodes them. A list keeps it, and a set does not.
fn in_encoded_order<'a>(
    original: &'a Elements,
    encoded: &Elements,
) -> Result<Vec<&'a Node>, Error> {
    if original.len() != encoded.len() {
        return Err(
            ErrorKind::Patch.error("an edit would lose elements that the type merged or left out")
        );
    }
    let mut contradicted = false;
    for (element, counterpart) in encoded.iter().zip(original.iter()) {
        contradicted |= Similarity::of(element, counterpart)?.differing > 0;
    }
    if !contradicted {
        return Ok(original.iter().collect());
    }
    let mut unclaimed: Vec<_> = original.iter().map(Some).collect();
    let matches = match_elements(original, encoded)?;
    let found: Vec<_> = matches.iter().map(|at| at.and_then(|at| unclaimed[at].take())).collect();
    // What the type changed beyond recognition is taken to have kept its order.
    let mut unclaimed = unclaimed.into_iter().flatten();
    Ok(found.into_iter().filter_map(|found| found.or_else(|| unclaimed.next())).collect())
}
