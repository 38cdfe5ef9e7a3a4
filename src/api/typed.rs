//! Between JSON and the mutator's own types.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;
use simd_json::{Buffers, Deserializer, ErrorType};

use super::merge::{Nulls, merge};
use crate::engine::json::{Node, pointer};
use crate::{Error, ErrorKind};

/// serde recurses once a level, and a request must not be able to overflow the stack.
const MAX_DEPTH: usize = 128;

/// `original` after `change` has edited it as a `T`, and what `change` returned.
pub(super) fn edit<T: Serialize + DeserializeOwned, R, E: From<Error>>(
    original: &Node,
    pointer: &str,
    change: impl FnOnce(&mut T) -> Result<R, E>,
) -> Result<(Node, R), E> {
    let mut value: T = decode(original, pointer)?;
    let before = encode(&value)?;
    let result = change(&mut value)?;
    let after = encode(&value)?;

    let (merged, left_out_a_null) = merge(original, &before, &after, Nulls::LeaveOut)?;
    if !left_out_a_null {
        return Ok((merged, result));
    }
    // A null is most often an `Option` that is `None`, but in a `Value` it is meant. Reading the
    // result back shows which nulls the type does not supply by itself.
    let (merged, _) = match decode::<T>(&merged, pointer) {
        Ok(read_back) => merge(&merged, &encode(&read_back)?, &after, Nulls::Write)?,
        Err(_) => merge(original, &before, &after, Nulls::Write)?,
    };
    Ok((merged, result))
}

pub(super) fn encode(value: &impl Serialize) -> Result<Node, Error> {
    let text = serde_json::to_vec(value).map_err(|error| {
        ErrorKind::Encode.error(format_args!("the value has no JSON form: {error}"))
    })?;
    Ok(Node::trusted(text.into())?)
}

/// `pointer` is where `node` is, for the error.
pub(super) fn decode<T: DeserializeOwned>(node: &Node, pointer: &str) -> Result<T, Error> {
    let decoded = with_deserializer(node, |deserializer| T::deserialize(deserializer));
    decoded.and_then(|decoded| decoded).map_err(|error| {
        let (place, cause) = (place_of_fault::<T>(node), cause(&error));
        ErrorKind::Decode.error(format_args!(
            "cannot decode {pointer:?} as {}: {cause} at \"{pointer}{place}\"",
            type_name::<T>()
        ))
    })
}

/// simd-json rewrites its input, so it gets a copy.
fn with_deserializer<R>(
    node: &Node,
    read: impl FnOnce(&mut Deserializer<'_>) -> R,
) -> Result<R, simd_json::Error> {
    let mut text = Vec::new();
    node.write(&mut text);
    let mut buffers = Buffers::with_max_depth(text.len(), MAX_DEPTH);
    Ok(read(&mut Deserializer::from_slice_with_buffers(&mut text, &mut buffers)?))
}

/// Decodes a second time, since keeping track of the place would slow down every first time.
fn place_of_fault<T: DeserializeOwned>(node: &Node) -> String {
    use serde_path_to_error::Segment;
    let tracked = with_deserializer(node, |text| serde_path_to_error::deserialize::<_, T>(text));
    let Ok(Err(error)) = tracked else { return String::new() };
    let token = |segment: &Segment| match segment {
        Segment::Seq { index } => Some(format!("/{index}")),
        Segment::Map { key } => Some(format!("/{}", pointer::escape(key))),
        Segment::Enum { .. } | Segment::Unknown => None,
    };
    error.path().iter().filter_map(token).collect()
}

/// serde's own messages quote the value, which may be a secret.
fn cause(error: &simd_json::Error) -> &str {
    match error.error() {
        ErrorType::Serde(message) if message.starts_with("missing field") => message,
        ErrorType::DepthLimitExceeded => "more than 128 levels of nesting",
        _ => "a value that does not fit",
    }
}
