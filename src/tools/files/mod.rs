//! Files of JSON and YAML documents, read as kubectl reads them and written so that it reads the same.

mod changes;
mod edit;
mod error;
mod json;
mod list;
mod split;
mod stream;
mod text;
mod value;
mod yaml;

#[cfg(test)]
mod tests;

pub use changes::Changes;
pub use error::printable;
pub use split::{Document, Format};
pub use stream::Stream;
pub use value::{Map, Value};
