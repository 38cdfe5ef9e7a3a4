//! All that is to change for one workload. It is worked out in full before any object is touched.

use anyhow::{Context, Result};

use super::certificate::Certificate;
use super::object::{POD_TEMPLATE, describe, template};
use super::options::Options;
use super::outcome::{Outcome, Problems};
use super::port::PortPlan;
use super::shutdown::Shutdown;
use super::sidecar::{self, Sidecar};
use super::target::{ServicePort, Target};
use super::{checks, network, resources, undo};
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
        sidecars.extend(plan(target, number, taken, &mut problems));
    }
    resources::check_fit(&targets, &mut problems);
    if problems.0.is_empty() {
        problems.check(apply(output, workload, &sidecars, outcome));
    }
    problems
}

fn plan<'a>(
    target: &'a Target<'a>,
    number: usize,
    taken: &mut Vec<u16>,
    problems: &mut Problems,
) -> Option<Sidecar<'a>> {
    problems.check(checks::asks_no_client_certificate(target));
    problems.check(checks::may_reuse(target));
    let certificate = problems.check(Certificate::find(target));
    let ports = PortPlan::new(target, taken, problems);
    if let Some(ports) = &ports {
        if !ports.takes_number() {
            network::check_new_port(target, ports, problems);
        }
        problems.check(checks::upstream_is_not_the_sidecar(ports, target.options));
    }
    let shutdown = problems.check(Shutdown::plan(target))?;
    Some(Sidecar { target, number, certificate: certificate?, ports: ports?, shutdown })
}

fn apply(
    output: &mut [Value],
    workload: usize,
    sidecars: &[Sidecar],
    outcome: &mut Outcome,
) -> Result<()> {
    let name = describe(&output[workload]);
    let mut wrapped = template(&output[workload]).clone();
    for sidecar in sidecars {
        let Sidecar { target, ports, certificate, shutdown, .. } = sidecar;
        ports.apply(target.container_in(&mut wrapped)?)?;
        ports.allow_low_port(&mut wrapped)?;
        shutdown.apply(target, &mut wrapped)?;
        sidecar.add_to(&mut wrapped)?;
        outcome.notes.push(format!(
            "wrapped {name}: {ports}, and looks for its certificate in {certificate}"
        ));

        let mut warnings = sidecar.warnings();
        warnings.extend(certificate.warning(target));
        warnings.extend(ports.warning(target.container_in(&mut wrapped)?));
        warnings.extend(shutdown.warnings.iter().cloned());
        warnings.extend(network::warnings(target, ports));
        warnings.iter().for_each(|warning| outcome.warn(format!("{name}: {warning}")));

        let read = [target.inputs(), certificate.inputs(target)].concat();
        outcome.inputs.extend(read.iter().map(|at| (workload, format!("{POD_TEMPLATE}{at}"))));
        for ServicePort { service, at, .. } in target.service_ports() {
            outcome
                .inputs
                .extend(["port", "targetPort"].map(|key| (service, format!("{at}/{key}"))));
        }
        network::reroute(target, ports, output, outcome)?;
    }
    let template = output[workload].pointer_mut(POD_TEMPLATE).context("it has no pod template")?;
    undo::replace(template, wrapped).map(drop)
}
