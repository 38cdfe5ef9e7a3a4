//! What stands between the API server and the pod, and knows the webhook's port by its number.

use anyhow::{Context, Result};
use serde_json::json;

use super::object::{
    describe, has_labels, indices, is, is_tcp, is_workload, mapping_at, may_be_in, port_number,
    template, uses_host_network,
};
use super::outcome::{Outcome, Problems};
use super::port::PortPlan;
use super::target::Target;
use super::{route, settings, undo};
use crate::tools::files::Value;

pub fn is_policy(object: &Value) -> bool {
    is(object, "networking.k8s.io", "NetworkPolicy")
}

/// The indices of the NetworkPolicies that limit what reaches the pods.
pub fn policies(objects: &[Value], workload: &Value) -> Vec<usize> {
    let applies = |policy: &Value| {
        let types = policy["spec"]["policyTypes"].items();
        is_policy(policy)
            && may_be_in(policy, workload.namespace())
            && (types.is_empty() || types.contains(&"Ingress".into()))
            && selects_labels(
                &policy["spec"]["podSelector"],
                &template(workload)["metadata"]["labels"],
            )
    };
    indices(objects, applies)
}

/// A NetworkPolicy that would stop `service` if it went back to the number now. A rule that goes by
/// the port's name admits only the sidecar's number, for as long as a pod has the sidecar.
pub fn blocking_policy<'a>(objects: &'a [Value], service: &Value) -> Option<&'a Value> {
    let names: Vec<_> =
        service["spec"]["ports"].items().iter().map(|it| &it["targetPort"]).collect();
    let goes_by_name = |policy: &&Value| {
        let mut ports =
            policy["spec"]["ingress"].items().iter().flat_map(|rule| rule["ports"].items());
        ports.any(|entry| entry["port"].as_str().is_some() && names.contains(&&entry["port"]))
    };
    let wrapped =
        objects.iter().filter(|it| undo::is_in(template(it)) && route::selects(service, it));
    let applying = wrapped.flat_map(|workload| policies(objects, workload));
    applying.map(|index| &objects[index]).find(goes_by_name)
}

/// Where the sidecar has a new number, makes Services lead there and NetworkPolicies allow it.
pub fn reroute(
    target: &Target,
    ports: &PortPlan,
    output: &mut [Value],
    outcome: &mut Outcome,
) -> Result<()> {
    let Some(name) = ports.name().filter(|_| !ports.takes_number()) else { return Ok(()) };
    for &index in &target.services {
        let mut service = output[index].clone();
        for port in
            target.service_ports().iter().filter(|port| port.service == index && port.by_number)
        {
            let entry = service.pointer_mut(&port.at).context("the port is gone")?;
            mapping_at(entry, &[])?.insert("targetPort".into(), name.into());
        }
        if undo::replace(&mut output[index], service)? {
            outcome.notes.push(format!(
                "pointed {} at the port name {name}, which old and new pods both have",
                describe(&output[index])
            ));
        }
    }
    for index in policies(target.objects, target.workload) {
        let mut policy = output[index].clone();
        let rules = policy.pointer_mut("/spec/ingress").and_then(Value::as_array_mut);
        for (position, rule) in rules.into_iter().flatten().enumerate() {
            if allows(rule, ports.original)
                && !allows(rule, ports.listen)
                && let Some(entries) = rule.get_mut("ports").and_then(Value::as_array_mut)
            {
                // The old port stays open, for the pods that have not rolled yet.
                entries.push(json!({"port": ports.listen, "protocol": "TCP"}).into());
                outcome.inputs.insert((index, format!("/spec/ingress/{position}")));
            }
        }
        if undo::replace(&mut output[index], policy)? {
            outcome.notes.push(format!(
                "opened port {} in {}",
                ports.listen,
                describe(&output[index])
            ));
        }
    }
    Ok(())
}

/// Refuses a new port number that the user has not allowed, or that a policy in the input would block.
pub fn check_new_port(target: &Target, ports: &PortPlan, problems: &mut Problems) {
    let &PortPlan { original, listen, .. } = ports;
    if !target.options.allow_new_port && !target.options.overrides.take_name {
        problems.add(format_args!(
            "the sidecar cannot take port {original}, so the API server would call port {listen} instead; \
             open {listen} in {} and pass --allow-new-port, or keep {original} by naming \
             what moves the webhook with --port-flag NAME or --port-env NAME",
            holders(target).join(", ")
        ));
    }
    for policy in target.neighbours() {
        if may_block(policy, target, listen) {
            problems.add(format_args!(
                "{} has port {original}, and wrap cannot tell whether to change it; add port {listen} to it",
                describe(policy)
            ));
        }
    }
}

/// Whether `policy` has the webhook's port and not the new one, and is none that [`reroute`] changes.
fn may_block(policy: &Value, target: &Target, new_port: u16) -> bool {
    let spec = &policy["spec"];
    if !is_policy(policy) {
        // A network plugin's own kind, such as CiliumNetworkPolicy.
        return policy["kind"].text().ends_with("NetworkPolicy")
            && settings::mentions(spec, target.port)
            && !settings::mentions(spec, new_port);
    }
    // One that selects no workload here may select these pods by a label that they get later.
    let (selector, labels) = (&spec["podSelector"], &target.template["metadata"]["labels"]);
    let is_selected =
        |other: &Value| selects_labels(selector, &template(other)["metadata"]["labels"]);
    let may_match = |(key, value): (&String, _)| labels.get(key).is_none_or(|own| own == value);
    let lacks_new_port = |rule| allows(rule, target.port) && !allows(rule, new_port);
    !target.objects.iter().filter(|other| is_workload(other)).any(is_selected)
        && selector["matchLabels"].fields().all(may_match)
        && spec["ingress"].items().iter().any(lacks_new_port)
}

pub fn warnings(target: &Target, ports: &PortPlan) -> Vec<String> {
    let &PortPlan { original, listen, upstream, admin, .. } = ports;
    let policies = policies(target.objects, target.workload);
    let mut warnings = Vec::new();

    if uses_host_network(target.template) {
        let spare = if ports.takes_number() { upstream } else { listen };
        warnings.push(format!(
            "the pods use the host's network, so ports {spare} and {admin} must be free on each node; \
             --spare-port and --admin-port choose others"
        ));
    }
    let mut rules =
        policies.iter().flat_map(|&index| target.objects[index]["spec"]["ingress"].items());
    if !policies.is_empty() && !rules.any(|rule| allows(rule, admin)) {
        warnings.push(format!("no NetworkPolicy in the input lets Prometheus reach port {admin}"));
    }
    if !ports.takes_number() {
        warnings.push(format!(
            "the API server will call port {listen} instead of {original}: allow it in {}",
            holders(target).join(", ")
        ));
    }
    warnings
}

/// What else may know the webhook's port by its number.
fn holders(target: &Target) -> Vec<String> {
    let original = target.port;
    // Any custom resource may be a mesh's or a network plugin's, such as Istio's PeerAuthentication.
    let is_custom = |object: &&Value| {
        let group = object.group();
        group.contains('.') && (!group.ends_with(".k8s.io") || group.starts_with("policy."))
    };
    let mut holders: Vec<_> = (target.objects.iter())
        .filter(is_custom)
        .filter(|object| settings::mentions(&object["spec"], original))
        .map(describe)
        .collect();
    // The API server's calls may leave through a pod, such as a konnectivity agent.
    let limits_egress = |object: &&Value| {
        is_policy(object) && settings::mentions(&object["spec"]["egress"], original)
    };
    holders.extend(target.objects.iter().filter(limits_egress).map(describe));
    // A service mesh lists ports in the pod's annotations, or in its own containers' variables.
    let annotations = target.template["metadata"]["annotations"].fields();
    let annotations = annotations.filter(|(_, value)| settings::mentions(value, original));
    holders.extend(annotations.map(|(key, _)| format!("annotation {key}")));
    let others =
        ["containers", "initContainers"].into_iter().flat_map(|key| target.pod()[key].items());
    let others =
        others.filter(|other| *other != target.container && settings::mentions(other, original));
    holders.extend(others.map(|other| format!("container {}", other["name"].text())));
    holders.push("any firewall or NetworkPolicy outside the input".into());
    holders
}

/// Whether an ingress rule covers a port by number. One that goes by name follows the name.
fn allows(rule: &Value, port: u16) -> bool {
    let covers = |entry: &Value| match port_number(&entry["port"]) {
        Some(first) => (first..=port_number(&entry["endPort"]).unwrap_or(first)).contains(&port),
        None => entry["port"] == Value::Null,
    };
    let ports = rule["ports"].items();
    ports.is_empty() || ports.iter().any(|entry| is_tcp(entry) && covers(entry))
}

/// Whether a label selector matches.
pub fn selects_labels(selector: &Value, labels: &Value) -> bool {
    has_labels(labels, &selector["matchLabels"])
        && selector["matchExpressions"].items().iter().all(|expression| {
            let label = labels.get(expression["key"].text());
            let is_listed = label.is_some_and(|label| expression["values"].items().contains(label));
            match expression["operator"].text() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => label.is_some(),
                _ => label.is_none(),
            }
        })
}
