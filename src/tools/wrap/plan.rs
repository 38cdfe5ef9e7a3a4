//! All that is to change for one workload. It is worked out in full before any object is touched.

use anyhow::{Context, Result};

use super::certificate::Certificate;
use super::manifests::Outcome;
use super::object::{POD_TEMPLATE, describe, items, template};
use super::options::Options;
use super::port::PortPlan;
use super::problems::Problems;
use super::shutdown::Shutdown;
use super::sidecar::{self, Sidecar};
use super::target::Target;
use super::{checks, network, resources, service, undo};
use crate::tools::files::Value;

/// Wraps `input[workload]` into `output`, unless it finds problems, which it returns.
/// `taken` holds the ports that other sidecars on the same network have got.
pub fn wrap_workload(
    input: &[Value],
    output: &mut [Value],
    workload: usize,
    options: &Options,
    taken: &mut Vec<u16>,
    outcome: &mut Outcome,
) -> Problems {
    let mut problems = Problems::default();
    let original = template(&input[workload]);
    if sidecar::is_in(original) {
        problems.add(
            "it already has a container or volume of hooktrim's that wrap did not add; \
             remove that, or name another workload with --workload",
        );
    }
    problems.check(checks::runs_on_linux(original));
    problems.check(checks::rules_fit(original, options));

    let targets = Target::find(input, &input[workload], options, &mut problems);
    let targets = problems.check(targets).unwrap_or_default();
    let mut sidecars = Vec::new();
    for (target, number) in targets.iter().zip(1..) {
        sidecars.extend(plan(input, target, number, options, taken, &mut problems));
    }
    resources::check_fit(input, &targets, options, &mut problems);
    if problems.0.is_empty() {
        problems.check(apply(input, output, workload, &sidecars, outcome));
    }
    problems
}

fn plan<'a>(
    input: &[Value],
    target: &'a Target<'a>,
    number: usize,
    options: &'a Options,
    taken: &mut Vec<u16>,
    problems: &mut Problems,
) -> Option<Sidecar<'a>> {
    problems.check(checks::asks_no_client_certificate(input, target, options));
    problems.check(checks::may_reuse(target, options));
    let certificate = problems.check(Certificate::find(input, target, &options.certificate));
    let ports = PortPlan::new(input, target, &options.ports, taken, problems);
    if let Some(ports) = &ports {
        if !ports.takes_number() {
            network::check_new_port(input, target, ports, options.ports.allow_new, problems);
        }
        problems.check(checks::upstream_is_not_the_sidecar(ports, options));
    }
    let shutdown = problems.check(Shutdown::plan(target, options));
    Some(Sidecar {
        target,
        options,
        number,
        certificate: certificate?,
        ports: ports?,
        shutdown: shutdown?,
    })
}

fn apply(
    input: &[Value],
    output: &mut [Value],
    workload: usize,
    sidecars: &[Sidecar],
    outcome: &mut Outcome,
) -> Result<()> {
    let name = describe(&input[workload]);
    let original = template(&input[workload]);
    let mut wrapped = original.clone();
    for sidecar in sidecars {
        let Sidecar { target, ports, certificate, shutdown, options, .. } = sidecar;
        ports.apply(&mut wrapped, target.container_index)?;
        shutdown.apply(&mut wrapped, target.container_index)?;
        sidecar.add_to(&mut wrapped)?;
        outcome.done(format!(
            "wrapped {name}: {ports}, and looks for its certificate in {certificate}"
        ));

        let moved = &items(&wrapped["spec"]["containers"])[target.container_index];
        let mut warnings = sidecar.warnings();
        warnings.extend(certificate.warning(target, !options.serve.protects));
        warnings.extend(ports.warning(moved));
        warnings.extend(shutdown.warnings.iter().cloned());
        warnings.extend(network::warnings(input, target, ports));
        warnings.iter().for_each(|warning| outcome.warn(format!("{name}: {warning}")));

        let read = [target.inputs(), certificate.inputs(target)].concat();
        outcome.inputs.extend(read.iter().map(|at| (workload, format!("{POD_TEMPLATE}{at}"))));
        outcome.inputs.extend(target.service_inputs(input));
        change_network(input, output, sidecar, outcome)?;
    }
    undo::record(original, &mut wrapped)?;
    *output[workload].pointer_mut(POD_TEMPLATE).context("it has no pod template")? = wrapped;
    Ok(())
}

/// Where the sidecar has a new number, makes Services lead there and NetworkPolicies allow it.
fn change_network(
    input: &[Value],
    output: &mut [Value],
    sidecar: &Sidecar,
    outcome: &mut Outcome,
) -> Result<()> {
    let Sidecar { target, ports, .. } = sidecar;
    let Some(name) = ports.name().filter(|_| !ports.takes_number()) else { return Ok(()) };
    for index in service::by_number(input, target) {
        if service::use_name(&mut output[index], ports.original, name)? {
            outcome.done(format!(
                "pointed {} at the port name {name}, which old and new pods both have",
                describe(&input[index])
            ));
        }
    }
    for index in network::policies(input, target.workload) {
        let rules = network::admit(&mut output[index], ports)?;
        if !rules.is_empty() {
            outcome.done(format!("opened port {} in {}", ports.listen, describe(&input[index])));
        }
        outcome.inputs.extend(rules.iter().map(|rule| (index, format!("/spec/ingress/{rule}"))));
    }
    Ok(())
}
