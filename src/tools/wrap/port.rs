//! Handing the webhook's port to the sidecar, so that old and new pods can serve side by side.
//!
//! A Service finds a port by its name or by its number, pod by pod. In order of preference:
//!
//! 1. The sidecar takes the number and the name, and a flag or variable moves the webhook.
//!    Nothing outside the pod changes, firewalls and a mesh's exemptions included.
//! 2. The sidecar takes the name, on a new number, if Services use the name.
//! 3. The same, and Services that use the number are pointed at the name.
//!
//! In the third, old pods have the name on the webhook and new ones on the sidecar, so a Service reaches
//! both. The way back has no gap either: the webhook never left its number, in any pod.
//!
//! The last two need `--allow-new-port`, since a firewall that no manifest shows may block the number.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::object::{
    PortRef, describe, is_workload, list_at, mapping_at, named, template, uses_host_network,
};
use super::outcome::Problems;
use super::port_setting::PortSetting;
use super::route::{number_of, selects};
use super::target::Target;
use super::{settings, undo};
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
    pub fn new(target: &Target, taken: &mut Vec<u16>, problems: &mut Problems) -> Option<Self> {
        let (original, given) = (target.port, &target.options.overrides);
        let entry = target.entries().next().map(|(index, entry)| (index, entry.clone()));
        let name = entry.as_ref().and_then(|(_, entry)| name_of(entry));
        let setting = problems.check(choose(target, name));
        problems.check(name.map_or(Ok(()), |name| check_name_is_unique(target, name)));

        let reserved = [taken.as_slice(), given.spare_port.as_slice()].concat();
        let admin =
            problems.check(free_port(target, given.admin_port, FIRST_ADMIN_PORT, &reserved));
        taken.extend(admin);
        let spare = problems.check(free_port(target, given.spare_port, FIRST_SPARE_PORT, taken));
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
    pub fn apply(&self, container: &mut Value) -> Result<()> {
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
        Ok(())
    }

    /// A capability would not do: a process that is not root loses it at exec. Every Pod Security level
    /// allows this setting.
    pub fn allow_low_port(&self, template: &mut Value) -> Result<()> {
        let sysctls = &template["spec"]["securityContext"]["sysctls"];
        if self.listen < 1024 && named(sysctls, UNPRIVILEGED_PORTS).is_none() {
            let sysctls = list_at(mapping_at(template, &["spec", "securityContext"])?, "sysctls")?;
            sysctls.push(json!({"name": UNPRIVILEGED_PORTS, "value": "0"}).into());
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
fn choose(target: &Target, name: Option<&str>) -> Result<Option<PortSetting>> {
    let options = &target.options.overrides;
    let by_number = PortSetting::find(target)
        .and_then(|setting| check_may_listen(target).map(|()| Some(setting)));
    let wants_number =
        options.take_number || options.port_flag.is_some() || options.port_env.is_some();
    if wants_number || (by_number.is_ok() && !options.take_name) {
        return by_number;
    }
    match (check_can_use_name(target, name), by_number) {
        (Ok(()), _) => Ok(None),
        (Err(remedy), Err(problem)) if !options.take_name => {
            bail!("{problem}; or {remedy}, and pass --allow-new-port")
        }
        (Err(remedy), _) => bail!("for --take-name, {remedy}"),
    }
}

/// Checks that the Services can go by the port's name: all the pods of each have that name.
fn check_can_use_name(target: &Target, name: Option<&str>) -> Result<()> {
    let name =
        name.context("give the port a name in the container's `ports`, and roll that out first")?;
    // Only one name moves to the sidecar. Any other would have to reach it through the number.
    ensure!(target.entries().count() == 1, "leave the port only one name");
    let name = PortRef::Name(name.to_owned());
    for port in target.service_ports().iter().filter(|port| port.by_number) {
        let service = &target.objects[port.service];
        for workload in
            target.objects.iter().filter(|other| is_workload(other) && selects(service, other))
        {
            let mut pod = template(workload).clone();
            undo::apply(&mut pod)?;
            let mut containers = pod["spec"]["containers"].items().iter();
            ensure!(
                containers.find_map(|container| number_of(container, &name)) == Some(target.port),
                "name the port {name} in {} too, which {} also selects",
                describe(workload),
                describe(service)
            );
        }
    }
    Ok(())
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
        sysctl.is_none_or(|it| it["value"].text().parse().is_ok_and(|first: u16| first <= port)),
        "the pod's {UNPRIVILEGED_PORTS} keeps the sidecar from port {port}; lower it"
    );
    Ok(())
}

/// A Service goes to the first container that has a port of its name, and the sidecar comes last.
fn check_name_is_unique(target: &Target, name: &str) -> Result<()> {
    let containers = target.pod()["containers"].items().iter().enumerate();
    let mut others = containers.filter(|(index, _)| *index != target.container_index);
    if let Some((_, other)) = others.find(|(_, other)| named(&other["ports"], name).is_some()) {
        bail!(
            "container {} also has a port named {name}, and would get the sidecar's calls; \
             rename that port",
            other["name"].text()
        );
    }
    Ok(())
}

fn free_port(target: &Target, given: Option<u16>, first: u16, taken: &[u16]) -> Result<u16> {
    let mut pods = vec![target.template];
    if uses_host_network(target.template) {
        pods.extend(target.objects.iter().map(template).filter(|other| uses_host_network(other)));
    }
    let is_taken = |port| port == target.port || taken.contains(&port);
    if let Some(port) = given {
        let lists = pods
            .iter()
            .flat_map(|pod| ["containers", "initContainers"].map(|key| &pod["spec"][key]));
        let mut declared =
            lists.flat_map(Value::items).flat_map(|container| container["ports"].items());
        let in_use = is_taken(port) || declared.any(|entry| PortRef::Number(port).means(entry));
        ensure!(!in_use, "port {port} is in use on the pod's network; choose another");
        return Ok(port);
    }
    // A container need not declare a port to listen on it, so any mention of a number rules it out.
    pods.extend(target.services.iter().map(|&index| &target.objects[index]["spec"]["ports"]));
    let is_mentioned = |port| pods.iter().any(|place| settings::mentions(place, port));
    (first..=u16::MAX)
        .find(|&port| !is_taken(port) && !is_mentioned(port))
        .context("no port is free")
}
