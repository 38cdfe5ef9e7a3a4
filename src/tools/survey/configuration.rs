//! Webhook configurations as the API server returns them, with its defaults filled in.

use std::fmt;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::kubectl::Kubectl;
use crate::tools::files::Value;
use crate::tools::wrap::{self, ServiceRef};

/// What the server's metrics know a webhook by.
pub type Key = (String, Type);

/// A resource or one of its subresources, in any version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Resource {
    pub group: String,
    pub resource: String,
    /// Empty for the resource itself.
    pub subresource: String,
}

/// As kubectl takes it, such as `pods` or `deployments.apps/status`.
impl fmt::Display for Resource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.resource)?;
        for (separator, part) in [('.', &self.group), ('/', &self.subresource)] {
            if !part.is_empty() {
                write!(formatter, "{separator}{part}")?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    #[default]
    Mutating,
    Validating,
}

/// One entry of a configuration's `webhooks`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    pub rules: Vec<Rule>,
    pub match_policy: String,
    pub failure_policy: String,
    pub side_effects: String,
    pub timeout_seconds: u64,
    pub admission_review_versions: Vec<String>,
    pub match_conditions: Vec<MatchCondition>,
    /// The Service that its `clientConfig` leads to, by name or by a URL.
    #[serde(skip)]
    pub service: Option<ServiceRef>,
    #[serde(skip)]
    pub kind: Type,
    /// The name of the configuration that it is in.
    #[serde(skip)]
    pub configuration: String,
    /// That configuration, with this webhook alone.
    #[serde(skip)]
    pub object: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub operations: Vec<String>,
    pub resources: Vec<String>,
    pub scope: String,
}

#[derive(Deserialize)]
pub struct MatchCondition {
    pub name: String,
    pub expression: String,
}

/// A kind of request, as rules see it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub operation: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespaced: bool,
}

pub fn read(kubectl: &Kubectl) -> Result<Vec<Webhook>> {
    let mut webhooks = Vec::new();
    for kind in [Type::Mutating, Type::Validating] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{}", kind.resource());
        for configuration in kubectl.list(&path)? {
            let name = configuration.name();
            for entry in configuration["webhooks"].items() {
                let webhook: Webhook =
                    serde_json::from_str(&entry.to_json()).with_context(|| {
                        format!("cannot understand a webhook in {}", kind.resource())
                    })?;
                let service = ServiceRef::called_by(&entry["clientConfig"]);
                let head =
                    ["apiVersion", "kind", "metadata"].map(|key| (key, configuration[key].clone()));
                let alone = ("webhooks", Value::Array(vec![entry.clone()]));
                let object = Value::object(head.into_iter().chain([alone]));
                webhooks.push(Webhook {
                    service,
                    kind,
                    configuration: name.into(),
                    object,
                    ..webhook
                });
            }
        }
    }
    Ok(webhooks)
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutating => "mutating",
            Self::Validating => "validating",
        }
    }

    fn resource(self) -> String {
        format!("{}webhookconfigurations", self.name())
    }
}

impl Webhook {
    pub fn key(&self) -> Key {
        (self.name.clone(), self.kind)
    }

    /// Its entry as the server gave it.
    pub fn entry(&self) -> &Value {
        self.object.pointer("/webhooks/0").expect("it was put there")
    }

    /// Whether its `namespaceSelector` or `objectSelector` surely lets an object through, which
    /// may be one that could not be read.
    pub fn selects(&self, selector: &str, object: Option<&Value>) -> bool {
        let selector = &self.entry()[selector];
        match object {
            Some(object) => wrap::selects_labels(selector, &object["metadata"]["labels"]),
            None => selector.as_object().is_none_or(|fields| fields.is_empty()),
        }
    }

    /// The namespace and name of its Service.
    pub fn service(&self) -> Option<(&str, &str)> {
        let service = self.service.as_ref()?;
        Some((&service.namespace, &service.name))
    }

    /// The server that it runs in, as `https://HOST:PORT`, and its path.
    pub fn url(&self) -> (String, &str) {
        let config = &self.entry()["clientConfig"];
        let url = config["url"].text();
        if let ("", Some(ServiceRef { namespace, name, port })) = (url, &self.service) {
            return (
                format!("https://{name}.{namespace}.svc:{port}"),
                config["service"]["path"].text(),
            );
        }
        // The server allows no query and no user.
        let slash = url.match_indices('/').nth(2).map_or(url.len(), |(index, _)| index);
        (url[..slash].into(), &url[slash..])
    }

    pub fn origin(&self) -> String {
        self.url().0
    }

    /// The first rule that matches such calls, in whichever version.
    pub fn rule_for(&self, call: Call<'_>) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.matches(call))
    }

    /// Whether its rules match. Unless `matchPolicy` is `Exact`, the server converts a write to a
    /// version or a group that they do match.
    /// <https://kubernetes.io/docs/reference/access-authn-authz/extensible-admission-controllers/#matching-requests-matchpolicy>
    pub fn is_called_for(&self, call: Call<'_>, version: &str) -> bool {
        if self.match_policy == "Exact" {
            return self.rules.iter().any(|rule| rule.matches(call) && rule.has_version(version));
        }
        let groups = groups_of(call.group, call.resource);
        groups.into_iter().any(|group| self.rule_for(Call { group, ..call }).is_some())
    }

    /// Whether a rule covers this by more than a wildcard, for whichever operation. To name an API
    /// group is enough: cert-manager checks who approves a request on the `*/*` of its own group.
    pub fn names(&self, Resource { group, resource, subresource }: &Resource) -> bool {
        let is_name = |entry: (&str, &str)| {
            !matches!(entry, ("*", "" | "*")) && covers(entry, resource, subresource)
        };
        self.rules.iter().any(|rule| {
            groups_of(group, resource).iter().any(|group| includes(&rule.api_groups, group))
                && (rule.resources().any(is_name)
                    || !group.is_empty() && rule.api_groups.contains(group))
        })
    }

    /// Whether one of its `matchConditions` has this word, and so may already deal with it.
    pub fn has_condition_on(&self, word: &str) -> bool {
        let mut conditions = self.match_conditions.iter();
        conditions.any(|MatchCondition { name, expression }| {
            name.contains(word) || expression.contains(word)
        })
    }
}

impl Rule {
    pub fn has_version(&self, version: &str) -> bool {
        includes(&self.api_versions, version)
    }

    /// Each entry of `resources`, split into the resource and the subresource.
    pub fn resources(&self) -> impl Iterator<Item = (&str, &str)> {
        self.resources.iter().map(|entry| entry.split_once('/').unwrap_or((entry, "")))
    }

    fn matches(&self, call: Call<'_>) -> bool {
        let other_scope = if call.namespaced { "Cluster" } else { "Namespaced" };
        includes(&self.operations, call.operation)
            && includes(&self.api_groups, call.group)
            && self.scope != other_scope
            && self.resources().any(|entry| covers(entry, call.resource, call.subresource))
    }
}

/// To the server, `pods/*` covers `pods` too.
fn covers(entry: (&str, &str), resource: &str, subresource: &str) -> bool {
    ["*", resource].contains(&entry.0) && ["*", subresource].contains(&entry.1)
}

/// The groups that serve the same objects. Only events are in two.
fn groups_of<'a>(group: &'a str, resource: &str) -> Vec<&'a str> {
    match (group, resource) {
        ("" | "events.k8s.io", "events") => vec!["", "events.k8s.io"],
        _ => vec![group],
    }
}

fn includes(list: &[String], wanted: &str) -> bool {
    list.iter().any(|entry| entry == "*" || entry == wanted)
}
