//! From webhook configuration to Service to workload, container and port.

use anyhow::{Context, Result, bail, ensure};

use super::object::{
    PortRef, describe, fields, has_labels, is, is_tcp, is_workload, items, may_be_in, name,
    namespace, port_number, template, text,
};
use super::options::Options;
use super::settings;
use crate::tools::files::Value;

/// The server's default for a webhook's `timeoutSeconds`.
const DEFAULT_TIMEOUT: u64 = 10;
/// The server's default for the port of a Service that it calls.
const DEFAULT_PORT: u16 = 443;

/// The indices of the workloads to wrap.
pub fn workloads(objects: &[Value], options: &Options) -> Result<Vec<usize>> {
    let all = || (0..objects.len()).filter(|&index| is_workload(&objects[index]));
    let list = |indices: &[usize]| list(indices.iter().map(|&index| describe(&objects[index])));

    if let Some(wanted) = &options.workload {
        let found: Vec<_> = all().filter(|&index| has_name(&objects[index], wanted)).collect();
        return match found.len() {
            1 => Ok(found),
            0 => bail!(
                "no Deployment, StatefulSet or DaemonSet is called {wanted}; the input has {}",
                list(&all().collect::<Vec<_>>())
            ),
            _ => bail!(
                "--workload {wanted} could mean {}; write KIND/NAME or NAMESPACE/NAME",
                list(&found)
            ),
        };
    }

    let mut found = Vec::new();
    for hook in hooks(objects) {
        let service = hook.service(objects)?;
        let behind: Vec<_> = all().filter(|&index| selects(service, &objects[index])).collect();
        ensure!(
            !behind.is_empty(),
            "{} selects no Deployment, StatefulSet or DaemonSet in the input; \
             add it, or pass --workload",
            describe(service)
        );
        found.extend(behind);
    }
    found.sort_unstable();
    found.dedup();
    ensure!(
        !found.is_empty(),
        "the input has no webhook configuration that calls a Service; \
         add it, or pass --workload (the input has {})",
        list(&all().collect::<Vec<_>>())
    );
    let Options { container, ports, certificate, .. } = options;
    let singular = [container, &ports.webhook, &certificate.secret, &certificate.volume];
    ensure!(
        found.len() == 1 || singular.iter().all(|flag| flag.is_none()),
        "webhooks run in {}; say with --workload which one the other flags are for",
        list(&found)
    );
    Ok(found)
}

/// The webhook of one workload, as it was before any wrapping.
pub struct Target<'a> {
    pub namespace: &'a str,
    pub template: &'a Value,
    pub container_index: usize,
    pub container: &'a Value,
    pub port: u16,
    /// Whether a Service finds the port by its number, so that moving the name would not be enough.
    pub by_number: bool,
    /// Every Service that selects the pods, for whichever port.
    pub services: Vec<&'a Value>,
    /// The webhooks that are known to call this port.
    pub hooks: Vec<Webhook<'a>>,
}

impl<'a> Target<'a> {
    pub fn find(
        objects: &'a [Value],
        workload: &'a Value,
        template: &'a Value,
        options: &Options,
    ) -> Result<Self> {
        let services: Vec<_> = objects.iter().filter(|object| selects(object, workload)).collect();
        let reached = |reference: &Value| {
            let service = services.iter().find(|service| refers_to(reference, service))?;
            target_port(service, port_number(&reference["port"]).unwrap_or(DEFAULT_PORT))
        };
        let routes: Vec<_> =
            hooks(objects).filter_map(|hook| Some((reached(hook.reference())?, hook))).collect();

        let references: Vec<_> = match &options.ports.webhook {
            Some(port) => vec![PortRef::parse(port)],
            None if !routes.is_empty() => routes.iter().map(|(port, _)| port.clone()).collect(),
            None => {
                services.iter().filter_map(|service| target_port(service, DEFAULT_PORT)).collect()
            }
        };
        let reference = references.first().context(
            "no Service in the input shows which port is the webhook's: none has the number that \
             the configuration calls as its `port`; pass --port NAME_OR_NUMBER",
        )?;
        check_is_target(&services, template, reference)?;
        let (container_index, port) = listener(template, reference, options.container.as_deref())?;
        let container = &items(&template["spec"]["containers"])[container_index];
        let is_ours = |reference: &PortRef| match reference {
            PortRef::Number(number) => *number == port,
            PortRef::Name(_) => number_of(container, reference) == Some(port),
        };
        if let Some(other) = references.iter().find(|other| !is_ours(other)) {
            bail!("webhooks are called on ports {reference} and {other}; choose one with --port");
        }

        if !options.no_client_auth {
            let serves_api = |object: &&Value| {
                is(object, "apiregistration.k8s.io", "APIService")
                    && reached(&object["spec"]["service"]).is_some_and(|port| is_ours(&port))
            };
            let sign = objects.iter().find(serves_api).map(describe);
            if let Some(sign) = sign.or_else(|| settings::client_ca_flag(container)) {
                bail!(
                    "port {port} checks the API server's client certificate ({sign}), \
                     which no proxy can pass on; if it does not, pass --no-client-auth"
                );
            }
        }

        let target_ports = services.iter().flat_map(|service| items(&service["spec"]["ports"]));
        let ours: Vec<_> = target_ports.filter_map(target_of).filter(is_ours).collect();
        let is_number = |reference: &PortRef| matches!(reference, PortRef::Number(_));
        Ok(Self {
            namespace: namespace(workload),
            template,
            container_index,
            container,
            port,
            by_number: if ours.is_empty() {
                is_number(reference)
            } else {
                ours.iter().any(is_number)
            },
            hooks: routes
                .into_iter()
                .filter(|(port, _)| is_ours(port))
                .map(|(_, hook)| hook)
                .collect(),
            services,
        })
    }

    pub fn pod(&self) -> &'a Value {
        &self.template["spec"]
    }

    /// The longest that the API server waits for this webhook.
    pub fn timeout_seconds(&self) -> u64 {
        let timeout =
            |hook: &Webhook| hook.entry["timeoutSeconds"].as_u64().unwrap_or(DEFAULT_TIMEOUT);
        self.hooks.iter().map(timeout).max().unwrap_or(DEFAULT_TIMEOUT)
    }
}

/// One entry of a configuration's `webhooks`.
pub struct Webhook<'a> {
    pub validates: bool,
    pub entry: &'a Value,
}

impl<'a> Webhook<'a> {
    pub fn reference(&self) -> &'a Value {
        &self.entry["clientConfig"]["service"]
    }

    fn service<'o>(&self, objects: &'o [Value]) -> Result<&'o Value> {
        let reference = self.reference();
        objects.iter().find(|object| refers_to(reference, object)).with_context(|| {
            format!(
                "webhook {} calls Service {}/{}, which is not in the input; add it, or pass --workload",
                text(&self.entry["name"]),
                text(&reference["namespace"]),
                text(&reference["name"]),
            )
        })
    }
}

/// The webhooks that call a Service.
fn hooks(objects: &[Value]) -> impl Iterator<Item = Webhook<'_>> {
    const GROUP: &str = "admissionregistration.k8s.io";
    let hooks = objects.iter().flat_map(|object| {
        let validates = is(object, GROUP, "ValidatingWebhookConfiguration");
        let is_configuration = validates || is(object, GROUP, "MutatingWebhookConfiguration");
        let webhooks = if is_configuration { items(&object["webhooks"]) } else { &[] };
        webhooks.iter().map(move |webhook| Webhook { validates, entry: webhook })
    });
    hooks.filter(|hook| hook.reference().as_object().is_some())
}

fn has_name(workload: &Value, wanted: &str) -> bool {
    let (qualifier, wanted) = wanted.split_once('/').unwrap_or(("", wanted));
    let kind = qualifier.trim_end_matches(".apps");
    name(workload) == wanted
        && (qualifier.is_empty()
            || qualifier == namespace(workload)
            || kind.eq_ignore_ascii_case(text(&workload["kind"])))
}

fn refers_to(reference: &Value, service: &Value) -> bool {
    is(service, "", "Service")
        && name(service) == text(&reference["name"])
        && may_be_in(service, text(&reference["namespace"]))
}

fn selects(service: &Value, workload: &Value) -> bool {
    let selector = &service["spec"]["selector"];
    is(service, "", "Service")
        && may_be_in(service, namespace(workload))
        && fields(selector).next().is_some()
        && has_labels(&template(workload)["metadata"]["labels"], selector)
}

fn target_port(service: &Value, port: u16) -> Option<PortRef> {
    let entries = items(&service["spec"]["ports"]).iter();
    entries.filter(|entry| port_number(&entry["port"]) == Some(port)).find_map(target_of)
}

fn target_of(service_port: &Value) -> Option<PortRef> {
    let target = PortRef::read(&service_port["targetPort"]);
    target.or_else(|| PortRef::read(&service_port["port"])).filter(|_| is_tcp(service_port))
}

fn number_of(container: &Value, reference: &PortRef) -> Option<u16> {
    let entry = items(&container["ports"]).iter().find(|entry| reference.means(entry))?;
    port_number(&entry["containerPort"])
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

fn list(names: impl Iterator<Item = String>) -> String {
    let names: Vec<_> = names.collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
