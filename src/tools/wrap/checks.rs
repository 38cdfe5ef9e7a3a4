//! Pods that the sidecar cannot join, and webhooks that it must not stand in front of.

use anyhow::{Result, bail, ensure};

use super::object::{describe, is};
use super::options::Options;
use super::port::PortPlan;
use super::route::ServiceRef;
use super::settings;
use super::target::Target;
use crate::tools::files::Value;

/// Kubernetes' limit on all the annotations of an object together.
const MAX_ANNOTATIONS: usize = 256 << 10;
/// What is left of it for the undo record, and for others' annotations.
const ANNOTATION_RESERVE: usize = 8 << 10;

pub fn runs_on_linux(template: &Value) -> Result<()> {
    const OS: &str = "kubernetes.io/os";
    let pod = &template["spec"];
    let required =
        &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = required["nodeSelectorTerms"].items();
    let wants_windows = |term: &Value| {
        term["matchExpressions"].items().iter().any(|it| {
            [it["key"].text(), it["operator"].text()] == [OS, "In"]
                && it["values"].items() == ["windows".into()]
        })
    };
    let is_windows =
        [&pod["os"]["name"], &pod["nodeSelector"][OS]].map(Value::text).contains(&"windows")
            || pod["securityContext"]["windowsOptions"]["hostProcess"] == Value::Bool(true)
            || (!terms.is_empty() && terms.iter().all(wants_windows));
    ensure!(
        !is_windows,
        "its pods run on Windows, and the sidecar only on Linux; put the standalone chart in front of it"
    );
    Ok(())
}

pub fn rules_fit(template: &Value, options: &Options) -> Result<()> {
    let Some(rules) = &options.serve.rules else { return Ok(()) };
    let annotations = template["metadata"]["annotations"].fields();
    let used: usize = annotations.map(|(key, value)| key.len() + value.text().len()).sum();
    let room = (MAX_ANNOTATIONS - ANNOTATION_RESERVE).saturating_sub(used);
    ensure!(
        rules.len() <= room,
        "the rules file has {} bytes, and the pod's annotations have room for {room}; \
         shorten it, or use the standalone chart, which keeps rules in a ConfigMap",
        rules.len()
    );
    Ok(())
}

pub fn asks_no_client_certificate(target: &Target) -> Result<()> {
    const FLAGS: &[&str] =
        &["--client-ca", "--client-ca-file", "--client-ca-name", "--tls-client-ca"];
    let serves_api = |object: &&Value| {
        is(object, "apiregistration.k8s.io", "APIService")
            && ServiceRef::read(&object["spec"]["service"])
                .is_some_and(|service| target.is_reached_by(&service))
    };
    let flag = || settings::find(target.container, FLAGS).map(|setting| setting.name.to_owned());
    match target.objects.iter().find(serves_api).map(describe).or_else(flag) {
        Some(evidence) if !target.options.overrides.no_client_auth => bail!(
            "port {} checks the API server's client certificate ({evidence}), \
             which no proxy can pass on; if the webhook needs none, pass --no-client-auth",
            target.port
        ),
        _ => Ok(()),
    }
}

pub fn upstream_is_not_the_sidecar(ports: &PortPlan, options: &Options) -> Result<()> {
    let Some(url) = &options.serve.upstream else { return Ok(()) };
    ensure!(
        url.port_u16().unwrap_or(443) != ports.listen,
        "--upstream has port {}, which the sidecar takes; the webhook will listen on {}",
        ports.listen,
        ports.upstream
    );
    Ok(())
}

/// A reused answer skips a call, and with it whatever else the webhook would have done.
pub fn may_reuse(target: &Target) -> Result<()> {
    if !target.options.serve.reuses || target.options.allow_side_effects {
        return Ok(());
    }
    let declares = target.hooks.iter().find(|hook| hook.entry["sideEffects"].text() != "None");
    let evidence = match declares {
        Some(hook) => format!("which webhook {} does not declare", hook.entry["name"].text()),
        None if target.hooks.is_empty() => {
            "and no configuration in the input calls this webhook".to_owned()
        }
        None => return Ok(()),
    };
    bail!(
        "reuse needs `sideEffects: None`, {evidence}; a reused answer skips all else that the call \
         would do, so read what is lost in docs/reuse.md, and pass --allow-side-effects to go ahead"
    )
}
