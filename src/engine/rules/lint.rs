//! Warnings for rules that load, but can match or hide nothing.
//!
//! They are not errors, since a custom resource may have any kind and any fields.

use super::{Match, RuleBook, RulePath, Rules, mask_path, path_matches};

impl RuleBook {
    /// One line for each likely mistake. Entries are counted from 1.
    pub fn warnings(&self) -> Vec<String> {
        let (mut warnings, has_several) = (Vec::new(), self.entries().count() > 1);
        for (index, (when, rules)) in self.entries().enumerate() {
            let mut earlier = self.entries().take(index);
            let shadowed = earlier.position(|(earlier, _)| earlier.covers(when)).map(|earlier| {
                format!(
                    "it can match nothing: rule {} comes first and matches all that it does",
                    earlier + 1
                )
            });
            let found = shadowed.into_iter().chain(when.warnings()).chain(rules.warnings());
            let place = if has_several { format!("rule {}: ", index + 1) } else { String::new() };
            warnings.extend(found.map(|warning| format!("{place}{warning}")));
        }
        warnings
    }
}

impl Rules {
    /// One line for each path that is likely to name no field.
    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (key, paths) in [("drop", &self.drop), ("keep", &self.keep), ("protect", &self.protect)]
        {
            for path in paths {
                // Keeping the elements of a list keeps the list.
                if let Some(cause) = field_path_mistake(path, key == "keep") {
                    let effect = if key == "drop" { "hide" } else { key };
                    warnings.push(format!("{:?} can {effect} nothing: {cause}", path.to_string()));
                }
            }
        }
        warnings
    }
}

impl Match {
    fn warnings(&self) -> Vec<String> {
        let paths = self.paths.iter().map(|it| ("path", shown_path(it), url_path_mistake(it)));
        let groups = self.groups.iter().map(|it| ("group", it.into(), group_mistake(it)));
        let kinds = self.kinds.iter().map(|it| ("kind", it.into(), self.kind_mistake(it)));
        let items = paths.chain(groups).chain(kinds).filter(|(_, item, _)| item != "*");
        let warnings = items.filter_map(|(key, item, cause)| {
            Some(format!("the {key} {item:?} can match nothing: {}", cause?))
        });
        warnings.collect()
    }

    fn kind_mistake(&self, kind: &str) -> Option<String> {
        let is_plural = |(known, _): &(&str, _)| kind.strip_suffix('s') == Some(known);
        if !kind.starts_with(char::is_uppercase)
            || kind.contains(['*', '.', '/', ',', ' '])
            || COMMON_KINDS.iter().any(is_plural)
        {
            return Some("write it as in an object's `kind`, such as Pod".into());
        }
        // A custom resource, whose group has a dot, may have the name of a built-in kind.
        let (_, group) = COMMON_KINDS.iter().find(|(known, _)| *known == kind)?;
        let is_other = |it: &String| it != group && PLAIN_GROUPS.contains(&it.as_str());
        (!self.groups.is_empty() && self.groups.iter().all(is_other))
            .then(|| format!("its group is {group:?}"))
    }

    /// Whether this matches every request that `other` does.
    fn covers(&self, other: &Self) -> bool {
        let covers = |ours: &[String], theirs: &[String], matches: fn(&str, &str) -> bool| {
            let is_covered = |item: &String| ours.iter().any(|it| matches(it, item));
            ours.is_empty()
                || ours.iter().any(|it| it == "*")
                || (!theirs.is_empty() && theirs.iter().all(is_covered))
        };
        covers(&self.paths, &other.paths, path_matches)
            && covers(&self.groups, &other.groups, str::eq)
            && covers(&self.kinds, &other.kinds, str::eq)
            && covers(&self.operations, &other.operations, str::eq)
    }
}

/// The built-in groups that have no dot.
const PLAIN_GROUPS: [&str; 6] = ["", "apps", "autoscaling", "batch", "extensions", "policy"];

const COMMON_KINDS: [(&str, &str); 11] = [
    ("ConfigMap", ""),
    ("Namespace", ""),
    ("Pod", ""),
    ("Secret", ""),
    ("Service", ""),
    ("DaemonSet", "apps"),
    ("Deployment", "apps"),
    ("ReplicaSet", "apps"),
    ("StatefulSet", "apps"),
    ("CronJob", "batch"),
    ("Job", "batch"),
];

/// Lists in built-in kinds, each with the field that holds it.
const LISTS: [(&str, &[&str]); 4] = [
    ("spec", &["containers", "initContainers", "ephemeralContainers", "volumes", "tolerations"]),
    ("*", &["env", "envFrom", "args", "command", "ports", "volumeMounts"]),
    ("metadata", &["finalizers", "managedFields", "ownerReferences"]),
    ("status", &["conditions", "containerStatuses"]),
];

const PARTIAL_STAR: &str = "`*` stands only for a whole part between slashes";

/// A query can hold a token too.
fn shown_path(path: &str) -> String {
    match path.split_once('?') {
        Some((path, _)) => format!("{}?", mask_path(path)),
        None => mask_path(path).into_owned(),
    }
}

fn url_path_mistake(path: &str) -> Option<String> {
    if path.contains(['?', '#', ' ']) {
        return Some("write the path alone, without a query or spaces".into());
    }
    path.split('/').any(has_partial_star).then(|| PARTIAL_STAR.into())
}

fn group_mistake(group: &str) -> Option<String> {
    let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c);
    let is_group =
        PLAIN_GROUPS.contains(&group) || (group.contains('.') && group.chars().all(is_name));
    let cause = "write what comes before the `/` in `apiVersion`, and \"\" for the core group";
    (!is_group).then(|| cause.into())
}

fn field_path_mistake(path: &RulePath, may_end_at_element: bool) -> Option<String> {
    let is_element = |token: &str| token == "*" || token.parse::<usize>().is_ok();
    let tokens: Vec<_> = path.tokens().iter().map(String::as_str).collect();
    for (start, window) in tokens.windows(3).enumerate() {
        let &[parent, list, next] = window else { continue };
        let parent = if is_element(parent) { "*" } else { parent };
        if !LISTS.iter().any(|(holder, lists)| *holder == parent && lists.contains(&list)) {
            continue;
        }
        if !is_element(next) {
            return Some(format!("`{list}` is a list, so `*` or an index has to follow it"));
        }
        if start + 3 == tokens.len() && !may_end_at_element {
            return Some(format!("rules act on fields, not on the elements of `{list}`"));
        }
    }
    let cause = match tokens[..] {
        [
            "request" | "object" | "oldObject",
            "object" | "oldObject" | "metadata" | "spec" | "status",
            ..,
        ] => "a path starts at the object, not at the review",
        [.., "metadata", "annotations" | "labels", _, _] => "write `/` within a name as `~1`",
        [first, ..] if first.contains('.') || tokens.iter().any(|it| it.ends_with(']')) => {
            "write a JSON Pointer, such as /spec/containers/*/env"
        }
        _ if tokens.iter().copied().any(has_partial_star) => PARTIAL_STAR,
        _ => return None,
    };
    Some(cause.into())
}

fn has_partial_star(part: &str) -> bool {
    part != "*" && part.contains('*')
}

#[cfg(test)]
mod tests {
    use crate::engine::rules::{ManagedFields, RuleBook};

    fn warnings(entries: &str) -> Vec<String> {
        let text = format!("version: 1\nrules: [{entries}]");
        RuleBook::from_yaml(text.as_bytes(), ManagedFields::Drop).unwrap().warnings()
    }

    #[test]
    fn each_mistake_gets_one_warning_with_its_cause() {
        for (entry, words) in [
            ("match: {kinds: [pods]}", "the kind \"pods\" can match nothing"),
            ("match: {kinds: [Pods]}", "such as Pod"),
            ("match: {kinds: [Deployment.apps]}", "such as Pod"),
            ("match: {groups: [''], kinds: [Deployment]}", "its group is \"apps\""),
            ("match: {groups: [v1]}", "the group \"v1\" can match nothing"),
            ("match: {groups: ['*.k8s.io']}", "apiVersion"),
            ("match: {paths: ['/mutate-*']}", "whole part"),
            ("match: {paths: ['/0123456789abcdef/a?key=s3cret']}", "\"/*/a?\" can match nothing"),
            ("drop: ['/spec/containers/*']", "can hide nothing: rules act on fields"),
            ("drop: ['/spec/template/spec/containers/0/env/3']", "elements of `env`"),
            ("protect: ['/spec/volumes/*']", "can protect nothing"),
            ("drop: [/spec/containers/app/env]", "`containers` is a list"),
            ("keep: [/spec/containers/image]", "can keep nothing"),
            ("drop: [/request/object/status]", "not at the review"),
            ("drop: [/metadata/annotations/example.com/report]", "`~1`"),
            ("drop: ['/metadata/annotations/example.com*']", "whole part"),
            ("drop: ['/spec/containers[*]/env']", "JSON Pointer"),
            ("drop: [/spec.template]", "JSON Pointer"),
        ] {
            let found = warnings(&format!("{{{entry}}}"));
            assert!(matches!(&found[..], [one] if one.contains(words)), "{entry}: {found:?}");
        }
    }

    #[test]
    fn sound_rules_get_none() {
        let entries = "
          {match: {paths: [/mutate/fail], groups: ['', apps], kinds: [Pod, Deployment]},
           drop: [status, last-applied, '/spec/containers/*/env', '/data/*', /data/env/x]},
          {match: {paths: ['/mutate/*'], groups: [serving.knative.dev], kinds: [Service]},
           keep: ['/spec/containers/*'], protect: ['/spec/initContainers/0/restartPolicy']},
          {match: {paths: ['/mutate/*'], kinds: [Endpoints]}},
          {match: {paths: ['*'], groups: ['*'], kinds: ['*']}}";
        assert_eq!(warnings(entries), [""; 0]);
    }

    #[test]
    fn an_entry_behind_a_wider_one_is_named() {
        for first in ["{}", "{paths: ['/a/*']}", "{kinds: [Job, Pod], operations: ['*']}"] {
            let found = warnings(&format!(
                "{{match: {first}}}, {{match: {{paths: [/a/b], kinds: [Pod]}}}}"
            ));
            assert!(found[0].starts_with("rule 2: it can match nothing: rule 1"), "{found:?}");
        }
    }
}
