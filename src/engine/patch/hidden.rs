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
use crate::engine::json::{Kind, Malformed, Mark, Node, allowance, pointer};

/// An object and the fields that were cut from it.
pub struct Hidden<'a> {
    marks: &'a [Mark],
    whole: Node,
    trimmed: Node,
}

impl<'a> Hidden<'a> {
    /// `marks` refer to the text that `object` was read from.
    pub fn new(object: &Node, marks: &'a Arc<[Mark]>) -> Result<Self, Malformed> {
        // Opened before it is cloned, so that the clones share this level.
        object.children()?;
        Ok(Self {
            marks: within(object, marks),
            whole: object.clone(),
            trimmed: object.without(marks),
        })
    }

    /// An object from which nothing was cut.
    pub fn nothing(object: Node) -> Result<Self, Malformed> {
        object.children()?;
        Ok(Self { marks: &[], whole: object.clone(), trimmed: object })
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
        let (paths, mut restorer) =
            (HiddenPaths::at(vec![self.root()]), Restorer::new(Editor::Patch));
        for op in ops {
            paths.check(op, &mut restorer)?;
        }
        restorer.restore(self.root(), &apply(self.trimmed(), ops)?)
    }

    /// Puts the hidden fields back into another version of the trimmed object.
    pub fn restore(&self, version: &Node) -> Result<Node, ResendReason> {
        Restorer::new(Editor::File).restore(self.root(), version)
    }

    /// Whether the hidden fields can be put back into the trimmed object as a mutator left it. A
    /// diff of the two would hide what is new and what was edited, and which pointers it `removed`.
    pub fn check_edit(&self, edited: &Node, removed: &[String]) -> Result<(), ResendReason> {
        let (paths, mut restorer) =
            (HiddenPaths::at(vec![self.root()]), Restorer::new(Editor::Mutator));
        for path in removed {
            paths.check(&Op::Remove { path: path.into() }, &mut restorer)?;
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
        let patch = diff(self.whole(), result, &pinned)?;
        let checked = parse(&patch.text).is_ok_and(|ops| self.leads_to(&ops, result));
        checked.then_some(patch).ok_or(ResendReason::CheckFailed)
    }

    /// Whether `ops` turn the whole object into `result`.
    pub fn leads_to(&self, ops: &[Op<'_>], result: &Node) -> bool {
        apply(self.whole(), ops).is_ok_and(|patched| patched.equals(result) == Ok(true))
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
    fn at(splits: Vec<Split<'a>>) -> Self {
        Self { splits, ..Self::default() }
    }

    fn below(&self) -> Result<&Below<'a>, Malformed> {
        if let Some(below) = self.below.get() {
            return Ok(below);
        }
        let mut below = Below::default();
        for split in &self.splits {
            let (parts, known) = (split.parts()?, below.fields.len());
            for hidden in parts.fields {
                below.fields.entry(hidden.name).or_default().by_rule = Some(hidden.by_rule);
            }
            for (name, split) in parts.in_fields {
                below.fields.entry(name).or_default().splits.push(split);
            }
            for (_, split) in parts.in_elements {
                below.elements.get_or_insert_default().splits.push(split);
            }
            allowance::spend(4 * (below.fields.len() - known) * size_of::<(&str, Self)>())?;
        }
        Ok(self.below.get_or_init(|| below.into()))
    }

    /// Refuses an op whose effect would have depended on what is hidden.
    fn check(&self, op: &Op<'_>, restorer: &mut Restorer) -> Result<(), ResendReason> {
        if let Op::Move { from, .. } | Op::Copy { from, .. } = op {
            match self.target(from)? {
                Target::Elsewhere => {}
                Target::Ancestor { .. } => return Err(ResendReason::AncestorMoved),
                Target::Hidden { .. } => return Err(ResendReason::HiddenField),
            }
        }
        let (exactly, by_rule, in_array) = match (self.target(op.path())?, op) {
            (Target::Hidden { exactly, by_rule, in_array }, _) => (exactly, by_rule, in_array),
            // Even if a later op makes another: what it held was meant to go.
            (Target::Ancestor { in_array: false }, Op::Remove { .. }) => {
                return Err(ResendReason::ParentGone);
            }
            // A positional diff may be building another element here. The result will tell.
            (Target::Ancestor { in_array: true }, Op::Remove { .. }) => {
                restorer.removes_ancestor = true;
                return Ok(());
            }
            (Target::Ancestor { .. }, Op::Test { .. }) => return Err(ResendReason::HiddenField),
            _ => return Ok(()),
        };
        let is_data = |node: &Node| !matches!(node.kind(), Kind::Null | Kind::Object);
        match op {
            Op::Add { value, .. } if exactly && by_rule && !value.any(is_data)? => {
                restorer.placeholders.extend(value.raw().map(<[u8]>::as_ptr));
                Ok(())
            }
            // As above, this may be another element in the making.
            Op::Add { .. } | Op::Replace { .. } if in_array && by_rule => Ok(()),
            _ => Err(ResendReason::HiddenField),
        }
    }

    fn target(&self, path: &str) -> Result<Target, Malformed> {
        let mut tokens = pointer::tokens(path);
        let (mut paths, mut in_array) = (self, false);
        while let Some(token) = tokens.next() {
            let below = paths.below()?;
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
