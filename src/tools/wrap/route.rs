//! From webhook configuration to Service to workload.

use anyhow::{Result, bail};

use super::images;
use super::object::{
    PortRef, describe, has_labels, indices, is, is_tcp, is_workload, may_be_in, port_number,
    template,
};
use super::options::{Options, Overrides};
use super::outcome::Problems;
use super::settings::has_word;
use crate::tools::files::Value;

/// The server's default for the port of a Service that it calls.
pub const DEFAULT_PORT: u16 = 443;

/// The indices of the workloads to wrap. Beside a problem they may be guesses, whose own problems
/// the same refusal can then list.
pub fn workloads(objects: &[Value], options: &Options, problems: &mut Problems) -> Vec<usize> {
    let all = indices(objects, is_workload);
    if let Some(wanted) = &options.overrides.workload {
        return Vec::from_iter(problems.check(named_workload(objects, wanted)));
    }

    let mut found = all.clone();
    found.retain(|&index| registers_itself(objects, &objects[index]));
    let mut services = Vec::new();
    for Webhook { service: called, .. } in hooks(objects) {
        match objects.iter().find(|object| called.refers_to(object)) {
            Some(service) => services.push(service),
            None => problems.add(format_args!(
                "a webhook calls Service {}/{}, which is not in the input; add it",
                called.namespace, called.name
            )),
        }
    }
    let is_guess = found.is_empty() && hooks(objects).next().is_none();
    if is_guess {
        services.extend(objects.iter().filter(|object| likely_port(object).is_some()));
    }
    for service in &services {
        let before = found.len();
        found.extend(all.iter().filter(|&&index| selects(service, &objects[index])));
        if found.len() == before {
            problems.add(selects_nothing(service));
        }
    }
    // By name, since the order of the input must not show in the ports that sidecars get.
    found.sort_by_key(|&index| (describe(&objects[index]), index));
    found.dedup();
    if is_guess && (services.is_empty() || !found.is_empty()) {
        let likely = if found.is_empty() { &all } else { &found };
        problems.add(format_args!(
            "the input has no webhook configuration that calls a Service; add it, or if the webhook \
             registers itself, pass --workload NAME (it may be {})",
            describe_all(objects, likely)
        ));
    }
    let Overrides { container, port, secret, cert_volume, .. } = &options.overrides;
    let has_singular =
        port.is_some() || [container, secret, cert_volume].iter().any(|flag| flag.is_some());
    if found.len() > 1 && (has_singular || options.serve.upstream.is_some()) {
        problems.add(format_args!(
            "webhooks run in {}; say with --workload which one the other flags are for",
            describe_all(objects, &found)
        ));
        found.clear();
    }
    found
}

/// The port of a Service that the API server calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceRef {
    pub namespace: String,
    pub name: String,
    pub port: u16,
}

impl ServiceRef {
    /// From a webhook's `clientConfig`: its `service`, or a `url` such as `https://NAME.NAMESPACE.svc`.
    pub fn called_by(client_config: &Value) -> Option<Self> {
        if let Some(service) = Self::read(&client_config["service"]) {
            return Some(service);
        }
        let url: http::Uri = client_config["url"].text().parse().ok()?;
        let labels: Vec<_> = url.host()?.split('.').collect();
        let [name, namespace, "svc", ..] = labels[..] else { return None };
        let port = url.port_u16().unwrap_or(DEFAULT_PORT);
        Some(Self { namespace: namespace.to_owned(), name: name.to_owned(), port })
    }

    pub(super) fn read(service: &Value) -> Option<Self> {
        Some(Self {
            namespace: service["namespace"].text().to_owned(),
            name: service["name"].as_str()?.to_owned(),
            port: port_number(&service["port"]).unwrap_or(DEFAULT_PORT),
        })
    }

    pub(super) fn refers_to(&self, service: &Value) -> bool {
        is(service, "", "Service")
            && service.name() == self.name
            && may_be_in(service, &self.namespace)
    }
}

/// One entry of a configuration's `webhooks`.
pub struct Webhook<'a> {
    pub entry: &'a Value,
    pub service: ServiceRef,
}

/// The webhooks that call a Service.
pub fn hooks(objects: &[Value]) -> impl Iterator<Item = Webhook<'_>> {
    const KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
    let is_configuration =
        |object: &&Value| KINDS.iter().any(|kind| is(object, "admissionregistration.k8s.io", kind));
    let entries =
        objects.iter().filter(is_configuration).flat_map(|found| found["webhooks"].items());
    entries.filter_map(|entry| {
        Some(Webhook { entry, service: ServiceRef::called_by(&entry["clientConfig"])? })
    })
}

/// Where a Service leads that looks like a webhook's. It serves only to word a refusal.
pub fn likely_port(service: &Value) -> Option<PortRef> {
    if !is(service, "", "Service") {
        return None;
    }
    match service["spec"]["ports"].items() {
        [only] if has_word(service.name(), &["webhook", "admission"]) => target_of(only),
        _ => target_port(service, DEFAULT_PORT),
    }
}

pub fn selects_nothing(service: &Value) -> String {
    format!(
        "{} selects no Deployment, StatefulSet or DaemonSet in the input, by its selector {}; \
         add the workload, or write those labels into its pod template",
        describe(service),
        service["spec"]["selector"].to_json()
    )
}

/// Whether `service` is a Service that selects the pods of `workload`.
pub fn selects(service: &Value, workload: &Value) -> bool {
    let selector = &service["spec"]["selector"];
    is(service, "", "Service")
        && may_be_in(service, workload.namespace())
        && selector.fields().next().is_some()
        && has_labels(&template(workload)["metadata"]["labels"], selector)
}

pub fn target_port(service: &Value, port: u16) -> Option<PortRef> {
    let entries = service["spec"]["ports"].items().iter();
    entries.filter(|entry| port_number(&entry["port"]) == Some(port)).find_map(target_of)
}

pub fn target_of(service_port: &Value) -> Option<PortRef> {
    let target = PortRef::read(&service_port["targetPort"]);
    target.or_else(|| PortRef::read(&service_port["port"])).filter(|_| is_tcp(service_port))
}

pub fn number_of(container: &Value, reference: &PortRef) -> Option<u16> {
    let entry = container["ports"].items().iter().find(|entry| reference.means(entry))?;
    port_number(&entry["containerPort"])
}

pub fn list(names: impl Iterator<Item = String>) -> String {
    let names: Vec<_> = names.collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

fn named_workload(objects: &[Value], wanted: &str) -> Result<usize> {
    let found = indices(objects, |object| is_workload(object) && has_name(object, wanted));
    match found[..] {
        [only] => Ok(only),
        [] => bail!(
            "no Deployment, StatefulSet or DaemonSet is called {wanted}; the input has {}",
            describe_all(objects, &indices(objects, is_workload))
        ),
        _ => bail!(
            "--workload {wanted} could mean {}; write KIND/NAME or NAMESPACE/NAME",
            describe_all(objects, &found)
        ),
    }
}

/// Whether a workload is known to make its configuration at run time, and has a Service for it to call.
fn registers_itself(objects: &[Value], workload: &Value) -> bool {
    let containers = template(workload)["spec"]["containers"].items();
    containers.iter().any(|container| images::facts(container).registers.is_some())
        && (objects.iter()).any(|service| {
            selects(service, workload) && target_port(service, DEFAULT_PORT).is_some()
        })
}

fn describe_all(objects: &[Value], indices: &[usize]) -> String {
    list(indices.iter().map(|&index| describe(&objects[index])))
}

fn has_name(workload: &Value, wanted: &str) -> bool {
    let (qualifier, wanted) = wanted.split_once('/').unwrap_or(("", wanted));
    let kind = qualifier.trim_end_matches(".apps");
    workload.name() == wanted
        && (qualifier.is_empty()
            || qualifier == workload.namespace()
            || kind.eq_ignore_ascii_case(workload["kind"].text()))
}
