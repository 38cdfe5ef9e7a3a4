//! An admission webhook proxy for Kubernetes.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
#[allow(dead_code)]
mod documents;
#[cfg(feature = "cli")]
mod inspect;

mod error;
#[doc(hidden)]
pub mod internals;
#[allow(dead_code, unused_imports)]
mod json;
mod objects;
#[allow(dead_code, unused_imports)]
mod patch;
#[allow(dead_code, unused_imports)]
mod review;

pub use error::Error;
pub use objects::{Patch, diff, trim};
pub use review::{ManagedFields, Rules};
