//! Applies a patch in kube-apiserver's dialect, which is more lenient than RFC 6902: on
//! `{"l":[1,2]}`, `remove /l/-1` removes the `2`, and `replace /a` adds the missing field.
//!
//! Whatever succeeds here succeeds there, with the same result. The reverse need not hold: where
//! the server's library is erratic, failing leaves the decision to the server.

use std::borrow::Cow;

use super::Op;
use super::ResendReason::{self, PatchFailed, TooCostly};
use crate::engine::json::{Children, Kind, Node, Room, pointer};

/// The server allows copies of 3 MiB in all, counted after escaping, which can sextuple a string.
const MAX_COPIED: usize = 3 * 1024 * 1024 / 6;

/// A new field, in a list that grows by doubling.
const ADDED_BYTES: usize = 3 * size_of::<(String, Node)>();
/// Below this depth each op walks the rest of its path alone. This bounds the recursion.
const MAX_SHARED_DEPTH: usize = 16;

pub fn apply(document: &Node, ops: &[Op<'_>], room: &Room) -> Result<Node, ResendReason> {
    let mut root = document.clone();
    Run { ops, copy_budget: MAX_COPIED, room }.beneath(&mut root, "", 0)?;
    Ok(root)
}

struct Run<'a> {
    /// Those still to be applied.
    ops: &'a [Op<'a>],
    copy_budget: usize,
    room: &'a Room,
}

impl Run<'_> {
    /// Applies ops for as long as they stay beneath `node`, which is at the pointer `base`. Ops
    /// that follow each other mostly share their way down, and so it is walked once.
    fn beneath(&mut self, node: &mut Node, base: &str, depth: usize) -> Result<(), ResendReason> {
        while let [op, later @ ..] = self.ops {
            let has_one_path =
                matches!(op, Op::Add { .. } | Op::Remove { .. } | Op::Replace { .. });
            let within = op.path().strip_prefix(base).and_then(|rest| rest.strip_prefix('/'));
            match within.filter(|_| has_one_path).map(pointer::split_first) {
                None if depth > 0 => break,
                Some((token, rest)) if !rest.is_empty() && depth < MAX_SHARED_DEPTH => {
                    let children = node.children_mut(self.room)?.ok_or(PatchFailed)?;
                    let child = child_mut(children, &pointer::unescape(token))?;
                    self.beneath(child, &op.path()[..op.path().len() - rest.len()], depth + 1)?;
                }
                _ => {
                    self.one(node, &op.path()[base.len()..], op)?;
                    self.ops = later;
                }
            }
        }
        Ok(())
    }

    /// `path` is the op's, from `node` on.
    fn one(&mut self, node: &mut Node, path: &str, op: &Op<'_>) -> Result<(), ResendReason> {
        let room = self.room;
        match op {
            Op::Add { value, .. } => add(node, path, value.clone(), room),
            Op::Remove { .. } => remove(node, path, room).map(drop),
            Op::Replace { value, .. } => replace(node, path, value.clone(), room),
            Op::Move { from, .. } => {
                remove(node, from, room).and_then(|value| add(node, path, value, room))
            }
            Op::Copy { from, .. } => {
                let value = get(node, from, room)?;
                self.copy_budget -= value.len_under(self.copy_budget).ok_or(TooCostly)?;
                add(node, path, value, room)
            }
            // A copy encodes its value again, which changes how the server compares it.
            Op::Test { .. } if self.copy_budget < MAX_COPIED => Err(PatchFailed),
            Op::Test { value, .. } => test(node, path, value, room),
        }
    }
}

fn add(root: &mut Node, path: &str, value: Node, room: &Room) -> Result<(), ResendReason> {
    room.spend(ADDED_BYTES + path.len())?;
    match parent_mut(root, path, room)? {
        (Children::Object(fields), name) => fields.insert(&name, value),
        (Children::Array(elements), token) if token == "-" => elements.insert(usize::MAX, value),
        (Children::Array(elements), token) => {
            elements.insert(index(&token, elements.len() + 1)?, value);
        }
    }
    Ok(())
}

fn remove(root: &mut Node, path: &str, room: &Room) -> Result<Node, ResendReason> {
    match parent_mut(root, path, room)? {
        (Children::Object(fields), name) => fields.remove(&name),
        (Children::Array(elements), token) => elements.remove(index(&token, elements.len())?),
    }
    .ok_or(PatchFailed)
}

fn replace(root: &mut Node, path: &str, value: Node, room: &Room) -> Result<(), ResendReason> {
    if path.is_empty() && matches!(value.kind(), Kind::Object | Kind::Array) {
        *root = value;
        return Ok(());
    }
    let (children, token) = parent_mut(root, path, room)?;
    let is_object = matches!(children, Children::Object(_));
    match child_mut(children, &token) {
        Ok(old) => *old = value,
        Err(_) if is_object => add(root, path, value, room)?,
        Err(reason) => return Err(reason),
    }
    Ok(())
}

fn test(root: &Node, path: &str, expected: &Node, room: &Room) -> Result<(), ResendReason> {
    let actual = if path.is_empty() { root.clone() } else { get(root, path, room)? };
    // Inside a container the server's answer depends on where a null came from, or it crashes.
    let holds_null =
        expected.kind() != Kind::Null && expected.any(room, |node| node.kind() == Kind::Null)?;
    let holds =
        !holds_null && actual.equals_by(expected, room, |left, right| left.raw() == right.raw())?;
    holds.then_some(()).ok_or(PatchFailed)
}

/// A missing field reads as `null`; a missing parent or element is a failure.
fn get(root: &Node, path: &str, room: &Room) -> Result<Node, ResendReason> {
    if !path.contains('/') {
        return Err(PatchFailed);
    }
    let mut node = Some(root);
    for token in pointer::tokens(path) {
        node = match node.ok_or(PatchFailed)?.children(room)?.ok_or(PatchFailed)? {
            Children::Object(fields) => fields.get(&token),
            Children::Array(elements) => elements.get(index(&token, elements.len())?),
        };
    }
    Ok(node.cloned().unwrap_or_else(Node::null))
}

/// The container that `path` points into, and the last token.
#[inline]
fn parent_mut<'n, 'p>(
    root: &'n mut Node,
    path: &'p str,
    room: &Room,
) -> Result<(&'n mut Children, Cow<'p, str>), ResendReason> {
    let slash = path.bytes().rposition(|byte| byte == b'/').ok_or(PatchFailed)?;
    let parent = if slash == 0 { root } else { descend(root, &path[..slash], room)? };
    Ok((parent.children_mut(room)?.ok_or(PatchFailed)?, pointer::unescape(&path[slash + 1..])))
}

fn descend<'n>(root: &'n mut Node, path: &str, room: &Room) -> Result<&'n mut Node, ResendReason> {
    pointer::tokens(path).try_fold(root, |node, token| {
        child_mut(node.children_mut(room)?.ok_or(PatchFailed)?, &token)
    })
}

fn child_mut<'n>(children: &'n mut Children, token: &str) -> Result<&'n mut Node, ResendReason> {
    match children {
        Children::Object(fields) => fields.get_mut(token),
        Children::Array(elements) => elements.get_mut(index(token, elements.len())?),
    }
    .ok_or(PatchFailed)
}

/// Go's `Atoi` takes a sign and leading zeros, as Rust does. Negative indices count from the end.
fn index(token: &str, len: usize) -> Result<usize, ResendReason> {
    let signed: isize = token.parse().map_err(|_| PatchFailed)?;
    let index = usize::try_from(signed).ok().or_else(|| len.checked_add_signed(signed));
    index.filter(|&index| index < len).ok_or(PatchFailed)
}
