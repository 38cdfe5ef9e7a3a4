//! The flags that `wrap` passes on to `serve`. They are checked here, not by a pod that fails to start.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use clap::parser::ValueSource;
use clap::{Args, Command, FromArgMatches};

use super::rules::print_warnings;
use super::serve::Serve;
use crate::engine::rules::{ManagedFields, RuleBook};
use crate::proxy::settings::{Settings, one_line};
use crate::tools::files::Stream;
use crate::tools::wrap::{self, ServeOptions};

/// Stand-ins for the flags that `serve` requires and `wrap` works out.
const REQUIRED: [&str; 2] = ["--tls-cert=tls.crt", "--tls-key=tls.key"];
const UPSTREAM: &str = "--upstream=https://127.0.0.1";
const SET_BY_WRAP: &[&str] = &[
    "tls-cert",
    "tls-key",
    "tls-dir",
    "no-client-auth",
    "function",
    "listen",
    "admin-listen",
    "wait-for-certs",
];
const NEED_A_VOLUME: &[&str] = &["client-ca", "upstream-ca", "upstream-cert", "upstream-key"];

pub(super) fn parse(given: &[String]) -> anyhow::Result<ServeOptions> {
    let mut problems = Vec::new();
    for name in given.iter().filter_map(|word| word.strip_prefix("--")?.split('=').next()) {
        if SET_BY_WRAP.contains(&name) {
            problems
                .push(format!("wrap sets --{name} itself, as `hooktrim wrap --help` describes"));
        } else if NEED_A_VOLUME.contains(&name) {
            problems.push(format!("--{name} needs a volume, which only the Helm chart adds"));
        }
    }
    ensure!(problems.is_empty(), "after --: {}", problems.join("; "));

    // This machine's HOOKTRIM_* variables say nothing about the sidecar.
    let mut serve =
        Serve::augment_args(Command::new("serve").no_binary_name(true).disable_help_flag(true))
            .mut_args(|arg| arg.env(None));
    let has_upstream = given.iter().any(|word| word.split('=').next() == Some("--upstream"));
    let stand_ins = REQUIRED.into_iter().chain((!has_upstream).then_some(UPSTREAM));
    let words = stand_ins.chain(given.iter().map(String::as_str));
    let matches = serve
        .try_get_matches_from_mut(words)
        .map_err(|error| anyhow!("after --: {}", one_line(&error)))?;

    let mut flags = Vec::new();
    for arg in serve.get_arguments() {
        let (id, Some(name)) = (arg.get_id().as_str(), arg.get_long()) else { continue };
        let is_rendered_apart =
            SET_BY_WRAP.contains(&name) || ["config", "drain-delay", "upstream"].contains(&name);
        if is_rendered_apart || matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        if arg.get_action().takes_values() {
            let values = matches.get_raw(id).into_iter().flatten();
            flags.extend(values.map(|value| format!("--{name}={}", value.display())));
        } else {
            flags.push(format!("--{name}"));
        }
    }

    let Settings { backend, rules, evidence, limits, .. } = Settings::from_arg_matches(&matches)?;
    let upstream = match backend.upstream {
        Some(url) if has_upstream => Some(upstream(&url)?),
        _ => None,
    };
    if let Some(directory) = &evidence.record {
        wrap::check_record_directory(&directory.to_string_lossy()).context("after --: --record")?;
    }
    let (rules_text, book) = match &rules.config {
        Some(file) => {
            let (text, book) = read_rules(file)?;
            (Some(text), book)
        }
        None => (None, rules.paths().into()),
    };
    print_warnings(&book);
    let mut periods = book.entries().filter_map(|(_, rules)| rules.reuse).chain(backend.reuse);
    let has_budget = matches.value_source("memory_budget") == Some(ValueSource::CommandLine);
    let drain = limits.drain_delay;
    Ok(ServeOptions {
        protects: book.entries().any(|(_, rules)| !rules.protect.is_empty()),
        reuses: !evidence.observe && periods.any(|period| !period.is_zero()),
        flags,
        rules: rules_text,
        upstream,
        memory_budget: has_budget.then_some(limits.memory_budget as u64),
        drain_seconds: drain.as_secs().saturating_add(u64::from(drain.subsec_nanos() > 0)),
    })
}

fn upstream(url: &str) -> anyhow::Result<http::Uri> {
    match url.parse::<http::Uri>() {
        Ok(url)
            if url.scheme_str() == Some("https") && url.path() == "/" && url.query().is_none() =>
        {
            Ok(url)
        }
        _ => bail!(
            "after --: --upstream must be https and end after the port, as https://127.0.0.1:9443 does"
        ),
    }
}

fn read_rules(path: &Path) -> anyhow::Result<(String, RuleBook)> {
    let text = Stream::read(path)?.text;
    let book = RuleBook::from_yaml(text.as_bytes(), ManagedFields::default());
    Ok((text, book.with_context(|| path.display().to_string())?))
}
