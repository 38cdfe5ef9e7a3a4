//! Finding the workload, the container and the port.

use serde_json::json;

use crate::support::{CONTAINER, HOOK, Manifests, NEW_PORT, POD, SERVICE_PORT, wrap};

fn second_workload(label: &str) -> serde_json::Value {
    let renamed = Manifests::by_name()
        .with("/1/metadata", json!({"name": "second"}))
        .with("/1/spec/template/metadata/labels", json!({"app": label}));
    renamed.at("/1").clone()
}

#[test]
fn only_workloads_behind_the_service_are_wrapped() {
    let mut elsewhere = second_workload("labeler");
    elsewhere["metadata"]["namespace"] = json!("other");
    let input = Manifests::by_name()
        .plus("", second_workload("labeler"))
        .plus("", second_workload("audit"))
        .plus("", elsewhere);
    let wrapped = input.wrap(&[]).objects;
    let changed = ["/1", "/3", "/4", "/5"].map(|object| wrapped.at(object) != input.at(object));
    assert_eq!(changed, [true, true, false, false]);
}

#[test]
fn flags_for_one_workload_need_its_name_when_there_are_two() {
    let input = Manifests::by_name().plus("", second_workload("labeler"));
    input.refused(&["--secret", "mine"], "say with --workload");
    for name in ["labeler", "deployment/labeler", "deployment.apps/labeler", "platform/labeler"] {
        let wrapped = input.wrap(&["--workload", name, "--secret", "mine"]);
        assert_eq!(wrapped.pod()["volumes"][1]["secret"]["secretName"], "mine");
        assert_eq!(wrapped.objects.at("/3"), input.at("/3"));
    }
    input.refused(
        &["--workload", "third"],
        "Deployment platform/labeler, Deployment platform/second",
    );
}

#[test]
fn every_kind_of_workload_is_found_with_or_without_a_namespace() {
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        let patch = json!({"kind": kind, "metadata": {"namespace": null}});
        let wrapped = Manifests::fixed_port().with("/1", patch).wrap(NEW_PORT);
        assert_eq!(wrapped.flag("--upstream"), Some("https://[$(POD_IP)]:9443"));
    }
}

#[test]
fn a_missing_link_is_named() {
    let input = Manifests::by_name;
    input()
        .with("/0/metadata", json!({"name": "other"}))
        .refused(&[], "Service platform/labeler, which is not in");
    input().with("/0/spec/selector", json!({"app": "other"})).refused(&[], "selects no Deployment");
    input()
        .with(SERVICE_PORT, json!({"targetPort": "web"}))
        .refused(&[], "no container has a port named web");
    input().with(SERVICE_PORT, json!({"port": 8443})).refused(&[], "pass --port");
    let by_url = json!({"clientConfig": {"service": null, "url": "https://example.com"}});
    input().with(HOOK, by_url).refused(&[], "no webhook configuration that calls a Service");
}

#[test]
fn a_url_that_names_a_service_is_followed() {
    let by_url = |url| {
        Manifests::by_name().with(HOOK, json!({"clientConfig": {"service": null, "url": url}}))
    };
    for url in
        ["https://labeler.platform.svc/label", "https://labeler.platform.svc.cluster.local:443"]
    {
        assert_eq!(
            by_url(url).wrap(&[]).objects.at("/1"),
            Manifests::by_name().wrap(&[]).objects.at("/1")
        );
    }
    by_url("https://other.platform.svc").refused(&[], "Service platform/other, which is not in");
}

#[test]
fn a_port_that_no_service_leads_to_is_refused() {
    let flags = ["--workload=labeler", "--port=https"];
    let problem = "no Service in the input selects its pods and leads to the webhook's port";
    Manifests::by_name().with("/0", json!({"kind": "Other"})).refused(&flags, problem);

    // The pod gives itself this label once it runs.
    let later = Manifests::by_name().with("/0/spec/selector", json!({"app": null, "ready": "yes"}));
    let mut metrics = Manifests::by_name().at("/0").clone();
    metrics["metadata"]["name"] = json!("metrics");
    metrics["spec"]["ports"] = json!([{"port": 8080}]);
    for input in [later.clone(), later.plus("", metrics)] {
        for flags in [&[][..], &flags[..1], &flags] {
            input.refused(flags, "Service platform/labeler selects no Deployment");
            input.refused(flags, r#"by its selector {"ready":"yes"}"#);
        }
    }
}

#[test]
fn the_port_that_the_configuration_calls_is_followed() {
    let input = Manifests::by_name()
        .plus("/0/spec/ports", json!({"port": 8443, "targetPort": "second"}))
        .plus(&format!("{CONTAINER}/ports"), json!({"name": "second", "containerPort": 9444}));
    let calls_second =
        input.clone().with(HOOK, json!({"clientConfig": {"service": {"port": 8443}}}));
    assert_eq!(calls_second.wrap(NEW_PORT).flag("--upstream"), Some("https://[$(POD_IP)]:9444"));

    let calls_both = input.plus("/2/webhooks", calls_second.at(HOOK).clone());
    calls_both.refused(&[], "called on ports https and second; choose one with --port");
}

#[test]
fn an_undeclared_port_is_traced_to_the_container_that_mentions_it() {
    let input = Manifests::by_number()
        .with(CONTAINER, json!({"ports": null}))
        .plus(&format!("{POD}/containers"), json!({"name": "logs", "image": "logs"}));
    assert_eq!(input.wrap(&[]).webhook()["args"][0], "--port=7443");

    let unclear = input.with(&format!("{POD}/containers/1"), json!({"args": ["--watch=:9443"]}));
    unclear.refused(&[], "pass --container (it has labeler, logs)");
    assert_eq!(unclear.wrap(&["--container", "labeler"]).webhook()["args"][0], "--port=7443");
}

#[test]
fn a_port_that_checks_client_certificates_is_refused() {
    let service = json!({"name": "labeler", "namespace": "platform"});
    let aggregated = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1.example.com"}, "spec": {"service": service},
    });
    for input in [
        Manifests::by_name().plus("", aggregated),
        Manifests::by_name().plus(&format!("{CONTAINER}/args"), json!("--client-ca-file=/ca.crt")),
    ] {
        input.refused(&[], "pass --no-client-auth");
        let wrapped = input.wrap(&["--no-client-auth"]);
        assert!(wrapped.sidecar()["args"].as_array().unwrap().contains(&json!("--no-client-auth")));
    }
    let unclear =
        Manifests::by_name().plus(&format!("{CONTAINER}/args"), json!("--client-ca-configmap=ca"));
    assert!(unclear.wrap(&[]).warns("the sidecar only relays"));
    assert!(unclear.wrap(&["--", "--protect=/spec/a"]).warns("the sidecar stays unready"));
}

#[test]
fn input_that_is_no_manifest_is_refused() {
    wrap("", &[]).refusal("holds no object");
    wrap("replicas: 2\n", &[]).refusal("stdin:1: not a Kubernetes object");
    wrap("kind: [Service\n", &[]).refusal("stdin:");
    wrap("", &["missing.yaml"]).refusal("missing.yaml");
    Manifests::by_name()
        .with(POD, json!({"volumes": "none"}))
        .refused(&["--secret", "s"], "`volumes` is not a list");
}

#[test]
fn a_port_or_container_that_the_manifests_contradict_is_refused() {
    Manifests::by_name()
        .refused(&["--port", "443"], "443 is the Service's port, not the pod's; pass --port https");
    Manifests::by_number()
        .plus(&format!("{POD}/containers"), json!({"name": "logs"}))
        .refused(&["--container", "logs"], "port 9443 belongs to container labeler");
}

#[test]
fn each_container_that_webhooks_call_gets_a_sidecar() {
    let second = json!({
        "name": "policy", "args": ["--addr=:8443", "--cert-dir=/certs"],
        "ports": [{"name": "policy", "containerPort": 8443}],
        "volumeMounts": [{"name": "certs", "mountPath": "/certs"}],
    });
    let input = Manifests::by_name()
        .plus("/0/spec/ports", json!({"port": 444, "targetPort": "policy"}))
        .plus(&format!("{POD}/containers"), second);
    let calls = input
        .clone()
        .with(HOOK, json!({"timeoutSeconds": 1, "clientConfig": {"service": {"port": 444}}}));
    let input = input.plus("/2/webhooks", calls.at(HOOK).clone());

    let wrapped = input.wrap(&["--", "--record=/recordings"]);
    let [first, second] = [2, 3].map(|index| &wrapped.pod()["containers"][index]);
    assert_eq!([&first["name"], &second["name"]], ["hooktrim", "hooktrim-2"]);
    for (sidecar, ports) in [(first, ["9443", "7080", "7443"]), (second, ["8443", "7081", "7444"])]
    {
        let found = [1, 2, 4]
            .map(|index| sidecar["args"][index].as_str().unwrap().rsplit(':').next().unwrap());
        assert_eq!(found, ports);
    }
    assert_eq!(second["volumeMounts"][1]["name"], "hooktrim-recordings-2");
    assert_eq!(wrapped.pod()["terminationGracePeriodSeconds"], 38);

    input.refused(
        &["--secret=mine"],
        "ports https, policy; choose the one that the other flags are for with --port",
    );
    assert_eq!(input.wrap(&["--secret=mine", "--port=policy"]).secrets(), ["mine"]);
}
