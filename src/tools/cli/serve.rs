//! `hooktrim serve`

use std::net::SocketAddr;

use anyhow::ensure;
use clap::{ArgGroup, Args, FromArgMatches};

use super::Exit;
use super::logs::LogArgs;
use crate::engine::rules::ManagedFields;
use crate::proxy::backend::{Backend, Function};
use crate::proxy::config::Config;
use crate::proxy::server::Server;
use crate::proxy::settings::Settings;
use crate::proxy::upstream::Upstream;

#[derive(Args)]
#[command(group(ArgGroup::new("backend").required(true).args(["upstream", "function"])))]
pub(super) struct Serve {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    logs: LogArgs,
}

impl Serve {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        self.logs.install();
        // As Go does. A review takes two descriptors, and the soft limit is often 1,024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
        let server = Server::bind(self.into_config()?)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let served = runtime.block_on(server.run_until_signal());
        // Dropping it would wait for a blocked look at a file, or a lookup of a name.
        runtime.shutdown_background();
        served?;
        Ok(Exit::Fine)
    }

    fn into_config(self) -> anyhow::Result<Config> {
        let settings = self.settings;
        let upstream = Upstream::new(&settings.upstream())?;
        ensure!(
            settings.listeners.tls_dir.is_none() || upstream.url().scheme_str() == Some("https"),
            "--tls-dir needs an https --upstream, since it serves the webhook's own certificate"
        );
        // A function is written for hooktrim, and a webhook is not.
        let (backend, managed_fields) = if settings.backend.function.is_some() {
            let function = Function { upstream, input: settings.backend.function_input };
            (Backend::Function(Box::new(function)), ManagedFields::Drop)
        } else {
            ensure!(
                upstream.url().path_and_query().is_none_or(|path| path == "/"),
                "bad upstream URL: it must end after the port, since each request brings its own path"
            );
            (Backend::Webhook(Box::new(upstream)), ManagedFields::Auto)
        };
        let rules = settings.rules.source(managed_fields)?;
        let mut config = settings.into_config(backend);
        config.exchange.rules = rules;
        Ok(config)
    }
}

/// Serves with these flags on the caller's runtime, for tests that control its clock. Returns the
/// serving and the admin address.
pub fn spawn_server(flags: Vec<String>) -> anyhow::Result<(SocketAddr, SocketAddr)> {
    let command = Serve::augment_args(clap::Command::new("serve").no_binary_name(true));
    let serve = Serve::from_arg_matches(&command.try_get_matches_from(flags)?)?;
    let server = Server::bind(serve.into_config()?)?;
    let addresses = (server.address(), server.admin_address());
    tokio::spawn(server.run(std::future::pending()));
    Ok(addresses)
}
