//! Webhook configurations as the API server returns them, with its defaults filled in.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::kubectl::Kubectl;
use super::selector::Selector;
use crate::engine::rules::mask_path;
use crate::tools::files::Value;

/// What the server's metrics know a webhook by.
pub type Key = (String, Type);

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
    pub client_config: ClientConfig,
    pub rules: Vec<Rule>,
    pub failure_policy: String,
    pub side_effects: String,
    pub timeout_seconds: u64,
    pub admission_review_versions: Vec<String>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub match_conditions: Vec<MatchCondition>,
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
pub struct ClientConfig {
    pub service: Option<Service>,
    pub url: String,
    /// Base64 of PEM.
    pub ca_bundle: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    pub path: String,
    pub port: u16,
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
    pub expression: String,
}

/// A kind of request, as rules see it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub operation: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    pub namespaced: bool,
}

pub fn read(kubectl: &Kubectl) -> Result<Vec<Webhook>> {
    let mut webhooks = Vec::new();
    for kind in [Type::Mutating, Type::Validating] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{}", kind.resource());
        for configuration in kubectl.list(&path)? {
            let name = configuration["metadata"]["name"].as_str().unwrap_or_default();
            for entry in configuration["webhooks"].as_array().unwrap_or_default() {
                let webhook: Webhook =
                    serde_json::from_str(&entry.to_json()).with_context(|| {
                        format!("cannot understand a webhook in {}", kind.resource())
                    })?;
                let head =
                    ["apiVersion", "kind", "metadata"].map(|it| (it, configuration[it].clone()));
                let alone = ("webhooks", Value::Array(vec![entry.clone()]));
                let object = Value::object(head.into_iter().chain([alone]));
                webhooks.push(Webhook { kind, configuration: name.into(), object, ..webhook });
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

    pub fn resource(self) -> String {
        format!("{}webhookconfigurations", self.name())
    }
}

impl Webhook {
    pub fn key(&self) -> Key {
        (self.name.clone(), self.kind)
    }

    /// The namespace and name of its Service.
    pub fn service(&self) -> Option<(&str, &str)> {
        self.client_config.service.as_ref().map(|it| (it.namespace.as_str(), it.name.as_str()))
    }

    /// Where the server calls it, with any token in the path masked.
    pub fn endpoint(&self) -> String {
        match &self.client_config.service {
            Some(Service { namespace, name, path, port }) => {
                format!("https://{name}.{namespace}.svc:{port}{}", mask_path(path))
            }
            None => {
                let (origin, path) = self.client_config.split_url();
                format!("{origin}{}", mask_path(path))
            }
        }
    }

    /// The first rule that sends it such calls on the resource itself, and not a subresource.
    pub fn rule_for(&self, call: Call<'_>) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.matches(call))
    }

    /// Whether a `matchConditions` expression has this word, and so may already deal with it.
    pub fn has_condition_on(&self, word: &str) -> bool {
        self.match_conditions.iter().any(|condition| condition.expression.contains(word))
    }
}

impl ClientConfig {
    /// `https://HOST:PORT`, and the path. The server allows no query and no user.
    pub fn split_url(&self) -> (&str, &str) {
        let slash = self.url.match_indices('/').nth(2);
        self.url.split_at(slash.map_or(self.url.len(), |(index, _)| index))
    }
}

impl Rule {
    pub fn has_operation(&self, operation: &str) -> bool {
        includes(&self.operations, operation)
    }

    /// Each entry of `resources`, split into the resource and the subresource.
    pub fn resources(&self) -> impl Iterator<Item = (&str, &str)> {
        self.resources.iter().map(|entry| entry.split_once('/').unwrap_or((entry, "")))
    }

    fn matches(&self, call: Call<'_>) -> bool {
        let other_scope = if call.namespaced { "Cluster" } else { "Namespaced" };
        // To the server, `pods/*` covers `pods` too.
        let covers = |(resource, subresource)| {
            ["*", call.resource].contains(&resource) && ["*", ""].contains(&subresource)
        };
        self.has_operation(call.operation)
            && includes(&self.api_groups, call.group)
            && self.scope != other_scope
            && self.resources().any(covers)
    }
}

fn includes(list: &[String], wanted: &str) -> bool {
    list.iter().any(|entry| entry == "*" || entry == wanted)
}
