//! Pods that the sidecar cannot join, and webhooks that it must not stand in front of.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Result, bail, ensure};

use super::object::{describe, fields, is, items, text};
use super::options::Options;
use super::settings;
use super::target::Target;
use crate::tools::files::Value;

/// Kubernetes' limit on all the annotations of an object together.
const MAX_ANNOTATIONS: usize = 256 << 10;
/// What is left of it for the undo record, and for others' annotations.
const ANNOTATION_RESERVE: usize = 8 << 10;
const HOST_SETTINGS: &[&str] = &["--host", "--webhook-host", "--bind-address", "--listen-host"];

pub fn runs_on_linux(template: &Value) -> Result<()> {
    const OS: &str = "kubernetes.io/os";
    let pod = &template["spec"];
    let required =
        &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = items(&required["nodeSelectorTerms"]);
    let wants_windows = |term: &Value| {
        items(&term["matchExpressions"]).iter().any(|it| {
            [text(&it["key"]), text(&it["operator"])] == [OS, "In"]
                && items(&it["values"]) == ["windows".into()]
        })
    };
    let is_windows = [&pod["os"]["name"], &pod["nodeSelector"][OS]].map(text).contains(&"windows")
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
    let annotations = fields(&template["metadata"]["annotations"]);
    let used: usize = annotations.map(|(key, value)| key.len() + text(value).len()).sum();
    let room = (MAX_ANNOTATIONS - ANNOTATION_RESERVE).saturating_sub(used);
    ensure!(
        rules.len() <= room,
        "the rules file has {} bytes, and the pod's annotations have room for {room}; \
         shorten it, or use the standalone chart, which keeps rules in a ConfigMap",
        rules.len()
    );
    Ok(())
}

pub fn asks_no_client_certificate(
    objects: &[Value],
    target: &Target,
    options: &Options,
) -> Result<()> {
    const FLAGS: &[&str] =
        &["--client-ca", "--client-ca-file", "--client-ca-name", "--tls-client-ca"];
    let serves_api = |object: &&Value| {
        is(object, "apiregistration.k8s.io", "APIService")
            && target.is_reached_by(objects, &object["spec"]["service"])
    };
    let flag = || settings::find(target.container, FLAGS).map(|setting| setting.name.to_owned());
    match objects.iter().find(serves_api).map(describe).or_else(flag) {
        Some(evidence) if !options.no_client_auth => bail!(
            "port {} checks the API server's client certificate ({evidence}), \
             which no proxy can pass on; if it does not, pass --no-client-auth",
            target.port
        ),
        _ => Ok(()),
    }
}

pub fn listens_on_loopback(target: &Target) -> Result<()> {
    for setting in settings::all(target.container) {
        let is_address = setting.has_word(&["listen", "bind"])
            || setting.is_any(&["--addr", "--address"])
            || setting.is_any(HOST_SETTINGS);
        let host = match setting.host_before(target.port) {
            Some(host) if is_address => host,
            None if setting.is_any(HOST_SETTINGS) => setting.value,
            _ => continue,
        };
        // A name or another port there is more likely some other server's than the webhook's own.
        let is_elsewhere = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => !address.is_unspecified() && address != Ipv4Addr::LOCALHOST,
            Err(_) => host.starts_with("$(") && host.ends_with(')'),
        };
        ensure!(
            !is_elsewhere,
            "{} keeps the webhook off 127.0.0.1, where the sidecar calls it; set it to 0.0.0.0",
            setting.name
        );
    }
    Ok(())
}

/// A reused answer skips a call, and with it whatever else the webhook would have done.
pub fn may_reuse(target: &Target, options: &Options) -> Result<()> {
    if !options.serve.reuses {
        return Ok(());
    }
    const REMEDY: &str = "leave out --reuse, and `reuse` in the rules";
    ensure!(
        !target.hooks.is_empty(),
        "reuse needs `sideEffects: None`, and no configuration in the input calls this webhook; \
         add its configurations, or {REMEDY}"
    );
    match target.hooks.iter().find(|hook| text(&hook.entry["sideEffects"]) != "None") {
        Some(hook) => bail!(
            "reuse needs `sideEffects: None`, which webhook {} does not declare; {REMEDY}",
            text(&hook.entry["name"])
        ),
        None => Ok(()),
    }
}
