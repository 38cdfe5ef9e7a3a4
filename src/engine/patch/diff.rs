//! Writes the patch between two values, choosing at each level between small ops and one replace.
//!
//! From `{"a":{"x":1,"y":2},"b":[1,2]}` to `{"a":{"x":1,"y":3},"b":[7,8]}` the patch is
//! `replace /a/y` and `replace /b`: two ops within `b` would be longer than its new value.

use std::io::Write;

use bytes::Bytes;

use super::ResendReason;
use super::align::pair_elements;
use super::edits::{self, Edit, Token};
use crate::engine::json::{Children, Node, Room, compact, escape, pointer};

pub struct Diff {
    /// The patch, as compact JSON.
    pub text: Bytes,
    pub ops: usize,
}

/// A value that differs below this depth is replaced whole. This bounds the recursion.
pub(super) const MAX_DEPTH: usize = 128;
/// Long names repeated in many paths can make a patch far larger than both of its inputs.
const MAX_PATH_BYTES: usize = 64 * 1024 * 1024;

/// The patch from `before` to `after`. It never replaces the root or a `pinned` node of `before`
/// with another container of its kind, but edits inside it.
pub fn diff(
    before: &Node,
    after: &Node,
    pinned: &dyn Fn(&Node) -> bool,
    room: &Room,
) -> Result<Diff, ResendReason> {
    let mut writer =
        Writer { out: b"[".into(), ops: 0, path: Vec::new(), path_bytes: 0, pinned, room };
    if !before.shallow_eq(after, room) {
        writer.change(before, after, 0)?;
    }
    writer.out.pop_if(|last| *last == b',');
    writer.out.push(b']');
    Ok(Diff { text: compact(writer.out.into()), ops: writer.ops })
}

struct Writer<'a> {
    /// The ops so far, each followed by a comma.
    out: Vec<u8>,
    ops: usize,
    /// The pointer to the current value, escaped for a JSON string.
    path: Vec<u8>,
    path_bytes: usize,
    pinned: &'a dyn Fn(&Node) -> bool,
    room: &'a Room,
}

impl Writer<'_> {
    fn change(&mut self, before: &Node, after: &Node, depth: usize) -> Result<(), ResendReason> {
        let Some(edits) = self.plan(before, after, depth)? else {
            return if before.equals(after, self.room)? {
                Ok(())
            } else {
                self.op("replace", Some(after))
            };
        };
        let replaceable = depth > 0 && !(self.pinned)(before);
        let (start, ops) = (self.out.len(), self.ops);
        let mut next_comparison = 0;
        for (index, edit) in edits.iter().enumerate() {
            self.edit(edit, depth)?;
            // Measuring a replace costs up to the bytes spent, so it waits for them to double.
            let spent = self.out.len() - start;
            if replaceable && (spent > next_comparison || index + 1 == edits.len()) {
                next_comparison = 2 * spent;
                let frame = r#"{"op":"replace","path":"","value":},"#.len() + self.path.len();
                if spent > frame && after.len_under(spent - frame).is_some() {
                    self.out.truncate(start);
                    self.ops = ops;
                    return self.op("replace", Some(after));
                }
            }
        }
        Ok(())
    }

    fn plan<'n>(
        &self,
        before: &'n Node,
        after: &'n Node,
        depth: usize,
    ) -> Result<Option<Vec<Edit<'n>>>, ResendReason> {
        let room = self.room;
        if depth >= MAX_DEPTH || before.kind() != after.kind() {
            return Ok(None);
        }
        Ok(match (before.children(room)?, after.children(room)?) {
            (Some(Children::Object(before)), Some(Children::Object(after))) => {
                Some(edits::of_object(before, after, room))
            }
            (Some(Children::Array(before)), Some(Children::Array(after))) => {
                let (before, after): (Vec<_>, Vec<_>) =
                    (before.iter().collect(), after.iter().collect());
                // What is pinned under one name must not end up under another.
                let may_overwrite =
                    |old: &Node| !(self.pinned)(old) || matches!(old.name(room), Ok(None));
                let origins = pair_elements(&before, &after, self.path.len(), may_overwrite, room)?;
                Some(edits::of_array(&before, &after, &origins, room))
            }
            _ => None,
        })
    }

    fn edit(&mut self, edit: &Edit<'_>, depth: usize) -> Result<(), ResendReason> {
        match *edit {
            Edit::Add(token, value) => self.at(token, |writer| writer.op("add", Some(value))),
            Edit::Remove(token) => self.at(token, |writer| writer.op("remove", None)),
            Edit::Change(token, before, after) => {
                self.at(token, |writer| writer.change(before, after, depth + 1))
            }
            Edit::Move { from, to } => {
                self.open_op(None)?;
                self.out.extend_from_slice(br#"{"op":"move""#);
                self.at(Token::Index(from), |writer| writer.pointer("from"))?;
                self.at(Token::Index(to), |writer| writer.pointer("path"))?;
                self.close_op();
                Ok(())
            }
        }
    }

    fn at(
        &mut self,
        token: Token<'_>,
        write: impl FnOnce(&mut Self) -> Result<(), ResendReason>,
    ) -> Result<(), ResendReason> {
        let parent = self.path.len();
        self.path.push(b'/');
        match token {
            Token::Name(name) => self.path.extend(escape(&pointer::escape(name)).as_bytes()),
            Token::Index(index) => write!(self.path, "{index}").unwrap_or_default(),
        }
        let written = write(self);
        self.path.truncate(parent);
        written
    }

    fn op(&mut self, name: &str, value: Option<&Node>) -> Result<(), ResendReason> {
        self.open_op(value)?;
        self.push([r#"{"op":""#, name, "\""]);
        self.pointer("path")?;
        if let Some(value) = value {
            self.push([r#","value":"#]);
            value.write(&mut self.out);
        }
        self.close_op();
        Ok(())
    }

    fn pointer(&mut self, field: &str) -> Result<(), ResendReason> {
        self.room.spend(2 * self.path.len())?;
        self.path_bytes += self.path.len();
        if self.path_bytes > MAX_PATH_BYTES {
            return Err(ResendReason::TooCostly);
        }
        self.push([",\"", field, "\":\""]);
        self.out.extend_from_slice(&self.path);
        self.out.push(b'"');
        Ok(())
    }

    /// Counts an op before it is written, twice, since the buffer grows by doubling.
    fn open_op(&self, value: Option<&Node>) -> Result<(), ResendReason> {
        const FRAME: usize = 48;
        let value_len = value.and_then(|value| value.len_under(usize::MAX)).unwrap_or(0);
        Ok(self.room.spend(2 * (FRAME + value_len))?)
    }

    fn close_op(&mut self) {
        self.push(["},"]);
        self.ops += 1;
    }

    fn push<const N: usize>(&mut self, pieces: [&str; N]) {
        for piece in pieces {
            self.out.extend_from_slice(piece.as_bytes());
        }
    }
}
