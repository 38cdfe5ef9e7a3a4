//! Finds a stored object that a webhook would be called for.

use anyhow::{Result, anyhow};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::tools::files::Value;
use crate::tools::survey::Cluster;
use crate::tools::survey::configuration::{Call, Webhook};
use crate::tools::survey::kubectl::ApiResource;

pub struct Object {
    pub value: Value,
    pub resource: String,
    /// The webhook is called when such an object is created, and not only when it is updated.
    pub on_create: bool,
}

/// One of `preferred`, by uid, or else one of middle size. Never a Secret.
pub fn pick(cluster: &Cluster, webhook: &Webhook, preferred: &[&str]) -> Result<Object> {
    let mut failure = None;
    for Collection { path, resource, on_create } in collections(&cluster.served, webhook) {
        let values = list(cluster, webhook, &path).unwrap_or_else(|error| {
            failure.get_or_insert(error.context("cannot list the objects that it is for"));
            Vec::new()
        });
        let object = |value| Object { value, resource: resource.into(), on_create };
        let mut objects: Vec<_> = values.into_iter().map(object).collect();
        if let Some(index) = objects.iter().position(|object| preferred.contains(&object.uid())) {
            return Ok(objects.swap_remove(index));
        }
        // Most pods come from a controller, and only those can show what reuse would save.
        if objects.iter().any(|object| object.controller().is_some()) {
            objects.retain(|object| object.controller().is_some());
        }
        if !objects.is_empty() {
            objects.sort_by_cached_key(|object| object.value.to_json().len());
            return Ok(objects.swap_remove(objects.len() / 2));
        }
    }
    Err(failure.unwrap_or(anyhow!(
        "the cluster has no object that it would be called for on CREATE or UPDATE, \
         Secrets and subresources aside; `hooktrim bench` can make some up"
    )))
}

impl Object {
    pub fn uid(&self) -> &str {
        self.value["metadata"]["uid"].text()
    }

    /// The service account of the controller that made this pod as one of many copies.
    pub fn controller(&self) -> Option<&'static str> {
        let metadata = &self.value["metadata"];
        let mut owners = metadata["ownerReferences"].as_array()?.iter();
        let owner = owners.find(|owner| owner["controller"] == Value::Bool(true))?;
        let is_copy = self.on_create
            && self.resource == "pods"
            && metadata.get("generateName").is_some()
            && metadata["annotations"].get("batch.kubernetes.io/job-completion-index").is_none();
        match owner["kind"].as_str().filter(|_| is_copy)? {
            "ReplicaSet" => Some("replicaset-controller"),
            "Job" => Some("job-controller"),
            "ReplicationController" => Some("replication-controller"),
            _ => None,
        }
    }
}

/// Where the objects of a resource are listed, in one version.
struct Collection<'a> {
    path: String,
    resource: &'a str,
    on_create: bool,
}

/// What stands for a rule that matches everything, and comes first among the resources of any rule.
const USUAL: [(&str, &str); 3] = [("", "pods"), ("apps", "deployments"), ("", "services")];

/// Those that the webhook's rules match, in the order in which to try them.
fn collections<'a>(served: &'a [ApiResource], webhook: &Webhook) -> Vec<Collection<'a>> {
    let mut ranked = Vec::new();
    for ApiResource { group, version: preferred, name: resource, namespaced } in served {
        let call = |operation| Call {
            operation,
            group,
            resource,
            subresource: "",
            namespaced: *namespaced,
        };
        let on_create = webhook.rule_for(call("CREATE"));
        let Some(rule) = on_create.or(webhook.rule_for(call("UPDATE"))) else { continue };

        let rank = USUAL.iter().position(|usual| *usual == (group, resource));
        let is_named = rule.resources().any(|(name, _)| name == resource)
            || (group.contains('.') && rule.api_groups.contains(group));
        // By its name alone, so that no other group's secrets are sent either.
        if resource == "secrets" || !(is_named || rank.is_some()) {
            continue;
        }
        // A rule may list versions that the server no longer has, so each is tried.
        let versions = if rule.has_version(preferred) {
            std::slice::from_ref(preferred)
        } else {
            &rule.api_versions
        };
        let root = if group.is_empty() { "/api".into() } else { format!("/apis/{group}") };
        for version in versions {
            let path = format!("{root}/{version}/{resource}");
            let collection = Collection { path, resource, on_create: on_create.is_some() };
            ranked.push((rank.unwrap_or(USUAL.len()), collection));
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, collection)| collection).collect()
}

/// Reads in pages, and stops early: listing all pods of a large cluster is a load of its own.
fn list(cluster: &Cluster, webhook: &Webhook, path: &str) -> Result<Vec<Value>> {
    const MAX_PAGES: usize = 20;
    const PAGE: usize = 200;
    let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let selector = encode(&to_query(&webhook.entry()["objectSelector"]));
    let mut objects = Vec::new();
    let mut token = String::new();
    for _ in 0..MAX_PAGES {
        let query = format!("limit={PAGE}&labelSelector={selector}&continue={token}");
        let (page, next) = cluster.kubectl.page(&format!("{path}?{query}"))?;
        objects.extend(page.into_iter().filter(|object| is_selected(cluster, webhook, object)));
        match next {
            Some(next) if objects.len() < PAGE => token = encode(&next),
            _ => break,
        }
    }
    Ok(objects)
}

/// Whether the webhook's `namespaceSelector` lets the object through.
fn is_selected(cluster: &Cluster, webhook: &Webhook, object: &Value) -> bool {
    let is_namespace = object["kind"].as_str() == Some("Namespace");
    let key = if is_namespace { "name" } else { "namespace" };
    let Some(name) = object["metadata"][key].as_str() else { return true };
    webhook.selects("namespaceSelector", cluster.namespace(name))
}

/// A selector in the form that a list's `labelSelector` takes.
fn to_query(selector: &Value) -> String {
    let mut terms = Vec::new();
    for (key, value) in selector["matchLabels"].fields() {
        terms.push(format!("{key}={}", value.text()));
    }
    for expression in selector["matchExpressions"].items() {
        let [key, operator] = ["key", "operator"].map(|name| expression[name].text());
        let values = expression["values"].items();
        let values: Vec<_> = values.iter().filter_map(Value::as_str).collect();
        terms.push(match operator {
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        });
    }
    terms.join(",")
}
