//! Which keys of a Secret the sidecar mounts.

use anyhow::{Result, ensure};

use super::flags::{AUTHORITY, names_ca_key, names_directory, names_file, names_secret};
use super::mounts::{self, SecretMount};
use crate::tools::wrap::object::is;
use crate::tools::wrap::settings::{Setting, has_word};
use crate::tools::wrap::target::Target;

/// Those of cert-manager and controller-runtime, Knative, Datadog, kube-webhook-certgen, VPA and others.
const USUAL_KEYS: [[&str; 2]; 6] = [
    ["tls.crt", "tls.key"],
    ["server-cert.pem", "server-key.pem"],
    ["cert.pem", "key.pem"],
    ["cert", "key"],
    ["serverCert.pem", "serverKey.pem"],
    ["server.crt", "server.key"],
];

pub struct Secret {
    pub name: String,
    /// Those to mount, if the Secret has them.
    pub keys: Vec<String>,
}

impl Secret {
    pub fn new(target: &Target, name: &str) -> Result<Self> {
        let options = &target.options.overrides;
        if let (Some(cert), Some(key)) = (options.cert_file.clone(), options.key_file.clone()) {
            let keys = if cert == key { vec![cert] } else { vec![cert, key] };
            return Ok(Self { name: name.to_owned(), keys });
        }
        let mounted: Vec<_> = mounts::secrets(target).filter(|mount| mount.name == name).collect();
        let mut keys = candidate_keys(target, name, &mounted);
        // The sidecar sees no key that is kept from the webhook, which through the API sees them all.
        let is_named = |setting: &Setting| names_secret(setting) && setting.value == name;
        let uses_api = mounted.is_empty()
            || target.image.secret == Some(name)
            || target.settings.iter().any(is_named);
        keys.retain(|key| uses_api || mounted.iter().any(|mount| mount.shows(key)));
        let stored = stored_keys(target, name);
        let has = if stored.is_empty() { "" } else { &format!(" (it has {})", stored.join(", ")) };
        ensure!(
            keys.iter().any(|key| stored.is_empty() || stored.contains(&key.as_str())),
            "the webhook sees no certificate under a usual name in Secret {name}; \
             pass --cert-file and --key-file{has}"
        );
        Ok(Self { name: name.to_owned(), keys })
    }
}

/// The usual names and those that the settings give, as keys of the Secret, but for a CA's.
fn candidate_keys(target: &Target, secret: &str, mounted: &[SecretMount]) -> Vec<String> {
    let all = &target.settings;
    // A path shows by itself that it means a file. A bare word does by its ending, or its flag's name.
    let points_to_file = |setting: &&Setting| {
        (setting.value.contains('/')
            || names_file(setting)
            || [".pem", ".crt", ".key"].iter().any(|end| setting.value.ends_with(end)))
            && !names_directory(setting)
            && !setting.has_word(AUTHORITY)
    };
    // A volume's `items` may have given a key another name.
    let key_of = |file: &str| {
        let mut renamed = mounted.iter().flat_map(|mount| mount.items);
        let item = renamed.find(|item| file_name(item["path"].text()) == file);
        item.map_or(file, |item| item["key"].text()).to_owned()
    };
    let key_named_by = |setting: &Setting| match mounts::locate(target, setting.value) {
        Some(at) => (at.secret == Some(secret)).then(|| key_of(file_name(&at.path))),
        None => (!setting.value.contains('/')).then(|| key_of(setting.value)),
    };
    let refused: Vec<_> =
        all.iter().filter(|setting| names_ca_key(setting)).filter_map(key_named_by).collect();
    let usual = USUAL_KEYS.as_flattened().iter().map(|file| key_of(file));
    let is_key = |key: &str| {
        !key.is_empty()
            && !key.starts_with("..")
            && key != "."
            && key.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    let mut keys = Vec::new();
    for key in all.iter().filter(points_to_file).filter_map(key_named_by).chain(usual) {
        if is_key(&key)
            && !has_word(&key, AUTHORITY)
            && !refused.contains(&key)
            && !keys.contains(&key)
        {
            keys.push(key);
        }
    }
    keys
}

/// The keys of a Secret that is in the input.
fn stored_keys<'a>(target: &Target<'a>, secret: &str) -> Vec<&'a str> {
    let found =
        target.neighbours().filter(|object| is(object, "", "Secret") && object.name() == secret);
    let data =
        found.flat_map(|object| object["data"].fields().chain(object["stringData"].fields()));
    data.map(|(key, _)| key.as_str()).collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
