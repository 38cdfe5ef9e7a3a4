//! Reviews, rules and patches, as functions from bytes to bytes. There is no I/O here.

pub mod compare;
mod error;
pub mod json;
pub mod patch;
pub mod reuse;
pub mod review;
pub mod rules;
#[cfg(test)]
mod tests;
pub mod variation;

pub use error::{BoxError, Error, ErrorKind};
