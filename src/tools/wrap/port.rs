//! Handing the webhook's port to the sidecar, so that old and new pods can serve side by side.
//!
//! A Service finds a port by its name or by its number, pod by pod. In order of preference:
//!
//! 1. The sidecar takes the number and the name, and a flag or variable moves the webhook.
//!    Nothing outside the pod changes, firewalls and a mesh's exemptions included.
//! 2. The sidecar takes the name, on a new number, if Services use the name.
//! 3. The same, and Services that use the number are pointed at the name.
//!
//! The last two need `--allow-new-port`, since a firewall that no manifest shows may block the number.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;

use super::object::{
    PortRef, container_at, items, list_at, mapping_at, named, template, text, uses_host_network,
};
use super::options::PortOptions;
use super::port_setting::PortSetting;
use super::problems::Problems;
use super::target::Target;
use super::{service, settings};
use crate::tools::files::Value;

pub const ADMIN_PORT_NAME: &str = "hooktrim-admin";
/// For the webhook's port, once the sidecar has its name.
const ORIGIN_PORT_NAME: &str = "hooktrim-origin";
const FIRST_SPARE_PORT: u16 = crate::proxy::config::DEFAULT_LISTEN.port();
const FIRST_ADMIN_PORT: u16 = crate::proxy::config::DEFAULT_ADMIN_LISTEN.port();
const UNPRIVILEGED_PORTS: &str = "net.ipv4.ip_unprivileged_port_start";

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

impl PortPlan {
    /// `taken` holds the ports that other sidecars on the same network have got.
    pub fn new(
        objects: &[Value],
        target: &Target,
        options: &PortOptions,
        taken: &mut Vec<u16>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let original = target.port;
        let entry = entries(target).next().map(|(index, entry)| (index, entry.clone()));
        let name = entry.as_ref().and_then(|(_, entry)| name_of(entry));
        let setting = problems.check(choose(objects, target, name, options));
        problems.check(name.map_or(Ok(()), |name| check_name_is_unique(target, name)));

        let reserved = [taken.as_slice(), options.spare.as_slice()].concat();
        let admin =
            problems.check(free_port(objects, target, options.admin, FIRST_ADMIN_PORT, &reserved));
        taken.extend(admin);
        let spare =
            problems.check(free_port(objects, target, options.spare, FIRST_SPARE_PORT, taken));
        taken.extend(spare);

        let (setting, admin, spare) = (setting?, admin?, spare?);
        let (listen, upstream) =
            if setting.is_some() { (original, spare) } else { (spare, original) };
        Some(Self { original, listen, upstream, admin, entry, setting })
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
            allow_low_ports(template)?;
        }
        Ok(())
    }

    pub fn name(&self) -> Option<&str> {
        name_of(&self.entry.as_ref()?.1)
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
            Some(setting) => write!(
                formatter,
                "hooktrim takes port {listen} from the webhook, which {} moves to {upstream}",
                setting.name()
            ),
            None => write!(
                formatter,
                "hooktrim takes the port name {} on {listen}, calls the webhook on {upstream}",
                self.name().unwrap_or_default()
            ),
        }
    }
}

/// The setting that moves the webhook, or `None` if the sidecar takes the name alone.
fn choose(
    objects: &[Value],
    target: &Target,
    name: Option<&str>,
    options: &PortOptions,
) -> Result<Option<PortSetting>> {
    let by_number = PortSetting::find(target, options)
        .and_then(|setting| check_may_listen(target).map(|()| Some(setting)));
    let wants_number = options.take_number || options.flag.is_some() || options.env.is_some();
    if wants_number || (by_number.is_ok() && !options.take_name) {
        return by_number;
    }
    let by_name = match name {
        None => {
            Err(anyhow!("give the port a name in the container's `ports`, and roll that out first"))
        }
        // Only one name moves to the sidecar. Any other would have to reach it through the number.
        Some(_) if entries(target).count() > 1 => Err(anyhow!("leave the port only one name")),
        Some(name) => service::check_can_use_name(objects, target, name),
    };
    match (by_name, by_number) {
        (Ok(()), _) => Ok(None),
        (Err(remedy), Err(problem)) if !options.take_name => {
            bail!("{problem}; or {remedy}, and pass --allow-new-port")
        }
        (Err(remedy), _) => bail!("for --take-name, {remedy}"),
    }
}

/// The container's entries in `ports` for the webhook's port, with their indices.
fn entries<'a>(target: &Target<'a>) -> impl Iterator<Item = (usize, &'a Value)> {
    let all = items(&target.container["ports"]).iter().enumerate();
    all.filter(|(_, entry)| PortRef::Number(target.port).means(entry))
}

fn name_of(entry: &Value) -> Option<&str> {
    entry["name"].as_str().filter(|name| !name.is_empty())
}

/// The sidecar is not root, which limits it to high ports unless a sysctl says otherwise.
fn check_may_listen(target: &Target) -> Result<()> {
    let (port, pod) = (target.port, target.pod());
    ensure!(
        port >= 1024 || !uses_host_network(target.template),
        "only root may listen on port {port} of the host's network; \
         move the webhook to a port above 1023 first"
    );
    let sysctl = named(&pod["securityContext"]["sysctls"], UNPRIVILEGED_PORTS);
    ensure!(
        sysctl.is_none_or(|it| text(&it["value"]).parse().is_ok_and(|first: u16| first <= port)),
        "the pod's {UNPRIVILEGED_PORTS} keeps the sidecar from port {port}; lower it"
    );
    Ok(())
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

fn free_port(
    objects: &[Value],
    target: &Target,
    given: Option<u16>,
    first: u16,
    taken: &[u16],
) -> Result<u16> {
    let mut pods = vec![target.template];
    if uses_host_network(target.template) {
        pods.extend(objects.iter().map(template).filter(|other| uses_host_network(other)));
    }
    let is_taken = |port| port == target.port || taken.contains(&port);
    if let Some(port) = given {
        let lists = pods
            .iter()
            .flat_map(|pod| ["containers", "initContainers"].map(|key| &pod["spec"][key]));
        let mut declared = lists.flat_map(items).flat_map(|container| items(&container["ports"]));
        let in_use = is_taken(port) || declared.any(|entry| PortRef::Number(port).means(entry));
        ensure!(!in_use, "port {port} is in use on the pod's network; choose another");
        return Ok(port);
    }
    // A container need not declare a port to listen on it, so any mention of a number rules it out.
    pods.extend(target.services.iter().map(|&index| &objects[index]["spec"]["ports"]));
    let is_mentioned = |port| pods.iter().any(|place| settings::mentions(place, port));
    (first..=u16::MAX)
        .find(|&port| !is_taken(port) && !is_mentioned(port))
        .context("no port is free")
}

/// A capability would not do: a process that is not root loses it at exec. Every Pod Security level
/// allows this setting.
fn allow_low_ports(template: &mut Value) -> Result<()> {
    if named(&template["spec"]["securityContext"]["sysctls"], UNPRIVILEGED_PORTS).is_none() {
        let sysctls = list_at(mapping_at(template, &["spec", "securityContext"])?, "sysctls")?;
        sysctls.push(json!({"name": UNPRIVILEGED_PORTS, "value": "0"}).into());
    }
    Ok(())
}
