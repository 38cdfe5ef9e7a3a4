//! The flag or variable that moves the webhook to another port.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::object::{list_at, mapping_at};
use super::settings::{self, Setting};
use super::target::Target;
use crate::tools::files::Value;

/// A setting with one of these words in its name has the port, but not in order to listen on it.
const NOT_FOR_LISTENING: &[&str] =
    &["service", "svc", "url", "uri", "metric", "metrics", "advertise", "advertised"];
const LOCAL_HOSTS: &[&str] = &["", "*", "0.0.0.0", "[::]", "127.0.0.1", "localhost"];

pub enum PortSetting {
    /// Strings of the container that end in the port, by JSON Pointer.
    Existing { name: String, at: Vec<String> },
    /// One to add. `host` is what stands before the number in its value.
    New { name: String, host: &'static str },
}

impl PortSetting {
    /// The one that the user names, else the one known for the image, else the only one that has the port.
    pub fn find(target: &Target) -> Result<Self> {
        let options = &target.options.overrides;
        let with_dashes =
            |flag: &String| if flag.starts_with('-') { flag.clone() } else { format!("--{flag}") };
        if let Some(name) = options.port_flag.as_ref().map(with_dashes).or(options.port_env.clone())
        {
            return Self::named(target, &name, "");
        }
        if let Some((setting, default)) = target.image.port
            && let Some((name, host)) = setting.split_once('=')
            && let Ok(known) = Self::named(target, name, host)
            // Without the setting, any other port than the default comes from somewhere unknown.
            && (matches!(known, Self::Existing { .. }) || target.port == default)
        {
            return Ok(known);
        }
        Self::only_candidate(target)
    }

    pub fn name(&self) -> &str {
        let (Self::Existing { name, .. } | Self::New { name, .. }) = self;
        name
    }

    pub fn apply(&self, container: &mut Value, from: u16, to: u16) -> Result<()> {
        let (list, item) = match self {
            Self::New { name, host } if name.starts_with('-') => {
                ("args", format!("{name}={host}{to}").into())
            }
            Self::New { name, host } => {
                ("env", json!({"name": name, "value": format!("{host}{to}")}).into())
            }
            Self::Existing { at, .. } => {
                for pointer in at {
                    if let Some(Value::String(word)) = container.pointer_mut(pointer)
                        && let Some(start) = word.strip_suffix(&from.to_string())
                    {
                        *word = format!("{start}{to}");
                    }
                }
                return Ok(());
            }
        };
        list_at(mapping_at(container, &[])?, list)?.push(item);
        Ok(())
    }

    fn named(target: &Target, name: &str, host: &'static str) -> Result<Self> {
        let (container, port) = (target.container, target.port);
        let mut found = target.settings.clone();
        found.retain(|setting| setting.is_any(&[name]));
        let is_set = !found.is_empty();
        found.retain(|setting| setting.host_before(port).is_some());
        if let Some(existing) = Self::existing(&found) {
            return Ok(existing);
        }
        ensure!(!is_set, "{name} is set, but not to the text {port}; correct it, or pass --port");
        if name.starts_with('-') {
            ensure!(!settings::runs_script(container), script_problem(port));
            // With neither, the image's own arguments are in force, and the first one given replaces them.
            ensure!(
                ["command", "args"].iter().any(|key| !container[key].items().is_empty()),
                "adding {name} would replace the arguments in the image; \
                 write the container's `args` out first, or pass --port-env NAME"
            );
        }
        Ok(Self::New { name: name.to_owned(), host })
    }

    fn only_candidate(target: &Target) -> Result<Self> {
        let (container, port, all) = (target.container, target.port, &target.settings);
        // A variable that a flag refers to, as in --port=$(P), goes by that flag's name.
        let feeds_flag = |variable: &Setting| {
            !variable.is_flag() && all.iter().any(|flag| flag.is_flag() && flag.at == variable.at)
        };
        let found = all.iter().filter(|setting| {
            setting.host_before(port).is_some_and(|host| is_own_address(container, host))
                && !setting.has_word(NOT_FOR_LISTENING)
                && !feeds_flag(setting)
        });
        let found: Vec<_> = found.cloned().collect();
        if found.iter().any(|setting| setting.letters() != found[0].letters()) {
            let names: Vec<_> = found.iter().map(|setting| setting.name).collect();
            bail!(
                "the sidecar must take port {port}, which {} all hold; \
                 say with --port-flag NAME or --port-env NAME which one the webhook listens by",
                names.join(", ")
            );
        }
        match Self::existing(&found) {
            Some(existing) => Ok(existing),
            None if settings::runs_script(container) => bail!(script_problem(port)),
            None => bail!(
                "the sidecar must take port {port}, and no flag or variable of container {} is \
                 seen to set it; pass --port-flag NAME or --port-env NAME",
                container["name"].text()
            ),
        }
    }

    fn existing(found: &[Setting]) -> Option<Self> {
        let at = found.iter().map(|setting| setting.at.clone()).collect();
        Some(Self::Existing { name: found.last()?.name.to_owned(), at })
    }
}

fn is_own_address(container: &Value, host: &str) -> bool {
    let is_pod_ip = |variable: &Value| {
        variable["valueFrom"]["fieldRef"]["fieldPath"].text() == "status.podIP"
            && host.trim_matches(['[', ']']) == format!("$({})", variable["name"].text())
    };
    LOCAL_HOSTS.contains(&host) || container["env"].items().iter().any(is_pod_ip)
}

fn script_problem(port: u16) -> String {
    format!(
        "the sidecar must take port {port}, but the webhook is started by a shell script; \
         make that read the port from a variable, and pass --port-env NAME"
    )
}
