//! The container that is added, and its volumes.

use std::path::{Component, Path};

use anyhow::{Result, ensure};
use serde_json::json;

use super::certificate::{self, Certificate};
use super::object::{items, list_at, mapping_at, named, text};
use super::options::Options;
use super::port::{ADMIN_PORT_NAME, PortPlan};
use super::resources;
use super::settings;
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
    pub options: &'a Options,
    /// From 1. A pod has one sidecar for each container that webhooks call.
    pub number: usize,
    pub certificate: Certificate,
    pub ports: PortPlan,
    pub shutdown: Shutdown,
}

impl Sidecar<'_> {
    pub fn add_to(&self, template: &mut Value) -> Result<()> {
        let pod = mapping_at(template, &["spec"])?;
        let (mounts, volumes): (Vec<_>, Vec<_>) = self.mounts().into_iter().unzip();
        // Last, because patches and `kubectl logs` take the first container for the webhook.
        list_at(pod, "containers")?.push(self.container(mounts));
        list_at(pod, "volumes")?.extend(volumes.into_iter().flatten());

        if let Some(secret) = self.options.pull_secret.as_ref().filter(|_| self.number == 1)
            && named(&self.target.pod()["imagePullSecrets"], secret).is_none()
        {
            list_at(pod, "imagePullSecrets")?.push(json!({"name": secret}).into());
        }
        if let Some(rules) = &self.options.serve.rules {
            mapping_at(template, &["metadata", "annotations"])?
                .insert(RULES_ANNOTATION.into(), rules.as_str().into());
        }
        Ok(())
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let Target { hooks, image, container, .. } = self.target;
        let flags =
            settings::all(container).into_iter().filter(|setting| !setting.value.is_empty());
        let paths = items(&container["volumeMounts"]).iter().map(|mount| text(&mount["mountPath"]));
        let mut names = flags.map(|setting| setting.name).chain(paths);
        if !self.options.no_client_auth && names.any(|name| name.contains("client-ca")) {
            warnings.push(
                "the webhook is given a client CA; while it asks for client certificates, \
                 the sidecar only relays, and its log says so",
            );
        }
        let has_side_effects =
            hooks.iter().any(|it| text(&it.entry["sideEffects"]) == "NoneOnDryRun")
                || image.registers.as_ref().is_some_and(|it| it.has_side_effects);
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

    fn container(&self, mounts: Vec<Value>) -> Value {
        // With the default of a second, a busy node would take the webhook out of its Service.
        let probe =
            |path| json!({"httpGet": {"path": path, "port": ADMIN_PORT_NAME}, "timeoutSeconds": 5});
        let mut readiness = probe("/readyz");
        readiness["periodSeconds"] = 2.into();
        let pod_ip =
            json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
        Value::object([
            ("name", self.own(NAME).into()),
            ("image", self.options.image.as_str().into()),
            ("workingDir", HOME.into()),
            ("args", json!(self.args()).into()),
            ("env", json!([pod_ip]).into()),
            ("ports", self.ports.sidecar_ports()),
            ("readinessProbe", readiness.into()),
            ("livenessProbe", probe("/livez").into()),
            ("resources", resources::for_sidecar(self.target, self.options)),
            ("securityContext", self.security_context()),
            ("volumeMounts", Value::Array(mounts)),
        ])
    }

    fn args(&self) -> Vec<String> {
        let directory = match &self.certificate {
            Certificate::Volume { directory, .. } if !directory.is_empty() => {
                format!("tls/{}", directory.replace('$', "$$"))
            }
            _ => "tls".to_owned(),
        };
        let upstream = match &self.options.serve.upstream {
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
        if self.options.no_client_auth {
            args.push("--no-client-auth".to_owned());
        }
        if let Some(budget) = resources::implied_budget(self.options) {
            args.push(format!("--memory-budget={}MiB", budget >> 20));
        }
        if self.options.serve.rules.is_some() {
            args.push("--config=rules/rules.yaml".to_owned());
        }
        // The kubelet expands $(NAME), and reads $$ as $.
        args.extend(self.options.serve.flags.iter().map(|flag| flag.replace('$', "$$")));
        args
    }

    fn is_given(&self, flag: &str) -> bool {
        self.options.serve.flag(flag).is_some()
    }

    fn security_context(&self) -> Value {
        let mut context = json!({
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
        });
        if !self.options.no_seccomp_profile {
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

    /// Each mount, with its volume if the pod does not have that yet.
    fn mounts(&self) -> Vec<(Value, Option<Value>)> {
        let mount = |name: &str, directory: &str| {
            json!({"name": name, "mountPath": format!("{HOME}/{directory}"), "readOnly": true})
                .into()
        };
        let mut mounts = Vec::new();
        match &self.certificate {
            Certificate::Volume { name, .. } => mounts.push((mount(name, "tls"), None)),
            Certificate::Secrets { secrets, .. } => {
                for (secret, number) in secrets.iter().zip(1..) {
                    let (name, directory) = match secrets.len() {
                        1 => (self.own(TLS_VOLUME), "tls".to_owned()),
                        _ => (
                            format!("{}-secret-{number}", self.own(TLS_VOLUME)),
                            format!("tls/{number}"),
                        ),
                    };
                    // A volume of its own has readable modes, follows rotation, and leaves out any CA
                    // key. Being optional, it skips the keys that the Secret lacks, or lacks as yet.
                    let items: Vec<_> =
                        secret.keys.iter().map(|key| json!({"key": key, "path": key})).collect();
                    let source =
                        json!({"secretName": secret.name, "optional": true, "items": items});
                    mounts.push((mount(&name, &directory), Some(volume(&name, "secret", source))));
                }
            }
        }
        if self.options.serve.rules.is_some() {
            // In the pod template, the rules roll out and roll back with it, and need no other object.
            let field = format!("metadata.annotations['{RULES_ANNOTATION}']");
            let source =
                json!({"items": [{"path": "rules.yaml", "fieldRef": {"fieldPath": field}}]});
            let name = self.own(RULES_VOLUME);
            mounts.push((mount(&name, "rules"), Some(volume(&name, "downwardAPI", source))));
        }
        if let Some(directory) = self.options.serve.flag("--record") {
            // The kubelet evicts a pod that passes the limit, so it is one that the recorder cannot
            // reach: each file exists twice while it is replaced, and small ones fill whole blocks.
            let source = json!({"sizeLimit": format!("{}Mi", 2 * (MAX_RECORDED_BYTES >> 20) + 16)});
            let name = self.own(RECORD_VOLUME);
            let path = if directory.starts_with('/') {
                directory.to_owned()
            } else {
                format!("{HOME}/{directory}")
            };
            mounts.push((
                json!({"name": name, "mountPath": path}).into(),
                Some(volume(&name, "emptyDir", source)),
            ));
        }
        mounts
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

fn volume(name: &str, kind: &str, source: serde_json::Value) -> Value {
    Value::object([("name", name.into()), (kind, source.into())])
}
