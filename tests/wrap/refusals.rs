//! What `wrap` refuses, and that one run says all of it.

use std::fs;

use serde_json::json;

use crate::support::{CONTAINER, HOOK, Manifests, POD, wrap};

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
fn the_sidecar_has_to_fit_in_the_pods_own_resources() {
    let with = |resources| {
        Manifests::by_name()
            .with(CONTAINER, json!({"resources": {"requests": {"cpu": 0.5, "memory": "448Mi"}}}))
            .with(POD, json!({"resources": resources}))
    };
    let exact = json!({"requests": {"cpu": "550m", "memory": "0.5Gi"}, "limits": {"memory": "1G"}});
    assert_eq!(with(exact).wrap(&[]).sidecar()["resources"]["requests"]["cpu"], "50m");
    with(json!({"requests": {"cpu": "549m"}})).refused(&[], "the sidecar's cpu request of 50m");
    with(json!({"limits": {"memory": "512M"}}))
        .refused(&[], "the sidecar's memory request of 64Mi");

    let small =
        Manifests::by_name().with(POD, json!({"resources": {"limits": {"memory": "200Mi"}}}));
    small.refused(&[], "below the sidecar's 256Mi; raise it, or pass a lower `-- --memory-budget`");
    assert_eq!(
        small.wrap(&["--", "--memory-budget=64MiB"]).sidecar()["resources"]["limits"]["memory"],
        "192Mi"
    );
}

#[test]
fn rules_have_to_fit_in_an_annotation() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("version: 1\nrules: []\n#{}\n", "x".repeat(256 << 10))).unwrap();
    let flags = ["--", "--config", file.path().to_str().unwrap()];
    Manifests::by_name().refused(&flags, "the pod's annotations have room for 253952");
}

#[test]
fn reuse_needs_configurations_that_all_declare_no_side_effects() {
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
    }
    assert_eq!(clean.wrap(&["--", "--reuse", "10s"]).flag("--reuse"), Some("10s"));

    fs::write(&file, rules("0s")).unwrap();
    assert_eq!(mixed.wrap(&by_rules).flag("--config"), Some("rules/rules.yaml"));
}
