//! From the paths that the webhook's container sees to the volumes and Secrets behind them.

use std::path::Path;

use crate::tools::files::Value;
use crate::tools::wrap::settings::has_word;
use crate::tools::wrap::target::Target;

/// A Secret that the container mounts, alone or in a projected volume.
pub struct SecretMount<'a> {
    pub name: &'a str,
    /// The JSON Pointer to `name`, from the pod template.
    pub name_at: String,
    pub volume: &'a str,
    pub path: &'a str,
    pub sub_path: &'a str,
    pub items: &'a [Value],
}

impl SecretMount<'_> {
    /// Whether `items` and `subPath` let the container see a key.
    pub fn shows(&self, key: &str) -> bool {
        let is_mounted = |path| Path::new(path).starts_with(self.sub_path);
        if self.items.is_empty() {
            return is_mounted(key);
        }
        self.items.iter().any(|item| item["key"].text() == key && is_mounted(item["path"].text()))
    }

    /// Whether the name of the Secret or of its volume, or the mount's path, has one of `words`.
    pub fn has_word(&self, words: &[&str]) -> bool {
        [self.name, self.volume, self.path].iter().any(|name| has_word(name, words))
    }
}

/// Where a file comes from.
pub struct Location<'a> {
    pub volume: &'a str,
    /// Inside the volume.
    pub path: String,
    pub secret: Option<&'a str>,
}

pub fn secrets<'a>(target: &Target<'a>) -> impl Iterator<Item = SecretMount<'a>> + use<'a> {
    let mut found = Vec::new();
    for mount in target.container["volumeMounts"].items() {
        let volumes = target.pod()["volumes"].items().iter().enumerate();
        for (index, volume) in volumes.filter(|(_, volume)| volume["name"] == mount["name"]) {
            let projected = volume["projected"]["sources"].items().iter().enumerate();
            let projected =
                projected.map(|(at, source)| (format!("projected/sources/{at}/"), source, "name"));
            for (at, source, key) in projected.chain([(String::new(), volume, "secretName")]) {
                let Some(name) = source["secret"][key].as_str() else { continue };
                found.push(SecretMount {
                    name,
                    name_at: format!("/spec/volumes/{index}/{at}secret/{key}"),
                    volume: volume["name"].text(),
                    path: mount["mountPath"].text(),
                    sub_path: mount["subPath"].text(),
                    items: source["secret"]["items"].items(),
                });
            }
        }
    }
    found.into_iter()
}

/// Follows a path of the container through the innermost mount that holds it.
pub fn locate<'a>(target: &Target<'a>, file: &str) -> Option<Location<'a>> {
    let file = Path::new(target.container["workingDir"].text()).join(file);
    let (mount, rest) = (target.container["volumeMounts"].items().iter())
        .filter_map(|mount| Some((mount, file.strip_prefix(mount["mountPath"].as_str()?).ok()?)))
        .min_by_key(|(_, rest)| rest.components().count())?;
    let steps = Path::new(mount["subPath"].text()).iter().chain(rest);
    let path = steps.map(|step| step.to_string_lossy()).collect::<Vec<_>>().join("/");

    // Of the Secrets in a projected volume, one that lists the file comes before one that lists none.
    let volume = mount["name"].text();
    let lists = |secret: &SecretMount| secret.items.iter().any(|item| item["path"].text() == path);
    let secret = secrets(target).filter(|secret| secret.volume == volume);
    let secret = secret.min_by_key(|secret| (!lists(secret), !secret.items.is_empty()));
    Some(Location { volume, secret: secret.map(|secret| secret.name), path })
}
