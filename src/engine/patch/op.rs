//! Reads a patch the way gopkg.in/evanphx/json-patch.v4 does.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashSet;

use super::ResendReason;
use crate::engine::json::{Kind, Malformed, Node, Reader, Room, Text, TreeError};

pub enum Op<'a> {
    Add { path: Cow<'a, str>, value: Node },
    Remove { path: Cow<'a, str> },
    Replace { path: Cow<'a, str>, value: Node },
    Move { path: Cow<'a, str>, from: Cow<'a, str> },
    Copy { path: Cow<'a, str>, from: Cow<'a, str> },
    Test { path: Cow<'a, str>, value: Node },
}

impl Op<'_> {
    pub fn path(&self) -> &str {
        match self {
            Self::Add { path, .. }
            | Self::Remove { path }
            | Self::Replace { path, .. }
            | Self::Move { path, .. }
            | Self::Copy { path, .. }
            | Self::Test { path, .. } => path,
        }
    }
}

/// `null` is an empty patch, unknown fields are ignored, and a missing `value` is `null`.
pub fn parse<'a>(text: &'a Bytes, room: &Room) -> Result<Vec<Op<'a>>, ResendReason> {
    let (mut reader, mut ops) = (Reader::new(text, 0), Vec::new());
    let text = Text::new(text.clone());
    if reader.peek() == Some(b'[') {
        reader.try_elements(|reader| -> Result<(), TreeError> {
            if ops.len() == ops.capacity() {
                // The list is about to double.
                room.spend(size_of_val(&*ops))?;
            }
            ops.push(read_op(reader, &text, room)?);
            Ok(())
        })?;
    } else if reader.raw()? != b"null" {
        return Err(ResendReason::Unreadable);
    }
    reader.finish()?;
    Ok(ops)
}

/// Whether `ops` hold a string, number or boolean that `others` do not.
pub fn adds_values(ops: &[Op<'_>], others: &[Op<'_>], room: &Room) -> Result<bool, TreeError> {
    Ok(!scalars(ops, room)?.is_subset(&scalars(others, room)?))
}

fn scalars(ops: &[Op<'_>], room: &Room) -> Result<HashSet<Bytes>, TreeError> {
    let mut scalars = HashSet::default();
    for op in ops {
        if let Op::Add { value, .. } | Op::Replace { value, .. } | Op::Test { value, .. } = op {
            let known = scalars.len();
            value.any(room, |node| {
                if matches!(node.kind(), Kind::String | Kind::Literal) {
                    scalars.insert(node.to_bytes());
                }
                false
            })?;
            room.spend(3 * size_of::<Bytes>() * (scalars.len() - known))?;
        }
    }
    Ok(scalars)
}

/// Every value is validated as it is read, which spares a pass over the whole patch.
fn read_op<'a>(
    reader: &mut Reader<'a>,
    text: &Arc<Text>,
    room: &Room,
) -> Result<Op<'a>, TreeError> {
    let (mut op, mut path, mut from, mut value) = (None, None, None, None);
    let string = |reader: &mut Reader<'a>| {
        if reader.peek() != Some(b'"') {
            return Node::parse_next(text, reader, room).map(|_| None);
        }
        let string = reader.string()?;
        if let Some(Cow::Owned(decoded)) = &string {
            room.spend(decoded.capacity())?;
        }
        Ok(string)
    };
    reader.try_fields(|reader, key| -> Result<(), TreeError> {
        match &*key.name {
            "op" => op = string(reader)?,
            "path" => path = string(reader)?,
            "from" => from = string(reader)?,
            "value" => value = Some(Node::parse_next(text, reader, room)?),
            _ => _ = Node::parse_next(text, reader, room)?,
        }
        Ok(())
    })?;
    let path = path.ok_or(Malformed)?;
    let from = from.ok_or(Malformed);
    // Its own allocation, because a written value is later recognised by its address.
    let null = || -> Result<Node, TreeError> {
        room.spend(2 * size_of::<Text>())?;
        Ok(Node::trusted(Bytes::copy_from_slice(b"null"))?)
    };
    Ok(match op.as_deref() {
        Some("add") => Op::Add { path, value: value.map_or_else(null, Ok)? },
        Some("remove") => Op::Remove { path },
        Some("replace") => Op::Replace { path, value: value.map_or_else(null, Ok)? },
        Some("move") => Op::Move { path, from: from? },
        Some("copy") => Op::Copy { path, from: from? },
        // Versions of the library disagree on a test without a value.
        Some("test") => Op::Test { path, value: value.ok_or(Malformed)? },
        _ => return Err(Malformed.into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::json::{UNLIMITED, validate};

    #[test]
    fn no_damage_that_breaks_the_grammar_goes_unseen() {
        let long = "a".repeat(70);
        let patch = format!(
            r#" [{{"op":"add","path":"/{long}","value":"v","from":1,"{long}":[true]}},
            {{"op":"test","path":"/\n","value":{{"a":[-1.5e3,"{long}"]}},"note":"n"}}] "#
        );
        assert_eq!(parse(&patch.clone().into(), UNLIMITED).map(|ops| ops.len()), Ok(2));
        for place in 0..patch.len() {
            for byte in *b"\0\t\x1f \"\\,:[]{}0x" {
                let mut damaged = patch.clone().into_bytes();
                damaged[place] = byte;
                let is_json = validate(&damaged).is_ok();
                assert!(is_json || parse(&damaged.into(), UNLIMITED).is_err(), "{byte} at {place}");
            }
        }
    }
}
