//! Where the webhook's serving certificate may be. The sidecar serves it too, so no caBundle changes.
//!
//! The choice need not be exact: `serve --tls-dir` picks the pair that the webhook itself presents,
//! and relays while there is none. It must only leave out keys that are not the sidecar's business.

mod flags;
mod mounts;
mod secret;

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::images::IN_MEMORY_SETTINGS;
use super::object::{is, named};
use super::settings::{self, has_word};
use super::target::Target;
use crate::tools::files::Value;
pub use flags::requires_tls_1_3;
use flags::{
    CERTIFICATE, is_for_other_use, names_ca_key, names_directory, names_file, names_min_version,
    names_secret,
};
use mounts::{Location, SecretMount};
use secret::Secret;

const CONTROLLER_RUNTIME_DIRECTORY: &str = "/tmp/k8s-webhook-server/serving-certs";

pub enum Certificate {
    Secrets {
        secrets: Vec<Secret>,
        /// Nothing but their being mounted, and a word in their names, speaks for them.
        is_guess: bool,
    },
    /// One of the pod's own volumes, such as an emptyDir that the webhook writes to.
    Volume { name: String, directory: String },
}

impl Certificate {
    pub fn find(target: &Target) -> Result<Self> {
        let options = &target.options.overrides;
        // Such a webhook sets its own caBundle, so no Secret that the user names would be trusted.
        for (setting, remedy) in IN_MEMORY_SETTINGS {
            if settings::find(target.container, &[setting]).is_some() {
                bail!(in_memory(&format!(" ({setting})"), remedy));
            }
        }
        let located: Vec<_> = paths(target).filter_map(|(_, location)| location).collect();
        if let Some(volume) = &options.cert_volume {
            ensure!(
                named(&target.pod()["volumes"], volume).is_some(),
                "it has no volume called {volume}"
            );
            let given = options.cert_file.as_deref().map(parent);
            let found = located.iter().find(|it| it.volume == volume).map(|it| it.path.as_str());
            return Ok(Self::volume(volume, given.or(found.map(parent)).unwrap_or_default()));
        }

        let mut names: Vec<&str> = options.secret.iter().map(String::as_str).collect();
        if names.is_empty() {
            names = located.iter().filter_map(|location| location.secret).collect();
        }
        if let ([], Some(location)) = (names.as_slice(), located.first()) {
            check_holds_no_ca_key(target, location.volume)?;
            return Ok(Self::volume(location.volume, parent(&location.path)));
        }
        if let ([], Some(remedy)) = (names.as_slice(), target.image.in_memory) {
            bail!(in_memory("", remedy));
        }
        if names.is_empty() {
            names = known_secrets(target);
        }
        let is_guess = names.is_empty();
        if is_guess {
            if let Some(volume) = default_volume(target) {
                return Ok(Self::volume(volume, ""));
            }
            names = possible_secrets(target)?;
        }
        names.sort_unstable();
        names.dedup();
        let mut found: Vec<_> = names.iter().map(|name| Secret::new(target, name)).collect();
        // One of which the webhook sees a single file, such as a server's certificate to trust, is no pair.
        let is_pair =
            |secret: &Result<Secret>| secret.as_ref().is_ok_and(|secret| secret.keys.len() > 1);
        if is_guess && found.iter().any(is_pair) {
            found.retain(is_pair);
        }
        Ok(Self::Secrets { secrets: found.into_iter().collect::<Result<_>>()?, is_guess })
    }

    pub fn warning(&self, target: &Target) -> Option<String> {
        let relays = !target.options.serve.protects;
        let Self::Secrets { secrets, is_guess } = self else { return None };
        let otherwise = if relays { "only relays" } else { "stays unready" };
        if *is_guess {
            return Some(format!(
                "it is only a guess that the certificate is in {self}; if it is not, the sidecar \
                 {otherwise}, and its log says so; --secret NAME names the right one"
            ));
        }
        if let [Secret { keys, .. }] = secrets.as_slice()
            && let [key] = keys.as_slice()
        {
            return Some(format!(
                "only {key} is mounted of {self}; unless that holds the certificate and its key in PEM, \
                 the sidecar {otherwise}; --cert-file and --key-file name others"
            ));
        }
        // A webhook that reads its Secret through the API sees a renewal before the sidecar does.
        let is_mounted = |secret: &Secret| mounts::secrets(target).any(|it| it.name == secret.name);
        (!relays && !secrets.iter().any(is_mounted)).then(|| {
            format!(
                "the webhook does not mount {self}, the sidecar's mount can lag by a minute, and with \
                 `protect` it never relays; if a renewal replaces the caBundle, calls fail for that long"
            )
        })
    }

    /// JSON Pointers, from the pod template, to what the choice was made by.
    pub fn inputs(&self, target: &Target) -> Vec<String> {
        let tests = [names_file, names_secret, names_min_version];
        let used = target.settings.iter().filter(|setting| tests.iter().any(|test| test(setting)));
        let mut pointers: Vec<_> = used.map(|setting| target.pointer(&setting.at)).collect();
        if let Self::Secrets { secrets, .. } = self {
            let mounted =
                mounts::secrets(target).filter(|it| secrets.iter().any(|own| own.name == it.name));
            pointers.extend(mounted.map(|mount| mount.name_at));
        }
        pointers
    }

    fn volume(name: &str, directory: &str) -> Self {
        Self::Volume { name: name.to_owned(), directory: directory.to_owned() }
    }
}

impl fmt::Display for Certificate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secrets { secrets, .. } => {
                let names: Vec<_> = secrets.iter().map(|secret| secret.name.as_str()).collect();
                write!(formatter, "Secret {}", names.join(" or "))
            }
            Self::Volume { name, .. } => write!(formatter, "volume {name}"),
        }
    }
}

/// The paths that the settings give for a certificate or its key, and where in the volumes each is.
/// A directory is given as a file in it.
fn paths<'a>(target: &Target<'a>) -> impl Iterator<Item = (&'a str, Option<Location<'a>>)> {
    let files = target.settings.iter().filter(|setting| names_file(setting));
    files.filter(|setting| setting.value.contains('/')).map(|setting| {
        let file = if names_directory(setting) { "/tls.crt" } else { "" };
        (setting.value, mounts::locate(target, &format!("{}{file}", setting.value)))
    })
}

/// The Secrets that something other than a path points to.
fn known_secrets<'a>(target: &Target<'a>) -> Vec<&'a str> {
    let naming = target.settings.iter().filter(|setting| names_secret(setting));
    let mut names: Vec<_> = naming.map(|setting| setting.value).collect();
    if names.is_empty() {
        names.extend(target.image.secret);
    }
    let mounted = mounts::secrets(target).filter(|mount| {
        Path::new(mount.path) == Path::new(CONTROLLER_RUNTIME_DIRECTORY)
            || is_issued_for_service(target, mount.name)
    });
    names.extend(mounted.map(|mount| mount.name));
    names
}

/// The volume at controller-runtime's own directory. One at /tmp is not meant for it.
fn default_volume<'a>(target: &Target<'a>) -> Option<&'a str> {
    let location = mounts::locate(target, CONTROLLER_RUNTIME_DIRECTORY)?;
    location.path.is_empty().then_some(location.volume)
}

/// Every mounted Secret that may hold a serving certificate.
fn possible_secrets<'a>(target: &Target<'a>) -> Result<Vec<&'a str>> {
    let likely = likely_secrets(target).join(", ");
    let hint = if likely.is_empty() { "" } else { &format!(" (it may be {likely})") };
    let remedy = format!(
        "if the webhook reads its certificate from a Secret, pass --secret NAME{hint}; \
         if it makes its own, put the standalone chart in front of it"
    );
    if let Some((path, _)) = paths(target).next() {
        bail!("{path} is in no volume, so the sidecar cannot read it; {remedy}");
    }
    let is_possible = |mount: &SecretMount| {
        ![mount.name, mount.volume, mount.path].into_iter().any(is_for_other_use)
            && !is_authority(target.objects, mount.name)
    };
    let mut possible: Vec<_> = mounts::secrets(target).filter(is_possible).collect();
    if possible.iter().any(|mount| mount.has_word(CERTIFICATE)) {
        possible
            .retain(|mount| mount.has_word(CERTIFICATE) || mount.has_word(&["webhook", "serving"]));
    }
    ensure!(
        !possible.is_empty(),
        "container {} mounts no Secret that may hold its certificate; {remedy}",
        target.container["name"].text()
    );
    Ok(possible.iter().map(|mount| mount.name).collect())
}

/// The Secrets in the input, or issued there, that are named like a serving certificate's.
fn likely_secrets<'a>(target: &Target<'a>) -> Vec<&'a str> {
    let mut names = Vec::new();
    for object in target.neighbours() {
        let is_secret = is(object, "", "Secret");
        let name = if is_secret { object.name() } else { object["spec"]["secretName"].text() };
        if has_word(name, CERTIFICATE) && !is_for_other_use(name) {
            names.push(name);
        }
    }
    names
}

/// A volume can only be shared whole.
fn check_holds_no_ca_key(target: &Target, volume: &str) -> Result<()> {
    for setting in target.settings.iter().filter(|setting| names_ca_key(setting)) {
        ensure!(
            mounts::locate(target, setting.value).is_none_or(|at| at.volume != volume),
            "volume {volume} holds a CA's key ({}) beside the certificate; \
             to show the sidecar both, pass --cert-volume {volume}",
            setting.name
        );
    }
    Ok(())
}

/// Whether cert-manager or OpenShift fills `secret` with a certificate for a Service that is called.
fn is_issued_for_service(target: &Target, secret: &str) -> bool {
    let is_called = |service: &str| target.hooks.iter().any(|hook| hook.service.name == service);
    target.neighbours().any(|object| {
        if is(object, "cert-manager.io", "Certificate") {
            let mut services = object["spec"]["dnsNames"]
                .items()
                .iter()
                .filter_map(|host| host.text().split('.').next());
            return object["spec"]["secretName"].text() == secret && services.any(is_called);
        }
        let annotations = &object["metadata"]["annotations"];
        annotations["service.beta.openshift.io/serving-cert-secret-name"].text() == secret
            && is_called(object.name())
    })
}

/// Whether cert-manager keeps a CA in `secret`, or issues from it.
fn is_authority(objects: &[Value], secret: &str) -> bool {
    objects.iter().map(|object| &object["spec"]).any(|spec| {
        spec["ca"]["secretName"].text() == secret
            || (spec["secretName"].text() == secret && spec["isCA"] == Value::Bool(true))
    })
}

fn in_memory(evidence: &str, remedy: &str) -> String {
    format!(
        "the webhook makes its certificate in memory{evidence}, where the sidecar cannot read it; {remedy}"
    )
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}
