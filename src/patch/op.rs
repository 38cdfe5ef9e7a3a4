//! Reads a patch the way gopkg.in/evanphx/json-patch.v4 does.

use bytes::Bytes;

use super::Doubt;
use crate::json::{Kind, Malformed, Node, Reader, Span};

pub enum Op {
    Add { path: String, value: Node },
    Remove { path: String },
    Replace { path: String, value: Node },
    Move { path: String, from: String },
    Copy { path: String, from: String },
    Test { path: String, value: Node },
}

impl Op {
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

/// `null` is an empty patch, unknown members are ignored, and a missing `value` is `null`.
pub fn parse(text: Bytes) -> Result<Vec<Op>, Doubt> {
    let list = Node::parse(text)?;
    let mut ops = Vec::new();
    if let Some(span) = list.source().filter(|_| list.kind() != Kind::Null) {
        span.reader().elements(|reader| {
            ops.push(read_op(reader, span)?);
            Ok(())
        })?;
    }
    Ok(ops)
}

fn read_op(reader: &mut Reader<'_>, list: &Span) -> Result<Op, Malformed> {
    let (mut op, mut path, mut from, mut value) = (None, None, None, None);
    reader.members(|reader, key| {
        match &*key.name {
            "op" => op = reader.string()?,
            "path" => path = reader.string()?,
            "from" => from = reader.string()?,
            "value" => value = Some(Node::from(list.text().span(reader.skip()?)?)),
            _ => _ = reader.skip()?,
        }
        Ok(())
    })?;
    let path = path.ok_or(Malformed)?.into_owned();
    let from = from.map(String::from).ok_or(Malformed);
    // Its own allocation, because a written value is later recognised by its address.
    let null = || Node::trusted(Bytes::copy_from_slice(b"null"));
    Ok(match op.as_deref() {
        Some("add") => Op::Add { path, value: value.map_or_else(null, Ok)? },
        Some("remove") => Op::Remove { path },
        Some("replace") => Op::Replace { path, value: value.map_or_else(null, Ok)? },
        Some("move") => Op::Move { path, from: from? },
        Some("copy") => Op::Copy { path, from: from? },
        // Versions of the library disagree on a test without a value.
        Some("test") => Op::Test { path, value: value.ok_or(Malformed)? },
        _ => return Err(Malformed),
    })
}
