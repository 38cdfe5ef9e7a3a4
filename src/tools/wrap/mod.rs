//! Puts the sidecar into a webhook's manifests, and takes it out again.
//!
//! [`wrap`] and [`unwrap`] change objects; [`Manifests`] turns the changes into text.

mod certificate;
mod kustomize;
mod manifests;
mod network;
mod object;
mod options;
mod port;
mod route;
mod settings;
mod shutdown;
mod sidecar;
mod undo;

use anyhow::{Context, Result, ensure};

use crate::tools::files::Value;
use certificate::Certificate;
pub use manifests::{Manifests, Note};
use object::{POD_TEMPLATE, describe, is_workload, items, template};
pub use options::{CertificateOptions, Options, PortOptions, ServeOptions};
use port::PortPlan;
use route::Target;
use shutdown::Shutdown;
use sidecar::Sidecar;

/// Adds the sidecar to each workload behind a webhook configuration, or to the one that `options` name.
///
/// A workload that already has it is wrapped afresh. After an error, `objects` are of no use.
pub fn wrap(objects: &mut [Value], options: &Options) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for workload in route::workloads(objects, options)? {
        let name = describe(&objects[workload]);
        wrap_workload(objects, workload, options, &mut notes)
            .with_context(|| format!("cannot wrap {name}"))?;
    }
    Ok(notes)
}

/// Undoes all that [`wrap`] did to `objects`.
pub fn unwrap(objects: &mut [Value]) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for object in objects {
        let (name, is_policy) = (describe(object), network::is_policy(object));
        // A Pod or a ReplicaSet has its workload's record too, and is replaced when that changes.
        let holder = if is_workload(object) {
            object.pointer_mut(POD_TEMPLATE)
        } else {
            is_policy.then_some(object)
        };
        if let Some(holder) = holder
            && undo::apply(holder).with_context(|| format!("cannot unwrap {name}"))?
        {
            notes.push(Note::Done(format!("unwrapped {name}")));
            if is_policy {
                notes.push(Note::Warning(format!(
                    "{name} shuts out the pods that still have the sidecar; \
                     apply it only once they have rolled"
                )));
            }
        }
    }
    if notes.is_empty() {
        notes.push(Note::Warning("nothing in the input is wrapped".into()));
    }
    Ok(notes)
}

fn wrap_workload(
    objects: &mut [Value],
    workload: usize,
    options: &Options,
    notes: &mut Vec<Note>,
) -> Result<()> {
    let mut original = template(&objects[workload]).clone();
    let was_wrapped = undo::apply(&mut original)?;
    ensure!(
        !(was_wrapped && options.as_patch),
        "it is wrapped already, so a patch made from it would not add the sidecar; \
         pipe the input through `hooktrim unwrap` first"
    );
    ensure!(
        !sidecar::is_in(&original),
        "it already has a container or volume of hooktrim's that wrap did not add; \
         remove that, or name another workload with --workload"
    );

    let target = Target::find(objects, &objects[workload], &original, options)?;
    let certificate = Certificate::find(objects, &target, &options.certificate)?;
    let ports = PortPlan::plan(&target, &options.ports)?;
    let shutdown = Shutdown::plan(&target, options)?;
    let sidecar = Sidecar {
        target: &target,
        options,
        certificate: &certificate,
        ports: &ports,
        drain_seconds: shutdown.drain_seconds,
    };

    let mut wrapped = original.clone();
    ports.apply(&mut wrapped, target.container_index)?;
    shutdown.apply(&mut wrapped, target.container_index)?;
    sidecar.add_to(&mut wrapped)?;
    undo::record(&original, &mut wrapped)?;

    let name = describe(&objects[workload]);
    notes.push(Note::Done(format!("wrapped {name}: {ports}, and serves {certificate}")));
    let mut warnings = sidecar.warnings();
    warnings.extend(certificate.warning(&target));
    warnings.extend(ports.warning(&items(&wrapped["spec"]["containers"])[target.container_index]));
    warnings.extend(shutdown.warning);
    warnings.extend(network::warnings(objects, &target, &ports));
    notes.extend(warnings.into_iter().map(|warning| Note::Warning(format!("{name}: {warning}"))));

    for policy in network::policies(objects, &target) {
        if network::admit(&mut objects[policy], &ports)? {
            let policy = describe(&objects[policy]);
            notes.push(Note::Done(format!("opened port {} in {policy}", ports.listen)));
        }
    }
    *objects[workload].pointer_mut(POD_TEMPLATE).context("it has no pod template")? = wrapped;
    Ok(())
}
