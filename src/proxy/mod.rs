//! The server that stands between kube-apiserver and a backend.

pub(crate) mod atomic_file;
pub(crate) mod exchange;
pub(crate) mod reload;
pub(crate) mod sampling;
pub(crate) mod server;
pub(crate) mod sync;
pub(crate) mod telemetry;
pub(crate) mod tls;
pub(crate) mod upstream;
pub(crate) mod wire;
