//! Finding the webhook's serving certificate, which the sidecar serves too: no caBundle has to change.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::object::{fields, is, items, may_be_in, name, named, text};
use super::options::CertificateOptions;
use super::route::Target;
use super::settings;
use crate::tools::files::Value;

const CERT_FILE: &[&str] = &[
    "--tls-cert-file",
    "--tls-cert",
    "--tls-crt",
    "--cert-file",
    "TLS_CERT_FILE",
    "AGENT_INJECT_TLS_CERT_FILE",
];
const KEY_FILE: &[&str] = &[
    "--tls-private-key-file",
    "--tls-key-file",
    "--tls-key",
    "--key-file",
    "TLS_KEY_FILE",
    "AGENT_INJECT_TLS_KEY_FILE",
];
const DIRECTORY: &[&str] =
    &["--webhook-cert-path", "--webhook-cert-dir", "--cert-dir", "--certs-dir", "--tls-cert-dir"];
const CERT_NAME: &[&str] = &["--webhook-cert-name", "--webhook-cert-file"];
const KEY_NAME: &[&str] = &["--webhook-cert-key", "--webhook-key-file"];
const CONTROLLER_RUNTIME_DIRECTORY: &str = "/tmp/k8s-webhook-server/serving-certs";

/// Knative's webhooks read the Secret that this names through the API, as Kyverno does with its flag.
const KNATIVE_SECRET: &str = "WEBHOOK_SECRET_NAME";
const KYVERNO_SECRET: &str = "--tlsSecretName";
const IN_MEMORY: &[&str] = &["AGENT_INJECT_TLS_AUTO", "--dynamic-serving-ca-secret-name"];

const USUAL_FILES: (&str, &str) = ("tls.crt", "tls.key");
const KNATIVE_FILES: (&str, &str) = ("server-cert.pem", "server-key.pem");
const KNOWN_FILES: [(&str, &str); 4] =
    [USUAL_FILES, KNATIVE_FILES, ("cert.pem", "key.pem"), ("cert", "key")];

const ALTERNATIVES: &str = "give the webhook a certificate from a Secret and pass --secret NAME, \
                        or put the standalone chart in front of it";

pub struct Certificate {
    pub source: Source,
    /// Keys of the Secret, or paths in the volume.
    pub cert: String,
    pub key: String,
}

#[derive(PartialEq, Eq)]
pub enum Source {
    Secret(String),
    /// One of the pod's volumes that is not a plain Secret.
    Volume(String),
}

impl Certificate {
    pub fn find(objects: &[Value], target: &Target, options: &CertificateOptions) -> Result<Self> {
        // Such a webhook sets its own caBundle, so no Secret that the user names would be trusted.
        if let Some(setting) = settings::find(target.container, IN_MEMORY) {
            bail!(
                "the webhook makes its certificate in memory ({}), where the sidecar cannot read it; \
                 turn that off, {ALTERNATIVES}",
                setting.name
            );
        }
        let source = match (&options.secret, &options.volume) {
            (Some(secret), _) => Source::Secret(secret.clone()),
            (_, Some(volume)) => {
                ensure!(
                    named(&target.pod()["volumes"], volume).is_some(),
                    "it has no volume called {volume}"
                );
                Source::Volume(volume.clone())
            }
            (None, None) => match from_paths(target)? {
                Some(found) => found.source,
                None => Source::Secret(guess_secret(objects, target)?),
            },
        };
        let from_paths = from_paths(target).ok().flatten().filter(|found| found.source == source);
        let (cert, key) = match (&options.files, from_paths, &source) {
            (Some(files), ..) => files.clone(),
            (_, Some(found), _) => (found.cert, found.key),
            (.., Source::Secret(secret)) => owned(guess_files(objects, target, secret)?),
            _ => owned(USUAL_FILES),
        };
        Ok(Self { source, cert, key })
    }

    /// A webhook that reads its Secret through the API sees a renewal before the sidecar does.
    pub fn warning(&self, target: &Target) -> Option<String> {
        let Source::Secret(secret) = &self.source else { return None };
        let is_mounted =
            mounted_secrets(target).any(|(_, volume)| text(&volume["secretName"]) == secret);
        (!is_mounted).then(|| {
            format!(
                "the webhook does not mount Secret {secret}, and the sidecar's mount can lag by a \
                 minute; if a renewal replaces the caBundle, as Knative's does, calls fail for that long"
            )
        })
    }
}

impl fmt::Display for Certificate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Secret(secret) => write!(formatter, "{} from Secret {secret}", self.cert),
            Source::Volume(volume) => write!(formatter, "{} from volume {volume}", self.cert),
        }
    }
}

/// The pair that the container's settings point at, followed through its mounts.
fn from_paths(target: &Target) -> Result<Option<Certificate>> {
    let value = |names| settings::find(target.container, names).map(|setting| setting.value);
    let in_directory = |directory: &str| {
        let file = |names, usual| Path::new(directory).join(value(names).unwrap_or(usual));
        (file(CERT_NAME, USUAL_FILES.0), file(KEY_NAME, USUAL_FILES.1))
    };
    let (is_explicit, (cert, key)) = match (value(CERT_FILE).zip(value(KEY_FILE)), value(DIRECTORY))
    {
        (Some((cert, key)), directory) => {
            let directory = Path::new(directory.unwrap_or(text(&target.container["workingDir"])));
            (true, (directory.join(cert), directory.join(key)))
        }
        (None, Some(directory)) => (true, in_directory(directory)),
        (None, None) => (false, in_directory(CONTROLLER_RUNTIME_DIRECTORY)),
    };
    match (locate(target, &cert), locate(target, &key)) {
        // A volume at /tmp covers the default directory too, without being meant for it.
        (Some((Source::Volume(_), path)), _) if !is_explicit && path.contains('/') => Ok(None),
        (Some((source, cert)), Some((key_source, key))) if source == key_source => {
            Ok(Some(Certificate { source, cert, key }))
        }
        _ if is_explicit => bail!(
            "{} and its key are not in one volume, so the sidecar cannot read them; {ALTERNATIVES}",
            cert.display()
        ),
        _ => Ok(None),
    }
}

/// Where a file of the container comes from, and its name there.
fn locate(target: &Target, file: &Path) -> Option<(Source, String)> {
    let (mount, rest) = (items(&target.container["volumeMounts"]).iter())
        .filter_map(|mount| Some((mount, file.strip_prefix(mount["mountPath"].as_str()?).ok()?)))
        .min_by_key(|(_, rest)| rest.components().count())?;
    let steps = Path::new(text(&mount["subPath"])).iter().chain(rest);
    let path = steps.map(|step| step.to_string_lossy()).collect::<Vec<_>>().join("/");

    let volume = named(&target.pod()["volumes"], text(&mount["name"]))?;
    let Some(secret) = volume["secret"]["secretName"].as_str() else {
        return Some((Source::Volume(text(&volume["name"]).to_owned()), path));
    };
    let key = match items(&volume["secret"]["items"]) {
        [] => &path,
        renamed => text(&renamed.iter().find(|item| text(&item["path"]) == path)?["key"]),
    };
    Some((Source::Secret(secret.to_owned()), key.to_owned()))
}

fn guess_secret(objects: &[Value], target: &Target) -> Result<String> {
    if let Some(setting) = settings::find(target.container, &[KNATIVE_SECRET, KYVERNO_SECRET]) {
        return Ok(setting.value.to_owned());
    }
    let mounted: Vec<_> = mounted_secrets(target).collect();
    let names = |keep: &dyn Fn(&Value, &Value) -> bool| {
        let kept = mounted.iter().filter(|(mount, secret)| keep(mount, secret));
        let mut names: Vec<_> = kept.map(|(_, secret)| text(&secret["secretName"])).collect();
        names.sort_unstable();
        names.dedup();
        names
    };
    let mut candidates =
        names(&|_, secret| is_issued_for_service(objects, target, text(&secret["secretName"])));
    if candidates.is_empty() {
        candidates = names(&looks_like_serving_pair);
    }
    match (candidates.as_slice(), names(&|_, _| true).as_slice()) {
        ([secret], _) => Ok((*secret).to_owned()),
        (_, []) => bail!(
            "container {} mounts no Secret, so the sidecar has no certificate to serve; \
             if the webhook reads one through the API, pass --secret NAME; \
             if it makes its own, put the standalone chart in front of it",
            text(&target.container["name"])
        ),
        (_, all) => bail!(
            "nothing shows which Secret holds the serving certificate; pass --secret (it mounts {})",
            all.join(", ")
        ),
    }
}

/// Each mount of a Secret, with its volume's `secret`.
fn mounted_secrets<'a>(target: &Target<'a>) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    let volumes = &target.pod()["volumes"];
    items(&target.container["volumeMounts"]).iter().filter_map(move |mount| {
        Some((mount, named(volumes, text(&mount["name"]))?.get("secret")?))
    })
}

/// Whether cert-manager or OpenShift fills `secret` with a certificate for a Service that is called.
fn is_issued_for_service(objects: &[Value], target: &Target, secret: &str) -> bool {
    let is_called =
        |service: &str| target.hooks.iter().any(|hook| text(&hook.reference()["name"]) == service);
    objects.iter().filter(|object| may_be_in(object, target.namespace)).any(|object| {
        if is(object, "cert-manager.io", "Certificate") {
            let mut services = items(&object["spec"]["dnsNames"])
                .iter()
                .filter_map(|host| text(host).split('.').next());
            return text(&object["spec"]["secretName"]) == secret && services.any(is_called);
        }
        let annotations = &object["metadata"]["annotations"];
        text(&annotations["service.beta.openshift.io/serving-cert-secret-name"]) == secret
            && is_called(name(object))
    })
}

/// A wrong guess would serve a certificate that the API server refuses, so any doubt rules a Secret out.
fn looks_like_serving_pair(mount: &Value, secret: &Value) -> bool {
    let names = [&mount["name"], &mount["mountPath"], &secret["secretName"]].map(text).join("-");
    let has =
        |wanted: &[&str]| names.split(['-', '/', '.', '_']).any(|word| wanted.contains(&word));
    has(&["tls", "cert", "certs", "certificate", "certificates"])
        && !has(&["ca", "cacerts", "client", "metrics", "etcd", "trust"])
        && secret["optional"] != Value::Bool(true)
}

fn guess_files(
    objects: &[Value],
    target: &Target,
    secret: &str,
) -> Result<(&'static str, &'static str)> {
    let in_input = objects.iter().filter(|object| {
        is(object, "", "Secret") && name(object) == secret && may_be_in(object, target.namespace)
    });
    let stored =
        in_input.flat_map(|object| fields(&object["data"]).chain(fields(&object["stringData"])));
    let projected = mounted_secrets(target)
        .filter(|(_, volume)| text(&volume["secretName"]) == secret)
        .flat_map(|(_, volume)| items(&volume["items"]));
    let keys: Vec<_> = stored
        .map(|(key, _)| key.as_str())
        .chain(projected.map(|item| text(&item["key"])))
        .collect();

    if keys.is_empty() {
        let is_knative = settings::find(target.container, &[KNATIVE_SECRET])
            .is_some_and(|setting| setting.value == secret);
        return Ok(if is_knative { KNATIVE_FILES } else { USUAL_FILES });
    }
    KNOWN_FILES.into_iter().find(|(cert, key)| keys.contains(cert) && keys.contains(key)).with_context(|| {
        format!("Secret {secret} has no tls.crt and tls.key; pass --cert-file and --key-file (it has {})", keys.join(", "))
    })
}

fn owned((cert, key): (&str, &str)) -> (String, String) {
    (cert.to_owned(), key.to_owned())
}
