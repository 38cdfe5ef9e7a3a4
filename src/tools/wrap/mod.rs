//! Puts the sidecar into a webhook's manifests, and takes it out again.
//!
//! [`wrap`] and [`unwrap`] change objects; [`to_text`] turns the changes into text. `route` finds
//! the workloads and `target` the webhook in each. `plan` then decides on its `port`, `certificate`
//! and `shutdown`, adds the `sidecar`, and leaves a record for `undo`.

mod certificate;
mod checks;
mod images;
mod kustomize;
mod manifests;
mod network;
mod object;
mod options;
mod outcome;
mod owner;
mod plan;
mod port;
mod port_setting;
mod resources;
mod route;
mod settings;
mod shutdown;
mod sidecar;
mod target;
mod undo;

use anyhow::{Context, Result, ensure};

use crate::tools::files::Value;
pub use kustomize::to_kustomize;
pub use manifests::{objects_in, to_text};
pub use network::selects_labels;
use object::{POD_TEMPLATE, describe, indices, is, is_workload, template, uses_host_network};
pub use options::{Options, ServeOptions};
pub use outcome::{Outcome, Problems};
pub use owner::Route;
pub use route::{ServiceRef, selects};
pub use sidecar::check_record_directory;

/// Adds the sidecar to each workload that runs a webhook, or to the one that `options` name.
///
/// A workload that already has it is wrapped afresh. With any problem, `objects` stay as they are.
pub fn wrap(objects: &mut [Value], options: &Options) -> Result<Outcome, Problems> {
    let mut problems = Problems::default();
    let mut workloads = route::workloads(objects, options, &mut problems);
    let mut input = objects.to_vec();
    problems.check(restore_services(&mut input, &workloads));
    workloads.retain(|&workload| problems.check(restore(&mut input[workload], options)).is_some());

    let (mut output, mut outcome) = (input.clone(), Outcome::default());
    // Pods on the host's network may share a node, and with it their ports.
    let mut host_ports = Vec::new();
    let earlier = problems.0.len();
    for &workload in &workloads {
        let mut own_ports = Vec::new();
        let on_host = uses_host_network(template(&input[workload]));
        let taken = if on_host { &mut host_ports } else { &mut own_ports };
        let found =
            plan::wrap_workload(&input, &mut output, workload, options, taken, &mut outcome);
        for problem in found.0 {
            problems.add(format_args!("cannot wrap {}: {problem}", describe(&input[workload])));
        }
    }
    if workloads.len() > 1 && problems.0.len() > earlier {
        problems.add(
            "webhooks run in several workloads; if they need different flags, pass --workload NAME \
             with the flags for one, and pipe the result into a wrap for the next",
        );
    }
    if !problems.0.is_empty() {
        return Err(problems);
    }
    objects.clone_from_slice(&output);
    Ok(outcome)
}

/// Refuses workloads that were read from a cluster, and gives each one's [`Route`] instead.
pub fn check_not_live(objects: &[Value], options: &Options) -> Result<(), Problems> {
    let mut workloads = route::workloads(objects, options, &mut Problems::default());
    if workloads.is_empty() {
        workloads = indices(objects, is_workload);
    }
    let mut lines = Vec::new();
    for workload in workloads.into_iter().map(|index| &objects[index]) {
        if workload["metadata"]["uid"].as_str().is_some_and(|uid| !uid.is_empty()) {
            let image = format!("--image={}", shell_words::quote(&options.image));
            let Route { advice, command } = Route::of(workload, &[image]);
            lines.push(format!(
                "cannot wrap {}: it was read from a cluster (it has a metadata.uid), and replacing \
                 it there would damage its next upgrade. {advice}",
                describe(workload)
            ));
            lines.push(format!("  {command}"));
        }
    }
    if lines.is_empty() {
        return Ok(());
    }
    lines.push(
        "add any other flags that you gave, and those after -- too; \
         for Helm, each is a --post-renderer-args of its own"
            .into(),
    );
    Err(Problems(lines))
}

/// Whether a workload has the sidecar that [`wrap`] adds.
pub fn is_wrapped(workload: &Value) -> bool {
    is_workload(workload) && undo::is_in(template(workload))
}

/// Undoes what [`wrap`] did to `objects`.
pub fn unwrap(objects: &mut [Value]) -> Result<Outcome> {
    let (input, mut outcome) = (objects.to_vec(), Outcome::default());
    for object in objects {
        let (name, is_policy) = (describe(object), network::is_policy(object));
        let is_service = is(object, "", "Service") && undo::is_in(object);
        if is_service && let Some(policy) = network::blocking_policy(&input, object) {
            outcome.warn(format!(
                "{name} keeps the port's name for now, since {} would shut out calls by number; \
                 unwrap again once the pods have rolled",
                describe(policy)
            ));
            continue;
        }
        // A Pod or a ReplicaSet has its workload's record too, and is replaced when that changes.
        let holder = if is_workload(object) {
            object.pointer_mut(POD_TEMPLATE)
        } else {
            (is_policy || is_service).then_some(object)
        };
        if let Some(holder) = holder
            && undo::apply(holder).with_context(|| format!("cannot unwrap {name}"))?
        {
            outcome.notes.push(format!("unwrapped {name}"));
            if is_policy {
                outcome.warn(format!(
                    "{name} shuts out the pods that still have the sidecar; \
                     apply it only once they have rolled"
                ));
            }
        }
    }
    if outcome.notes.is_empty() {
        outcome.warn("nothing in the input is wrapped".into());
    }
    Ok(outcome)
}

/// Takes an earlier wrap out of a workload.
fn restore(workload: &mut Value, options: &Options) -> Result<()> {
    let name = describe(workload);
    let Some(template) = workload.pointer_mut(POD_TEMPLATE) else { return Ok(()) };
    let was_wrapped = undo::apply(template).with_context(|| format!("cannot wrap {name}"))?;
    ensure!(
        !(was_wrapped && options.kustomize),
        "cannot wrap {name}: it is wrapped already, so a patch made from it would not add the \
         sidecar; pipe the input through `hooktrim unwrap` first"
    );
    Ok(())
}

/// Takes an earlier wrap out of the workloads' Services, unless another workload relies on it.
fn restore_services(objects: &mut [Value], workloads: &[usize]) -> Result<()> {
    for index in 0..objects.len() {
        if !undo::is_in(&objects[index]) {
            continue;
        }
        let selected = indices(objects, |other| selects(&objects[index], other)).into_iter();
        let (ours, others): (Vec<_>, Vec<_>) =
            selected.partition(|other| workloads.contains(other));
        if !ours.is_empty() && !others.iter().any(|&other| is_wrapped(&objects[other])) {
            let name = describe(&objects[index]);
            undo::apply(&mut objects[index]).with_context(|| format!("cannot wrap {name}"))?;
        }
    }
    Ok(())
}
