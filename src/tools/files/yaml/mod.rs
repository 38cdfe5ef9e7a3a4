//! kubectl's YAML: version 1.1 as sigs.k8s.io/yaml turns it into JSON.

mod breaks;
mod read;
mod scalar;
mod write;

pub use read::{Reader, parser};
pub use scalar::resolve_key;
