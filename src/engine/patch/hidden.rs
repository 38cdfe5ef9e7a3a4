//! Carries a change to the trimmed object over to the whole one.

use foldhash::{HashMap, HashSet};

use super::follow::{Fate, distance, follow};
use super::marked::{Mark, Marked, within};
use super::{Diff, Op, ResendReason, apply, diff, parse};
use crate::engine::json::{Children, Elements, Kind, Malformed, Node, pointer};

/// An object and the fields that were cut from it.
pub struct Hidden<'a> {
    marks: &'a [Mark],
    root: Marked,
}

impl<'a> Hidden<'a> {
    /// `marks` are in order, and refer to the text that `object` was read from.
    pub fn new(object: &Node, marks: &'a [Mark]) -> Result<Self, Malformed> {
        let marks = within(object, marks);
        Ok(Self { marks, root: Marked::new(object, marks)? })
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
        let (shape, mut placeholders) = (self.shape(), Placeholders::default());
        for op in ops {
            shape.screen(op, &mut placeholders)?;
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
        let shape = self.shape();
        pointers.iter().find(|pointer| matches!(shape.reach(pointer), Reach::Hidden { .. }))
    }

    fn shape(&self) -> Shape<'_> {
        let mut shape = Shape::default();
        shape.absorb(&self.root);
        shape
    }
}

/// The addresses of values that typed structs emit for a field they were not shown.
type Placeholders = HashSet<*const u8>;

fn restore(
    marked: &Marked,
    edited: &Node,
    placeholders: &Placeholders,
) -> Result<Node, ResendReason> {
    if edited.shallow_eq(&marked.visible) {
        return Ok(marked.whole.clone());
    }
    let mut restored = edited.clone();
    if marked.fields.is_empty()
        && marked.below_fields.is_empty()
        && marked.below_elements.is_empty()
    {
        return Ok(restored);
    }
    match (marked.visible.children()?, restored.children_mut()?) {
        (Some(Children::Object(_)), Some(Children::Object(fields))) => {
            let is_placeholder =
                |value: &Node| value.raw().is_some_and(|raw| placeholders.contains(&raw.as_ptr()));
            for hidden in &marked.fields {
                if fields.get(&hidden.name).is_some_and(|written| !is_placeholder(written)) {
                    return Err(ResendReason::HiddenOverwritten);
                }
                fields.insert(&hidden.name, hidden.value.clone());
            }
            for (name, below) in &marked.below_fields {
                let child = fields.get_mut(name).ok_or(ResendReason::ParentGone)?;
                *child = restore(below, child, placeholders)?;
            }
        }
        (Some(Children::Array(_)), _) if edited.equals(&marked.visible)? => {
            return Ok(marked.whole.clone());
        }
        (Some(Children::Array(before)), Some(Children::Array(elements))) => {
            let fates = follow(before, elements)?;
            let places = marked
                .below_elements
                .iter()
                .map(|(from, below)| place_after(&below.visible, *from, fates[*from], elements));
            let places = places.collect::<Result<Vec<_>, _>>()?;
            for ((_, below), to) in marked.below_elements.iter().zip(places) {
                let child = elements.get_mut(to).ok_or(ResendReason::ParentGone)?;
                *child = restore(below, child, placeholders)?;
            }
        }
        _ => return Err(ResendReason::ParentGone),
    }
    Ok(restored)
}

/// The index in `after` of the element that was at `from`, if that is beyond doubt.
fn place_after(
    element: &Node,
    from: usize,
    fate: Fate,
    after: &Elements,
) -> Result<usize, ResendReason> {
    let at = |index| after.get(index).ok_or(ResendReason::ParentGone);
    match fate {
        Fate::Gone => Err(ResendReason::ParentGone),
        Fate::Named(to) | Fate::Alike(to) if to == from || at(to)?.ptr_eq(element) => Ok(to),
        // Two elements that traded places look the same as two that traded their visible values.
        Fate::Alike(_) | Fate::Unclear => Err(ResendReason::IdentityUnclear),
        Fate::Named(to) => match after.get(from) {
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
struct Shape<'a> {
    /// Set on a hidden field, to whether the user's rules hid it.
    by_rule: Option<bool>,
    fields: HashMap<&'a str, Shape<'a>>,
    elements: Option<Box<Shape<'a>>>,
}

enum Reach {
    Elsewhere,
    Ancestor { in_array: bool },
    Hidden { exactly: bool, by_rule: bool, in_array: bool },
}

impl<'a> Shape<'a> {
    fn absorb(&mut self, marked: &'a Marked) {
        for hidden in &marked.fields {
            self.fields.entry(&hidden.name).or_default().by_rule = Some(hidden.by_rule);
        }
        for (name, below) in &marked.below_fields {
            self.fields.entry(name).or_default().absorb(below);
        }
        for (_, below) in &marked.below_elements {
            self.elements.get_or_insert_default().absorb(below);
        }
    }

    /// Refuses an op whose effect would have depended on what is hidden.
    fn screen(&self, op: &Op, placeholders: &mut Placeholders) -> Result<(), ResendReason> {
        if let Op::Move { from, .. } | Op::Copy { from, .. } = op {
            match self.reach(from) {
                Reach::Elsewhere => {}
                Reach::Ancestor { .. } => return Err(ResendReason::AncestorMoved),
                Reach::Hidden { .. } => return Err(ResendReason::HiddenField),
            }
        }
        let (exactly, by_rule, in_array) = match (self.reach(op.path()), op) {
            (Reach::Hidden { exactly, by_rule, in_array }, _) => (exactly, by_rule, in_array),
            // Even if a later op makes another: what it held was meant to go.
            (Reach::Ancestor { in_array: false }, Op::Remove { .. }) => {
                return Err(ResendReason::ParentGone);
            }
            _ => return Ok(()),
        };
        match op {
            Op::Add { value, .. } if exactly && by_rule && is_hollow(value)? => {
                placeholders.extend(value.raw().map(<[u8]>::as_ptr));
                Ok(())
            }
            // A positional diff may be building another element here. The result will tell.
            Op::Add { .. } | Op::Replace { .. } if in_array => Ok(()),
            _ => Err(ResendReason::HiddenField),
        }
    }

    fn reach(&self, path: &str) -> Reach {
        let mut tokens = pointer::tokens(path);
        let (mut shape, mut in_array) = (self, false);
        while let Some(token) = tokens.next() {
            shape = match (shape.fields.get(&*token), &shape.elements) {
                (Some(field), _) => field,
                (None, Some(element)) => {
                    in_array = true;
                    element
                }
                (None, None) => return Reach::Elsewhere,
            };
            if let Some(by_rule) = shape.by_rule {
                return Reach::Hidden { exactly: tokens.next().is_none(), by_rule, in_array };
            }
        }
        Reach::Ancestor { in_array }
    }
}

/// Whether the value holds nothing but `{}` and `null`.
fn is_hollow(value: &Node) -> Result<bool, Malformed> {
    let mut pending = vec![value];
    while let Some(node) = pending.pop() {
        match node.kind() {
            Kind::Null => {}
            Kind::Object => {
                pending.extend(node.fields()?.iter().flat_map(|it| it.iter()).map(|(_, it)| it));
            }
            _ => return Ok(false),
        }
    }
    Ok(true)
}
