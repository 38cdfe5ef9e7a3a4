//! JSON as text: values are found by position and opened only where they are touched.
//!
//! Nothing here recurses on the input's nesting, and no number is written from a float.

mod compare;
pub mod marks;
mod node;
pub mod pointer;
mod reader;
mod room;
pub mod scan;
mod sequence;
mod text;
mod validate;
mod write;

pub use marks::Mark;
pub use node::{Children, Elements, Fields, Kind, Node};
pub use reader::{Key, Reader, decode_string};
pub use room::{Room, UNLIMITED};
pub use text::{Span, Text, compact};
pub use validate::validate;
pub use write::{escape, write_string};

/// The text is not JSON, or an object names a field twice. It carries no part of the text, which may be a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed JSON, or a field that is named twice")]
pub struct Malformed;

/// Why a value could not be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TreeError {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("it would take too much memory")]
    TooCostly,
}
