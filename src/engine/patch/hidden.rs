//! Carries a change to the trimmed object over to the whole one.
//!
//! ```text
//! whole      {"l":[{"name":"a","env":1}]}               `/l/*/env` is hidden
//! trimmed    {"l":[{"name":"a"}]}
//! patched    {"l":[{"name":"b"},{"name":"a"}]}          by the webhook's ops
//! restored   {"l":[{"name":"b"},{"name":"a","env":1}]}  `env` follows its element
//! ```

use std::cell::OnceCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::restore::{Editor, Restorer};
use super::split::{Split, within};
use super::{Diff, Op, ResendReason, apply, diff, parse};
use crate::engine::json::{Kind, Mark, Node, Room, TreeError, pointer};

/// An object and the fields that were cut from it.
pub struct Hidden<'a> {
    marks: &'a [Mark],
    whole: Node,
    trimmed: Node,
    room: &'a Room,
}

impl<'a> Hidden<'a> {
    /// `marks` refer to the text that `object` was read from.
    pub fn new(object: Node, marks: &'a Arc<[Mark]>, room: &'a Room) -> Result<Self, TreeError> {
        // Opened before it is cloned, so that the clones share this level.
        object.children(room)?;
        Ok(Self {
            marks: within(&object, marks),
            trimmed: object.without(marks),
            whole: object,
            room,
        })
    }

    /// An object from which nothing was cut.
    pub fn nothing(object: Node, room: &'a Room) -> Result<Self, TreeError> {
        object.children(room)?;
        Ok(Self { marks: &[], whole: object.clone(), trimmed: object, room })
    }

    pub fn whole(&self) -> &Node {
        &self.whole
    }

    pub fn trimmed(&self) -> &Node {
        &self.trimmed
    }

    /// Applies `ops` to the trimmed object and puts the hidden fields back.
    pub fn apply(&self, ops: &[Op<'_>]) -> Result<Node, ResendReason> {
        // The server refuses any op where there is no object, as on a DELETE.
        if !ops.is_empty() && self.whole().kind() != Kind::Object {
            return Err(ResendReason::PatchFailed);
        }
        let paths = HiddenPaths::at(self.root());
        let mut restorer = Restorer::new(Editor::Patch, self.room);
        for op in ops {
            paths.check(op, &mut restorer, self.room)?;
        }
        restorer.restore(self.root(), &apply(self.trimmed(), ops, self.room)?)
    }

    /// Puts the hidden fields back into another version of the trimmed object.
    pub fn restore(&self, version: &Node) -> Result<Node, ResendReason> {
        Restorer::new(Editor::File, self.room).restore(self.root(), version)
    }

    /// Whether the hidden fields can be put back into the trimmed object as a mutator left it. A
    /// diff of the two would hide what is new and what was edited, and which pointers it `removed`.
    pub fn check_edit(&self, edited: &Node, removed: &[String]) -> Result<(), ResendReason> {
        let paths = HiddenPaths::at(self.root());
        let mut restorer = Restorer::new(Editor::Mutator, self.room);
        for path in removed {
            paths.check(&Op::Remove { path: path.into() }, &mut restorer, self.room)?;
        }
        restorer.restore(self.root(), edited).map(drop)
    }

    /// The patch from the whole object to `result`. It goes around the hidden fields, and has
    /// been read back and applied to see that it does give `result`.
    /// Unless it `may_fold`, no container is replaced whole to save bytes.
    pub fn patch_to(&self, result: &Node, may_fold: bool) -> Result<Diff, ResendReason> {
        if result.kind() != Kind::Object {
            return Err(ResendReason::PatchFailed);
        }
        let pinned = |node: &Node| !may_fold || !within(node, self.marks).is_empty();
        let patch = diff(self.whole(), result, &pinned, self.room)?;
        if !self.leads_to(&parse(&patch.text, self.room)?, result)? {
            return Err(ResendReason::CheckFailed);
        }
        Ok(patch)
    }

    /// Whether `ops` turn the whole object into `result`.
    pub fn leads_to(&self, ops: &[Op<'_>], result: &Node) -> Result<bool, ResendReason> {
        match apply(self.whole(), ops, self.room) {
            Ok(patched) => Ok(patched.equals(result, self.room)?),
            Err(ResendReason::PatchFailed) => Ok(false),
            Err(reason) => Err(reason),
        }
    }

    fn root(&self) -> Split<'_> {
        Split { whole: &self.whole, visible: &self.trimmed, marks: self.marks }
    }
}

/// The paths of the hidden fields, with all elements of an array taken as one, because indices
/// shift while a patch runs. A level is worked out when an op first goes there.
#[derive(Default)]
struct HiddenPaths<'a> {
    /// Set on a hidden field, to whether the user's rules hid it.
    by_rule: Option<bool>,
    /// The containers at this path that hold hidden fields.
    splits: Vec<Split<'a>>,
    below: OnceCell<Box<Below<'a>>>,
}

#[derive(Default)]
struct Below<'a> {
    fields: HashMap<&'a str, HiddenPaths<'a>>,
    elements: Option<HiddenPaths<'a>>,
}

enum Target {
    Elsewhere,
    Ancestor { in_array: bool },
    Hidden { exactly: bool, by_rule: bool, in_array: bool },
}

impl<'a> HiddenPaths<'a> {
    fn at(root: Split<'a>) -> Self {
        Self { splits: vec![root], ..Self::default() }
    }

    fn below(&self, room: &Room) -> Result<&Below<'a>, TreeError> {
        if let Some(below) = self.below.get() {
            return Ok(below);
        }
        let mut below = Below::default();
        for split in &self.splits {
            let (parts, known) = (split.parts(room)?, below.fields.len());
            for hidden in parts.fields {
                below.fields.entry(hidden.name).or_default().by_rule = Some(hidden.by_rule);
            }
            for (name, split) in parts.in_fields {
                below.fields.entry(name).or_default().splits.push(split);
            }
            for (_, split) in parts.in_elements {
                below.elements.get_or_insert_default().splits.push(split);
            }
            room.spend(4 * (below.fields.len() - known) * size_of::<(&str, Self)>())?;
        }
        Ok(self.below.get_or_init(|| below.into()))
    }

    /// Refuses an op whose effect would have depended on what is hidden.
    fn check(
        &self,
        op: &Op<'_>,
        restorer: &mut Restorer<'_>,
        room: &Room,
    ) -> Result<(), ResendReason> {
        if let Op::Move { from, .. } | Op::Copy { from, .. } = op {
            match self.target(from, room)? {
                Target::Elsewhere => {}
                Target::Ancestor { .. } => return Err(ResendReason::AncestorMoved),
                Target::Hidden { .. } => return Err(ResendReason::HiddenField),
            }
        }
        let is_data = |node: &Node| !matches!(node.kind(), Kind::Null | Kind::Object);
        match (self.target(op.path(), room)?, op) {
            // A positional diff may be building another element here. The result will tell.
            (
                Target::Hidden { in_array: true, by_rule: true, .. },
                Op::Add { .. } | Op::Replace { .. },
            ) => Ok(()),
            (Target::Hidden { exactly: true, by_rule: true, .. }, Op::Add { value, .. })
                if !value.any(room, is_data)? =>
            {
                restorer.placeholders.extend(value.raw().map(<[u8]>::as_ptr));
                Ok(())
            }
            (Target::Hidden { .. }, _) | (Target::Ancestor { .. }, Op::Test { .. }) => {
                Err(ResendReason::HiddenField)
            }
            // Even if a later op makes another: what it held was meant to go.
            (Target::Ancestor { in_array: false }, Op::Remove { .. }) => {
                Err(ResendReason::ParentGone)
            }
            _ => Ok(()),
        }
    }

    fn target(&self, path: &str, room: &Room) -> Result<Target, TreeError> {
        let mut tokens = pointer::tokens(path);
        let (mut paths, mut in_array) = (self, false);
        while let Some(token) = tokens.next() {
            let below = paths.below(room)?;
            paths = match (below.fields.get(&*token), &below.elements) {
                (Some(field), _) => field,
                (None, Some(element)) => {
                    in_array = true;
                    element
                }
                (None, None) => return Ok(Target::Elsewhere),
            };
            if let Some(by_rule) = paths.by_rule {
                return Ok(Target::Hidden { exactly: tokens.next().is_none(), by_rule, in_array });
            }
        }
        Ok(Target::Ancestor { in_array })
    }
}
