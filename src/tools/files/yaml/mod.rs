//! kubectl's YAML: version 1.1 as sigs.k8s.io/yaml turns it into JSON.

#[allow(unsafe_code)]
mod parser;
mod read;
mod scalar;
mod write;

pub use parser::{Event, Kind, Layout, Parser};
pub use read::Reader;
pub use scalar::resolve_key;
