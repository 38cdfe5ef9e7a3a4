//! The sidecar's CPU and memory.

use anyhow::{Result, ensure};
use serde_json::json;

use super::object::{items, text};
use super::options::Options;
use super::target::Target;
use crate::tools::files::Value;

/// For what the memory budget does not count: connections, TLS buffers and the program.
const HEADROOM_MEBIBYTES: u64 = 128;

/// The sidecar's `resources`.
pub fn for_sidecar(target: &Target, options: &Options) -> Value {
    let memory =
        format!("{}Mi", options.serve.memory_budget.div_ceil(1 << 20) + HEADROOM_MEBIBYTES);
    let is_guaranteed = |container: &Value| {
        ["cpu", "memory"].iter().all(|resource| {
            let [request, limit] =
                ["requests", "limits"].map(|key| container["resources"][key].get(resource));
            limit.is_some() && (request.is_none() || request == limit)
        })
    };
    let requests = json!({"cpu": "50m", "memory": "64Mi"});
    if items(&target.pod()["containers"]).iter().all(is_guaranteed) {
        // One container with lower requests would cost the whole pod its Guaranteed class.
        let both = json!({"cpu": "500m", "memory": memory});
        json!({"requests": both, "limits": both}).into()
    } else if target.container["resources"]["limits"].get("cpu").is_some() {
        // Throttling stalls writes, but a quota that made the webhook set a limit applies here too.
        json!({"requests": requests, "limits": {"cpu": "1", "memory": memory}}).into()
    } else {
        json!({"requests": requests, "limits": {"memory": memory}}).into()
    }
}

/// The API server refuses a pod whose containers ask for more than the pod's own `resources`.
pub fn check_fit(template: &Value, sidecars: &[Value], resource: &str) -> Result<()> {
    let pod = &template["spec"];
    let amount = |resources: &Value, key| quantity(&resources[key][resource]);
    let request = |resources: &Value| amount(resources, "requests").or(amount(resources, "limits"));
    let stays = |container: &&Value| text(&container["restartPolicy"]) == "Always";
    let containers =
        items(&pod["containers"]).iter().chain(items(&pod["initContainers"]).iter().filter(stays));
    let all = containers.map(|container| &container["resources"]).chain(sidecars);
    let requested: u128 = all.filter_map(request).fold(0, u128::saturating_add);

    let Some(sidecar) = sidecars.first() else { return Ok(()) };
    let [wanted, limit] = ["requests", "limits"].map(|key| text(&sidecar[key][resource]));
    ensure!(
        request(&pod["resources"]).is_none_or(|room| requested <= room),
        "the pod's own `resources` leave no room for the sidecar's {resource} request of {wanted}; raise them"
    );
    ensure!(
        amount(&pod["resources"], "limits")
            .is_none_or(|room| amount(sidecar, "limits") <= Some(room)),
        "the pod's own {resource} limit is below the sidecar's {limit}; raise it{}",
        if resource == "memory" { ", or pass a lower `-- --memory-budget`" } else { "" }
    );
    Ok(())
}

/// A Kubernetes quantity, in thousandths.
fn quantity(value: &Value) -> Option<u128> {
    let (Value::String(text) | Value::Number(text)) = value else { return None };
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |unit: &str| ["", "k", "M", "G", "T", "P", "E"].iter().position(|it| *it == unit);
    let scale = match &text[number.len()..] {
        "m" => 1e-3,
        "Ki" => 1024.0,
        unit => match unit.strip_suffix('i') {
            Some(unit) => 1024_f64.powi(power(unit)? as i32),
            None => 1000_f64.powi(power(unit)? as i32),
        },
    };
    Some((number.parse::<f64>().ok()? * scale * 1000.0).round() as u128)
}
