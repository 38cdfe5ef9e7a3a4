//! kubectl's YAML: version 1.1 as sigs.k8s.io/yaml turns it into JSON.

mod breaks;
mod lenient;
mod read;
mod scalar;
mod write;

pub use lenient::{mask, parser};
pub use read::Reader;
pub use scalar::resolve_key;
