//! From webhook configuration to Service to workload.

use anyhow::{Context, Result, bail};

use super::images;
use super::object::{
    PortRef, describe, fields, has_labels, is, is_tcp, is_workload, items, may_be_in, name,
    namespace, port_number, template, text,
};
use super::options::Options;
use super::problems::Problems;
use crate::tools::files::Value;

/// The server's default for the port of a Service that it calls.
pub const DEFAULT_PORT: u16 = 443;

/// The indices of the workloads to wrap.
pub fn workloads(objects: &[Value], options: &Options, problems: &mut Problems) -> Vec<usize> {
    let all: Vec<_> = (0..objects.len()).filter(|&index| is_workload(&objects[index])).collect();
    if let Some(wanted) = &options.workload {
        return Vec::from_iter(problems.check(named_workload(objects, &all, wanted)));
    }

    let mut found = all.clone();
    found.retain(|&index| registers_itself(objects, &objects[index]));
    for hook in hooks(objects) {
        let Some(service) = problems.check(hook.service(objects)) else { continue };
        let before = found.len();
        found.extend(all.iter().filter(|&&index| selects(service, &objects[index])));
        if found.len() == before {
            problems.add(format_args!(
                "{} selects no Deployment, StatefulSet or DaemonSet in the input; \
                 add it, or pass --workload",
                describe(service)
            ));
        }
    }
    found.sort_unstable();
    found.dedup();
    if found.is_empty() && problems.0.is_empty() {
        problems.add(format_args!(
            "the input has no webhook configuration that calls a Service; \
             add it, or pass --workload (the input has {})",
            describe_all(objects, &all)
        ));
    }
    let Options { container, ports, certificate, .. } = options;
    let singular = [container, &ports.webhook, &certificate.secret, &certificate.volume];
    if found.len() > 1 && singular.iter().any(|flag| flag.is_some()) {
        problems.add(format_args!(
            "webhooks run in {}; say with --workload which one the other flags are for",
            describe_all(objects, &found)
        ));
        found.clear();
    }
    found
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
                "a webhook calls Service {}/{}, which is not in the input; add it, or pass --workload",
                text(&reference["namespace"]),
                text(&reference["name"]),
            )
        })
    }
}

/// The webhooks that call a Service.
pub fn hooks(objects: &[Value]) -> impl Iterator<Item = Webhook<'_>> {
    const GROUP: &str = "admissionregistration.k8s.io";
    let hooks = objects.iter().flat_map(|object| {
        let validates = is(object, GROUP, "ValidatingWebhookConfiguration");
        let is_configuration = validates || is(object, GROUP, "MutatingWebhookConfiguration");
        let webhooks = if is_configuration { items(&object["webhooks"]) } else { &[] };
        webhooks.iter().map(move |webhook| Webhook { validates, entry: webhook })
    });
    hooks.filter(|hook| hook.reference().as_object().is_some())
}

pub fn refers_to(reference: &Value, service: &Value) -> bool {
    is(service, "", "Service")
        && name(service) == text(&reference["name"])
        && may_be_in(service, text(&reference["namespace"]))
}

/// Whether `service` is a Service that selects the pods of `workload`.
pub fn selects(service: &Value, workload: &Value) -> bool {
    let selector = &service["spec"]["selector"];
    is(service, "", "Service")
        && may_be_in(service, namespace(workload))
        && fields(selector).next().is_some()
        && has_labels(&template(workload)["metadata"]["labels"], selector)
}

pub fn target_port(service: &Value, port: u16) -> Option<PortRef> {
    let entries = items(&service["spec"]["ports"]).iter();
    entries.filter(|entry| port_number(&entry["port"]) == Some(port)).find_map(target_of)
}

pub fn target_of(service_port: &Value) -> Option<PortRef> {
    let target = PortRef::read(&service_port["targetPort"]);
    target.or_else(|| PortRef::read(&service_port["port"])).filter(|_| is_tcp(service_port))
}

pub fn number_of(container: &Value, reference: &PortRef) -> Option<u16> {
    let entry = items(&container["ports"]).iter().find(|entry| reference.means(entry))?;
    port_number(&entry["containerPort"])
}

pub fn list(names: impl Iterator<Item = String>) -> String {
    let names: Vec<_> = names.collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

fn named_workload(objects: &[Value], all: &[usize], wanted: &str) -> Result<usize> {
    let found: Vec<_> = all.iter().copied().filter(|&it| has_name(&objects[it], wanted)).collect();
    match found[..] {
        [only] => Ok(only),
        [] => bail!(
            "no Deployment, StatefulSet or DaemonSet is called {wanted}; the input has {}",
            describe_all(objects, all)
        ),
        _ => bail!(
            "--workload {wanted} could mean {}; write KIND/NAME or NAMESPACE/NAME",
            describe_all(objects, &found)
        ),
    }
}

/// Whether a workload is known to make its configuration at run time, and has a Service for it to call.
fn registers_itself(objects: &[Value], workload: &Value) -> bool {
    let containers = items(&template(workload)["spec"]["containers"]);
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
    name(workload) == wanted
        && (qualifier.is_empty()
            || qualifier == namespace(workload)
            || kind.eq_ignore_ascii_case(text(&workload["kind"])))
}
