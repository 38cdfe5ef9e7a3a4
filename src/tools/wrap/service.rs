//! Pointing Services at the port's name, for a webhook that cannot be moved off its number.
//!
//! Old pods have the name on the webhook and new ones on the sidecar, so the Service reaches both.
//! The way back has no gap either: the webhook never left its number, in any pod.

use anyhow::{Result, ensure};

use super::object::{PortRef, describe, is_workload, items, mapping_at, template};
use super::route::{number_of, selects, target_of};
use super::target::Target;
use super::undo;
use crate::tools::files::Value;

/// Checks that the Services can go by `name`: all the pods of each have that name.
pub fn check_can_use_name(objects: &[Value], target: &Target, name: &str) -> Result<()> {
    for service in by_number(objects, target).map(|index| &objects[index]) {
        for workload in objects.iter().filter(|it| is_workload(it) && selects(service, it)) {
            let mut pod = template(workload).clone();
            undo::apply(&mut pod)?;
            let name = PortRef::Name(name.to_owned());
            let number =
                items(&pod["spec"]["containers"]).iter().find_map(|it| number_of(it, &name));
            ensure!(
                number == Some(target.port),
                "name the port {name} in {} too, which {} also selects",
                describe(workload),
                describe(service)
            );
        }
    }
    Ok(())
}

/// The indices of the Services that find the webhook's port by its number.
pub fn by_number<'a>(objects: &'a [Value], target: &'a Target) -> impl Iterator<Item = usize> + 'a {
    target.services.iter().copied().filter(|&index| {
        let mut ports = items(&objects[index]["spec"]["ports"]).iter();
        ports.any(|port| target_of(port) == Some(PortRef::Number(target.port)))
    })
}

/// Makes `service` find port `number` by `name`, and says whether that took a change.
pub fn use_name(service: &mut Value, number: u16, name: &str) -> Result<bool> {
    let mut changed = service.clone();
    let ports = changed.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
    for port in ports.into_iter().flatten() {
        if target_of(port) == Some(PortRef::Number(number)) {
            mapping_at(port, &[])?.insert("targetPort".into(), name.into());
        }
    }
    undo::replace(service, changed)
}
