//! The container that is added, and its volumes.

use anyhow::Result;
use serde_json::json;

use super::certificate::{Certificate, Source};
use super::object::{items, list_at, mapping_at, named, text};
use super::options::Options;
use super::port::{ADMIN_PORT_NAME, PortPlan};
use super::route::Target;
use crate::tools::files::Value;

const NAME: &str = "hooktrim";
const HOME: &str = "/etc/hooktrim";
const TLS_VOLUME: &str = "hooktrim-tls";
const RULES_VOLUME: &str = "hooktrim-rules";
const RULES_ANNOTATION: &str = "hooktrim/rules";
/// The user of the image.
const NON_ROOT: u64 = 65532;
/// For what the memory budget does not count: connections, TLS buffers and the program.
const HEADROOM_MEBIBYTES: u64 = 128;

/// Whether a pod template uses any of the names that the sidecar needs.
pub fn is_in(template: &Value) -> bool {
    let pod = &template["spec"];
    [
        ("containers", NAME),
        ("initContainers", NAME),
        ("volumes", TLS_VOLUME),
        ("volumes", RULES_VOLUME),
    ]
    .iter()
    .any(|(list, name)| named(&pod[list], name).is_some())
}

pub struct Sidecar<'a> {
    pub target: &'a Target<'a>,
    pub options: &'a Options,
    pub certificate: &'a Certificate,
    pub ports: &'a PortPlan,
    pub drain_seconds: u64,
}

impl Sidecar<'_> {
    pub fn add_to(&self, template: &mut Value) -> Result<()> {
        let pod = mapping_at(template, &["spec"])?;
        // Last, because patches and `kubectl logs` take the first container for the webhook.
        list_at(pod, "containers")?.push(self.container());

        if let Some(secret) = &self.options.pull_secret
            && named(&self.target.pod()["imagePullSecrets"], secret).is_none()
        {
            list_at(pod, "imagePullSecrets")?.push(json!({"name": secret}).into());
        }

        if let Source::Secret(secret) = &self.certificate.source {
            // A volume of its own has readable modes, follows rotation, and leaves out any CA key.
            // It is optional because some webhooks write the Secret only once they run.
            let Certificate { cert, key, .. } = self.certificate;
            let items = json!([{"key": cert, "path": "tls.crt"}, {"key": key, "path": "tls.key"}]);
            let source = json!({"secretName": secret, "optional": true, "items": items});
            list_at(pod, "volumes")?.push(volume(TLS_VOLUME, "secret", source));
        }
        if let Some(rules) = &self.options.serve.rules {
            // In the pod template, the rules roll out and roll back with it, and need no other object.
            let field = format!("metadata.annotations['{RULES_ANNOTATION}']");
            let source =
                json!({"items": [{"path": "rules.yaml", "fieldRef": {"fieldPath": field}}]});
            list_at(pod, "volumes")?.push(volume(RULES_VOLUME, "downwardAPI", source));
            mapping_at(template, &["metadata", "annotations"])?
                .insert(RULES_ANNOTATION.into(), rules.as_str().into());
        }
        Ok(())
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.target.hooks.is_empty() && self.hides_only_field_sets() {
            warnings.push(
                "no configuration in the input says whether the webhook validates, so it is still shown \
                 the managers' names; if it only mutates, add `-- --managed-fields drop`",
            );
        }
        let has_side_effects =
            self.target.hooks.iter().any(|hook| text(&hook.entry["sideEffects"]) == "NoneOnDryRun");
        if has_side_effects && !self.is_given("--no-resend") {
            warnings.push(
                "the webhook declares side effects, and hooktrim may send a review twice; \
                 if that does harm, add `-- --no-resend`",
            );
        }
        let pod = self.target.pod();
        if let Source::Volume(volume) = &self.certificate.source
            && named(&pod["volumes"], volume).is_some_and(|volume| volume.get("emptyDir").is_some())
            && user(self.target.container).or(user(pod)).is_none_or(|user| user == 0)
        {
            warnings.push(
                "the webhook writes its key as a user that the sidecar may not share; if only its \
                 owner can read it, the sidecar stays unready until runAsUser names one that is not root",
            );
        }
        warnings.into_iter().map(String::from).collect()
    }

    fn container(&self) -> Value {
        let probe = |path| json!({"path": path, "port": ADMIN_PORT_NAME});
        Value::object([
            ("name", NAME.into()),
            ("image", self.options.image.as_str().into()),
            ("workingDir", HOME.into()),
            ("args", json!(self.args()).into()),
            ("ports", self.ports.sidecar_ports()),
            ("readinessProbe", json!({"httpGet": probe("/readyz"), "periodSeconds": 2}).into()),
            ("livenessProbe", json!({"httpGet": probe("/livez"), "timeoutSeconds": 5}).into()),
            ("resources", self.resources()),
            ("securityContext", self.security_context()),
            ("volumeMounts", self.mounts()),
        ])
    }

    fn args(&self) -> Vec<String> {
        let (cert, key) = match &self.certificate.source {
            Source::Secret(_) => ("tls.crt", "tls.key"),
            Source::Volume(_) => (self.certificate.cert.as_str(), self.certificate.key.as_str()),
        };
        let mut args = vec![
            "serve".to_owned(),
            format!("--listen=0.0.0.0:{}", self.ports.listen),
            format!("--admin-listen=0.0.0.0:{}", self.ports.admin),
            format!("--tls-cert=tls/{cert}"),
            format!("--tls-key=tls/{key}"),
            "--wait-for-certs".to_owned(),
            // The call never leaves the pod, so the webhook's certificate goes unchecked.
            format!("--upstream=https://127.0.0.1:{}", self.ports.upstream),
            format!("--drain-delay={}s", self.drain_seconds),
        ];
        if self.hides_only_field_sets() {
            args.push("--managed-fields=owners".to_owned());
        }
        if self.options.serve.rules.is_some() {
            args.push("--config=rules/rules.yaml".to_owned());
        }
        args.extend(self.options.serve.flags.iter().cloned());
        // The kubelet expands $(NAME), and reads $$ as $.
        args.iter().map(|arg| arg.replace('$', "$$")).collect()
    }

    /// A policy that reads managers would admit what it should deny if they were hidden.
    fn hides_only_field_sets(&self) -> bool {
        let hooks = &self.target.hooks;
        (hooks.is_empty() || hooks.iter().any(|hook| hook.validates))
            && !self.is_given("--managed-fields")
    }

    fn is_given(&self, flag: &str) -> bool {
        self.options.serve.flags.iter().any(|given| given.split('=').next() == Some(flag))
    }

    fn resources(&self) -> Value {
        let memory = format!(
            "{}Mi",
            self.options.serve.memory_budget.div_ceil(1 << 20) + HEADROOM_MEBIBYTES
        );
        let is_guaranteed = |container: &Value| {
            ["cpu", "memory"].iter().all(|resource| {
                let [request, limit] =
                    ["requests", "limits"].map(|key| container["resources"][key].get(resource));
                limit.is_some() && (request.is_none() || request == limit)
            })
        };
        let requests = json!({"cpu": "50m", "memory": "64Mi"});
        if items(&self.target.pod()["containers"]).iter().all(is_guaranteed) {
            // One container with lower requests would cost the whole pod its Guaranteed class.
            let both = json!({"cpu": "500m", "memory": memory});
            json!({"requests": both, "limits": both}).into()
        } else if self.target.container["resources"]["limits"].get("cpu").is_some() {
            // Throttling stalls writes, but a quota that made the webhook set a limit applies here too.
            json!({"requests": requests, "limits": {"cpu": "1", "memory": memory}}).into()
        } else {
            json!({"requests": requests, "limits": {"memory": memory}}).into()
        }
    }

    fn security_context(&self) -> Value {
        let mut context = json!({
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        // Otherwise no user is named, so that OpenShift can assign its own.
        let shares_files = matches!(self.certificate.source, Source::Volume(_));
        if let Some(owner) = user(self.target.container).filter(|&user| shares_files && user != 0) {
            context["runAsUser"] = owner.into();
        } else if user(self.target.pod()) == Some(0) {
            context["runAsUser"] = NON_ROOT.into();
        }
        context.into()
    }

    fn mounts(&self) -> Value {
        let mount = |name, directory| json!({"name": name, "mountPath": format!("{HOME}/{directory}"), "readOnly": true});
        let mut mounts = vec![match &self.certificate.source {
            Source::Secret(_) => mount(TLS_VOLUME, "tls"),
            Source::Volume(volume) => mount(volume, "tls"),
        }];
        if self.options.serve.rules.is_some() {
            mounts.push(mount(RULES_VOLUME, "rules"));
        }
        json!(mounts).into()
    }
}

/// The user that a pod or a container names.
fn user(holder: &Value) -> Option<u64> {
    holder["securityContext"]["runAsUser"].as_u64()
}

fn volume(name: &str, kind: &str, source: serde_json::Value) -> Value {
    Value::object([("name", name.into()), (kind, source.into())])
}
