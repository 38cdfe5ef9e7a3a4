//! The library's one error type.

use std::fmt;

/// Bad input to one of the library's functions. The message names the cause, and never holds a
/// value from an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<crate::engine::json::Malformed> for Error {
    fn from(error: crate::engine::json::Malformed) -> Self {
        Self::new(error)
    }
}
