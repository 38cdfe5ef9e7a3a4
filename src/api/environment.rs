//! The `HOOKTRIM_*` variables that apply to a server of mutators.
//!
//! `serve` reads the same ones through clap, which the library does without. They share the parsers
//! that are ours, and a test beside `serve` holds the rest together.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use crate::engine::rules::{RulePath, parse_reuse_period};
use crate::proxy::backend::{Backend, Mutators};
use crate::proxy::config::{Config, TLS13_ONLY, VerifyConfig, parse_fraction, parse_size};
use crate::proxy::tls::KeyPairFiles;
use crate::{Error, ErrorKind, ManagedFields, Rules};

/// Gives the value of a variable, by its whole name.
pub(crate) struct Environment<'a>(pub(crate) &'a dyn Fn(&str) -> Option<OsString>);

/// The rules of each route that has none of its own.
#[derive(Default)]
pub(crate) struct SharedRules {
    /// Unless it is set, this depends on whether a route validates.
    pub(crate) managed_fields: Option<ManagedFields>,
    /// What is dropped, kept and protected.
    pub(crate) paths: Rules,
    pub(crate) file: Option<PathBuf>,
}

impl Environment<'_> {
    pub(crate) fn config(&self) -> Result<Config, Error> {
        let required = |name| self.file(name)?.ok_or_else(|| mistake(format!("{name} is not set")));
        let identity = KeyPairFiles {
            certificate: required("HOOKTRIM_TLS_CERT")?,
            key: required("HOOKTRIM_TLS_KEY")?,
        };
        let mut config = Config::new(identity, Backend::Mutators(Mutators::default()));
        self.set(&mut config.listen, "HOOKTRIM_LISTEN", str::parse)?;
        self.set(&mut config.admin_listen, "HOOKTRIM_ADMIN_LISTEN", str::parse)?;
        self.set(&mut config.drain_delay, "HOOKTRIM_DRAIN_DELAY", humantime::parse_duration)?;
        let age = &mut config.max_connection_age;
        self.set(age, "HOOKTRIM_MAX_CONNECTION_AGE", humantime::parse_duration)?;

        let tls = &mut config.tls;
        let versions = [("1.2", rustls::DEFAULT_VERSIONS), ("1.3", TLS13_ONLY)];
        self.set(&mut tls.versions, "HOOKTRIM_TLS_MIN_VERSION", one_of(&versions))?;
        tls.client_ca = self.file("HOOKTRIM_CLIENT_CA")?;
        tls.wait_for_files = self.switch("HOOKTRIM_WAIT_FOR_CERTS")?;

        let exchange = &mut config.exchange;
        self.set(&mut exchange.max_body, "HOOKTRIM_MAX_BODY", parse_size)?;
        self.set(&mut exchange.memory_budget, "HOOKTRIM_MEMORY_BUDGET", parse_size)?;
        exchange.resend = !self.switch("HOOKTRIM_NO_RESEND")?;
        exchange.reuse = self.get("HOOKTRIM_REUSE", parse_reuse_period)?;
        exchange.record = self.file("HOOKTRIM_RECORD")?;
        exchange.verify = self.verify()?;
        Ok(config)
    }

    pub(crate) fn rules(&self) -> Result<SharedRules, Error> {
        use ManagedFields::{Auto, Drop, Keep, Owners};
        let modes = [("auto", Auto), ("drop", Drop), ("owners", Owners), ("keep", Keep)];
        let rules = SharedRules {
            managed_fields: self.get("HOOKTRIM_MANAGED_FIELDS", one_of(&modes))?,
            paths: Rules {
                drop: self.paths("HOOKTRIM_DROP")?,
                keep: self.paths("HOOKTRIM_KEEP")?,
                protect: self.paths("HOOKTRIM_PROTECT")?,
                ..Rules::default()
            },
            file: self.file("HOOKTRIM_CONFIG")?,
        };
        if rules.file.is_some() && rules.paths != Rules::default() {
            return Err(mistake(
                "HOOKTRIM_CONFIG cannot be used with HOOKTRIM_DROP, HOOKTRIM_KEEP or HOOKTRIM_PROTECT",
            ));
        }
        Ok(rules)
    }

    fn verify(&self) -> Result<Option<VerifyConfig>, Error> {
        let ignore = self.paths("HOOKTRIM_VERIFY_IGNORE")?;
        let suspend = !self.switch("HOOKTRIM_NO_SUSPEND")?;
        match self.get("HOOKTRIM_VERIFY_SAMPLE", parse_fraction)? {
            Some(fraction) => Ok(Some(VerifyConfig { fraction, ignore, suspend })),
            None if ignore.is_empty() => Ok(None),
            None => Err(mistake("HOOKTRIM_VERIFY_IGNORE needs HOOKTRIM_VERIFY_SAMPLE")),
        }
    }

    fn get<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Error> {
        let Some(value) = self.0(name) else { return Ok(None) };
        let text = value.to_str().ok_or_else(|| mistake(format!("{name} is not UTF-8")))?;
        let invalid = |cause| mistake(format!("invalid value {text:?} for {name}: {cause}"));
        parse(text).map(Some).map_err(invalid)
    }

    /// Leaves `setting` at its default if the variable is not set.
    fn set<T, E: Display>(
        &self,
        setting: &mut T,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<(), Error> {
        if let Some(value) = self.get(name, parse)? {
            *setting = value;
        }
        Ok(())
    }

    fn file(&self, name: &str) -> Result<Option<PathBuf>, Error> {
        match self.0(name) {
            Some(file) if file.is_empty() => Err(mistake(format!("{name} is empty"))),
            file => Ok(file.map(PathBuf::from)),
        }
    }

    fn paths(&self, name: &str) -> Result<Vec<RulePath>, Error> {
        Ok(self
            .get(name, |list| list.split(',').map(RulePath::from_str).collect())?
            .unwrap_or_default())
    }

    fn switch(&self, name: &str) -> Result<bool, Error> {
        let parse = |text: &str| match text.to_lowercase().as_str() {
            "y" | "yes" | "t" | "true" | "on" | "1" => Ok(true),
            "n" | "no" | "f" | "false" | "off" | "0" => Ok(false),
            _ => Err("value was not a boolean"),
        };
        Ok(self.get(name, parse)?.unwrap_or(false))
    }
}

fn one_of<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Result<T, String> {
    move |text| {
        let chosen = choices.iter().find(|(name, _)| *name == text).map(|&(_, value)| value);
        let names = || Vec::from_iter(choices.iter().map(|&(name, _)| name)).join(", ");
        chosen.ok_or_else(|| format!("possible values: {}", names()))
    }
}

fn mistake(message: impl Display) -> Error {
    ErrorKind::Config.error(message)
}
