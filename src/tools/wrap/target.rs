//! The webhook in a workload: its container, its port, and what calls it.

use anyhow::{Context, Result, bail, ensure};

use super::images::{self, Image};
use super::object::{PortRef, indices, is, is_workload, may_be_in, template};
use super::options::{Options, Overrides};
use super::outcome::Problems;
use super::route::{
    self, DEFAULT_PORT, ServiceRef, Webhook, hooks, list, number_of, selects, target_of,
    target_port,
};
use super::settings::{self, Setting};
use crate::tools::files::Value;

/// The server's default for a webhook's `timeoutSeconds`.
const DEFAULT_TIMEOUT: u64 = 10;

/// One webhook server of a workload, as it was before any wrapping.
pub struct Target<'a> {
    /// The whole input.
    pub objects: &'a [Value],
    pub options: &'a Options,
    pub workload: &'a Value,
    pub template: &'a Value,
    pub container_index: usize,
    pub container: &'a Value,
    pub settings: Vec<Setting<'a>>,
    pub image: &'static Image,
    pub port: u16,
    /// The indices of the Services that select the pods, for whichever port.
    pub services: Vec<usize>,
    /// The webhooks that are known to call this port.
    pub hooks: Vec<Webhook<'a>>,
}

pub struct ServicePort {
    /// The index of the Service, and a JSON Pointer into it.
    pub service: usize,
    pub at: String,
    pub by_number: bool,
}

impl<'a> Target<'a> {
    /// One for each container that webhooks call.
    pub fn find(
        objects: &'a [Value],
        workload: &'a Value,
        options: &'a Options,
        problems: &mut Problems,
    ) -> Result<Vec<Self>> {
        let template = template(workload);
        let indices = indices(objects, |object| selects(object, workload));
        let services: Vec<_> = indices.iter().map(|&index| &objects[index]).collect();
        let mut ports: Vec<_> = options.overrides.port.iter().cloned().collect();
        if ports.is_empty() {
            ports.extend(hooks(objects).filter_map(|hook| reached(&services, &hook.service)));
        }
        if ports.is_empty() {
            ports.extend(services.iter().filter_map(|service| target_port(service, DEFAULT_PORT)));
        }
        if ports.is_empty() {
            let likely = services.iter().find_map(|service| route::likely_port(service));
            let likely = likely.with_context(|| no_service(objects, workload))?;
            problems.add(format_args!(
                "no configuration in the input shows which port is the webhook's; \
                 pass --port NAME_OR_NUMBER (it may be {likely})"
            ));
            ports.push(likely);
        }

        let mut found: Vec<(&PortRef, Self)> = Vec::new();
        for reference in &ports {
            check_is_target(&services, template, reference)?;
            let (container_index, port) =
                listener(template, reference, options.overrides.container.as_deref())?;
            if let Some((first, known)) =
                found.iter().find(|(_, it)| it.container_index == container_index)
            {
                ensure!(
                    known.port == port,
                    "webhooks are called on ports {first} and {reference}; choose one with --port"
                );
                continue;
            }
            let container = &template["spec"]["containers"].items()[container_index];
            let mut target = Self {
                objects,
                options,
                workload,
                template,
                container_index,
                container,
                settings: settings::all(container),
                image: images::facts(container),
                port,
                services: indices.clone(),
                hooks: Vec::new(),
            };
            ensure!(!target.service_ports().is_empty(), no_service(objects, workload));
            target.hooks =
                hooks(objects).filter(|hook| target.is_reached_by(&hook.service)).collect();
            found.push((reference, target));
        }

        let Overrides { port_flag, port_env, secret, cert_volume, .. } = &options.overrides;
        let has_singular =
            [port_flag, port_env, secret, cert_volume].iter().any(|flag| flag.is_some())
                || options.overrides.spare_port.or(options.overrides.admin_port).is_some()
                || options.serve.upstream.is_some();
        ensure!(
            found.len() == 1 || !has_singular,
            "webhooks are called on ports {}; choose the one that the other flags are for with --port",
            list(found.iter().map(|(reference, _)| reference.to_string()))
        );
        // The order of the input must not show: any change to a pod template restarts the pods.
        found.sort_by_key(|(_, target)| target.container_index);
        Ok(found.into_iter().map(|(_, target)| target).collect())
    }

    pub fn pod(&self) -> &'a Value {
        &self.template["spec"]
    }

    /// The objects that may be in the workload's namespace.
    pub fn neighbours(&self) -> impl Iterator<Item = &'a Value> {
        self.objects.iter().filter(|object| may_be_in(object, self.workload.namespace()))
    }

    /// The container's entries in `ports` for this port, with their indices.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &'a Value)> {
        let all = self.container["ports"].items().iter().enumerate();
        all.filter(|(_, entry)| PortRef::Number(self.port).means(entry))
    }

    /// The entries of Services that lead to this port.
    pub fn service_ports(&self) -> Vec<ServicePort> {
        let mut found = Vec::new();
        for &service in &self.services {
            for (index, entry) in self.objects[service]["spec"]["ports"].items().iter().enumerate()
            {
                if let Some(port) = target_of(entry).filter(|port| self.has(port)) {
                    let by_number = matches!(port, PortRef::Number(_));
                    found.push(ServicePort {
                        service,
                        at: format!("/spec/ports/{index}"),
                        by_number,
                    });
                }
            }
        }
        found
    }

    /// Whether a `service` of a webhook or an APIService leads to this port.
    pub fn is_reached_by(&self, reference: &ServiceRef) -> bool {
        let services: Vec<_> = self.services.iter().map(|&index| &self.objects[index]).collect();
        reached(&services, reference).is_some_and(|port| self.has(&port))
    }

    /// The longest that the API server waits for this webhook.
    pub fn timeout_seconds(&self) -> u64 {
        let timeout =
            |hook: &Webhook| hook.entry["timeoutSeconds"].as_u64().unwrap_or(DEFAULT_TIMEOUT);
        let registered = self.image.registers.as_ref().map(|it| it.timeout_seconds);
        self.hooks.iter().map(timeout).max().or(registered).unwrap_or(DEFAULT_TIMEOUT)
    }

    /// A JSON Pointer from the container, as one from the pod template.
    pub fn pointer(&self, in_container: &str) -> String {
        format!("/spec/containers/{}{in_container}", self.container_index)
    }

    /// The webhook's container in a copy of the pod template.
    pub fn container_in<'t>(&self, template: &'t mut Value) -> Result<&'t mut Value> {
        template.pointer_mut(&self.pointer("")).context("the container is gone")
    }

    /// JSON Pointers, from the pod template, to all that says which port the webhook has.
    pub fn inputs(&self) -> Vec<String> {
        let mut pointers = vec!["/name".to_owned()];
        for (index, _) in self.entries() {
            pointers.extend(["containerPort", "name"].map(|key| format!("/ports/{index}/{key}")));
        }
        let with_port =
            self.settings.iter().filter(|setting| setting.host_before(self.port).is_some());
        pointers.extend(with_port.map(|setting| setting.at.clone()));
        pointers.iter().map(|pointer| self.pointer(pointer)).collect()
    }

    fn has(&self, port: &PortRef) -> bool {
        *port == PortRef::Number(self.port) || number_of(self.container, port) == Some(self.port)
    }
}

/// The pod's port that a reference to one of `services` leads to.
fn reached(services: &[&Value], reference: &ServiceRef) -> Option<PortRef> {
    target_port(services.iter().find(|service| reference.refers_to(service))?, reference.port)
}

/// Without the Service nothing shows what else goes by the port. Longhorn's selects a label that the
/// pod gives itself later, and so does a NetworkPolicy that would shut the sidecar out.
fn no_service(objects: &[Value], workload: &Value) -> String {
    let is_stray = |service: &&Value| {
        is(service, "", "Service")
            && may_be_in(service, workload.namespace())
            && !objects.iter().any(|other| is_workload(other) && selects(service, other))
    };
    let mut problem = "no Service in the input selects its pods and leads to the webhook's port; \
                       add that Service, or pass --port with the targetPort of one that is there"
        .to_owned();
    for service in objects.iter().filter(is_stray) {
        problem = format!("{problem}. {}", route::selects_nothing(service));
    }
    problem
}

/// A Service's own port is easily taken for the pod's, and a pod need not declare the one it has.
fn check_is_target(services: &[&Value], template: &Value, port: &PortRef) -> Result<()> {
    let &PortRef::Number(number) = port else { return Ok(()) };
    let mut entries = services.iter().flat_map(|service| service["spec"]["ports"].items());
    let mut containers = template["spec"]["containers"].items().iter();
    let is_the_pods = entries.any(|entry| target_of(entry).as_ref() == Some(port))
        || containers.any(|container| number_of(container, port).is_some());
    match services.iter().find_map(|service| target_port(service, number)) {
        Some(target) if !is_the_pods => {
            bail!("{port} is the Service's port, not the pod's; pass --port {target}")
        }
        _ => Ok(()),
    }
}

/// The index of the container that listens on a port, and the port's number.
fn listener(template: &Value, port: &PortRef, wanted: Option<&str>) -> Result<(usize, u16)> {
    let containers = template["spec"]["containers"].items();
    let names = || list(containers.iter().map(|container| container["name"].text().to_owned()));
    let candidates: Vec<_> = (containers.iter().enumerate())
        .filter(|(_, container)| wanted.is_none_or(|wanted| container["name"].text() == wanted))
        .collect();
    if let (Some(wanted), []) = (wanted, candidates.as_slice()) {
        bail!("it has no container called {wanted}, only {}", names());
    }
    let declared =
        |&(index, container): &(usize, &Value)| Some((index, number_of(container, port)?));
    if let Some(found) = candidates.iter().find_map(declared) {
        return Ok(found);
    }
    if let Some(owner) = containers.iter().find(|other| number_of(other, port).is_some()) {
        bail!("port {port} belongs to container {}; correct --container", owner["name"].text());
    }
    // Declaring a port is optional, unless it is to have a name.
    let &PortRef::Number(number) = port else {
        bail!("no container has a port named {port}; pass --port with the right name or number");
    };
    let mut likely = candidates
        .iter()
        .filter(|(_, container)| candidates.len() == 1 || settings::mentions(container, number));
    match (likely.next(), likely.next()) {
        (Some(&(index, _)), None) => Ok((index, number)),
        _ => bail!("no container declares port {number}; pass --container (it has {})", names()),
    }
}
