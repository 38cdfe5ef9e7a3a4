//! Which keys of a Secret the sidecar mounts.

use anyhow::{Result, ensure};

use super::flags::{AUTHORITY, names_ca_key, names_directory, names_file};
use super::mounts;
use crate::tools::files::Value;
use crate::tools::wrap::object::{fields, is, may_be_in, name, text};
use crate::tools::wrap::options::CertificateOptions;
use crate::tools::wrap::settings::{self, Setting, has_word};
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
    pub fn new(
        objects: &[Value],
        target: &Target,
        name: &str,
        options: &CertificateOptions,
    ) -> Result<Self> {
        if let Some((cert, key)) = options.files.clone() {
            let keys = if cert == key { vec![cert] } else { vec![cert, key] };
            return Ok(Self { name: name.to_owned(), keys });
        }
        let keys = candidate_keys(target, name);
        let stored = stored_keys(objects, target, name);
        ensure!(
            stored.is_empty() || keys.iter().any(|key| stored.contains(&key.as_str())),
            "Secret {name} has no certificate under a usual name; \
             pass --cert-file and --key-file (it has {})",
            stored.join(", ")
        );
        Ok(Self { name: name.to_owned(), keys })
    }
}

/// The usual names and those that the settings give, as keys of the Secret, but for a CA's.
fn candidate_keys(target: &Target, secret: &str) -> Vec<String> {
    let all = settings::all(target.container);
    let (wanted, authority): (Vec<_>, Vec<_>) = (
        all.iter().filter(|it| names_file(it) && !names_directory(it)).collect(),
        all.iter().filter(|it| names_ca_key(it)).collect(),
    );
    let mounted: Vec<_> = mounts::secrets(target).filter(|mount| mount.name == secret).collect();
    // A volume's `items` may have given a key another name.
    let key_of = |file: &str| {
        let mut renamed = mounted.iter().flat_map(|mount| mount.items);
        let item = renamed.find(|item| file_name(text(&item["path"])) == file);
        item.map_or(file, |item| text(&item["key"])).to_owned()
    };
    let key_named_by = |setting: &&Setting| match mounts::locate(target, setting.value) {
        Some(at) => (at.secret == Some(secret)).then(|| key_of(file_name(&at.path))),
        None => (!setting.value.contains('/')).then(|| key_of(setting.value)),
    };
    let refused: Vec<_> = authority.iter().filter_map(key_named_by).collect();
    let usual = USUAL_KEYS.as_flattened().iter().map(|file| key_of(file));
    let is_key = |key: &str| {
        !key.is_empty()
            && !key.starts_with("..")
            && key != "."
            && key.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    let mut keys = Vec::new();
    for key in wanted.iter().filter_map(key_named_by).chain(usual) {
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
fn stored_keys<'a>(objects: &'a [Value], target: &Target, secret: &str) -> Vec<&'a str> {
    let found = objects.iter().filter(|object| {
        is(object, "", "Secret") && name(object) == secret && may_be_in(object, target.namespace())
    });
    let data =
        found.flat_map(|object| fields(&object["data"]).chain(fields(&object["stringData"])));
    data.map(|(key, _)| key.as_str()).collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
