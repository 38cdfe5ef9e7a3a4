//! The flags that shape the log.

use std::io::{IsTerminal, stderr};

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Args)]
#[command(next_help_heading = "Logs")]
pub(super) struct LogArgs {
    /// The form of the log lines, which go to stderr.
    #[arg(long, value_name = "FORMAT", env = "HOOKTRIM_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,

    /// The least severe level to log. `debug` adds a line for each request.
    #[arg(long, value_name = "LEVEL", env = "HOOKTRIM_LOG_LEVEL", default_value = "info")]
    log_level: LogLevel,
}

impl LogArgs {
    /// Starts logging for the whole process.
    pub(super) fn install(&self) {
        let level = match self.log_level {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warn => Level::WARN,
            LogLevel::Info => Level::INFO,
            LogLevel::Debug => Level::DEBUG,
            LogLevel::Trace => Level::TRACE,
        };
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
        // Only this crate's events: those of the HTTP libraries can quote headers.
        let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        tracing_subscriber::registry().with(lines).with(own).init();
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}
