//! kubectl's YAML: version 1.1 as sigs.k8s.io/yaml turns it into JSON.

mod breaks;
mod cut;
mod read;
mod scalar;
mod write;

pub(super) use cut::cut;
pub(super) use read::Reader;
pub(super) use write::write;
