//! The YAML form of a rule book, which `--config` reads and `advise` writes.

use std::fmt::Write;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, de};

use super::{ManagedFields, Match, RuleBook, RulePath, Rules};
use crate::Error;

const VERSION: u32 = 1;

impl RuleBook {
    /// An error names the line.
    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}');
        // First on its own: a later version's new keys should not hide the real cause.
        match read::<Option<Header>>(text)?.and_then(|header| header.version) {
            Some(VERSION) => {}
            Some(other) => {
                let cause =
                    format!("version {other} is unknown: this hooktrim reads version {VERSION}");
                return Err(Error::new(cause));
            }
            None => return Err(Error::new(format_args!("`version: {VERSION}` is missing"))),
        }
        Ok(Self::new(read::<File>(text)?.rules.into_iter().flatten().map(Entry::into_parts)))
    }

    pub fn to_yaml(&self) -> String {
        let mut yaml = format!("version: {VERSION}\nrules:");
        for (when, rules) in self.entries() {
            let mut lines = Vec::new();
            let Match { paths, groups, kinds, operations } = when;
            let lists = [
                ("paths", paths),
                ("groups", groups),
                ("kinds", kinds),
                ("operations", operations),
            ];
            for (key, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
                let items: Vec<_> = list.iter().map(|item| quoted(item)).collect();
                lines.push(format!("  {key}: [{}]", items.join(", ")));
            }
            if !lines.is_empty() {
                lines.insert(0, "match:".into());
            }
            let managed_fields = match rules.managed_fields {
                ManagedFields::Drop => "drop",
                ManagedFields::Owners => "owners",
                ManagedFields::Keep => "keep",
            };
            lines.push(format!("managedFields: {managed_fields}"));
            for (key, paths) in
                [("drop", &rules.drop), ("keep", &rules.keep), ("protect", &rules.protect)]
            {
                if !paths.is_empty() {
                    lines.push(format!("{key}:"));
                    lines.extend(
                        paths.iter().map(|path| format!("  - {}", quoted(&path.to_string()))),
                    );
                }
            }
            yaml += &format!("\n  - {}", lines.join("\n    "));
        }
        yaml + if self.entries().next().is_none() { " []\n" } else { "\n" }
    }
}

fn read<T: de::DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_saphyr::from_str(text).map_err(|error| Error::new(error.without_snippet()))
}

/// A double-quoted YAML scalar, with all but printable ASCII escaped.
fn quoted(text: &str) -> String {
    let mut scalar = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => scalar.extend(['\\', character]),
            ' '..='~' => scalar.push(character),
            other => write!(scalar, "\\U{:08x}", u32::from(other)).unwrap_or_default(),
        }
    }
    scalar + "\""
}

#[derive(Deserialize)]
struct Header {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    rules: Option<Vec<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "match", with = "MatchForm")]
    when: Match,
    #[serde(with = "ManagedFieldsForm")]
    managed_fields: ManagedFields,
    drop: Vec<RulePath>,
    keep: Vec<RulePath>,
    protect: Vec<RulePath>,
}

impl Entry {
    fn into_parts(self) -> (Match, Rules) {
        let Self { when, managed_fields, drop, keep, protect } = self;
        (when, Rules { managed_fields, drop, keep, protect })
    }
}

#[derive(Deserialize)]
#[serde(remote = "Match", deny_unknown_fields)]
struct MatchForm {
    #[serde(default, deserialize_with = "url_paths")]
    paths: Vec<String>,
    #[serde(default)]
    groups: Vec<String>,
    #[serde(default)]
    kinds: Vec<String>,
    #[serde(default, deserialize_with = "operations")]
    operations: Vec<String>,
}

#[derive(Deserialize)]
#[serde(remote = "ManagedFields", rename_all = "lowercase")]
enum ManagedFieldsForm {
    Drop,
    Owners,
    Keep,
}

impl<'de> Deserialize<'de> for RulePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

fn url_paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    checked(deserializer, |path| path.starts_with('/'), "a URL path, which starts with `/`")
}

fn operations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let is_known = |name: &str| ["CREATE", "UPDATE", "DELETE", "CONNECT"].contains(&name);
    checked(deserializer, is_known, "CREATE, UPDATE, DELETE or CONNECT")
}

/// A value that can match no request is a mistake, and would otherwise go unnoticed.
fn checked<'de, D: Deserializer<'de>>(
    deserializer: D,
    is_valid: impl Fn(&str) -> bool,
    expected: &str,
) -> Result<Vec<String>, D::Error> {
    let list = Vec::<String>::deserialize(deserializer)?;
    match list.iter().find(|item| *item != "*" && !is_valid(item)) {
        Some(item) => Err(de::Error::custom(format_args!("{item:?} is not {expected}"))),
        None => Ok(list),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::Facts;

    /// Files in this form are in use, and must open in every later release.
    const VERSION_1: &str = r#"
version: 1
rules:
  - match:
      paths: [/mutate]
      groups: ["", apps]
      kinds: ["*"]
      operations: [CREATE, UPDATE]
    managedFields: owners
    drop: [status, last-applied, "/spec/containers/*/env"]
    protect: [/spec/a~1b]
  - match: {kinds: [Catalog]}
    keep: [/spec]
"#;

    fn facts(group: &str, kind: &str, operation: &str) -> Facts {
        Facts {
            group: group.into(),
            kind: kind.into(),
            operation: operation.into(),
            ..Facts::default()
        }
    }

    #[test]
    fn the_first_matching_entry_applies() -> Result<(), Error> {
        let book = RuleBook::from_yaml(VERSION_1)?;
        let first = Rules::default()
            .with_managed_fields(ManagedFields::Owners)
            .with_drop("/status")?
            .with_drop("/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration")?
            .with_drop("/spec/containers/*/env")?
            .with_protect("/spec/a~1b")?;
        let second = Rules::default().with_keep("/spec")?;
        assert_eq!(**book.choose("/mutate", &facts("", "Catalog", "CREATE")), first);
        assert_eq!(**book.choose("/other", &facts("", "Catalog", "CREATE")), second);
        assert_eq!(**book.choose("/mutate", &facts("batch", "Job", "CREATE")), Rules::default());
        assert_eq!(**book.choose("/mutate", &facts("apps", "Pod", "DELETE")), Rules::default());
        Ok(())
    }

    #[test]
    fn what_is_written_reads_back_the_same() -> Result<(), Error> {
        let odd = Rules::default().with_keep("/a\"b\\c: #\n\u{85}é😀/~0")?;
        for book in [RuleBook::from_yaml(VERSION_1)?, RuleBook::default(), odd.into()] {
            assert_eq!(RuleBook::from_yaml(&book.to_yaml())?, book);
        }
        Ok(())
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (entry, cause) in [
            ("dorp: [status]", "dorp"),
            ("drop: [spec/x]", "must start with `/`"),
            ("keep: [/a~2]", "`~0`"),
            ("drop: status", "sequence"),
            ("managedFields: some", "some"),
            ("match: {kind: [Pod]}", "kind"),
            ("match: {operations: [create]}", "CREATE"),
            ("match: {paths: [mutate]}", "URL path"),
        ] {
            let text =
                format!("version: 1\nrules:\n  - protect: [/a]\n  - protect: []\n    {entry}\n");
            let error = RuleBook::from_yaml(&text).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains("line 5"), "{entry}: {error}");
            assert_eq!(error.lines().count(), 1, "{error}");
        }
    }

    #[test]
    fn the_version_is_checked_before_anything_else() {
        for (text, cause) in
            [("", "missing"), ("rules: []", "missing"), ("version: 2\nnew: 1", "version 2")]
        {
            let error = RuleBook::from_yaml(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
