//! Puts the sidecar into a webhook's manifests, and takes it out again.
//!
//! [`wrap`] and [`unwrap`] change objects; [`Manifests`] turns the changes into text.

mod certificate;
mod changes;
mod in_place;
mod kustomize;
mod layout;
mod network;
mod object;
mod port;
mod record;
mod route;
mod settings;
mod shutdown;
mod sidecar;
mod source;

use anyhow::{Context, Result, ensure};

use crate::tools::files::Value;
use certificate::Certificate;
use object::{POD_TEMPLATE, describe, is_workload, items, template};
use port::Handover;
use route::Target;
use shutdown::Shutdown;
use sidecar::Sidecar;
pub use source::Manifests;

/// What the user says. Whatever is left out is found in the manifests.
#[derive(Debug)]
pub struct Options {
    pub image: String,
    pub pull_secret: Option<String>,
    /// `NAME`, `KIND/NAME` or `NAMESPACE/NAME`.
    pub workload: Option<String>,
    pub container: Option<String>,
    pub ports: PortOptions,
    pub certificate: CertificateOptions,
    /// The changes will be printed alone, to be applied to the input later.
    pub as_patch: bool,
    pub keep_pre_stop: bool,
    pub no_client_auth: bool,
    pub serve: ServeOptions,
}

#[derive(Debug)]
pub struct PortOptions {
    /// The webhook's port, by name or number.
    pub webhook: Option<String>,
    pub take_number: bool,
    pub flag: Option<String>,
    pub env: Option<String>,
    /// For whichever of the two needs a new port.
    pub spare: Option<u16>,
    pub admin: Option<u16>,
}

#[derive(Debug)]
pub struct CertificateOptions {
    pub secret: Option<String>,
    pub volume: Option<String>,
    /// The names of the certificate and the key in either.
    pub files: Option<(String, String)>,
}

/// The user's part of the sidecar's command line.
#[derive(Debug)]
pub struct ServeOptions {
    /// Each as `--flag` or `--flag=value`.
    pub flags: Vec<String>,
    /// The text of a rules file.
    pub rules: Option<String>,
    pub memory_budget: u64,
    pub drain_seconds: u64,
}

/// What the user should read after a change.
#[derive(Debug, PartialEq, Eq)]
pub enum Note {
    Done(String),
    Warning(String),
}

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
            && record::undo(holder).with_context(|| format!("cannot unwrap {name}"))?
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
    let was_wrapped = record::undo(&mut original)?;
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
    let handover = Handover::plan(&target, &options.ports)?;
    let shutdown = Shutdown::plan(&target, options)?;
    let sidecar = Sidecar {
        target: &target,
        options,
        certificate: &certificate,
        handover: &handover,
        drain_seconds: shutdown.drain_seconds,
    };

    let mut wrapped = original.clone();
    handover.apply(&mut wrapped, target.container_index)?;
    shutdown.apply(&mut wrapped, target.container_index)?;
    sidecar.add_to(&mut wrapped)?;
    record::write(&original, &mut wrapped)?;

    let name = describe(&objects[workload]);
    notes.push(Note::Done(format!("wrapped {name}: {handover}, and serves {certificate}")));
    let mut warnings = sidecar.warnings();
    warnings.extend(certificate.warning(&target));
    warnings
        .extend(handover.warning(&items(&wrapped["spec"]["containers"])[target.container_index]));
    warnings.extend(shutdown.warning);
    warnings.extend(network::warnings(objects, &target, &handover));
    notes.extend(warnings.into_iter().map(|warning| Note::Warning(format!("{name}: {warning}"))));

    for policy in network::policies(objects, &target) {
        if network::admit(&mut objects[policy], &handover)? {
            let policy = describe(&objects[policy]);
            notes.push(Note::Done(format!("opened port {} in {policy}", handover.listen)));
        }
    }
    *objects[workload].pointer_mut(POD_TEMPLATE).context("it has no pod template")? = wrapped;
    Ok(())
}
