//! The library's one error type.

use std::fmt;

/// Bad input to one of the library's functions. The message names the cause, and never holds a
/// value from an object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl From<crate::engine::json::Malformed> for Error {
    fn from(error: crate::engine::json::Malformed) -> Self {
        Self::new(error)
    }
}
