//! What runs behind each webhook, and whether `wrap` can put the sidecar into it.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::configuration::Webhook;
use super::kubectl::Kubectl;
use crate::tools::files::Value;
use crate::tools::wrap;

#[derive(Clone)]
pub struct Backend {
    pub workload: Option<Value>,
    pub wrap: Wrap,
    /// Why `wrap` refuses, or why that is not known.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Wrap {
    Wrapped,
    /// With `--image` alone.
    Possible,
    Refused,
    Unknown,
}

/// One backend for each webhook. `options` are those of a plain `wrap`.
pub fn find(kubectl: &Kubectl, webhooks: &[Webhook], options: &wrap::Options) -> Vec<Backend> {
    let mut namespaces = BTreeMap::new();
    let backend = |webhook: &Webhook| {
        let Some((namespace, name)) = webhook.service() else {
            return Backend::none(
                Wrap::Refused,
                "it is called by URL, and not by a Service".into(),
            );
        };
        let objects = namespaces.entry(namespace.to_owned());
        let objects = match objects.or_insert_with(|| read_namespace(kubectl, namespace)) {
            Ok(objects) => objects,
            Err(error) => return Backend::none(Wrap::Unknown, format!("{error:#}")),
        };
        let is_named = |it: &&Value| it["metadata"]["name"].as_str() == Some(name);
        let mut services = objects.iter().filter(|it| it["kind"].as_str() == Some("Service"));
        let workload = services
            .find(is_named)
            .and_then(|service| objects.iter().find(|it| wrap::selects(service, it)));
        let Some(workload) = workload else {
            let reason = format!("Service {namespace}/{name} is missing, or selects no workload");
            return Backend::none(Wrap::Refused, reason);
        };
        let services = objects.iter().filter(|it| wrap::selects(it, workload));
        let services: Vec<_> = services.cloned().collect();
        let calls_it = |other: &&Webhook| {
            let names = services.iter().filter_map(|it| it["metadata"]["name"].as_str());
            names.map(|name| Some((namespace, name))).any(|it| it == other.service())
        };
        let siblings = webhooks.iter().filter(calls_it).map(|it| it.object.clone());
        let input = siblings.chain(services.iter().cloned()).chain([workload.clone()]);
        Backend::of(workload, input.collect(), options)
    };
    webhooks.iter().map(backend).collect()
}

impl Backend {
    /// The workload as kubectl takes it, such as `deployment/injector`.
    pub fn name(&self) -> Option<String> {
        let workload = self.workload.as_ref()?;
        let kind = workload["kind"].as_str()?.to_lowercase();
        Some(format!("{kind}/{}", workload["metadata"]["name"].as_str()?))
    }

    /// Tries `wrap` on a copy of the workload and all that leads to it.
    fn of(workload: &Value, mut input: Vec<Value>, options: &wrap::Options) -> Self {
        let backend = |wrap, reason| Self { workload: Some(workload.clone()), wrap, reason };
        if wrap::is_wrapped(workload) {
            return backend(Wrap::Wrapped, None);
        }
        match wrap::wrap(&mut input, options) {
            Ok(_) => backend(Wrap::Possible, None),
            Err(problems) => backend(Wrap::Refused, Some(problems.to_string().replace('\n', ". "))),
        }
    }

    fn none(wrap: Wrap, reason: String) -> Self {
        Self { workload: None, wrap, reason: Some(reason) }
    }
}

fn read_namespace(kubectl: &Kubectl, namespace: &str) -> Result<Vec<Value>> {
    let mut objects = kubectl.list(&format!("/api/v1/namespaces/{namespace}/services"))?;
    for resource in ["deployments", "statefulsets", "daemonsets"] {
        objects.extend(kubectl.list(&format!("/apis/apps/v1/namespaces/{namespace}/{resource}"))?);
    }
    Ok(objects)
}
