//! The server that stands between kube-apiserver and a backend. Begin reading at [`exchange`].

pub(crate) mod atomic_file;
pub(crate) mod backend;
pub(crate) mod config;
mod exchange;
mod fault;
pub(crate) mod queue;
pub(crate) mod reload;
mod reuse;
pub(crate) mod rule_source;
pub(crate) mod sampling;
pub(crate) mod server;
pub(crate) mod settings;
pub(crate) mod sync;
pub(crate) mod telemetry;
pub(crate) mod tls;
pub(crate) mod upstream;
mod view;
pub(crate) mod wire;
mod work;
