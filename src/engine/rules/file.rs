//! The YAML form of a rule book, as `--config` reads it.

use std::fmt;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::UserMessageFormatter;

use super::book::OPERATIONS;
use super::{ManagedFields, Match, RuleBook, RulePath, Rules};
use crate::engine::{Error, ErrorKind};

const VERSION: u32 = 1;

impl RuleBook {
    /// `default` holds wherever the file does not set `managedFields`. An error names the line.
    pub fn from_yaml(text: &[u8], default: ManagedFields) -> Result<Self, Error> {
        // First on its own: a later version's new keys should not hide the real cause.
        match read::<Header>(text)?.and_then(|header| header.version).as_deref() {
            Some(version) if version == VERSION.to_string() => {}
            Some(other) => {
                let other = other.escape_debug();
                return fault(format_args!(
                    "version {other} is unknown: this hooktrim reads version {VERSION}"
                ));
            }
            None => return fault(format_args!("`version: {VERSION}` is missing")),
        }
        let entries = read::<File>(text)?.and_then(|file| file.rules).into_iter().flatten();
        let book = Self::new(entries.map(|entry| entry.into_parts(default)));
        Ok(book.otherwise(Rules::default().with_managed_fields(default)))
    }
}

/// The one document that is not empty. The reader follows a byte order mark, as PowerShell writes.
fn read<T: de::DeserializeOwned>(mut text: &[u8]) -> Result<Option<T>, Error> {
    let mut first = None;
    for document in serde_saphyr::read(&mut text) {
        match document {
            Ok(document) if first.is_none() => first = Some(document),
            Ok(_) => return fault("there is more than one YAML document: join their `rules`"),
            Err(error) => {
                return fault(error.without_snippet().render_with_formatter(&UserMessageFormatter));
            }
        }
    }
    Ok(first)
}

fn fault<T>(cause: impl fmt::Display) -> Result<T, Error> {
    Err(ErrorKind::Config.error(cause))
}

#[derive(Deserialize)]
struct Header {
    version: Option<String>,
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
    managed_fields: Option<Setting>,
    drop: Vec<RulePath>,
    keep: Vec<RulePath>,
    protect: Vec<RulePath>,
    #[serde(deserialize_with = "reuse")]
    reuse: Option<Duration>,
}

impl Entry {
    fn into_parts(self, default: ManagedFields) -> (Match, Rules) {
        let Self { when, managed_fields, drop, keep, protect, reuse } = self;
        let managed_fields = managed_fields.map_or(default, |setting| setting.0);
        (when, Rules { managed_fields, drop, keep, protect, reuse })
    }
}

#[derive(Deserialize)]
#[serde(remote = "Match", deny_unknown_fields)]
struct MatchForm {
    #[serde(default, deserialize_with = "url_paths")]
    paths: Vec<String>,
    #[serde(default, deserialize_with = "groups")]
    groups: Vec<String>,
    #[serde(default)]
    kinds: Vec<String>,
    #[serde(default, deserialize_with = "operations")]
    operations: Vec<String>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Setting(#[serde(with = "ManagedFieldsForm")] ManagedFields);

#[derive(Deserialize)]
#[serde(remote = "ManagedFields", rename_all = "lowercase")]
enum ManagedFieldsForm {
    Drop,
    Owners,
    Keep,
    Auto,
}

impl<'de> Deserialize<'de> for RulePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

fn reuse<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    super::parse_reuse_period(&String::deserialize(deserializer)?)
        .map(Some)
        .map_err(de::Error::custom)
}

fn url_paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let expected = "a URL path, which starts with `/`";
    deserializer.deserialize_seq(Checked { is_valid: |path| path.starts_with('/'), expected })
}

fn groups<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let is_valid = |name: &str| name != "core" && !name.contains('/');
    let expected = "a group: leave out the version, and write \"\" for the core group";
    deserializer.deserialize_seq(Checked { is_valid, expected })
}

fn operations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let expected = "CREATE, UPDATE, DELETE or CONNECT";
    deserializer.deserialize_seq(Checked { is_valid: |name| OPERATIONS.contains(&name), expected })
}

/// A value that can match no request is a mistake, and would otherwise go unnoticed.
/// Each item is checked as it is read, so that an error has that item's line.
#[derive(Clone, Copy)]
struct Checked {
    is_valid: fn(&str) -> bool,
    expected: &'static str,
}

impl<'de> de::Visitor<'de> for Checked {
    type Value = Vec<String>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Vec<String>, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }
}

impl<'de> de::DeserializeSeed<'de> for Checked {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        let item = String::deserialize(deserializer)?;
        if item != "*" && !(self.is_valid)(&item) {
            return Err(de::Error::custom(format_args!("{item:?} is not {}", self.expected)));
        }
        Ok(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::rules::Subject;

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

    fn load(text: impl AsRef<[u8]>) -> Result<RuleBook, Error> {
        RuleBook::from_yaml(text.as_ref(), ManagedFields::Drop)
    }

    fn subject<'a>(
        path: &'a str,
        group: &'a str,
        kind: &'a str,
        operation: &'a str,
    ) -> Subject<'a> {
        Subject { path, group, kind, operation }
    }

    #[test]
    fn the_first_matching_entry_applies() -> Result<(), Error> {
        let book = load(VERSION_1)?;
        let first = Rules::default()
            .with_managed_fields(ManagedFields::Owners)
            .with_drop("/status")?
            .with_drop("/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration")?
            .with_drop("/spec/containers/*/env")?
            .with_protect("/spec/a~1b")?;
        let second = Rules::default().with_keep("/spec")?;
        assert_eq!(**book.choose(subject("/mutate", "", "Catalog", "CREATE")), first);
        assert_eq!(**book.choose(subject("/other", "", "Catalog", "CREATE")), second);
        assert_eq!(**book.choose(subject("/mutate", "batch", "Job", "CREATE")), Rules::default());
        assert_eq!(**book.choose(subject("/mutate", "apps", "Pod", "DELETE")), Rules::default());
        Ok(())
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (entry, cause) in [
            ("dorp: [status]", "dorp"),
            ("drop: [spec/x]", "must start with `/`"),
            ("keep: [/a~2]", "`~0`"),
            ("drop: status", "sequence"),
            ("reuse: 10", "with its unit"),
            ("reuse: 61s", "a minute at most"),
            ("managedFields: some", "some"),
            ("match: {kind: [Pod]}", "kind"),
            ("match: {operations: [create]}", "CREATE"),
            ("match: {paths: [mutate]}", "URL path"),
            ("match: {groups: [apps/v1]}", "leave out the version"),
            ("match: {groups: [core]}", "the core group"),
            ("match: {kinds: [null]}", "null is not allowed"),
            ("protect: []", "duplicate mapping key `protect` is not allowed"),
        ] {
            let text =
                format!("version: 1\nrules:\n  - protect: [/a]\n  - protect: []\n    {entry}\n");
            let error = load(text).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains("line 5"), "{entry}: {error}");
            assert_eq!(error.lines().count(), 1, "{error}");
        }
    }

    #[test]
    fn a_bad_item_is_named_with_its_own_line() {
        let text = "version: 1\nrules:\n- match:\n    operations:\n    - CREATE\n    - delete\n";
        assert!(load(text).unwrap_err().to_string().contains("line 6"));
    }

    #[test]
    fn a_file_reads_as_editors_and_shells_write_it() -> Result<(), Error> {
        let marked = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let separated = format!("---\n{VERSION_1}---\n");
        let quoted = VERSION_1.replace("version: 1", "version: '1'");
        for text in [marked.into(), utf16, separated.into(), quoted.into()] {
            assert_eq!(load(text)?, load(VERSION_1)?);
        }
        let two = load(format!("{VERSION_1}---{VERSION_1}")).unwrap_err();
        assert!(two.to_string().contains("more than one"), "{two}");
        Ok(())
    }

    #[test]
    fn the_flag_holds_wherever_the_file_is_silent() -> Result<(), Error> {
        let book = RuleBook::from_yaml(VERSION_1.as_bytes(), ManagedFields::Keep)?;
        let setting = |path, kind| book.choose(subject(path, "", kind, "CREATE")).managed_fields;
        assert_eq!(setting("/mutate", "Pod"), ManagedFields::Owners);
        assert_eq!([setting("/", "Catalog"), setting("/", "Pod")], [ManagedFields::Keep; 2]);
        Ok(())
    }

    #[test]
    fn the_version_is_checked_before_anything_else() {
        for (text, cause) in
            [("", "missing"), ("rules: []", "missing"), ("version: 2\nnew: 1", "version 2")]
        {
            let error = load(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
