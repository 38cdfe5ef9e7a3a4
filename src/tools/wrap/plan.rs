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
pub fn wrap_workload(
    input: &[Value],
    output: &mut [Value],
    workload: usize,
    options: &Options,
    outcome: &mut Outcome,
) -> Problems {
    let mut problems = Problems::default();
    let mut original = template(&input[workload]).clone();
    let Some(was_wrapped) = problems.check(undo::apply(&mut original)) else { return problems };
    if was_wrapped && options.as_patch {
        problems.add(
            "it is wrapped already, so a patch made from it would not add the sidecar; \
             pipe the input through `hooktrim unwrap` first",
        );
    }
    if sidecar::is_in(&original) {
        problems.add(
            "it already has a container or volume of hooktrim's that wrap did not add; \
             remove that, or name another workload with --workload",
        );
    }
    problems.check(checks::runs_on_linux(&original));
    problems.check(checks::rules_fit(&original, options));

    let targets = problems.check(Target::find(input, &input[workload], &original, options));
    let targets = targets.unwrap_or_default();
    let needed: Vec<_> = targets.iter().map(|it| resources::for_sidecar(it, options)).collect();
    for resource in ["cpu", "memory"] {
        problems.check(resources::check_fit(&original, &needed, resource));
    }
    let mut taken = Vec::new();
    let sidecars: Vec<_> = (targets.iter().zip(1..))
        .filter_map(|(target, number)| {
            plan(input, target, number, options, &mut taken, &mut problems)
        })
        .collect();
    if problems.0.is_empty() {
        problems.check(apply(input, output, workload, &original, &sidecars, outcome));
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
    problems.check(checks::listens_on_loopback(target));
    problems.check(checks::may_reuse(target, options));
    let certificate = problems.check(Certificate::find(input, target, &options.certificate));
    let ports = PortPlan::new(input, target, &options.ports, taken, problems);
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
    original: &Value,
    sidecars: &[Sidecar],
    outcome: &mut Outcome,
) -> Result<()> {
    let name = describe(&input[workload]);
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
        warnings.extend(shutdown.warning.clone());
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
                "pointed {} at the port name {name}, which old and new pods both have; to undo \
                 without a gap, run unwrap on it and the workload together, or restore it last",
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
