//! The flags that `wrap` passes on to `serve`. They are checked here, not by a pod that fails to start.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytesize::ByteSize;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::rules::{RuleArgs, print_warnings};
use super::serve::Serve;
use crate::engine::rules::{ManagedFields, RuleBook};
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
    let matches = serve.try_get_matches_from_mut(words).map_err(|error| {
        let message = error.to_string();
        let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        anyhow!("after --: {}", cause.split_whitespace().collect::<Vec<_>>().join(" "))
    })?;

    let mut flags = Vec::new();
    for arg in serve.get_arguments() {
        let (id, Some(name)) = (arg.get_id().as_str(), arg.get_long()) else { continue };
        let is_rendered_apart =
            SET_BY_WRAP.contains(&name) || ["config", "drain-delay", "upstream"].contains(&name);
        if is_rendered_apart || matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        if arg.get_action().takes_values() {
            flags.extend(values(&matches, id).map(|value| format!("--{name}={value}")));
        } else {
            flags.push(format!("--{name}"));
        }
    }

    let value = |id| values(&matches, id).next().with_context(|| format!("serve has no {id}"));
    let drain = humantime::parse_duration(value("drain_delay")?)?;
    let budget: ByteSize =
        value("memory_budget")?.parse().map_err(|cause: String| anyhow!(cause))?;
    let has_budget = matches.value_source("memory_budget") == Some(ValueSource::CommandLine);
    let upstream = if has_upstream { Some(upstream(value("upstream")?)?) } else { None };
    if let Some(directory) = values(&matches, "record").next() {
        wrap::check_record_directory(directory).context("after --: --record")?;
    }
    let (rules, book) = values(&matches, "config").next().map(read_rules).transpose()?.unzip();
    match &book {
        Some(book) => print_warnings(book),
        // Reading the flags as rules prints their warnings.
        None => drop(RuleArgs::from_arg_matches(&matches)?.book()?),
    }
    let entries: Vec<_> = book.iter().flat_map(RuleBook::entries).map(|(_, rules)| rules).collect();
    let by_flag = matches.get_one::<Duration>("reuse").copied();
    let mut periods = entries.iter().filter_map(|rules| rules.reuse).chain(by_flag);
    Ok(ServeOptions {
        protects: values(&matches, "protect").next().is_some()
            || entries.iter().any(|rules| !rules.protect.is_empty()),
        reuses: !matches.get_flag("observe") && periods.any(|period| !period.is_zero()),
        flags,
        rules,
        upstream,
        memory_budget: has_budget.then_some(budget.as_u64()),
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

fn read_rules(path: &str) -> anyhow::Result<(String, RuleBook)> {
    let text = Stream::read(path.as_ref())?.text;
    let book = RuleBook::from_yaml(text.as_bytes(), ManagedFields::default());
    Ok((text, book.with_context(|| path.to_owned())?))
}

fn values<'a>(matches: &'a ArgMatches, id: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    matches.get_raw(id).into_iter().flatten().filter_map(|value| value.to_str())
}
