//! An admission webhook proxy for Kubernetes.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod demo;
#[cfg(feature = "cli")]
#[allow(dead_code)]
mod documents;
#[cfg(feature = "cli")]
mod inspect;
#[cfg(feature = "cli")]
mod manifest;
#[cfg(feature = "cli")]
mod replay;

mod atomic_file;
mod error;
mod exchange;
#[doc(hidden)]
pub mod internals;
#[allow(dead_code, unused_imports)]
mod json;
mod objects;
#[allow(dead_code, unused_imports)]
mod patch;
mod reload;
#[allow(dead_code, unused_imports)]
mod review;
mod server;
mod sync;
mod telemetry;
mod tls;
mod upstream;
mod wire;

pub use error::Error;
pub use objects::{Patch, diff, trim};
pub use review::{ManagedFields, Rules};
