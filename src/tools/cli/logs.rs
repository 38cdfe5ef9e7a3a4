//! The flags that shape the log.

use std::env;
use std::io::{IsTerminal, stderr};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::{ParseError, Targets, filter_fn};
use tracing_subscriber::prelude::*;

#[derive(Args)]
#[command(next_help_heading = "Logs")]
pub(super) struct LogArgs {
    /// The form of the log lines, which go to stderr.
    #[arg(long, value_name = "FORMAT", env = "HOOKTRIM_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,

    /// The least severe level to log. `debug` adds a line for each request.
    ///
    /// RUST_LOG overrides it, as in `debug` or `hooktrim::proxy::upstream=debug`. The libraries that
    /// hooktrim uses never log.
    #[arg(long, value_name = "LEVEL", env = "HOOKTRIM_LOG_LEVEL", default_value = "info")]
    #[arg(value_parser = PossibleValuesParser::new(LEVELS).try_map(|name| name.parse::<Level>()))]
    log_level: Level,
}

impl LogArgs {
    /// Starts logging for the whole process.
    pub(super) fn install(&self) {
        let level = self.log_level;
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(stderr)
            .with_target(false)
            // Its report of a closed stderr would go to stderr, and panic.
            .log_internal_errors(false);
        let lines = match self.log_format {
            LogFormat::Text if stderr().is_terminal() => lines.boxed(),
            LogFormat::Text => lines.with_ansi(false).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        // Whatever RUST_LOG says, only this crate logs: the HTTP libraries can quote a request.
        let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::TRACE);
        // Each line here names its review itself, so a span would cost time and add nothing.
        let events = filter_fn(|metadata| metadata.is_event());
        let (chosen, mistake) = match with_rust_log(level) {
            Ok(chosen) => (chosen, None),
            Err(error) => (Targets::new().with_default(level), Some(error)),
        };
        tracing_subscriber::registry().with(lines).with(own).with(events).with(chosen).init();
        if let Some(error) = mistake {
            tracing::warn!(%error, "RUST_LOG is ignored: expected a list of LEVEL or MODULE=LEVEL");
        }
    }
}

/// `level` holds for all that RUST_LOG does not name, so one that is meant for another program
/// silences nothing.
fn with_rust_log(level: Level) -> Result<Targets, ParseError> {
    let rust_log = env::var("RUST_LOG").unwrap_or_default();
    let directives = rust_log.split(',').map(str::trim).filter(|it| !it.is_empty());
    Vec::from_iter([level.as_str()].into_iter().chain(directives)).join(",").parse()
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

const LEVELS: [&str; 5] = ["error", "warn", "info", "debug", "trace"];
