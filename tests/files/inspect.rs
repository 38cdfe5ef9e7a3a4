use serde_json::{Value, json};

use crate::{corpus, json, run};

/// The exit code, and the report on the only object.
fn report(flags: &[&str], input: impl AsRef<[u8]>) -> (i32, Value) {
    let ran = run(&[&["inspect", "--json"], flags].concat(), input);
    (ran.code.unwrap(), json(ran.stdout)[0].take())
}

fn limit<'r>(report: &'r Value, name: &str) -> &'r Value {
    report["limits"].as_array().unwrap().iter().find(|limit| limit["name"] == name).unwrap()
}

fn widget(padding: usize) -> String {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": "x".repeat(padding)}).to_string()
}

#[test]
fn a_review_is_reported_by_its_object() {
    let review = corpus("deployment-update.json");
    let object = json(&review)["request"]["object"].take();
    let (code, report) = report(&[], &review);

    assert_eq!(code, 0);
    assert_eq!(
        [&report["kind"], &report["namespace"], &report["name"]],
        ["Deployment", "default", "shop"]
    );
    assert_eq!(report["bytes"], object.to_string().len());
    assert_eq!(report["statusBytes"], format!(r#""status":{}"#, object["status"]).len());
    let managed_fields = &object["metadata"]["managedFields"];
    assert_eq!(report["managedFieldsBytes"], format!(r#""managedFields":{managed_fields}"#).len());
    let status_writer = managed_fields
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["subresource"] == "status")
        .unwrap();
    assert_eq!(
        report["managers"][1],
        json!({"manager": "kube-controller-manager", "operation": "Update", "subresource": "status", "bytes": status_writer.to_string().len()})
    );
}

#[test]
fn a_deletion_is_reported_by_its_old_object() {
    assert_eq!(report(&[], corpus("pod-delete.json")).1["kind"], "Pod");
}

#[test]
fn the_largest_subtrees_are_where_the_bulk_is() {
    let largest = |input| {
        let subtrees = report(&[], input).1["largest"].take();
        subtrees
            .as_array()
            .unwrap()
            .iter()
            .map(|subtree| subtree["path"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        largest(corpus("pod-create-200k.json.gz"))[..4],
        [2, 3, 1, 0].map(|n| format!("/spec/containers/{n}/env"))
    );

    let even: serde_json::Map<_, _> =
        (1..=30).map(|n| (format!("k/{n}"), json!("x".repeat(100 + n)))).collect();
    assert_eq!(
        largest(json!({"data": even}).to_string().into()),
        [30, 29, 28, 27, 26].map(|n| format!("/data/k~1{n}"))
    );
}

#[test]
fn client_side_apply_counts_the_annotation_that_kubectl_adds() {
    let annotation = "kubectl.kubernetes.io/last-applied-configuration".len()
        + r#"{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"annotations":{},"name":"a","namespace":"default"},"spec":""}"#.len()
        + "\n".len();
    for (flags, bytes, level, code) in [
        (&[][..], 209_715, "ok", 0),
        (&[], 209_716, "near", 1),
        (&[], 262_144, "near", 1),
        (&[], 262_145, "over", 1),
        (&["-n", "default2"], 262_144, "over", 1),
    ] {
        let (exit, report) = report(flags, widget(bytes - annotation));
        let usage = limit(&report, "client-side-apply");
        assert_eq!(
            (exit, &usage["level"], &usage["exact"]),
            (code, &json!(level), &json!(true)),
            "{bytes}"
        );
        assert_eq!(
            usage["remedy"].as_str().is_some_and(|remedy| remedy.contains("--server-side")),
            code == 1
        );
    }
}

#[test]
fn storage_and_request_limits_are_told_apart() {
    for (padding, etcd, request) in [
        (1 << 20, "ok", "ok"),
        (1400 << 10, "near", "ok"),
        (2600 << 10, "over", "near"),
        (3 << 20, "over", "over"),
    ] {
        let (_, report) = report(&[], widget(padding));
        assert_eq!(
            [&limit(&report, "etcd")["level"], &limit(&report, "request")["level"]],
            [etcd, request]
        );
    }
}

#[test]
fn escapes_and_base64_take_no_room_in_etcd() {
    let (_, config_map) = report(&[], corpus("configmap-create-1m.json.gz"));
    assert!(config_map["bytes"].as_u64() > limit(&config_map, "etcd")["limitBytes"].as_u64());
    assert_eq!(limit(&config_map, "etcd")["level"], "ok");

    let secret = "{apiVersion: v1, kind: Secret, data: {a: YWJjZA==, b: YWJj}, stringData: {b: é}}";
    assert_eq!(limit(&report(&[], secret).1, "data")["bytes"], 6);
}

#[test]
fn every_object_of_a_stream_gets_a_report() {
    let reports = json(
        run(&["inspect", "--json"], "kind: A\n---\nkind: List\nitems: [{kind: B}, {kind: C}]\n")
            .success(),
    );
    let found: Vec<_> = reports
        .as_array()
        .unwrap()
        .iter()
        .map(|report| json!([report["kind"], report["line"]]))
        .collect();
    assert_eq!(found, [json!(["A", 1]), json!(["B", 3]), json!(["C", 3])]);
    assert_eq!(run(&["inspect"], "# nothing\n").refusal(), "hooktrim: stdin: holds no object\n");
}

#[test]
fn bars_and_warnings_are_drawn() {
    let ran = run(&["inspect"], widget(393_216));
    assert_eq!(ran.code, Some(1));
    assert!(ran.stdout.starts_with("Widget a (stdin:1): 384.1 KiB as JSON\n"), "{}", ran.stdout);
    assert!(
        ran.stdout.contains("\n  █████···············   25%  384.1 KiB  of 1.5 MiB for etcd\n"),
        "{}",
        ran.stdout
    );
    assert!(
        ran.stdout
            .contains("\nwarning: too large for client-side apply: 393,385 bytes of 262,144\n"),
        "{}",
        ran.stdout
    );
}

#[test]
fn names_cannot_steer_the_terminal() {
    let object = r#"{"kind":"\u001b[2J","metadata":{"name":"a\nb","managedFields":[{"manager":"\u009b"}]},"\u202e":"value"}"#;
    let text = run(&["inspect"], object).success();
    assert!(text.starts_with(r"\u{1b}[2J a\nb "), "{text}");
    assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text}");
}

#[test]
fn a_directory_stands_for_its_files() {
    let directory = tempfile::tempdir().unwrap();
    let arguments = ["inspect", "--json", directory.path().to_str().unwrap()];
    assert!(run(&arguments, "").refusal().contains("holds no JSON or YAML file"));

    let files = [
        ("b.json", corpus("pod-create.json")),
        ("a.yaml", widget(1).into()),
        (".half-written.json", "{".into()),
        ("notes.txt", "{".into()),
    ];
    for (name, content) in files {
        std::fs::write(directory.path().join(name), content).unwrap();
    }
    let reports = json(run(&arguments, "").success());
    let kinds: Vec<_> = reports.as_array().unwrap().iter().map(|report| &report["kind"]).collect();
    assert_eq!(kinds, ["Widget", "Pod"]);
}
