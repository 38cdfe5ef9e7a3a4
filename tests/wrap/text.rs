//! What becomes of the input's bytes.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Manifests, WEBHOOK, unwrap, wrap};

fn assert_round_trip(input: &str, flags: &[&str]) -> String {
    let (wrapped, notes) = wrap(input, flags).success();
    assert!(!notes.contains("cannot be edited in place"), "{notes}");
    assert_ne!(wrapped, input);
    assert_eq!(unwrap(&wrapped).success().0, input);
    wrapped
}

#[test]
fn only_the_lines_that_change_are_touched() {
    let wrapped = assert_round_trip(WEBHOOK, &["--take-number"]);
    let (before, after): (Vec<_>, Vec<_>) =
        (WEBHOOK.split("---\n").collect(), wrapped.split("---\n").collect());
    assert_eq!([after[0], after[2]], [before[0], before[2]]);

    let lost: Vec<_> = before[1]
        .lines()
        .filter(|line| !after[1].lines().any(|kept| kept == *line))
        .map(str::trim)
        .collect();
    assert_eq!(
        lost,
        ["- --port=9443  # must match containerPort", "- name: https", "containerPort: 9443"]
    );
    assert!(wrapped.contains("- --port=7443  # must match containerPort\n"));
}

#[test]
fn unwrap_gives_back_every_byte_in_any_layout() {
    let in_place = |from: &str, to: &str| {
        assert!(WEBHOOK.contains(from));
        WEBHOOK.replace(from, to)
    };
    let labels = "      labels: {app: 'labeler'}\n";
    let ports = "ports:\n            - name: https\n              containerPort: 9443";
    for input in [
        WEBHOOK.replace('\n', "\r\n"),
        WEBHOOK.trim_end().to_owned(),
        format!("---\n# Only a comment.\n---\n{WEBHOOK}---\n"),
        in_place(labels, &format!("{labels}      annotations:\n")),
        in_place(labels, &format!("{labels}      annotations: {{}}\n")),
        in_place(
            labels,
            &format!("{labels}      annotations:\n        note: |\n          größer\n"),
        ),
        in_place(ports, "ports: [{name: \"https\", containerPort: 9443}]"),
        in_place("- --port=9443", "- '--port=9443'"),
        in_place("labeler:1.0\"", "labeler:1.0\"# größer\n          command: [labeler, -f, -]"),
    ] {
        let wrapped = assert_round_trip(&input, &["--take-number"]);
        assert_eq!(
            wrapped.contains("\r\n"),
            wrapped.split("\r\n").all(|line| !line.contains('\n'))
        );
    }
}

#[test]
fn a_list_from_kubectl_stays_a_list_in_its_format() {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Manifests::by_name().0});
    let expected = Manifests::by_name().wrap(&[]).objects.0;
    for input in [format!("{list}\n"), format!("{list:#}\n")] {
        let wrapped: Value = serde_json::from_str(&assert_round_trip(&input, &[])).unwrap();
        assert_eq!(wrapped["items"], expected);
    }
    let wrapped = assert_round_trip(&serde_saphyr::to_string(&list).unwrap(), &[]);
    assert_eq!(Manifests::parse(&wrapped).at("/0/items"), &expected);
}

#[test]
fn a_change_does_not_leak_through_an_anchor() {
    let input = WEBHOOK.replace("          args:\n", "          args: &args\n").replace(
        "      volumes:\n",
        "      initContainers:\n        - {name: check, args: *args}\n      volumes:\n",
    );
    let (text, notes) = wrap(&input, &["--take-number"]).success();
    let wrapped = Manifests::parse(&text);
    assert_eq!(wrapped.at("/1/spec/template/spec/containers/0/args/0"), "--port=7443");
    assert_eq!(wrapped.at("/1/spec/template/spec/initContainers/0/args/0"), "--port=9443");
    assert!(notes.contains("loses its comments, anchors and layout"));
}

#[test]
fn several_files_are_read_as_one() {
    let directory = tempfile::tempdir().unwrap();
    let write = |(index, text): (usize, &str)| {
        let path = directory.path().join(format!("{index}.yaml"));
        fs::write(&path, text.trim_end()).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let paths: Vec<_> = WEBHOOK.split("---\n").enumerate().map(write).collect();
    let (text, _) = wrap("", &paths.iter().map(String::as_str).collect::<Vec<_>>()).success();
    assert_eq!(Manifests::parse(&text), Manifests::by_name().wrap(&[]).objects);
}
