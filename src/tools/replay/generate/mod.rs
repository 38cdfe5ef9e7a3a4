//! Made-up AdmissionReviews of a chosen shape and size.

pub mod burst;
mod fields;
mod objects;

use serde_json::{Value, json};

/// What a generated review is about, and so where its bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// A new pod that grows by environment variables. Over half of it is managedFields.
    Pod,
    /// A new ConfigMap with one long file, and next to no managedFields.
    Configmap,
    /// A one-field update to a custom resource that grows by its status.
    Custom,
    /// The pods of one ReplicaSet, as a mutating webhook gets them.
    Burst,
    /// The same as a validating webhook gets them, with a name and a uid.
    ValidatingBurst,
}

impl Shape {
    /// A review of close to `bytes` bytes, or the smallest of this shape. The same call gives the same bytes.
    pub fn review(self, bytes: usize) -> String {
        // Size is nearly linear in the count, so a few steps along that line come within a percent.
        let empty = self.review_with(0).len();
        let wanted = bytes.saturating_sub(empty);
        let mut count = 64;
        for _ in 0..3 {
            let grown = self.review_with(count).len().saturating_sub(empty).max(1);
            count = ((count as f64 * wanted as f64 / grown as f64).round() as usize).max(1);
        }
        self.review_with(count)
    }

    /// Whether each request is to get [`burst::fresh_values`].
    pub fn is_burst(self) -> bool {
        matches!(self, Self::Burst | Self::ValidatingBurst)
    }

    fn review_with(self, count: usize) -> String {
        let subject =
            |api_version, kind| Subject { api_version, kind, name: "sample", namespace: "default" };
        match self {
            Self::Pod => subject("v1", "Pod").review(&objects::pod(count), None),
            Self::Configmap => subject("v1", "ConfigMap").review(&objects::config_map(count), None),
            Self::Custom => subject("example.com/v1", "Inventory").review(
                &objects::inventory(count, "next"),
                Some(&objects::inventory(count, "main")),
            ),
            Self::Burst => burst::review(count, false),
            Self::ValidatingBurst => burst::review(count, true),
        }
    }
}

/// The object that a review is about.
pub struct Subject<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub namespace: &'a str,
}

impl Subject<'_> {
    /// The review of a CREATE of `object`, or of an UPDATE if there is an `old_object`. Both are JSON text.
    pub fn review(&self, object: &str, old_object: Option<&str>) -> String {
        let user = r#"{"username":"hooktrim","groups":["system:authenticated"]}"#;
        self.review_by(user, object, old_object)
    }

    fn review_by(&self, user: &str, object: &str, old_object: Option<&str>) -> String {
        // The server leaves out a name that is yet to be generated.
        let name = match self.name {
            "" => String::new(),
            name => format!(r#""name":{},"#, Value::from(name)),
        };
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", self.api_version));
        let (operation, options) = if old_object.is_some() {
            ("UPDATE", "UpdateOptions")
        } else {
            ("CREATE", "CreateOptions")
        };
        format!(
            concat!(
                r#"{{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{{"#,
                r#""uid":"5f0c1c5e-7a55-4a3c-9d57-0b6f3f1f7a10","kind":{kind},"resource":{resource},"#,
                r#""requestKind":{kind},"requestResource":{resource},{name}"namespace":{namespace},"#,
                r#""operation":"{operation}","userInfo":{user},"#,
                r#""object":{object},"oldObject":{old_object},"dryRun":true,"#,
                r#""options":{{"kind":"{options}","apiVersion":"meta.k8s.io/v1"}}}}}}"#,
            ),
            kind = json!({"group": group, "version": version, "kind": self.kind}),
            resource = json!({"group": group, "version": version, "resource": plural(self.kind)}),
            name = name,
            user = user,
            namespace = Value::from(self.namespace),
            operation = operation,
            object = object,
            old_object = old_object.unwrap_or("null"),
            options = options,
        )
    }
}

/// The usual resource name of a kind. Only a cluster knows the exceptions.
fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if kind == "endpoints" => kind,
        _ if kind.ends_with(['s', 'x']) => format!("{kind}es"),
        _ => format!("{kind}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reviews_are_json_of_the_size_asked_for() {
        for &shape in <Shape as clap::ValueEnum>::value_variants() {
            for bytes in [10_000, 200_000] {
                let review = shape.review(bytes);
                assert!(
                    review.len().abs_diff(bytes) < bytes / 25,
                    "{shape:?}: {} for {bytes}",
                    review.len()
                );
                let review: Value = serde_json::from_str(&review).unwrap();
                assert_eq!(review["request"]["kind"]["kind"], review["request"]["object"]["kind"]);
            }
            assert_eq!(shape.review(0), shape.review_with(1));
        }
    }

    #[test]
    fn a_large_pod_has_the_share_of_managed_fields_that_real_ones_have() {
        let text = Shape::Pod.review(200_000);
        let review: Value = serde_json::from_str(&text).unwrap();
        let managed = review["request"]["object"]["metadata"]["managedFields"].to_string().len();
        assert!((54..=60).contains(&(managed * 100 / text.len())), "{managed} of {}", text.len());
    }

    #[test]
    fn kinds_get_their_usual_resource_names() {
        let kinds = ["Pod", "Ingress", "NetworkPolicy", "Gateway", "Endpoints"];
        assert_eq!(
            kinds.map(plural),
            ["pods", "ingresses", "networkpolicies", "gateways", "endpoints"]
        );
    }
}
