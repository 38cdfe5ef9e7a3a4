//! Calls that a webhook may not need, and settings that can lock it out. They are for the user to
//! judge: only the webhook's owner knows what it has to see.

use serde::Serialize;

use super::configuration::{Call, Rule, Webhook};
use super::workload::Backend;
use crate::tools::files::Value;

#[derive(Serialize)]
pub struct Hint {
    pub kind: &'static str,
    pub text: String,
    /// One line of YAML for the webhook's entry.
    pub remedy: String,
}

pub fn find(webhook: &Webhook, backend: &Backend, namespaces: &[Value]) -> Vec<Hint> {
    let mut hints = Vec::new();
    let is_wildcard = |rule: &Rule| rule.resources().any(|(resource, _)| resource == "*");
    if let Some(rule) = webhook.rules.iter().find(|rule| is_wildcard(rule)) {
        let groups = match &rule.api_groups[..] {
            [group] if group == "*" => "every API group".into(),
            groups => format!("{groups:?}"),
        };
        hints.push(Hint {
            kind: "wildcard",
            text: format!("A rule matches every resource of {groups}. Name those that it acts on, as in:"),
            remedy: r#"rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]"#.into(),
        });
    }

    let gets = |group, resource| {
        let call = |operation| Call { operation, group, resource, namespaced: true };
        ["CREATE", "UPDATE"].into_iter().any(|it| webhook.rule_for(call(it)).is_some())
    };
    let gets_status = |rule: &Rule| {
        rule.has_operation("UPDATE")
            && rule.resources().any(|(_, subresource)| ["*", "status"].contains(&subresource))
    };
    let frequent = [
        (
            "status",
            webhook.rules.iter().any(gets_status),
            "status updates, which controllers and kubelets send all the time",
            r#"!has(request.subResource) || request.subResource != "status""#,
        ),
        (
            "leases",
            gets("coordination.k8s.io", "leases"),
            "leases, which every node and leader renews every few seconds",
            r#"!(request.resource.group == "coordination.k8s.io" && request.resource.resource == "leases")"#,
        ),
        (
            "events",
            gets("", "events") || gets("events.k8s.io", "events"),
            "events, which come in floods when something is wrong",
            r#"!(request.resource.group in ["", "events.k8s.io"] && request.resource.resource == "events")"#,
        ),
    ];
    for (kind, is_called, calls, expression) in frequent {
        if is_called && !webhook.has_condition_on(kind) {
            hints.push(Hint {
                kind,
                text: format!("It is called for {calls}. If it has no use for them:"),
                remedy: format!(
                    "matchConditions: [{{name: no-{kind}, expression: '{expression}'}}]"
                ),
            });
        }
    }
    hints.extend(own_namespace(webhook, backend, namespaces));
    hints
}

/// With its pods down, such a webhook refuses the pods that would replace them.
fn own_namespace(webhook: &Webhook, backend: &Backend, namespaces: &[Value]) -> Option<Hint> {
    let (name, _) = webhook.service()?;
    let namespace = namespaces.iter().find(|it| it["metadata"]["name"].as_str() == Some(name))?;
    webhook.rule_for(Call {
        operation: "CREATE",
        group: "",
        resource: "pods",
        namespaced: true,
    })?;
    let selects_own_pods = match &backend.workload {
        Some(workload) => {
            webhook.object_selector.matches(&workload["spec"]["template"]["metadata"]["labels"])
        }
        None => webhook.object_selector.is_empty(),
    };
    let is_locked_out = webhook.failure_policy == "Fail"
        && webhook.namespace_selector.matches(&namespace["metadata"]["labels"])
        && selects_own_pods
        && !webhook.has_condition_on(name);
    is_locked_out.then(|| Hint {
        kind: "own-namespace",
        text: format!(
            "It fails closed on pods in its own namespace, {name}. If its pods go, no new ones can start. To exempt it:"
        ),
        remedy: format!(
            r#"namespaceSelector: {{matchExpressions: [{{key: kubernetes.io/metadata.name, operator: NotIn, values: ["{name}"]}}]}}"#
        ),
    })
}
