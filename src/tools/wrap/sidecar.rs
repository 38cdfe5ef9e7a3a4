//! The container that is added, and its volumes.

use std::path::{Component, Path};

use anyhow::{Result, ensure};
use serde_json::json;

use super::certificate::{self, Certificate};
use super::object::{list_at, mapping_at, named};
use super::port::{ADMIN_PORT_NAME, PortPlan};
use super::resources;
use super::shutdown::Shutdown;
use super::target::Target;
use crate::proxy::sampling::MAX_RECORDED_BYTES;
use crate::tools::files::Value;

const NAME: &str = "hooktrim";
const HOME: &str = "/etc/hooktrim";
const TLS_VOLUME: &str = "hooktrim-tls";
const RULES_VOLUME: &str = "hooktrim-rules";
const RECORD_VOLUME: &str = "hooktrim-recordings";
const RULES_ANNOTATION: &str = "hooktrim/rules";
/// The user of the image.
const NON_ROOT: u64 = 65532;

/// Whether a pod template uses any of the names that the sidecar needs.
pub fn is_in(template: &Value) -> bool {
    let pod = &template["spec"];
    [
        ("containers", NAME),
        ("initContainers", NAME),
        ("volumes", TLS_VOLUME),
        ("volumes", RULES_VOLUME),
        ("volumes", RECORD_VOLUME),
    ]
    .iter()
    .any(|(list, name)| named(&pod[list], name).is_some())
}

/// Checks that a volume at `directory` would cover nothing that the sidecar needs.
pub fn check_record_directory(directory: &str) -> Result<()> {
    let path = Path::new(HOME).join(directory);
    let needed = [
        &format!("{HOME}/tls"),
        &format!("{HOME}/rules"),
        "/hooktrim",
        "/LICENSE",
        "/proc",
        "/sys",
        "/dev",
    ];
    ensure!(
        !needed
            .iter()
            .any(|needed| path.starts_with(needed) || Path::new(needed).starts_with(&path))
            && !path.components().any(|step| step == Component::ParentDir)
            && !directory.contains(':'),
        "the sidecar cannot have a volume at that path; choose one such as /recordings"
    );
    Ok(())
}

pub struct Sidecar<'a> {
    pub target: &'a Target<'a>,
    /// From 1. A pod has one sidecar for each container that webhooks call.
    pub number: usize,
    pub certificate: Certificate,
    pub ports: PortPlan,
    pub shutdown: Shutdown,
}

impl Sidecar<'_> {
    pub fn add_to(&self, template: &mut Value) -> Result<()> {
        let pod = mapping_at(template, &["spec"])?;
        let mounts = self.mounts(list_at(pod, "volumes")?);
        // Last, because patches and `kubectl logs` take the first container for the webhook.
        list_at(pod, "containers")?.push(self.container(mounts));

        if let Some(secret) = self.target.options.pull_secret.as_ref().filter(|_| self.number == 1)
            && named(&self.target.pod()["imagePullSecrets"], secret).is_none()
        {
            list_at(pod, "imagePullSecrets")?.push(json!({"name": secret}).into());
        }
        if let Some(rules) = &self.target.options.serve.rules {
            mapping_at(template, &["metadata", "annotations"])?
                .insert(RULES_ANNOTATION.into(), rules.as_str().into());
        }
        Ok(())
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let Target { hooks, image, container, settings, .. } = self.target;
        let flags = settings.iter().filter(|setting| !setting.value.is_empty());
        let paths = container["volumeMounts"].items().iter().map(|mount| mount["mountPath"].text());
        let mut names = flags.map(|setting| setting.name).chain(paths);
        if !self.target.options.overrides.no_client_auth
            && names.any(|name| name.contains("client-ca"))
        {
            warnings.push(if self.target.options.serve.protects {
                "the webhook is given a client CA; while it asks for client certificates, \
                 the sidecar stays unready, since a relay would skip protect"
            } else {
                "the webhook is given a client CA; while it asks for client certificates, \
                 the sidecar only relays, and its log says so"
            });
        }
        let has_side_effects =
            hooks.iter().any(|hook| hook.entry["sideEffects"].text() == "NoneOnDryRun")
                || image.registers.as_ref().is_some_and(|known| known.has_side_effects);
        if has_side_effects && !self.is_given("--no-resend") {
            warnings.push(
                "the webhook declares side effects, and hooktrim may send a review twice; \
                 if that does harm, add `-- --no-resend`",
            );
        }
        let pod = self.target.pod();
        if let Certificate::Volume { name: volume, .. } = &self.certificate
            && named(&pod["volumes"], volume).is_some_and(|volume| volume.get("emptyDir").is_some())
            && user(container).or(user(pod)).is_none_or(|user| user == 0)
        {
            warnings.push(
                "the webhook writes its key as a user that the sidecar may not share; if only its \
                 owner can read it, the sidecar cannot trim until runAsUser names one that is not root",
            );
        }
        warnings.into_iter().map(String::from).collect()
    }

    fn container(&self, mounts: Value) -> Value {
        // With the default of a second, a busy node would take the webhook out of its Service.
        let probe =
            |path| json!({"httpGet": {"path": path, "port": ADMIN_PORT_NAME}, "timeoutSeconds": 5});
        let mut readiness = probe("/readyz");
        readiness["periodSeconds"] = 2.into();
        let pod_ip =
            json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
        Value::object([
            ("name", self.own(NAME).into()),
            ("image", self.target.options.image.as_str().into()),
            ("workingDir", HOME.into()),
            ("args", json!(self.args()).into()),
            ("env", json!([pod_ip]).into()),
            ("ports", self.ports.sidecar_ports()),
            ("readinessProbe", readiness.into()),
            ("livenessProbe", probe("/livez").into()),
            ("resources", resources::for_sidecar(self.target)),
            ("securityContext", self.security_context()),
            ("volumeMounts", mounts),
        ])
    }

    fn args(&self) -> Vec<String> {
        let options = self.target.options;
        let directory = match &self.certificate {
            Certificate::Volume { directory, .. } if !directory.is_empty() => {
                format!("tls/{}", directory.replace('$', "$$"))
            }
            _ => "tls".to_owned(),
        };
        let upstream = match &options.serve.upstream {
            Some(url) => url.to_string().trim_end_matches('/').to_owned(),
            // As the API server did, so that the webhook is reached wherever it listens, and takes no
            // caller for a local one. `serve` accepts the brackets around either family's address.
            None => format!("https://[$(POD_IP)]:{}", self.ports.upstream),
        };
        let mut args = vec![
            "serve".to_owned(),
            format!("--listen=0.0.0.0:{}", self.ports.listen),
            format!("--admin-listen=0.0.0.0:{}", self.ports.admin),
            format!("--tls-dir={directory}"),
            format!("--upstream={upstream}"),
            format!("--drain-delay={}s", self.shutdown.drain_seconds),
        ];
        if certificate::requires_tls_1_3(self.target) && !self.is_given("--tls-min-version") {
            args.push("--tls-min-version=1.3".to_owned());
        }
        if options.overrides.no_client_auth {
            args.push("--no-client-auth".to_owned());
        }
        if let Some(budget) = resources::implied_budget(options) {
            args.push(format!("--memory-budget={}MiB", budget >> 20));
        }
        if options.serve.rules.is_some() {
            args.push("--config=rules/rules.yaml".to_owned());
        }
        // The kubelet expands $(NAME), and reads $$ as $.
        args.extend(options.serve.flags.iter().map(|flag| flag.replace('$', "$$")));
        args
    }

    fn is_given(&self, flag: &str) -> bool {
        self.target.options.serve.flag(flag).is_some()
    }

    fn security_context(&self) -> Value {
        let mut context = json!({
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
        });
        if !self.target.options.no_seccomp_profile {
            context["seccompProfile"] = json!({"type": "RuntimeDefault"});
        }
        // Otherwise no user is named, so that OpenShift can assign its own.
        let shares_files = matches!(self.certificate, Certificate::Volume { .. });
        if let Some(owner) = user(self.target.container).filter(|&user| shares_files && user != 0) {
            context["runAsUser"] = owner.into();
        } else if user(self.target.pod()) == Some(0) {
            context["runAsUser"] = NON_ROOT.into();
        }
        context.into()
    }

    /// The sidecar's `volumeMounts`. Their volumes are added to `volumes`, unless the pod has them.
    fn mounts(&self, volumes: &mut Vec<Value>) -> Value {
        let mut mounts = Vec::new();
        let read_only = |name: &str, directory: &str| json!({"name": name, "mountPath": format!("{HOME}/{directory}"), "readOnly": true});
        let mut add_volume = |name: &str, kind: &str, source: serde_json::Value| {
            volumes.push(Value::object([("name", name.into()), (kind, source.into())]));
        };
        match &self.certificate {
            Certificate::Volume { name, .. } => mounts.push(read_only(name, "tls")),
            Certificate::Secrets { secrets, .. } => {
                for (secret, number) in secrets.iter().zip(1..) {
                    let (mut name, mut directory) = (self.own(TLS_VOLUME), "tls".to_owned());
                    if secrets.len() > 1 {
                        name += &format!("-secret-{number}");
                        directory += &format!("/{number}");
                    }
                    // A volume of its own has readable modes, follows rotation, and leaves out any CA
                    // key. Being optional, it skips the keys that the Secret lacks, or lacks as yet.
                    let items: Vec<_> =
                        secret.keys.iter().map(|key| json!({"key": key, "path": key})).collect();
                    let source =
                        json!({"secretName": secret.name, "optional": true, "items": items});
                    add_volume(&name, "secret", source);
                    mounts.push(read_only(&name, &directory));
                }
            }
        }
        if self.target.options.serve.rules.is_some() {
            // In the pod template, the rules roll out and roll back with it, and need no other object.
            let field = format!("metadata.annotations['{RULES_ANNOTATION}']");
            let item = json!({"path": "rules.yaml", "fieldRef": {"fieldPath": field}});
            add_volume(&self.own(RULES_VOLUME), "downwardAPI", json!({"items": [item]}));
            mounts.push(read_only(&self.own(RULES_VOLUME), "rules"));
        }
        if let Some(path) = self.target.options.serve.flag("--record") {
            // The kubelet evicts a pod that passes the limit, so it is one that the recorder cannot
            // reach: each file exists twice while it is replaced, and small ones fill whole blocks.
            let limit = format!("{}Mi", 2 * (MAX_RECORDED_BYTES >> 20) + 16);
            add_volume(&self.own(RECORD_VOLUME), "emptyDir", json!({"sizeLimit": limit}));
            let path = if path.starts_with('/') { path } else { &format!("{HOME}/{path}") };
            mounts.push(json!({"name": self.own(RECORD_VOLUME), "mountPath": path}));
        }
        json!(mounts).into()
    }

    /// A name that no other sidecar of the pod has.
    fn own(&self, name: &str) -> String {
        if self.number == 1 { name.to_owned() } else { format!("{name}-{}", self.number) }
    }
}

/// The user that a pod or a container names.
fn user(holder: &Value) -> Option<u64> {
    holder["securityContext"]["runAsUser"].as_u64()
}
