//! What a flag or variable says about the serving certificate, going by the words in its name.

use std::path::Path;

use crate::tools::wrap::settings::{Setting, has_word};
use crate::tools::wrap::target::Target;

// Words in the names of flags, files and Secrets.
pub const CERTIFICATE: &[&str] =
    &["tls", "ssl", "cert", "certs", "crt", "certificate", "certificates", "certfile", "certdir"];
const KEY: &[&str] = &["key", "keyfile", "cakey"];
pub const AUTHORITY: &[&str] =
    &["ca", "cacert", "cacerts", "cafile", "cakey", "root", "issuer", "signer", "signing", "trust"];
const OTHER_PURPOSE: &[&str] = &["client", "metrics", "etcd"];

pub fn is_for_other_use(name: &str) -> bool {
    has_word(name, AUTHORITY) || has_word(name, OTHER_PURPOSE)
}

/// Whether the webhook has TLS 1.2 off. Settings spell it 1.3, TLS13, tls1_3 or VersionTLS13.
pub fn requires_tls_1_3(target: &Target) -> bool {
    match target.settings.iter().rfind(|setting| names_min_version(setting)) {
        Some(setting) => setting.value.replace(|c: char| !c.is_ascii_digit(), "") == "13",
        None => target.image.requires_tls_1_3,
    }
}

/// Whether a setting is a path or a file name for the serving certificate, its key or their directory.
pub fn names_file(setting: &Setting) -> bool {
    let is_file =
        setting.ends_with_word(&["file", "filename", "name", "path", "certfile", "keyfile"]);
    // Other keys are kept in files too, so `key` alone counts only as in --key-file or --web.key-file.
    let is_pair = setting.has_word(CERTIFICATE)
        || ["", "web", "webhook", "server"]
            .iter()
            .any(|start| setting.letters() == format!("{start}keyfile"));
    let is_place = is_file
        || names_directory(setting)
        || setting.ends_with_word(&["cert", "certs", "crt", "certificate", "key"]);
    is_pair
        && is_place
        && !["", "true", "false"].contains(&setting.value)
        && !setting.value.contains("://")
        && !setting.name.starts_with("SSL_CERT_")
        && !setting.has_word(&["secret"])
        && !is_for_other_use(setting.name)
}

pub fn names_directory(setting: &Setting) -> bool {
    setting.ends_with_word(&["dir", "directory", "certdir"])
        || (setting.ends_with_word(&["path"])
            && Path::new(setting.value).extension().is_none()
            && !setting.has_word(KEY))
}

pub fn names_ca_key(setting: &Setting) -> bool {
    setting.has_word(AUTHORITY) && setting.has_word(KEY)
}

/// Whether a setting names a Secret that the webhook reads its certificate from, through the API.
pub fn names_secret(setting: &Setting) -> bool {
    let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    setting.has_word(&["secret"])
        && setting.ends_with_word(&["secret", "name"])
        && (setting.has_word(CERTIFICATE)
            || setting.is_any(&["WEBHOOK_SECRET_NAME", "--webhook-secret-name"]))
        && !is_for_other_use(setting.name)
        && !["", "true", "false"].contains(&setting.value)
        && setting.value.chars().all(is_name)
}

pub fn names_min_version(setting: &Setting) -> bool {
    setting.has_word(&["tls"])
        && setting.has_word(&["min", "minimum"])
        && !setting.has_word(OTHER_PURPOSE)
}
