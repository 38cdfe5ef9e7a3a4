//! Carries a change to the trimmed object over to the whole one.
//!
//! ```text
//! whole      {"l":[{"name":"a","env":1}]}               `/l/*/env` is hidden
//! trimmed    {"l":[{"name":"a"}]}
//! patched    {"l":[{"name":"b"},{"name":"a"}]}          by the webhook's ops
//! restored   {"l":[{"name":"b"},{"name":"a","env":1}]}  `env` follows its element
//! ```

use foldhash::{HashMap, HashSet};

use super::follow::{Position, distance, follow};
use super::split::{Mark, Split, within};
use super::{Diff, Op, ResendReason, apply, diff, parse};
use crate::engine::json::{Children, Elements, Kind, Malformed, Node, pointer};

/// An object and the fields that were cut from it.
pub struct Hidden<'a> {
    marks: &'a [Mark],
    root: Split,
}

impl<'a> Hidden<'a> {
    /// `marks` are in order, and refer to the text that `object` was read from.
    pub fn new(object: &Node, marks: &'a [Mark]) -> Result<Self, Malformed> {
        let marks = within(object, marks);
        Ok(Self { marks, root: Split::new(object, marks)? })
    }

    pub fn whole(&self) -> &Node {
        &self.root.whole
    }

    pub fn trimmed(&self) -> &Node {
        &self.root.visible
    }

    /// Applies `ops` to the trimmed object and puts the hidden fields back.
    pub fn apply(&self, ops: &[Op]) -> Result<Node, ResendReason> {
        // The server refuses any op where there is no object, as on a DELETE.
        if !ops.is_empty() && self.whole().kind() != Kind::Object {
            return Err(ResendReason::PatchFailed);
        }
        let (paths, mut placeholders) = (self.paths(), Placeholders::default());
        for op in ops {
            paths.check(op, &mut placeholders)?;
        }
        restore(&self.root, &apply(self.trimmed(), ops)?, &placeholders)
    }

    /// Puts the hidden fields back into an edited copy of the trimmed object.
    pub fn restore(&self, edited: &Node) -> Result<Node, ResendReason> {
        restore(&self.root, edited, &Placeholders::default())
    }

    /// The patch from the whole object to `result`. It goes around the hidden fields, and has
    /// been read back and applied to see that it does give `result`.
    pub fn patch_to(&self, result: &Node) -> Result<Diff, ResendReason> {
        if result.kind() != Kind::Object {
            return Err(ResendReason::PatchFailed);
        }
        let patch = diff(self.whole(), result, &|node| !within(node, self.marks).is_empty())?;
        let checked = parse(patch.text.clone()).is_ok_and(|ops| self.leads_to(&ops, result));
        checked.then_some(patch).ok_or(ResendReason::CheckFailed)
    }

    /// Whether `ops` turn the whole object into `result`.
    pub fn leads_to(&self, ops: &[Op], result: &Node) -> bool {
        apply(self.whole(), ops).is_ok_and(|patched| patched.equals(result) == Ok(true))
    }

    /// The first of `pointers` that may lead to a hidden field, or into one.
    pub fn first_hidden<'p>(&self, pointers: &'p [String]) -> Option<&'p String> {
        let paths = self.paths();
        pointers.iter().find(|pointer| matches!(paths.target(pointer), Target::Hidden { .. }))
    }

    fn paths(&self) -> HiddenPaths<'_> {
        let mut paths = HiddenPaths::default();
        paths.add(&self.root);
        paths
    }
}

/// The addresses of values that typed structs emit for a field they were not shown.
type Placeholders = HashSet<*const u8>;

fn restore(
    split: &Split,
    edited: &Node,
    placeholders: &Placeholders,
) -> Result<Node, ResendReason> {
    if edited.shallow_eq(&split.visible) {
        return Ok(split.whole.clone());
    }
    let mut restored = edited.clone();
    if split.fields.is_empty() && split.in_fields.is_empty() && split.in_elements.is_empty() {
        return Ok(restored);
    }
    match (split.visible.children()?, restored.children_mut()?) {
        (Some(Children::Object(_)), Some(Children::Object(fields))) => {
            let is_placeholder =
                |value: &Node| value.raw().is_some_and(|raw| placeholders.contains(&raw.as_ptr()));
            for hidden in &split.fields {
                if fields.get(&hidden.name).is_some_and(|written| !is_placeholder(written)) {
                    return Err(ResendReason::HiddenOverwritten);
                }
                fields.insert(&hidden.name, hidden.value.clone());
            }
            for (name, below) in &split.in_fields {
                let child = fields.get_mut(name).ok_or(ResendReason::ParentGone)?;
                *child = restore(below, child, placeholders)?;
            }
        }
        (Some(Children::Array(_)), _) if edited.equals(&split.visible)? => {
            return Ok(split.whole.clone());
        }
        (Some(Children::Array(before)), Some(Children::Array(elements))) => {
            let positions = follow(before, elements)?;
            let places = split.in_elements.iter().map(|(from, below)| {
                place_after(&below.visible, *from, positions[*from], elements)
            });
            let places = places.collect::<Result<Vec<_>, _>>()?;
            for ((_, below), to) in split.in_elements.iter().zip(places) {
                let child = elements.get_mut(to).ok_or(ResendReason::ParentGone)?;
                *child = restore(below, child, placeholders)?;
            }
        }
        _ => return Err(ResendReason::ParentGone),
    }
    Ok(restored)
}

/// The index in `after` of the element that was at `from`, if that is certain.
fn place_after(
    element: &Node,
    from: usize,
    position: Position,
    after: &Elements,
) -> Result<usize, ResendReason> {
    let at = |index| after.get(index).ok_or(ResendReason::ParentGone);
    match position {
        Position::Removed => Err(ResendReason::ParentGone),
        Position::ByName(to) | Position::ByContent(to) if to == from || at(to)?.ptr_eq(element) => {
            Ok(to)
        }
        // Two elements that traded places look the same as two that traded their visible values.
        Position::ByContent(_) | Position::Unclear => Err(ResendReason::IdentityUnclear),
        Position::ByName(to) => match after.get(from) {
            // It may have been renamed where it stood, and its name given to a newcomer.
            Some(other) if distance(element, other)? < distance(element, at(to)?)? => {
                Err(ResendReason::IdentityUnclear)
            }
            _ => Ok(to),
        },
    }
}

/// The paths of the hidden fields, with all elements of an array taken as one, because indices
/// shift while a patch runs.
#[derive(Default)]
struct HiddenPaths<'a> {
    /// Set on a hidden field, to whether the user's rules hid it.
    by_rule: Option<bool>,
    fields: HashMap<&'a str, HiddenPaths<'a>>,
    elements: Option<Box<HiddenPaths<'a>>>,
}

enum Target {
    Elsewhere,
    Ancestor { in_array: bool },
    Hidden { exactly: bool, by_rule: bool, in_array: bool },
}

impl<'a> HiddenPaths<'a> {
    fn add(&mut self, split: &'a Split) {
        for hidden in &split.fields {
            self.fields.entry(&hidden.name).or_default().by_rule = Some(hidden.by_rule);
        }
        for (name, below) in &split.in_fields {
            self.fields.entry(name).or_default().add(below);
        }
        for (_, below) in &split.in_elements {
            self.elements.get_or_insert_default().add(below);
        }
    }

    /// Refuses an op whose effect would have depended on what is hidden.
    fn check(&self, op: &Op, placeholders: &mut Placeholders) -> Result<(), ResendReason> {
        if let Op::Move { from, .. } | Op::Copy { from, .. } = op {
            match self.target(from) {
                Target::Elsewhere => {}
                Target::Ancestor { .. } => return Err(ResendReason::AncestorMoved),
                Target::Hidden { .. } => return Err(ResendReason::HiddenField),
            }
        }
        let (exactly, by_rule, in_array) = match (self.target(op.path()), op) {
            (Target::Hidden { exactly, by_rule, in_array }, _) => (exactly, by_rule, in_array),
            // Even if a later op makes another: what it held was meant to go.
            (Target::Ancestor { in_array: false }, Op::Remove { .. }) => {
                return Err(ResendReason::ParentGone);
            }
            _ => return Ok(()),
        };
        let is_data = |node: &Node| !matches!(node.kind(), Kind::Null | Kind::Object);
        match op {
            Op::Add { value, .. } if exactly && by_rule && !value.any(is_data)? => {
                placeholders.extend(value.raw().map(<[u8]>::as_ptr));
                Ok(())
            }
            // A positional diff may be building another element here. The result will tell.
            Op::Add { .. } | Op::Replace { .. } if in_array => Ok(()),
            _ => Err(ResendReason::HiddenField),
        }
    }

    fn target(&self, path: &str) -> Target {
        let mut tokens = pointer::tokens(path);
        let (mut paths, mut in_array) = (self, false);
        while let Some(token) = tokens.next() {
            paths = match (paths.fields.get(&*token), &paths.elements) {
                (Some(field), _) => field,
                (None, Some(element)) => {
                    in_array = true;
                    element
                }
                (None, None) => return Target::Elsewhere,
            };
            if let Some(by_rule) = paths.by_rule {
                return Target::Hidden { exactly: tokens.next().is_none(), by_rule, in_array };
            }
        }
        Target::Ancestor { in_array }
    }
}
