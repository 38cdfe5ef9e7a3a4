//! Writes a rules file, for `advise`.

use serde::Serialize;
use serde_saphyr::FlowSeq;

use super::file::{Setting, VERSION};
use super::{ManagedFields, Match, RulePath};

/// One item of a file's `rules`.
pub struct FileEntry {
    pub when: Match,
    /// `None` leaves the key out, so that `--managed-fields` decides.
    pub managed_fields: Option<ManagedFields>,
    pub drop: Vec<RulePath>,
}

/// The text of a file with these entries.
pub fn to_yaml(entries: &[FileEntry]) -> String {
    let file = File { version: VERSION, rules: entries.iter().map(Entry::from).collect() };
    // A long path stays on one line.
    let options =
        serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(&file, options).expect("lists of strings are valid YAML")
}

#[derive(Serialize)]
struct File<'a> {
    version: u32,
    rules: Vec<Entry<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    #[serde(rename = "match")]
    when: Lists<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    managed_fields: Option<Setting>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    drop: Vec<String>,
}

#[derive(Serialize)]
struct Lists<'a> {
    #[serde(skip_serializing_if = "is_empty")]
    paths: List<'a>,
    #[serde(skip_serializing_if = "is_empty")]
    groups: List<'a>,
    #[serde(skip_serializing_if = "is_empty")]
    kinds: List<'a>,
    #[serde(skip_serializing_if = "is_empty")]
    operations: List<'a>,
}

/// Written on one line.
type List<'a> = FlowSeq<&'a Vec<String>>;

fn is_empty(list: &List<'_>) -> bool {
    list.0.is_empty()
}

impl<'a> From<&'a FileEntry> for Entry<'a> {
    fn from(entry: &'a FileEntry) -> Self {
        let Match { paths, groups, kinds, operations } = &entry.when;
        let [paths, groups, kinds, operations] = [paths, groups, kinds, operations].map(FlowSeq);
        Self {
            when: Lists { paths, groups, kinds, operations },
            managed_fields: entry.managed_fields.map(Setting),
            drop: entry.drop.iter().map(RulePath::to_string).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Error;
    use crate::engine::rules::{RuleBook, Rules};

    #[test]
    fn any_text_reads_back_the_same() -> Result<(), Error> {
        let long = "long word ".repeat(20);
        let odd = ["", "*", "null", "1", "a, b]", "a\"b\\c: #\n\u{85}\u{2028}\u{1b}é😀", &long];
        for text in odd {
            let path = format!("/{text}~0");
            let kinds = vec![text.to_owned()];
            let when = Match { paths: vec![path.clone()], kinds, ..Match::default() };
            let rules = Rules::default().with_managed_fields(ManagedFields::Owners);
            let rules = rules.with_drop(&path)?;
            let managed_fields = Some(rules.managed_fields);
            let entry = FileEntry { when: when.clone(), managed_fields, drop: rules.drop.clone() };
            let book = RuleBook::from_yaml(to_yaml(&[entry]).as_bytes(), ManagedFields::Drop)?;
            assert_eq!(book, RuleBook::new([(when, rules)]));
        }
        Ok(())
    }

    #[test]
    fn an_entry_can_leave_managed_fields_to_the_flag() -> Result<(), Error> {
        let entry = FileEntry { when: Match::default(), managed_fields: None, drop: Vec::new() };
        let book = RuleBook::from_yaml(to_yaml(&[entry]).as_bytes(), ManagedFields::Keep)?;
        let settings: Vec<_> = book.entries().map(|(_, rules)| rules.managed_fields).collect();
        assert_eq!(settings, [ManagedFields::Keep]);
        assert_eq!(to_yaml(&[]), "version: 1\nrules: []\n");
        Ok(())
    }
}
