//! Handing the webhook's port to the sidecar, so that old and new pods can serve side by side.
//!
//! A Service finds a port by its name or by its number, pod by pod. The sidecar takes whichever
//! is used, and the Service stays as it is.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::object::{PortRef, container_at, items, list_at, mapping_at, named, text};
use super::options::PortOptions;
use super::route::Target;
use super::settings::{self, Setting};
use crate::tools::files::Value;

pub const ADMIN_PORT_NAME: &str = "hooktrim-admin";
/// For the webhook's port, once the sidecar has its name.
const ORIGIN_PORT_NAME: &str = "hooktrim-origin";
const FIRST_SPARE_PORT: u16 = crate::proxy::config::DEFAULT_LISTEN.port();
const FIRST_ADMIN_PORT: u16 = crate::proxy::config::DEFAULT_ADMIN_LISTEN.port();
const UNPRIVILEGED_PORTS: &str = "net.ipv4.ip_unprivileged_port_start";

/// Settings that hold a webhook's port, alone or after a host. One counts only if it has that port now.
const PORT_SETTINGS: &[&str] = &[
    "--webhook-port",
    "--webhook-bind-port",
    "--webhook-server-port",
    "--webhook-bind-address",
    "--port",
    "--secure-port",
    "--https-port",
    "--listen-port",
    "--addr",
    "--listen",
    "--listen-addr",
    "--listen-address",
    "PORT",
    "WEBHOOK_PORT",
    "AGENT_INJECT_LISTEN",
];
const HOST_SETTINGS: &[&str] = &["--host", "--webhook-host", "--bind-address", "--listen-host"];

pub struct PortPlan {
    /// The webhook's port before.
    pub original: u16,
    /// The sidecar's port.
    pub listen: u16,
    /// The webhook's port afterwards.
    pub upstream: u16,
    pub admin: u16,
    /// The webhook's entry in its container's `ports`, with its index.
    entry: Option<(usize, Value)>,
    /// How the webhook is told of its new port, if it gets one.
    setting: Option<PortSetting>,
}

enum PortSetting {
    /// Strings of the container that end in the port, by JSON Pointer.
    Existing {
        name: String,
        at: Vec<String>,
    },
    NewFlag(String),
    NewVariable(String),
}

impl PortPlan {
    pub fn plan(target: &Target, options: &PortOptions) -> Result<Self> {
        let original = target.port;
        check_loopback(target)?;
        let mut entries = (items(&target.container["ports"]).iter().cloned().enumerate())
            .filter(|(_, entry)| PortRef::Number(original).means(entry));
        let entry = entries.next();
        // Only one name moves to the sidecar. Any other reaches it through the number.
        let takes_number = target.by_number || options.take_number || entries.next().is_some();
        let setting = takes_number.then(|| PortSetting::find(target, options)).transpose()?;
        ensure!(
            !takes_number || original >= 1024 || target.pod()["hostNetwork"] != Value::Bool(true),
            "only root may listen on port {original} of the host's network; \
             move the webhook to a port above 1023 first"
        );

        let admin = free_port(target, options.admin, FIRST_ADMIN_PORT, options.spare)?;
        let spare = free_port(target, options.spare, FIRST_SPARE_PORT, Some(admin))?;
        let (listen, upstream) = if takes_number { (original, spare) } else { (spare, original) };
        let ports = Self { original, listen, upstream, admin, entry, setting };
        ports.name().map_or(Ok(()), |name| check_name_is_unique(target, name))?;
        Ok(ports)
    }

    /// A setting that still has the old port may be the one that the webhook goes by.
    pub fn warning(&self, moved: &Value) -> Option<String> {
        let Self { original, upstream, .. } = self;
        let has_old_port = |key: &&str| settings::mentions(&moved[*key], *original);
        let key = ["command", "args", "env"].into_iter().find(has_old_port);
        key.filter(|_| self.takes_number()).map(|key| {
            format!(
                "the webhook must now listen on {upstream}, but {original} is still in its `{key}`; \
                 if that sets its port, name it with --port-flag or --port-env"
            )
        })
    }

    pub fn takes_number(&self) -> bool {
        self.setting.is_some()
    }

    /// The sidecar's `ports`.
    pub fn sidecar_ports(&self) -> Value {
        // The name goes along with the number, for the Services and policies that use it.
        let name = self.name().unwrap_or("hooktrim");
        let mut port = json!({"name": name, "containerPort": self.listen, "protocol": "TCP"});
        if let Some((_, entry)) = self.entry.as_ref().filter(|_| self.takes_number()) {
            if let Some(host_port) = entry["hostPort"].as_u64() {
                port["hostPort"] = host_port.into();
            }
            if let Some(host_ip) = entry["hostIP"].as_str() {
                port["hostIP"] = host_ip.into();
            }
        }
        json!([port, {"name": ADMIN_PORT_NAME, "containerPort": self.admin, "protocol": "TCP"}])
            .into()
    }

    /// Makes the webhook's container let go of the port.
    pub fn apply(&self, template: &mut Value, container_index: usize) -> Result<()> {
        let container = container_at(template, container_index)?;
        let upstream = Value::from(u64::from(self.upstream));
        if let Some((index, _)) = &self.entry {
            let entry =
                container.pointer_mut(&format!("/ports/{index}")).context("the port is gone")?;
            let entry = mapping_at(entry, &[])?;
            if self.name().is_some() {
                entry.insert("name".into(), ORIGIN_PORT_NAME.into());
            }
            if self.takes_number() {
                entry.insert("containerPort".into(), upstream.clone());
                entry.retain(|key, _| key != "hostPort" && key != "hostIP");
            }
        }
        // The webhook's own probes and hooks must keep reaching the webhook.
        let handlers = [
            "livenessProbe",
            "readinessProbe",
            "startupProbe",
            "lifecycle/postStart",
            "lifecycle/preStop",
        ];
        for handler in handlers {
            for action in ["httpGet", "tcpSocket", "grpc"] {
                if let Some(port) = container.pointer_mut(&format!("/{handler}/{action}/port"))
                    && PortRef::read(port).is_some_and(|port| self.was_webhook(&port))
                {
                    *port = upstream.clone();
                }
            }
        }
        if let Some(setting) = &self.setting {
            setting.apply(container, self.original, self.upstream)?;
        }
        if self.listen < 1024 {
            allow_low_ports(template, self.listen)?;
        }
        Ok(())
    }

    fn name(&self) -> Option<&str> {
        self.entry.as_ref()?.1["name"].as_str().filter(|name| !name.is_empty())
    }

    fn was_webhook(&self, port: &PortRef) -> bool {
        match port {
            PortRef::Name(name) => self.name() == Some(name),
            PortRef::Number(number) => *number == self.original,
        }
    }
}

impl fmt::Display for PortPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { listen, upstream, .. } = self;
        match &self.setting {
            Some(
                PortSetting::Existing { name, .. }
                | PortSetting::NewFlag(name)
                | PortSetting::NewVariable(name),
            ) => write!(
                formatter,
                "hooktrim takes port {listen} from the webhook, which {name} moves to {upstream}"
            ),
            None => write!(
                formatter,
                "hooktrim takes the port name {} on {listen}, calls the webhook on {upstream}",
                self.name().unwrap_or_default()
            ),
        }
    }
}

impl PortSetting {
    fn find(target: &Target, options: &PortOptions) -> Result<Self> {
        let port = target.port;
        let flag = options
            .flag
            .as_ref()
            .map(|flag| if flag.starts_with('-') { flag.clone() } else { format!("--{flag}") });
        let given = flag.as_deref().or(options.env.as_deref());
        let mut named = settings::all(target.container);
        named.retain(|setting| {
            setting.is_any(given.as_ref().map_or(PORT_SETTINGS, std::slice::from_ref))
        });

        let current: Vec<_> =
            named.iter().filter(|setting| host_before(setting, port).is_some()).collect();
        if let Some(last) = current.last() {
            let at = current.iter().map(|setting| setting.at.clone()).collect();
            return Ok(Self::Existing { name: last.name.to_owned(), at });
        }
        if let (Some(given), [_, ..]) = (given, named.as_slice()) {
            bail!("{given} is set, but not to the text {port}; correct it, or pass --port");
        }
        let is_script = settings::runs_script(target.container);
        match (flag, &options.env) {
            (None, Some(variable)) => Ok(Self::NewVariable(variable.clone())),
            _ if is_script => bail!(
                "the sidecar must take port {port}, but the webhook is started by a shell script; \
                 make that read the port from a variable, and pass --port-env NAME"
            ),
            (Some(flag), _) => {
                // With neither, the image's own arguments are in force, and the first one given replaces them.
                ensure!(
                    ["command", "args"].iter().any(|key| !items(&target.container[key]).is_empty()),
                    "adding {flag} would replace the arguments in the image; \
                     write the container's `args` out first, or pass --port-env NAME"
                );
                Ok(Self::NewFlag(flag))
            }
            (None, None) => bail!(
                "the sidecar must take port {port}, and no known flag or variable of container {} \
                 sets it; pass --port-flag NAME or --port-env NAME",
                text(&target.container["name"])
            ),
        }
    }

    fn apply(&self, container: &mut Value, from: u16, to: u16) -> Result<()> {
        let (list, item) = match self {
            Self::NewFlag(name) => ("args", format!("{name}={to}").into()),
            Self::NewVariable(name) => {
                ("env", json!({"name": name, "value": to.to_string()}).into())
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
}

/// The host, which may be empty, if the setting is `PORT` or `HOST:PORT`.
fn host_before<'a>(setting: &Setting<'a>, port: u16) -> Option<&'a str> {
    let (host, number) = setting.value.rsplit_once(':').unwrap_or(("", setting.value));
    (number == port.to_string()).then_some(host)
}

/// A Service goes to the first container that has a port of its name, and the sidecar comes last.
fn check_name_is_unique(target: &Target, name: &str) -> Result<()> {
    let containers = items(&target.pod()["containers"]).iter().enumerate();
    let mut others = containers.filter(|(index, _)| *index != target.container_index);
    if let Some((_, other)) = others.find(|(_, other)| named(&other["ports"], name).is_some()) {
        bail!(
            "container {} also has a port named {name}, and would get the sidecar's calls; \
             rename that port",
            text(&other["name"])
        );
    }
    Ok(())
}

fn check_loopback(target: &Target) -> Result<()> {
    for setting in settings::all(target.container) {
        let host = match host_before(&setting, target.port) {
            Some(host) if setting.is_any(PORT_SETTINGS) || setting.is_any(HOST_SETTINGS) => host,
            None if setting.is_any(HOST_SETTINGS) => setting.value,
            _ => continue,
        };
        // A name or another port there is more likely some other server's than the webhook's own.
        let is_elsewhere = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => !address.is_unspecified() && address != Ipv4Addr::LOCALHOST,
            Err(_) => host.starts_with("$(") && host.ends_with(')'),
        };
        ensure!(
            !is_elsewhere,
            "{} keeps the webhook off 127.0.0.1, where the sidecar calls it; set it to 0.0.0.0",
            setting.name
        );
    }
    Ok(())
}

fn free_port(target: &Target, given: Option<u16>, first: u16, taken: Option<u16>) -> Result<u16> {
    if let Some(port) = given {
        let containers = ["containers", "initContainers"].map(|key| items(&target.pod()[key]));
        let mut declared =
            containers.into_iter().flatten().flat_map(|container| items(&container["ports"]));
        let in_use = port == target.port
            || Some(port) == taken
            || declared.any(|entry| PortRef::Number(port).means(entry));
        ensure!(!in_use, "port {port} is in use in the pod; choose another");
        return Ok(port);
    }
    // A container need not declare a port to listen on it, so any mention of a number rules it out.
    let is_mentioned = |port| {
        settings::mentions(target.template, port)
            || target
                .services
                .iter()
                .any(|service| settings::mentions(&service["spec"]["ports"], port))
    };
    (first..=u16::MAX)
        .find(|&port| port != target.port && Some(port) != taken && !is_mentioned(port))
        .context("no port is free")
}

/// A capability would not do: a process that is not root loses it at exec. Every Pod Security level
/// allows this setting.
fn allow_low_ports(template: &mut Value, port: u16) -> Result<()> {
    if let Some(sysctl) = named(&template["spec"]["securityContext"]["sysctls"], UNPRIVILEGED_PORTS)
    {
        let allowed = text(&sysctl["value"]).parse().is_ok_and(|first: u16| first <= port);
        ensure!(
            allowed,
            "the pod's {UNPRIVILEGED_PORTS} keeps the sidecar from port {port}; lower it"
        );
        return Ok(());
    }
    let sysctls = list_at(mapping_at(template, &["spec", "securityContext"])?, "sysctls")?;
    sysctls.push(json!({"name": UNPRIVILEGED_PORTS, "value": "0"}).into());
    Ok(())
}
