//! What a webhook's author sees. The crate's root exports all of it.

mod admit;
#[doc(hidden)]
pub mod internals;
mod merge;
mod mutator;
mod object;
mod objects;
mod request;
mod response;
#[cfg(test)]
mod tests;
mod typed;
mod webhook;

pub use admit::{Admission, admit};
pub use mutator::{BoxError, Mutator};
pub use object::Object;
#[cfg(feature = "cli")]
pub(crate) use objects::diff_with_guard;
pub use objects::{Patch, diff, trim};
pub use request::Request;
pub use response::Response;
pub use webhook::{Server, Webhook};
