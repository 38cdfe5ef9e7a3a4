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
//! The default feature `cli` builds the `hooktrim` program. Turn it off to use only the library,
//! which has two features of its own: `rules-file` reads rules from YAML, and `testing` adds `TestServer`.

mod api;
// Parts of these two layers serve only the program.
#[cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]
mod engine;
#[cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]
mod proxy;
#[cfg(feature = "cli")]
mod tools;

#[cfg(feature = "testing")]
pub use api::TestServer;
#[doc(hidden)]
pub use api::internals;
pub use api::{
    Admission, GroupVersionKind, GroupVersionResource, Mutator, Object, Patch, Request, Response,
    Server, Webhook, admit, diff, trim,
};
pub use engine::review::{Cause, Operation, User};
pub use engine::rules::{ManagedFields, Rules};
pub use engine::{BoxError, Error, ErrorKind};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use tools::cli;
