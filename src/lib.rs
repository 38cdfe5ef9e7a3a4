//! An admission webhook proxy for Kubernetes.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
#[allow(dead_code)]
mod documents;
#[cfg(feature = "cli")]
mod inspect;
