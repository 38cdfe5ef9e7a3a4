//! The container that is added, its flags, and the order of shutdown.

use std::fs;

use serde_json::json;

use crate::support::{CONTAINER, HOOK, IMAGE, Manifests, NEW_PORT, POD, TEMPLATE, run};

#[test]
fn the_sidecar_comes_last_with_probes_resources_and_no_privileges() {
    let expected = json!({
        "name": "hooktrim",
        "image": IMAGE,
        "workingDir": "/etc/hooktrim",
        "args": [
            "serve", "--listen=0.0.0.0:7443", "--admin-listen=0.0.0.0:7080",
            "--tls-dir=tls",
            "--upstream=https://[$(POD_IP)]:9443", "--drain-delay=5s",
        ],
        "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "ports": [
            {"name": "https", "containerPort": 7443, "protocol": "TCP"},
            {"name": "hooktrim-admin", "containerPort": 7080, "protocol": "TCP"},
        ],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "hooktrim-admin"}, "periodSeconds": 2, "timeoutSeconds": 5},
        "livenessProbe": {"httpGet": {"path": "/livez", "port": "hooktrim-admin"}, "timeoutSeconds": 5},
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": [{"name": "hooktrim-tls", "mountPath": "/etc/hooktrim/tls", "readOnly": true}],
    });
    assert_eq!(Manifests::fixed_port().wrap(NEW_PORT).pod()["containers"][1], expected);
}

#[test]
fn it_is_not_root_in_a_pod_that_is() {
    let wrapped =
        Manifests::by_name().with(POD, json!({"securityContext": {"runAsUser": 0}})).wrap(&[]);
    assert_eq!(wrapped.sidecar()["securityContext"]["runAsUser"], 65532);
}

#[test]
fn a_pull_secret_is_added_once() {
    let flags = ["--pull-secret", "mine"];
    let mine = json!([{"name": "mine"}]);
    assert_eq!(Manifests::by_name().wrap(&flags).pod()["imagePullSecrets"], mine);
    let has_it = Manifests::by_name().with(POD, json!({"imagePullSecrets": mine}));
    assert_eq!(has_it.wrap(&flags).pod()["imagePullSecrets"], mine);
}

#[test]
fn managed_fields_are_left_to_the_default_unless_the_user_names_a_mode() {
    let policy = Manifests::by_name().with("/2", json!({"kind": "ValidatingWebhookConfiguration"}));
    assert_eq!(policy.wrap(&[]).flag("--managed-fields"), None);
    assert_eq!(
        policy.wrap(&["--", "--managed-fields", "owners"]).flag("--managed-fields"),
        Some("owners")
    );
}

#[test]
fn the_strategy_recreate_brings_a_warning() {
    let input = Manifests::by_name().with("/1/spec", json!({"strategy": {"type": "Recreate"}}));
    assert!(input.wrap(&[]).warns("its strategy is Recreate"));
}

#[test]
fn side_effects_bring_a_warning_about_resends() {
    let input = Manifests::by_name().with(HOOK, json!({"sideEffects": "NoneOnDryRun"}));
    assert!(input.wrap(&[]).warns("--no-resend"));
    assert!(!input.wrap(&["--", "--no-resend"]).warns("--no-resend"));
}

#[test]
fn serve_flags_are_passed_on_as_text() {
    let wrapped = Manifests::by_name().wrap(&["--", "--drop", "/data/$(A): #b", "--observe"]);
    assert_eq!(wrapped.flag("--drop"), Some("/data/$$(A): #b"));
    assert!(wrapped.sidecar()["args"].as_array().unwrap().contains(&json!("--observe")));
}

#[test]
fn serve_flags_that_would_stop_the_pod_are_refused() {
    for (flag, words) in [
        ("--dorp=/status", "--dorp"),
        ("--drop=spec", "--drop"),
        ("--verify-sample=2", "from 0 to 1"),
        ("--listen=0.0.0.0:1", "wrap sets --listen itself"),
        ("--client-ca=/ca.crt", "needs a volume"),
        ("--record=/", "cannot have a volume at that path"),
        ("--record=tls/x", "cannot have a volume at that path"),
        ("--record=/a/../hooktrim", "cannot have a volume at that path"),
        ("--config=missing.yaml", "missing.yaml"),
    ] {
        Manifests::by_name().refused(&["--", flag], words);
    }
}

#[test]
fn a_rules_file_is_checked_and_travels_in_the_pod_template() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let flags = ["--", "--config", file.path().to_str().unwrap()];
    fs::write(&file, "version: 1\nrulez: []\n").unwrap();
    Manifests::by_name().refused(&flags, "rulez");

    let rules = "# A comment.\nversion: 1\nrules:\n  - drop: [/status]\n";
    fs::write(&file, rules).unwrap();
    let wrapped = Manifests::by_name().wrap(&flags);
    assert_eq!(wrapped.objects.at(TEMPLATE)["metadata"]["annotations"]["hooktrim/rules"], rules);
    assert_eq!(wrapped.flag("--config"), Some("rules/rules.yaml"));
}

#[test]
fn a_sidecar_added_by_hand_is_left_alone() {
    let input =
        Manifests::by_name().plus(&format!("{POD}/containers"), json!({"name": "hooktrim"}));
    input.refused(&[], "that wrap did not add");
}

#[test]
fn the_webhook_outlives_the_drain_and_keeps_its_own_time_to_stop() {
    // The configuration's timeout is 3 s.
    for (pre_stop, grace, drain, sleep, new_grace) in [
        (json!(null), json!(null), "5s", 8, 38),
        (json!(null), json!(10), "5s", 8, 18),
        (json!({"sleep": {"seconds": 20}}), json!(30), "20s", 23, 33),
        (json!({"exec": {"command": ["/bin/sh", "-c", "sleep 2"]}}), json!(30), "5s", 8, 36),
    ] {
        let wrapped = Manifests::by_name()
            .with(CONTAINER, json!({"lifecycle": {"preStop": pre_stop}}))
            .with(POD, json!({"terminationGracePeriodSeconds": grace}))
            .wrap(&[]);
        assert_eq!(wrapped.flag("--drain-delay"), Some(drain));
        assert_eq!(
            wrapped.webhook()["lifecycle"],
            json!({"preStop": {"sleep": {"seconds": sleep}}})
        );
        assert_eq!(wrapped.pod()["terminationGracePeriodSeconds"], new_grace);
    }
}

#[test]
fn a_hook_that_does_real_work_is_never_replaced() {
    let lifecycle = json!({"preStop": {"exec": {"command": ["/deregister"]}}});
    let input = Manifests::by_name()
        .with(CONTAINER, json!({"lifecycle": lifecycle}))
        .with(POD, json!({"terminationGracePeriodSeconds": 1}));
    input.refused(&[], "pass --keep-pre-stop");

    let wrapped = input.wrap(&["--keep-pre-stop", "--", "--drain-delay=9500ms"]);
    assert_eq!(wrapped.webhook()["lifecycle"], lifecycle);
    assert_eq!(wrapped.pod()["terminationGracePeriodSeconds"], 13);
    assert!(wrapped.warns("for 13 s after its pod is deleted"));
}

#[test]
fn the_seccomp_profile_can_be_left_out() {
    let wrapped = Manifests::by_name().wrap(&["--no-seccomp-profile"]);
    assert_eq!(wrapped.sidecar()["securityContext"].get("seccompProfile"), None);
}

#[test]
fn recording_gets_a_bounded_volume() {
    for (directory, path) in [("/recordings", "/recordings"), ("kept", "/etc/hooktrim/kept")] {
        let wrapped = Manifests::by_name().wrap(&["--", "--record", directory]);
        let (name, source) = ("hooktrim-recordings", json!({"sizeLimit": "528Mi"}));
        assert_eq!(wrapped.pod()["volumes"][2], json!({"name": name, "emptyDir": source}));
        assert_eq!(wrapped.sidecar()["volumeMounts"][1], json!({"name": name, "mountPath": path}));
        assert_eq!(wrapped.flag("--record"), Some(directory));
    }
}

#[test]
fn recordings_are_printed_as_one_stream_without_unfinished_files() {
    let directory = tempfile::tempdir().unwrap();
    let print = || run(&["recordings", directory.path().to_str().unwrap()], "");
    print().refusal("no review has been recorded here yet");
    for (name, text) in [("b.json", "{\"b\":2}\n"), ("a.json", "{\"a\":1.0}"), (".c.json", "{")] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    assert_eq!(print().success().0, "{\"a\":1.0}\n{\"b\":2}\n");

    fs::write(directory.path().join("0.json"), "{\"a\":").unwrap();
    print().refusal("0.json: not JSON as --record writes it");
}
