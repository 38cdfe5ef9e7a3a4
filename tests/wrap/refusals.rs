//! What `wrap` refuses, and that one run says all of it.

use std::fs;

use serde_json::json;

use crate::support::{CONTAINER, HOOK, Manifests, POD, SERVICE_PORT, wrap};

#[test]
fn one_run_names_every_problem_and_their_flags_work_together() {
    let input = Manifests::by_number().with(
        CONTAINER,
        json!({
            "args": ["--client-ca-file=/ca.crt"], "ports": null, "volumeMounts": null,
            "lifecycle": {"preStop": {"exec": {"command": ["/deregister"]}}},
        }),
    );
    let flags = ["--no-client-auth", "--secret=mine", "--port-flag=port", "--keep-pre-stop"];
    let problems = wrap(&input.yaml(), &[]).refusal("");
    assert_eq!(problems.lines().count(), flags.len(), "{problems}");
    for (line, flag) in problems.lines().zip(flags) {
        assert!(line.starts_with("hooktrim: cannot wrap Deployment platform/labeler: "), "{line}");
        assert!(line.contains(&format!("pass {}", flag.split('=').next().unwrap())), "{line}");
    }
    assert_eq!(input.wrap(&flags).secrets(), ["mine"]);
}

#[test]
fn one_run_names_all_that_a_webhook_that_registers_itself_needs() {
    let secret = |name| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    let input = Manifests::fixed_port()
        .with("/2", json!({"webhooks": []}))
        .with("/0/metadata", json!({"name": "labeler-webhook"}))
        .with(SERVICE_PORT, json!({"port": 9443}))
        .with(CONTAINER, json!({"args": null, "volumeMounts": null}))
        .plus("", secret("labeler-certs"))
        .plus("", secret("labeler-tls-ca"))
        .plus("", secret("password"));
    for words in [
        "pass --workload NAME (it may be Deployment platform/labeler)",
        "pass --port NAME_OR_NUMBER (it may be https)",
        "pass --secret NAME (it may be labeler-certs)",
        "pass --allow-new-port",
    ] {
        input.refused(&[], words);
    }
    let flags =
        ["--workload=labeler", "--port=https", "--secret=labeler-certs", "--allow-new-port"];
    assert_eq!(input.wrap(&flags).secrets(), ["labeler-certs"]);
}

#[test]
fn the_problems_of_every_workload_are_named() {
    let first = Manifests::by_name()
        .with(CONTAINER, json!({"args": ["--port=9443"], "volumeMounts": null}));
    let second = first.clone().with("/1/metadata", json!({"name": "second"}));
    let input = first.plus("", second.at("/1").clone());
    let problems = wrap(&input.yaml(), &[]).refusal("pass --workload NAME with the flags for one");
    assert_eq!(problems.matches("pass --secret NAME").count(), 2, "{problems}");

    let (one, _) = wrap(&input.yaml(), &["--workload=labeler", "--secret=a"]).success();
    let (both, _) = wrap(&one, &["--workload=second", "--secret=b"]).success();
    assert_eq!(both.matches("--tls-dir=tls").count(), 2);
}

#[test]
fn windows_pods_are_refused() {
    let affinity = |values| {
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": values}]});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        json!({"affinity": {"nodeAffinity": required}})
    };
    for pod in [
        json!({"os": {"name": "windows"}}),
        json!({"nodeSelector": {"kubernetes.io/os": "windows"}}),
        affinity(json!(["windows"])),
    ] {
        Manifests::by_name().with(POD, pod).refused(&[], "its pods run on Windows");
    }
    assert!(!Manifests::by_name().with(POD, affinity(json!(["linux"]))).wrap(&[]).warns(""));
}

#[test]
fn rules_have_to_fit_in_an_annotation() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("version: 1\nrules: []\n#{}\n", "x".repeat(256 << 10))).unwrap();
    let flags = ["--", "--config", file.path().to_str().unwrap()];
    Manifests::by_name().refused(&flags, "the pod's annotations have room for 253952");
}

#[test]
fn reuse_needs_no_side_effects_unless_they_are_allowed_or_it_only_observes() {
    let clean = Manifests::by_name();
    let other = clean.clone().with(HOOK, json!({"name": "counts", "sideEffects": "NoneOnDryRun"}));
    let mixed = clean.clone().plus("/2/webhooks", other.at(HOOK).clone());
    let unknown = clean.clone().with("/2", json!({"webhooks": []}));

    let file = tempfile::NamedTempFile::new().unwrap();
    let rules =
        |period| format!("version: 1\nrules:\n- {{match: {{kinds: [Pod]}}, reuse: {period}}}\n");
    let by_rules = ["--workload=labeler", "--", "--config", file.path().to_str().unwrap()];
    fs::write(&file, rules("10s")).unwrap();
    for flags in [["--workload=labeler", "--", "--reuse", "10s"], by_rules] {
        mixed.refused(&flags, "`sideEffects: None`, which webhook counts does not declare");
        unknown.refused(&flags, "no configuration in the input calls this webhook");
        assert!(!clean.wrap(&flags).warns(""));
        for input in [&mixed, &unknown] {
            input.refused(&flags, "pass --allow-side-effects");
            input.wrap(&[&["--allow-side-effects"], &flags[..]].concat());
            input.wrap(&[&flags[..], &["--observe"]].concat());
        }
    }
    assert_eq!(clean.wrap(&["--", "--reuse", "10s"]).flag("--reuse"), Some("10s"));

    fs::write(&file, rules("0s")).unwrap();
    assert_eq!(mixed.wrap(&by_rules).flag("--config"), Some("rules/rules.yaml"));
}
