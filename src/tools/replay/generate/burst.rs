//! The pods of one ReplicaSet, as a webhook sees the controller create them.
//!
//! They differ only in values that the API server makes up. The review here has a placeholder for
//! each, and [`fresh_values`] gives what to put in their place for one request.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use uuid::Uuid;

use super::Subject;
use super::objects::{self, TIME};
use crate::engine::reuse::NAME_ALPHABET;

/// The review of a pod with `variables` environment variables.
///
/// A validating webhook is called later than a mutating one, when the pod has a name and a uid.
pub fn review(variables: usize, is_validating: bool) -> String {
    let name = if is_validating { NAME } else { "" };
    let subject = Subject { api_version: "v1", kind: "Pod", name, namespace: "default" };
    subject.review_by(CONTROLLER, &pod(variables, is_validating), None)
}

/// Each placeholder, with a new value of the same length in the server's form.
pub fn fresh_values() -> Vec<(&'static str, String)> {
    // Not this second, so that a webhook's own timestamp is never taken for a copy of ours.
    let time = SystemTime::now() - Duration::from_secs(2);
    vec![
        (NAME, generate_name(NAME.trim_end_matches('x'))),
        (TOKEN_VOLUME, generate_name(TOKEN_VOLUME.trim_end_matches('x'))),
        (POD_UID, Uuid::new_v4().to_string()),
        (TIME, humantime::format_rfc3339_seconds(time).to_string()),
    ]
}

const NAME: &str = "sample-7c9d8f6b54-xxxxx";
const TOKEN_VOLUME: &str = "kube-api-access-xxxxx";
const POD_UID: &str = "00000000-0000-4000-8000-000000000000";

const CONTROLLER: &str = concat!(
    r#"{"username":"system:serviceaccount:kube-system:replicaset-controller","#,
    r#""uid":"6b1d3c0a-52e7-4f19-8a44-d2c97e05b3f6","#,
    r#""groups":["system:serviceaccounts","system:serviceaccounts:kube-system","system:authenticated"]}"#,
);

/// Adds five characters, as the server does to a `generateName`.
pub fn generate_name(base: &str) -> String {
    let suffix = (0..5).filter_map(|_| fastrand::choice(NAME_ALPHABET));
    base.chars().chain(suffix.map(|&byte| char::from(byte))).collect()
}

fn pod(variables: usize, is_validating: bool) -> String {
    // What the ServiceAccount and other admission plugins add comes after managedFields.
    let written =
        format!(r#"{{"metadata":{{{TEMPLATE}}},"spec":{{{}}}}}"#, spec(variables, "", ""));
    let written: Value = serde_json::from_str(&written).expect("the templates are JSON");
    let entry = objects::managed_fields_entry("kube-controller-manager", "v1", &written);
    let volume = format!(r#",{{"name":"{TOKEN_VOLUME}","projected":{TOKEN_PROJECTION}}}"#);
    let mount = format!(
        r#",{{"name":"{TOKEN_VOLUME}","readOnly":true,"mountPath":"/var/run/secrets/kubernetes.io/serviceaccount"}}"#
    );
    let (identity, status) = if is_validating {
        let identity = format!(
            r#""name":"{NAME}","uid":"{POD_UID}","generation":1,"creationTimestamp":"{TIME}","#
        );
        (identity, json!({"phase": "Pending", "qosClass": "Burstable"}))
    } else {
        (String::new(), json!({}))
    };
    let metadata =
        format!(r#"{identity}"namespace":"default",{TEMPLATE},"managedFields":[{entry}]"#);
    let spec = spec(variables, &volume, &mount);
    format!(
        r#"{{"kind":"Pod","apiVersion":"v1","metadata":{{{metadata}}},"spec":{{{spec},{ADMITTED}}},"status":{status}}}"#
    )
}

/// Meets the restricted Pod Security Standard, so that a policy engine allows it.
fn spec(variables: usize, more_volumes: &str, more_mounts: &str) -> String {
    const RESTRICTED: &str = concat!(
        r#","securityContext":{"capabilities":{"drop":["ALL"]},"runAsNonRoot":true,"#,
        r#""readOnlyRootFilesystem":true,"allowPrivilegeEscalation":false,"#,
        r#""seccompProfile":{"type":"RuntimeDefault"}}"#,
    );
    let extras = objects::PodExtras { more_volumes, more_mounts, more_in_container: RESTRICTED };
    objects::pod_spec(variables, &extras)
}

/// The metadata that the controller writes.
const TEMPLATE: &str = concat!(
    r#""generateName":"sample-7c9d8f6b54-","#,
    r#""labels":{"app.kubernetes.io/name":"sample","pod-template-hash":"7c9d8f6b54","team":"shop"},"#,
    r#""ownerReferences":[{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"sample-7c9d8f6b54","#,
    r#""uid":"c4e8a1f2-93b7-4d06-b5a8-1e7f20d6c934","controller":true,"blockOwnerDeletion":true}]"#,
);

const TOKEN_PROJECTION: &str = concat!(
    r#"{"sources":[{"serviceAccountToken":{"expirationSeconds":3607,"path":"token"}},"#,
    r#"{"configMap":{"name":"kube-root-ca.crt","items":[{"key":"ca.crt","path":"ca.crt"}]}},"#,
    r#"{"downwardAPI":{"items":[{"path":"namespace","fieldRef":{"apiVersion":"v1","#,
    r#""fieldPath":"metadata.namespace"}}]}}],"defaultMode":420}"#,
);

/// The other fields of the spec that admission plugins set.
const ADMITTED: &str = concat!(
    r#""serviceAccountName":"default","serviceAccount":"default","tolerations":["#,
    r#"{"key":"node.kubernetes.io/not-ready","operator":"Exists","effect":"NoExecute","tolerationSeconds":300},"#,
    r#"{"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}],"#,
    r#""priority":0,"preemptionPolicy":"PreemptLowerPriority""#,
);
