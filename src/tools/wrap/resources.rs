//! The sidecar's CPU and memory, and whether the API server will accept a pod that has them.

use std::ops::Add;

use anyhow::{Context, Result, ensure};

use super::object::{describe, is, quantity};
use super::options::{HEADROOM, Options, Resources};
use super::outcome::Problems;
use super::target::Target;
use crate::proxy::config::DEFAULT_MEMORY_BUDGET;
use crate::tools::files::Value;

/// The memory budget that follows from the user's limit, unless the user gave a budget too.
pub fn implied_budget(options: &Options) -> Option<u64> {
    options.resources.as_ref()?.room_for_budget().filter(|_| options.serve.memory_budget.is_none())
}

/// The sidecar's `resources`.
pub fn for_sidecar(target: &Target) -> Value {
    let given = target.options.resources.clone().unwrap_or_default();
    let is_guaranteed = target.pod()["containers"].items().iter().all(|container| {
        ["cpu", "memory"].iter().all(|resource| {
            let (request, limit) = amounts(&container["resources"], resource);
            limit.is_some() && request == limit
        })
    });
    let budget = target.options.serve.memory_budget.unwrap_or(DEFAULT_MEMORY_BUDGET as u64);
    let memory = format!("{}Mi", budget.saturating_add(HEADROOM).div_ceil(1 << 20));
    // Throttling stalls writes, but a quota that made the webhook set a limit applies here too.
    let cpu = match target.container["resources"]["limits"].get("cpu") {
        Some(_) if is_guaranteed => "500m".into(),
        Some(_) => "1".into(),
        None => Value::Null,
    };
    let (mut requests, mut limits) = (Vec::new(), Vec::new());
    for (resource, request, limit) in [("cpu", "50m", cpu), ("memory", "64Mi", memory.into())] {
        let [given_request, given_limit] = given.of(resource);
        let mut limit = given_limit.cloned().unwrap_or(limit);
        // One container with lower requests would cost the whole pod its Guaranteed class.
        let usual = if is_guaranteed { limit.clone() } else { request.into() };
        let mut request = given_request.cloned().unwrap_or(usual);
        // A default gives way to what the user said.
        if limit != Value::Null && quantity(&request) > quantity(&limit) {
            match given_request {
                Some(_) => limit = request.clone(),
                None => request = limit.clone(),
            }
        }
        requests.push((resource, request));
        limits.extend((limit != Value::Null).then_some((resource, limit)));
    }
    Value::object([("limits", Value::object(limits)), ("requests", Value::object(requests))])
}

/// Notes why the API server would refuse a pod that has a sidecar for each of `targets`.
pub fn check_fit(targets: &[Target], problems: &mut Problems) {
    let Some(target) = targets.first() else { return };
    let room = target.options.resources.as_ref().and_then(Resources::room_for_budget);
    if room.is_some() && target.options.serve.memory_budget > room {
        problems.add("limits.memory must be 128Mi above --memory-budget; give only one of the two");
    }
    let sidecars: Vec<_> = targets.iter().map(for_sidecar).collect();
    let stays = |container: &&Value| container["restartPolicy"].text() == "Always";
    let inits = target.pod()["initContainers"].items().iter().filter(stays);
    let running = target.pod()["containers"].items().iter().chain(inits);
    let all: Vec<_> = running.map(|container| &container["resources"]).chain(&sidecars).collect();

    for resource in ["cpu", "memory"] {
        let (requested, _) = total(&all, resource, (None, None));
        for sidecar in &sidecars {
            problems.check(fits_pod(&target.pod()["resources"], sidecar, resource, requested));
            for range in target.neighbours().filter(|object| is(object, "", "LimitRange")) {
                if let Err(cause) = fits_range(range, sidecar, &all, resource) {
                    let (range, has) = (describe(range), sidecar.to_json());
                    problems.add(format_args!(
                        "{range} would forbid {cause:#}; pass --resources to change the sidecar's {has}"
                    ));
                }
            }
        }
    }
}

/// The containers together may not ask for more than the pod's own `resources`.
fn fits_pod(own: &Value, sidecar: &Value, resource: &str, requested: Option<f64>) -> Result<()> {
    let (room, ceiling) = amounts(own, resource);
    let [request, limit] = ["requests", "limits"].map(|kind| &sidecar[kind][resource]);
    ensure!(
        room.is_none() || requested <= room,
        "the pod's own `resources` leave no room for the sidecar's {resource} request of {}; \
         raise them, or pass --resources",
        request.text()
    );
    ensure!(
        ceiling.is_none() || quantity(limit) <= ceiling,
        "the pod's own {resource} limit is below the sidecar's {}; raise it, or pass --resources",
        limit.text()
    );
    Ok(())
}

/// As the LimitRanger admission plugin decides. `all` are the `resources` of the pod's containers.
fn fits_range(range: &Value, sidecar: &Value, all: &[&Value], resource: &str) -> Result<()> {
    let rule_for = |kind| {
        let found = range["spec"]["limits"].items().iter().find(|rule| rule["type"].text() == kind);
        found.unwrap_or(&Value::Null)
    };
    let each = rule_for("Container");
    // A container with no limit gets the default one, which in turn defaults to the maximum.
    let given = |key: &str| quantity(&each[key][resource]);
    let limit = given("default").or(given("max"));
    // The default request defaults to that limit, or else to the minimum.
    // https://github.com/kubernetes/kubernetes/blob/v1.34.3/pkg/apis/core/v1/defaults.go, `SetDefaults_LimitRangeItem`
    let default = (given("defaultRequest").or(limit).or(given("min")), limit);
    fits_rule(each, resource, total(&[sidecar], resource, default)).context("the sidecar")?;
    fits_rule(rule_for("Pod"), resource, total(all, resource, default)).context("the whole pod")
}

fn fits_rule(rule: &Value, resource: &str, (request, limit): Amounts) -> Result<()> {
    let bound = |key| {
        Some((quantity(&rule[key][resource])?, rule[key][resource].to_json().replace('"', "")))
    };
    let mut wants = Vec::new();
    if let Some((min, shown)) = bound("min")
        && request < Some(min)
    {
        wants.push(format!("requests.{resource}={shown} or more"));
    }
    if let Some((max, shown)) = bound("max")
        && limit.is_none_or(|limit| limit > max)
    {
        wants.push(format!("limits.{resource}={shown} or less"));
    }
    if let Some((ratio, shown)) = bound("maxLimitRequestRatio")
        && limit.is_none_or(|limit| limit * 1000.0 > ratio * request.unwrap_or(0.0))
    {
        wants.push(format!("limits.{resource} to be at most {shown} times requests.{resource}"));
    }
    ensure!(wants.is_empty(), "it wants {}", wants.join(", and "));
    ensure!(
        limit.is_none() || request <= limit,
        "its default for limits.{resource} is below the request"
    );
    Ok(())
}

/// A request and a limit, in thousandths.
type Amounts = (Option<f64>, Option<f64>);

fn total(all: &[&Value], resource: &str, default: Amounts) -> Amounts {
    let each = || all.iter().map(|resources| amounts(resources, resource));
    let requests = each().filter_map(|(request, _)| request.or(default.0));
    let limits = each().filter_map(|(_, limit)| limit.or(default.1));
    (requests.reduce(f64::add), limits.reduce(f64::add))
}

fn amounts(resources: &Value, resource: &str) -> Amounts {
    let limit = quantity(&resources["limits"][resource]);
    (quantity(&resources["requests"][resource]).or(limit), limit)
}
