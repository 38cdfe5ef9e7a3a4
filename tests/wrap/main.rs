//! `hooktrim wrap` and `hooktrim unwrap`, run as a user runs them, on made-up manifests.

#![cfg(feature = "cli")]

mod certificates;
mod known;
mod owners;
mod policies;
mod ports;
mod refusals;
mod resources;
mod routes;
mod sidecar;
mod support;
mod text;
mod undo;
