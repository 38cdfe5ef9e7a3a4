//! Write a Kubernetes admission webhook by writing only its mutation.
//!
//! hooktrim serves TLS, hides `metadata.managedFields`, parses only what is touched, answers with a
//! minimal JSON Patch and reports latency histograms.
//!
//! ```no_run
#![doc = include_str!("../examples/label.rs")]
//! ```
//!
//! A [`Mutator`] gets a [`Request`] and edits its [`Object`], by pointer or through a serde type.
//! [`Webhook`] serves mutators, and [`admit`] tests one without a socket. [`trim`] and [`diff`]
//! work on any JSON object.
//!
//! The default feature `cli` builds the `hooktrim` program. Turn it off to use only the library.

// The command line uses more of the inner modules than the library does, and is where this is checked.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod demo;
#[cfg(feature = "cli")]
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
mod json;
mod mutate;
mod objects;
mod patch;
mod reload;
mod review;
mod server;
mod sync;
mod telemetry;
mod tls;
mod upstream;
mod webhook;
mod wire;

pub use error::Error;
pub use mutate::{Admission, BoxError, Mutator, Object, Operation, Request, Response, User, admit};
pub use objects::{Patch, diff, trim};
pub use review::{ManagedFields, Rules};
pub use webhook::{Server, Webhook};
