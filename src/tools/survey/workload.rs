//! What runs behind each webhook, and whether `wrap` can put the sidecar into it.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::configuration::Webhook;
use super::kubectl::Kubectl;
use crate::tools::files::Value;
use crate::tools::wrap::{self, Route};

pub struct Backend {
    pub workload: Option<Value>,
    pub wrap: Wrap,
    /// Why `wrap` refuses, or why that is not known.
    pub reason: Option<String>,
    /// How to put hooktrim in front of it, where nothing stands in the way.
    pub route: Option<Route>,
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
    let mut finder = Finder { kubectl, webhooks, options, lists: BTreeMap::new() };
    webhooks.iter().map(|webhook| finder.backend(webhook)).collect()
}

/// A [`Backend::reason`] as a sentence.
pub fn obstacle(wrap: Wrap, reason: &str) -> String {
    let state = if wrap == Wrap::Unknown { "cannot be checked" } else { "refuses" };
    format!("`wrap` {state}: {reason}")
}

impl Backend {
    /// The workload as kubectl takes it, such as `deployment/injector`.
    pub fn name(&self) -> Option<String> {
        self.workload.as_ref().map(kind_and_name)
    }
}

struct Finder<'a> {
    kubectl: &'a Kubectl,
    webhooks: &'a [Webhook],
    options: &'a wrap::Options,
    /// By path. Many webhooks share a namespace.
    lists: BTreeMap<String, Result<Vec<Value>>>,
}

impl Finder<'_> {
    fn backend(&mut self, webhook: &Webhook) -> Backend {
        let mut backend =
            Backend { workload: None, wrap: Wrap::Refused, reason: None, route: None };
        if let Err(error) = self.fill(&mut backend, webhook) {
            backend.wrap = Wrap::Unknown;
            backend.reason = Some(format!("{error:#}"));
        }
        backend
    }

    /// Finds the workload, and tries `wrap` on a copy of it with all that `wrap` looks at.
    fn fill(&mut self, backend: &mut Backend, webhook: &Webhook) -> Result<()> {
        let Some((namespace, name)) = webhook.service() else {
            backend.reason = Some("it is called by URL, and not by a Service".into());
            backend.route = Some(standalone(webhook));
            return Ok(());
        };
        let path = |api, resource| format!("{api}/namespaces/{namespace}/{resource}");
        let mut services = self.list([path("/api/v1", "services")])?;
        let kinds = ["deployments", "statefulsets", "daemonsets"];
        let workloads = self.list(kinds.map(|resource| path("/apis/apps/v1", resource)))?;
        let service = services.iter().find(|service| service.name() == name);
        backend.workload = service
            .and_then(|service| workloads.into_iter().find(|one| wrap::selects(service, one)));
        let Some(workload) = &backend.workload else {
            backend.reason =
                Some(format!("Service {namespace}/{name} is missing, or selects no workload"));
            return Ok(());
        };
        if wrap::is_wrapped(workload) {
            backend.wrap = Wrap::Wrapped;
            return Ok(());
        }

        let mut input = self.list([
            path("/apis/networking.k8s.io/v1", "networkpolicies"),
            path("/api/v1", "limitranges"),
            "/apis/apiregistration.k8s.io/v1/apiservices".into(),
        ])?;
        services.retain(|service| wrap::selects(service, workload));
        for other in self.webhooks {
            if services.iter().any(|one| other.service() == Some((namespace, one.name()))) {
                input.push(other.object.clone());
            }
        }
        input.extend(services);
        input.push(workload.clone());
        match wrap::wrap(&mut input, self.options) {
            Ok(_) => {
                let which = format!("--workload={}", shell_words::quote(&kind_and_name(workload)));
                backend.wrap = Wrap::Possible;
                backend.route = Some(Route::of(workload, &["--image=\"$IMAGE\"".into(), which]));
            }
            Err(problems) => backend.reason = Some(problems.0.join(". ")),
        }
        Ok(())
    }

    fn list(&mut self, paths: impl IntoIterator<Item = String>) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for path in paths {
            match self.lists.entry(path).or_insert_with_key(|path| self.kubectl.list(path)) {
                Ok(list) => objects.extend_from_slice(list),
                Err(error) => return Err(anyhow!("{error:#}")),
            }
        }
        Ok(objects)
    }
}

fn standalone(webhook: &Webhook) -> Route {
    Route {
        advice: "Run hooktrim beside it, and point the webhook's URL at hooktrim.".into(),
        command: format!(
            "hooktrim serve --tls-cert tls.crt --tls-key tls.key --upstream {} --upstream-ca ca.crt",
            shell_words::quote(&webhook.origin())
        ),
    }
}

fn kind_and_name(workload: &Value) -> String {
    format!("{}/{}", workload["kind"].text().to_lowercase(), workload.name())
}
