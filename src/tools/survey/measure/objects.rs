//! Finds stored objects that a webhook would be called for.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::tools::files::Value;
use crate::tools::survey::configuration::{Call, Webhook};
use crate::tools::survey::kubectl::{Kubectl, Output};

pub struct Object {
    pub value: Value,
    pub resource: String,
    /// The webhook is called when such an object is created, and not only when it is updated.
    pub on_create: bool,
    bytes: usize,
}

/// Objects of up to three resources, smallest first. Never empty, and never a Secret.
pub fn find(kubectl: &Kubectl, webhook: &Webhook, namespaces: &[Value]) -> Result<Vec<Object>> {
    const MAX_RESOURCES: usize = 3;
    let selected = namespaces.iter().map(|namespace| &namespace["metadata"]);
    let selected = selected.filter(|it| webhook.namespace_selector.matches(&it["labels"]));
    let selected: BTreeSet<_> = selected.filter_map(|it| it["name"].as_str()).collect();
    let is_selected = |object: &Value| {
        let is_namespace = object["kind"].as_str() == Some("Namespace");
        let namespace = &object["metadata"][if is_namespace { "name" } else { "namespace" }];
        webhook.namespace_selector.is_empty()
            || namespace.as_str().is_none_or(|name| selected.contains(name))
    };

    let (mut objects, mut used, mut failure) = (Vec::new(), 0, None);
    for resource in resources(kubectl, webhook)? {
        match list(kubectl, webhook, &resource, is_selected) {
            Ok(values) => {
                used += usize::from(!values.is_empty());
                objects.extend(values.into_iter().map(|value| Object {
                    bytes: value.to_json().len(),
                    resource: resource.name.clone(),
                    on_create: resource.on_create,
                    value,
                }));
            }
            Err(error) => failure = failure.or(Some(error)),
        }
        if used == MAX_RESOURCES {
            break;
        }
    }
    if objects.is_empty() {
        match failure {
            Some(error) => return Err(error.context("cannot list the objects that it is for")),
            None => bail!(
                "the cluster has no object that it would be called for on CREATE or UPDATE, \
                 Secrets and subresources aside; `hooktrim bench` can make some up"
            ),
        }
    }
    objects.sort_by_key(|object| object.bytes);
    Ok(objects)
}

/// The middle object of each of `count` equal parts, so that each stands for as many others.
pub fn spread(objects: &[Object], count: usize) -> Vec<&Object> {
    let count = count.min(objects.len());
    (0..count).map(|part| &objects[objects.len() * (2 * part + 1) / (2 * count)]).collect()
}

impl Object {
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

struct Resource {
    name: String,
    /// Where its objects are listed.
    path: String,
    on_create: bool,
}

/// What stands for a rule that matches everything, and comes first among the resources of any rule.
const USUAL: [(&str, &str); 3] = [("", "pods"), ("apps", "deployments"), ("", "services")];

/// The resources that the webhook's rules match.
fn resources(kubectl: &Kubectl, webhook: &Webhook) -> Result<Vec<Resource>> {
    // One aggregated API that is down makes this fail, after it has printed the rest.
    let Output { stdout, failure } =
        kubectl.run(&["api-resources", "--verbs=list", "--no-headers"])?;
    if let Some(failure) = failure.filter(|_| stdout.is_empty()) {
        return Err(failure.into());
    }
    let mut resources = Vec::new();
    for line in String::from_utf8_lossy(&stdout).lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let [resource, .., api_version, namespaced, _kind] = words[..] else { continue };
        let (group, preferred) = api_version.split_once('/').unwrap_or(("", api_version));
        let call =
            |operation| Call { operation, group, resource, namespaced: namespaced == "true" };
        let on_create = webhook.rule_for(call("CREATE"));
        let Some(rule) = on_create.or(webhook.rule_for(call("UPDATE"))) else { continue };

        let rank = USUAL.iter().position(|usual| *usual == (group, resource));
        let is_named = rule.resources().any(|(name, _)| name == resource)
            || (group.contains('.') && rule.api_groups.iter().any(|name| name == group));
        // By its name alone, so that no other group's secrets are sent either.
        if resource == "secrets" || !(is_named || rank.is_some()) {
            continue;
        }
        let takes_preferred = rule.api_versions.iter().any(|it| it == "*" || it == preferred);
        let version = rule.api_versions.first().filter(|_| !takes_preferred);
        let version = version.map_or(preferred, String::as_str);
        let root = if group.is_empty() { "/api".into() } else { format!("/apis/{group}") };
        let path = format!("{root}/{version}/{resource}");
        let resource = Resource { name: resource.into(), path, on_create: on_create.is_some() };
        resources.push((rank.unwrap_or(USUAL.len()), resource));
    }
    resources.sort_by_key(|(rank, _)| *rank);
    Ok(resources.into_iter().map(|(_, resource)| resource).collect())
}

/// Reads in pages, and stops early: listing all pods of a large cluster is a load of its own.
fn list(
    kubectl: &Kubectl,
    webhook: &Webhook,
    resource: &Resource,
    is_selected: impl Fn(&Value) -> bool,
) -> Result<Vec<Value>> {
    const MAX_PAGES: usize = 20;
    const PAGE: usize = 200;
    let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let selector = encode(&webhook.object_selector.to_query());
    let (mut objects, mut token) = (Vec::new(), String::new());
    for _ in 0..MAX_PAGES {
        let query = format!("limit={PAGE}&labelSelector={selector}&continue={token}");
        let (page, next) = kubectl.page(&format!("{}?{query}", resource.path))?;
        objects.extend(page.into_iter().filter(&is_selected));
        match next.filter(|_| objects.len() < PAGE) {
            Some(next) => token = encode(&next),
            None => break,
        }
    }
    Ok(objects)
}
