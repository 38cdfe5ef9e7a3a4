//! The webhook in a workload: its container, its port, and what calls it.

use anyhow::{Context, Result, bail, ensure};

use super::images::{self, Image};
use super::object::{PortRef, is, is_workload, items, may_be_in, namespace, template, text};
use super::options::Options;
use super::problems::Problems;
use super::route::{
    self, DEFAULT_PORT, ServiceRef, Webhook, hooks, list, number_of, selects, target_of,
    target_port,
};
use super::settings;
use crate::tools::files::Value;

/// The server's default for a webhook's `timeoutSeconds`.
const DEFAULT_TIMEOUT: u64 = 10;

/// One webhook server of a workload, as it was before any wrapping.
pub struct Target<'a> {
    pub workload: &'a Value,
    pub template: &'a Value,
    pub container_index: usize,
    pub container: &'a Value,
    pub image: &'static Image,
    pub port: u16,
    /// The indices of the Services that select the pods, for whichever port.
    pub services: Vec<usize>,
    /// The webhooks that are known to call this port.
    pub hooks: Vec<Webhook<'a>>,
}

impl<'a> Target<'a> {
    /// One for each container that webhooks call.
    pub fn find(
        objects: &'a [Value],
        workload: &'a Value,
        options: &Options,
        problems: &mut Problems,
    ) -> Result<Vec<Self>> {
        let template = template(workload);
        let indices: Vec<_> =
            (0..objects.len()).filter(|&it| selects(&objects[it], workload)).collect();
        let services: Vec<_> = indices.iter().map(|&index| &objects[index]).collect();
        let mut ports: Vec<_> = options.ports.webhook.iter().map(|it| PortRef::parse(it)).collect();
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
                listener(template, reference, options.container.as_deref())?;
            if let Some((first, known)) =
                found.iter().find(|(_, it)| it.container_index == container_index)
            {
                ensure!(
                    known.port == port,
                    "webhooks are called on ports {first} and {reference}; choose one with --port"
                );
                continue;
            }
            let container = &items(&template["spec"]["containers"])[container_index];
            let mut target = Self {
                workload,
                template,
                container_index,
                container,
                image: images::facts(container),
                port,
                services: indices.clone(),
                hooks: Vec::new(),
            };
            let mut entries = services.iter().flat_map(|service| items(&service["spec"]["ports"]));
            if !entries.any(|entry| target_of(entry).is_some_and(|port| target.has(&port))) {
                bail!(no_service(objects, workload));
            }
            target.hooks =
                hooks(objects).filter(|it| target.is_reached_by(objects, &it.service)).collect();
            found.push((reference, target));
        }

        let Options { ports, certificate, serve, .. } = options;
        let singular = [&ports.flag, &ports.env, &certificate.secret, &certificate.volume];
        let has_singular = singular.iter().any(|it| it.is_some())
            || ports.spare.or(ports.admin).is_some()
            || serve.upstream.is_some();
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

    pub fn namespace(&self) -> &'a str {
        namespace(self.workload)
    }

    /// Whether a `service` of a webhook or an APIService leads to this port.
    pub fn is_reached_by(&self, objects: &[Value], reference: &ServiceRef) -> bool {
        let services: Vec<_> = self.services.iter().map(|&index| &objects[index]).collect();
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

    /// JSON Pointers, from the pod template, to all that says which port the webhook has.
    pub fn inputs(&self) -> Vec<String> {
        let mut pointers = vec!["/name".to_owned()];
        for (index, entry) in items(&self.container["ports"]).iter().enumerate() {
            if PortRef::Number(self.port).means(entry) {
                pointers
                    .extend(["containerPort", "name"].map(|key| format!("/ports/{index}/{key}")));
            }
        }
        let all = settings::all(self.container).into_iter();
        pointers.extend(all.filter(|it| it.host_before(self.port).is_some()).map(|it| it.at));
        pointers.iter().map(|pointer| self.pointer(pointer)).collect()
    }

    /// The same for the Services, each with its index.
    pub fn service_inputs(&self, objects: &[Value]) -> Vec<(usize, String)> {
        let mut pointers = Vec::new();
        for &service in &self.services {
            for (index, entry) in items(&objects[service]["spec"]["ports"]).iter().enumerate() {
                if target_of(entry).is_some_and(|port| self.has(&port)) {
                    let keys = ["port", "targetPort"];
                    pointers
                        .extend(keys.map(|key| (service, format!("/spec/ports/{index}/{key}"))));
                }
            }
        }
        pointers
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
            && may_be_in(service, namespace(workload))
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
    let mut entries = services.iter().flat_map(|service| items(&service["spec"]["ports"]));
    let mut containers = items(&template["spec"]["containers"]).iter();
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
    let containers = items(&template["spec"]["containers"]);
    let names = || list(containers.iter().map(|container| text(&container["name"]).to_owned()));
    let candidates: Vec<_> = (containers.iter().enumerate())
        .filter(|(_, container)| wanted.is_none_or(|wanted| text(&container["name"]) == wanted))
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
        bail!("port {port} belongs to container {}; correct --container", text(&owner["name"]));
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
