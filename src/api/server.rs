//! A webhook that has bound its ports.

use std::io;
use std::net::SocketAddr;

use crate::proxy::config::Config;
use crate::proxy::server::{self, StartError};
use crate::proxy::telemetry::Causes;
use crate::{Error, ErrorKind};

/// A [`Webhook`](crate::Webhook) with its ports bound, for a program that handles signals itself, or a test.
///
/// ```no_run
/// # async fn serve(webhook: hooktrim::Webhook) -> Result<(), hooktrim::Error> {
/// let server = webhook.listen(([127, 0, 0, 1], 0).into()).bind()?;
/// println!("serving on {}", server.address());
/// server.serve_until(tokio::time::sleep(std::time::Duration::from_secs(60))).await
/// # }
/// ```
#[must_use]
pub struct Server(server::Server);

impl Server {
    /// Where reviews are served.
    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }

    /// Where the metrics and probes are served.
    pub fn admin_address(&self) -> SocketAddr {
        self.0.admin_address()
    }

    /// Serves until `shutdown` completes, and then drains. Dropping the future stops it at once.
    pub async fn serve_until(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        self.0.run(shutdown).await.map_err(io_error)
    }

    pub(super) async fn serve_until_signal(self) -> Result<(), Error> {
        self.0.run_until_signal().await.map_err(io_error)
    }

    pub(super) fn bind(config: Config) -> Result<Self, Error> {
        server::Server::bind(config).map(Self).map_err(start_error)
    }
}

pub(super) fn start_error(error: StartError) -> Error {
    let message = Causes(&error).to_string();
    let source = match error {
        StartError::File(file) => file.io.map(io::Error::from),
        StartError::Listen(_, source) => Some(source),
    };
    match source {
        Some(source) => ErrorKind::Io.error(message).with_source(source),
        None => ErrorKind::Config.error(message),
    }
}

fn io_error(error: io::Error) -> Error {
    ErrorKind::Io.error(Causes(&error)).with_source(error)
}
