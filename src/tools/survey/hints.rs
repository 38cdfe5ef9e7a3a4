//! Calls that a webhook may not need, and a setting that can lock it out.
//!
//! Say that its rules are `*/*` and `pods/status`, and the server has counted writes of leases,
//! `pods/status` and `nodes/status`. It gets one hint for leases and one for `nodes/status`. The
//! first carries a new `matchConditions`: the webhook's own entries, and then one for each hint.

use serde::Serialize;

use super::Cluster;
use super::configuration::{Call, Resource, Webhook};
use super::traffic::Source;
use super::workload::Backend;
use crate::tools::files::Value;
use crate::tools::report::units::percent;

/// No count can show that a call is needless.
pub const CAUTION: &str = "Whatever is left out is no longer checked. Only the webhook's owner can judge whether that is safe.";

#[derive(Serialize)]
pub struct Hint {
    pub kind: &'static str,
    pub text: String,
    pub caution: &'static str,
    /// The configuration that the remedy is for.
    pub configuration: String,
    /// A key of the webhook's entry with its whole new value, as one line of YAML. Of the hints
    /// that use one key, only the first has it.
    pub remedy: Option<String>,
    /// The same in block style.
    #[serde(skip)]
    pub block: Option<String>,
}

pub fn find(
    cluster: &Cluster,
    webhook: &Webhook,
    backend: &Backend,
    sources: &[Source],
) -> Vec<Hint> {
    let mut hints = frequent_writes(webhook, sources);
    hints.extend(own_namespace(cluster, webhook, backend));
    hints
}

impl Hint {
    fn new(kind: &'static str, text: String, webhook: &Webhook) -> Self {
        let configuration = webhook.configuration.clone();
        Self { kind, text, caution: CAUTION, configuration, remedy: None, block: None }
    }

    fn set_remedy(&mut self, key: &str, value: Value) {
        self.remedy = Some(format!("{key}: {}", value.to_json()));
        self.block = Some(Value::object([(key, value)]).to_yaml());
    }
}

fn frequent_writes(webhook: &Webhook, sources: &[Source]) -> Vec<Hint> {
    /// Few enough for the hint to name all that it leaves out.
    const MAX_RESOURCES: usize = 5;
    let mut kinds = indexmap::IndexMap::<_, Vec<&Source>>::new();
    for source in sources.iter().filter(|source| !webhook.names(&source.resource)) {
        if let Some(kind) = kind_of(&source.resource) {
            kinds.entry(kind).or_default().push(source);
        }
    }

    let mut hints = Vec::new();
    let mut conditions = webhook.entry()["matchConditions"].items().to_vec();
    for (kind, mut sources) in kinds {
        // In the singular, as in `pods/binding`.
        if webhook.has_condition_on(if kind == "bindings" { "binding" } else { kind }) {
            continue;
        }
        sources.truncate(MAX_RESOURCES);
        let names: Vec<_> = sources.iter().map(|source| source.resource.to_string()).collect();
        let text = format!(
            "About {} of the writes that it matches are to {}, which only a wildcard lets in.",
            percent(sources.iter().map(|source| source.share).sum()),
            names.join(", ")
        );
        hints.push(Hint::new(kind, text, webhook));
        conditions.push(Value::object([
            ("name", format!("no-{kind}").into()),
            ("expression", all_but(&sources).into()),
        ]));
    }
    if let Some(first) = hints.first_mut() {
        first.set_remedy("matchConditions", Value::Array(conditions));
    }
    hints
}

/// The kinds of write that Kubernetes itself makes all the time.
fn kind_of(Resource { group, resource, subresource }: &Resource) -> Option<&'static str> {
    match (group.as_str(), resource.as_str(), subresource.as_str()) {
        ("" | "events.k8s.io", "events", "") => Some("events"),
        ("coordination.k8s.io", "leases", "") => Some("leases"),
        ("", "endpoints", "") | ("discovery.k8s.io", "endpointslices", "") => Some("endpoints"),
        ("", "pods", "binding") => Some("bindings"),
        // Whoever writes this can intercept traffic (CVE-2020-8554), so policies guard it.
        ("", "services", "status") => None,
        (_, _, "status") => Some("status"),
        _ => None,
    }
}

/// A CEL expression that is false for exactly these resources, which have the same subresource.
fn all_but(sources: &[&Source]) -> String {
    let pair =
        |source: &&Source| format!("['{}', '{}']", source.resource.group, source.resource.resource);
    let pairs = sources.iter().map(pair).collect::<Vec<_>>().join(", ");
    // A request has no such field where it is empty.
    let subresource = match sources[0].resource.subresource.as_str() {
        "" => "!has(request.subResource)".into(),
        name => format!("has(request.subResource) && request.subResource == '{name}'"),
    };
    format!("!([request.resource.group, request.resource.resource] in [{pairs}] && {subresource})")
}

/// With its pods down, such a webhook refuses the pods that would replace them.
fn own_namespace(cluster: &Cluster, webhook: &Webhook, backend: &Backend) -> Option<Hint> {
    const NEW_POD: Call = Call {
        operation: "CREATE",
        group: "",
        resource: "pods",
        subresource: "",
        namespaced: true,
    };
    let (name, _) = webhook.service()?;
    let namespace = cluster.namespace(name)?;
    let own_pod = backend.workload.as_ref().map(|workload| &workload["spec"]["template"]);
    let is_locked_out = webhook.failure_policy == "Fail"
        && webhook.is_called_for(NEW_POD, "v1")
        && webhook.selects("namespaceSelector", Some(namespace))
        && webhook.selects("objectSelector", own_pod)
        && !webhook.has_condition_on(name);
    if !is_locked_out {
        return None;
    }

    let own = &webhook.entry()["namespaceSelector"];
    let mut expressions = own["matchExpressions"].items().to_vec();
    expressions.push(Value::object([
        ("key", "kubernetes.io/metadata.name".into()),
        ("operator", "NotIn".into()),
        ("values", Value::Array(vec![name.into()])),
    ]));
    let mut selector = own.as_object().cloned().unwrap_or_default();
    selector.insert("matchExpressions".into(), Value::Array(expressions));
    let text = format!(
        "It fails closed on pods in its own namespace, so if its pods go, no new ones can start. \
         To prevent that, leave out all of namespace {name}."
    );
    let mut hint = Hint::new("own-namespace", text, webhook);
    hint.set_remedy("namespaceSelector", Value::Object(selector));
    Some(hint)
}
