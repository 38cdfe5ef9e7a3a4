//! What a webhook's author sees. The crate's root exports all of it.

mod admit;
#[doc(hidden)]
pub mod internals;
mod matching;
mod merge;
mod mutator;
mod object;
mod objects;
mod request;
mod response;
mod routes;
mod server;
#[cfg(feature = "testing")]
mod test_server;
#[cfg(test)]
mod tests;
mod typed;
mod webhook;

pub use admit::{Admission, admit};
pub use mutator::Mutator;
pub use object::Object;
#[cfg(feature = "cli")]
pub(crate) use objects::{Guards, guarded_diff};
pub use objects::{Patch, diff, trim};
pub use request::{GroupVersionKind, GroupVersionResource, Request};
pub use response::Response;
pub use server::Server;
#[cfg(feature = "testing")]
pub use test_server::TestServer;
pub use webhook::Webhook;
