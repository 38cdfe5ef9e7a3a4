//! Holds `Webhook::from_env` to what `serve` makes of the same variables.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, Command};

use super::*;
use crate::api::environment::Environment;

/// Those that need an upstream, or a subscriber of ours.
const NOT_READ: [&str; 7] =
    ["MAX_CONCURRENCY", "UPSTREAM", "FUNCTION", "TLS_DIR", "NO_CLIENT_AUTH", "OBSERVE", "LOG_"];

/// Each variable is given each of these, so it meets both good and bad values.
#[rustfmt::skip]
const VALUES: &[&str] = &[
    "", " ", "0", "1", "2", "-1", "0.5", "NaN", "1.2", "1.3", "y", "YES", "t", "True", "on", "n", "no", "F",
    "false", "off", "0s", "10s", "1m 1s", "64MiB", "3 kB", "127.0.0.1:1", "[::1]:0", "localhost:1", "drop",
    "auto", "owners", "keep", "Keep", "status", "/a/*/b,last-applied", "/a,", "/a, /b", "/a~2",
];

type Variables = BTreeMap<String, String>;

#[test]
fn the_library_reads_each_variable_as_serve_does() {
    let rules = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&rules, "version: 1\nrules: [{drop: [/spec]}]").unwrap();
    let rules = rules.path().to_str().unwrap();
    let names = Vec::from_iter(command().get_arguments().filter_map(variable));
    let is_read =
        |name: &&String| !NOT_READ.iter().any(|it| name.starts_with(&format!("HOOKTRIM_{it}")));

    for name in names.iter().filter(is_read) {
        let mut outcomes = Vec::new();
        for (other, its_value) in [("TLS_CERT", "c"), ("VERIFY_SAMPLE", "1"), ("CONFIG", rules)] {
            for value in VALUES.iter().chain([&rules]) {
                let given = [("TLS_CERT", "c"), ("TLS_KEY", "k"), (other, its_value)];
                let mut variables: Variables =
                    given.map(|(name, value)| (format!("HOOKTRIM_{name}"), value.into())).into();
                variables.insert(name.clone(), value.to_string());
                match (by_serve(&variables), by_library(&variables)) {
                    (Ok(serve), Ok(library)) => {
                        assert_eq!(serve, library, "{variables:?}");
                        outcomes.push(serve);
                    }
                    // The two name the setting differently, and give the same cause.
                    (Err(serve), Err(library)) => match library.split_once(&format!("{name}: ")) {
                        Some((_, cause)) if !value.is_empty() => {
                            assert!(serve.contains(cause), "{serve} / {library}");
                        }
                        _ => {}
                    },
                    both => panic!("{variables:?}: {both:?}"),
                }
            }
        }
        assert!(outcomes.iter().any(|it| *it != outcomes[0]), "{name} has no effect here");
    }
}

fn command() -> Command {
    Serve::augment_args(Command::new("serve").no_binary_name(true))
}

fn variable(argument: &Arg) -> Option<String> {
    Some(argument.get_env()?.to_str()?.to_owned())
}

/// Passes the values as flags, since threads share the environment. clap parses both alike.
fn by_serve(variables: &Variables) -> Result<String, String> {
    let mut flags = vec!["--function=http://127.0.0.1:1".to_owned()];
    let command = command().mut_args(|argument| {
        let Some(value) = variable(&argument).and_then(|name| variables.get(&name)) else {
            return argument.env(None);
        };
        flags.push(format!("--{}={value}", argument.get_long().unwrap()));
        let is_switch = matches!(argument.get_action(), ArgAction::SetTrue);
        if is_switch { argument.action(ArgAction::Set) } else { argument }
    });
    let matches = command.try_get_matches_from(flags).map_err(|error| error.to_string())?;
    let config = Serve::from_arg_matches(&matches).unwrap().into_config();
    config.map(describe).map_err(|error| error.to_string())
}

fn by_library(variables: &Variables) -> Result<String, String> {
    let allow = |request: crate::Request| async { Ok(request.allow()) };
    let webhook = crate::Webhook::read(&Environment(&|name| variables.get(name).map(Into::into)));
    let config = webhook.and_then(|webhook| webhook.route("/", allow).into_config());
    config.map(describe).map_err(|error| error.to_string())
}

/// Names every field, so that a new setting has to be added here.
fn describe(config: Config) -> String {
    let Config { listen, admin_listen, admin: _, tls, drain_delay, max_connection_age, exchange } =
        config;
    let ServerTlsConfig { identity, client_ca, versions, wait_for_files } = tls;
    let IdentitySource::Files(files) = identity else { panic!("the certificate is in files") };
    let ExchangeConfig {
        backend: _,
        rules,
        resend,
        observe,
        reuse,
        verify,
        record,
        max_concurrency: _,
        max_body,
        memory_budget,
    } = exchange;
    let verify =
        verify.map(|VerifyConfig { fraction, ignore, suspend }| (fraction, ignore, suspend));
    let subject = crate::engine::rules::Subject { path: "/", group: "", kind: "", operation: "" };
    let rules = rules.current().choose(subject).clone();
    format!(
        "{:?}",
        (
            (listen, admin_listen, drain_delay, max_connection_age),
            (files, client_ca, versions, wait_for_files),
            (rules, resend, observe, reuse, verify, record, max_body, memory_budget)
        )
    )
}
