//! Handing the port over, by name or by number.

use serde_json::{Value, json};

use crate::support::{CONTAINER, Manifests, NEW_PORT, POD, SERVICE_PORT, wrap};

/// The port has no name, so only its number will do.
fn started_with(settings: Value) -> Manifests {
    Manifests::by_number()
        .with(CONTAINER, json!({"args": null, "ports": [{"containerPort": 9443}]}))
        .with(CONTAINER, settings)
}

#[test]
fn a_webhook_that_nothing_moves_gives_the_sidecar_the_name_of_its_port() {
    let wrapped = Manifests::fixed_port().wrap(NEW_PORT);
    assert_eq!(
        wrapped.sidecar()["ports"][0],
        json!({"name": "https", "containerPort": 7443, "protocol": "TCP"})
    );
    assert_eq!(
        wrapped.webhook()["ports"],
        json!([{"name": "hooktrim-origin", "containerPort": 9443}])
    );
    assert_eq!(wrapped.objects.at("/0"), Manifests::by_name().at("/0"));
    assert_eq!(wrapped.flag("--upstream"), Some("https://[$(POD_IP)]:9443"));
    assert!(wrapped.warns("will call port 7443 instead of 9443"));
}

#[test]
fn a_new_port_number_has_to_be_allowed() {
    let by_number = Manifests::fixed_port().with(SERVICE_PORT, json!({"targetPort": 9443}));
    for input in [Manifests::fixed_port(), by_number] {
        input.refused(&[], "open 7443 in any firewall or NetworkPolicy outside the input and pass --allow-new-port");
        input.refused(&[], "keep 9443 by naming what moves the webhook with --port-flag NAME");
        assert_eq!(input.wrap(&["--take-name"]).objects, input.wrap(NEW_PORT).objects);
    }
}

#[test]
fn a_policy_on_egress_to_the_old_port_is_named() {
    let mut input = Manifests::fixed_port();
    input.0.as_array_mut().unwrap().push(json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "agent", "namespace": "kube-system"},
        "spec": {"podSelector": {}, "egress": [{"ports": [{"port": 9443}]}]},
    }));
    input.refused(&[], "open 7443 in NetworkPolicy kube-system/agent");
}

#[test]
fn the_sidecar_takes_the_number_if_a_flag_moves_the_webhook() {
    let defaulted = Manifests::by_name()
        .with(SERVICE_PORT, json!({"port": 9443, "targetPort": null}))
        .with("/2/webhooks/0/clientConfig/service", json!({"port": 9443}));
    let mut second_service = Manifests::by_number().at("/0").clone();
    second_service["metadata"]["name"] = json!("conversion");
    for wrapped in [
        Manifests::by_number().wrap(&[]),
        Manifests::by_name().wrap(&[]),
        Manifests::by_name().wrap(&["--take-number"]),
        Manifests::by_name().wrap(NEW_PORT),
        Manifests::by_name().plus("", second_service).wrap(&[]),
        defaulted.wrap(&[]),
    ] {
        assert_eq!(
            wrapped.sidecar()["ports"][0],
            json!({"name": "https", "containerPort": 9443, "protocol": "TCP"})
        );
        assert_eq!(wrapped.webhook()["ports"][0]["containerPort"], 7443);
        assert_eq!(wrapped.webhook()["args"][0], "--port=7443");
        assert_eq!(wrapped.flag("--upstream"), Some("https://[$(POD_IP)]:7443"));
        assert!(!wrapped.warns(""));
    }
}

#[test]
fn the_webhook_is_moved_however_its_port_is_spelled() {
    for settings in [
        json!({"args": ["--webhook-port", "9443"]}),
        json!({"args": ["--webhook-bind-port=9443"]}),
        json!({"args": ["--webhookServerPort=9443"]}),
        json!({"args": ["-addr=:9443"]}),
        json!({"command": ["/webhook", "--listen=[::]:9443"]}),
        json!({"env": [{"name": "WEBHOOK_PORT", "value": "9443"}]}),
        json!({"env": [{"name": "PORT", "value": "9443"}]}),
        json!({"args": ["--listen-addr", "0.0.0.0:9443"]}),
        json!({"env": [{"name": "P", "value": "9443"}], "args": ["--port=$(P)"]}),
        json!({"args": ["--port=9443", "--port=9443"]}),
        json!({"args": ["--port=8080", "--secure-port=9443"]}),
    ] {
        let wrapped = started_with(settings.clone()).wrap(&[]);
        for (key, value) in settings.as_object().unwrap() {
            assert_eq!(
                wrapped.webhook()[key].to_string(),
                value.to_string().replace("9443", "7443")
            );
        }
    }
}

#[test]
fn the_only_setting_that_has_the_port_moves_the_webhook() {
    let others = [
        "--service-port=9443",
        "--webhookURL=0.0.0.0:9443",
        "--metrics-addr=:9443",
        "--advertise-port=9443",
        "--peer=other:9443",
        "--ports=9443,9444",
    ];
    let args = |own| json!([&[own][..], &others].concat());
    let wrapped = started_with(json!({"args": args("--hook=9443")})).wrap(&[]);
    assert_eq!(wrapped.webhook()["args"], args("--hook=7443"));

    let two = started_with(json!({"args": ["--a=9443", "--b=9443"]}));
    two.refused(&[], "which --a, --b all hold; say with --port-flag NAME");
    assert_eq!(two.wrap(&["--port-flag", "b"]).webhook()["args"], json!(["--a=9443", "--b=7443"]));
}

#[test]
fn a_service_that_uses_the_number_is_pointed_at_the_name_if_nothing_moves_the_webhook() {
    let by_number = Manifests::fixed_port().with(SERVICE_PORT, json!({"targetPort": 9443}));
    let defaulted = Manifests::fixed_port()
        .with(SERVICE_PORT, json!({"port": 9443, "targetPort": null}))
        .with("/2/webhooks/0/clientConfig/service", json!({"port": 9443}));
    for wrapped in [
        by_number.wrap(NEW_PORT),
        defaulted.wrap(NEW_PORT),
        Manifests::by_number().wrap(&["--take-name"]),
    ] {
        assert_eq!(wrapped.objects.at(SERVICE_PORT)["targetPort"], "https");
        assert_eq!(wrapped.sidecar()["ports"][0]["name"], "https");
        assert_eq!(wrapped.flag("--listen"), Some("0.0.0.0:7443"));
        assert_eq!(wrapped.webhook()["ports"][0]["containerPort"], 9443);
    }
    by_number.refused(&["--take-number"], "pass --port-flag NAME or --port-env NAME");

    let moved = by_number.wrap(NEW_PORT).objects.yaml();
    let again = Manifests::parse(&wrap(&moved, &["--port-flag=port"]).success().0);
    assert_eq!(again.at("/0"), by_number.at("/0"), "a later wrap by number restores the Service");
}

#[test]
fn a_service_keeps_the_number_that_other_pods_need() {
    let input = Manifests::fixed_port().with(SERVICE_PORT, json!({"targetPort": 9443}));
    let other = input
        .clone()
        .with("/1/metadata", json!({"name": "canary"}))
        .with(CONTAINER, json!({"ports": null}));
    input
        .plus("", other.at("/1").clone())
        .refused(&["--workload=labeler"], "name the port https in Deployment platform/canary too");
}

#[test]
fn a_setting_that_is_not_there_has_to_be_named() {
    started_with(json!({"args": ["--verbose"]}))
        .refused(&[], "pass --port-flag NAME or --port-env NAME; or give the port a name");
    let unset = started_with(json!({"command": ["/manager"]}));
    assert_eq!(unset.wrap(&["--port-flag", "-p"]).webhook()["args"], json!(["-p=7443"]));
    assert_eq!(
        unset.wrap(&["--port-env", "P"]).webhook()["env"],
        json!([{"name": "P", "value": "7443"}])
    );
}

#[test]
fn a_flag_that_might_not_work_is_not_added() {
    let flag = ["--port-flag", "--port"];
    started_with(json!({})).refused(&flag, "would replace the arguments in the image");
    started_with(json!({"command": ["/bin/sh", "-ec", "exec webhook --port=9443"]}))
        .refused(&flag, "shell script");
    started_with(json!({"args": ["--port=1"]}))
        .refused(&flag, "--port is set, but not to the text 9443");
    let indirect =
        json!({"name": "P", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "p"}}});
    started_with(json!({"env": [indirect]})).refused(&["--port-env", "P"], "P is set, but");
}

#[test]
fn a_webhook_on_the_pods_address_is_moved_and_called_there() {
    let env = json!([{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]);
    let wrapped = started_with(json!({"args": ["--listen=$(IP):9443"], "env": env})).wrap(&[]);
    assert_eq!(wrapped.webhook()["args"], json!(["--listen=$(IP):7443"]));
    assert_eq!(wrapped.flag("--upstream"), Some("https://[$(POD_IP)]:7443"));
}

#[test]
fn the_user_can_name_another_upstream() {
    let input = Manifests::by_name();
    let wrapped = input.wrap(&["--", "--upstream", "https://[::1]:7443"]);
    assert_eq!(wrapped.flag("--upstream"), Some("https://[::1]:7443"));
    assert_eq!(wrapped.sidecar()["args"].to_string().matches("--upstream").count(), 1);
    input.refused(&["--", "--upstream=https://127.0.0.1:9443"], "which the sidecar takes");
    for url in
        ["--upstream=http://127.0.0.1:7443", "--upstream=https://a:7443/mutate", "--upstream=a b"]
    {
        input.refused(&["--", url], "--upstream must be https and end after the port");
    }
}

#[test]
fn probes_stay_with_the_webhook() {
    let probes = json!({
        "livenessProbe": {"httpGet": {"port": "https"}},
        "readinessProbe": {"tcpSocket": {"port": 9443}},
        "startupProbe": {"httpGet": {"port": 8081}},
    });
    for (input, port) in [(Manifests::fixed_port(), 9443), (Manifests::by_number(), 7443)] {
        let wrapped = input.with(CONTAINER, probes.clone()).wrap(NEW_PORT);
        assert_eq!(wrapped.webhook()["livenessProbe"]["httpGet"]["port"], port);
        assert_eq!(wrapped.webhook()["readinessProbe"]["tcpSocket"]["port"], port);
        assert_eq!(wrapped.webhook()["startupProbe"]["httpGet"]["port"], 8081);
    }
}

#[test]
fn ports_in_use_are_avoided_whether_declared_or_not() {
    let other = json!({"name": "other", "ports": [{"containerPort": 7443}], "args": ["--debug=:7444", "--ui=7080"]});
    let input = Manifests::fixed_port().plus(&format!("{POD}/containers"), other);
    let found = input.wrap(NEW_PORT);
    assert_eq!(
        [found.flag("--listen"), found.flag("--admin-listen")],
        [Some("0.0.0.0:7445"), Some("0.0.0.0:7081")]
    );

    let told = input.wrap(&["--take-name", "--spare-port", "8000", "--admin-port", "8001"]);
    assert_eq!(
        [told.flag("--listen"), told.flag("--admin-listen")],
        [Some("0.0.0.0:8000"), Some("0.0.0.0:8001")]
    );
    input.refused(&["--spare-port", "7443"], "port 7443 is in use");
    input.refused(&["--spare-port", "8000", "--admin-port", "8000"], "port 8000 is in use");
}

#[test]
fn a_privileged_port_is_opened_by_a_sysctl_except_on_the_host() {
    let input = started_with(json!({"args": ["--port=443"], "ports": null}))
        .with(SERVICE_PORT, json!({"targetPort": 443}));
    assert_eq!(
        input.wrap(&[]).pod()["securityContext"],
        json!({"sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]})
    );
    input.with(POD, json!({"hostNetwork": true})).refused(&[], "only root may listen on port 443");
}

#[test]
fn a_host_port_goes_with_the_number() {
    let wrapped = Manifests::by_number()
        .with(POD, json!({"hostNetwork": true}))
        .with(&format!("{CONTAINER}/ports/0"), json!({"hostPort": 9443}))
        .wrap(&[]);
    assert_eq!(wrapped.sidecar()["ports"][0]["hostPort"], 9443);
    assert_eq!(wrapped.webhook()["ports"][0].get("hostPort"), None);
    assert!(wrapped.warns("ports 7443 and 7080 must be free on each node"));
}

#[test]
fn sidecars_on_the_hosts_network_get_different_ports() {
    let first = Manifests::by_name().with(POD, json!({"hostNetwork": true}));
    let second =
        Manifests::parse(&first.yaml().replace("labeler", "second").replace("9443", "8443"));
    let both = Manifests(json!(
        [first.0.as_array().unwrap().clone(), second.0.as_array().unwrap().clone()].concat()
    ));
    let wrapped = both.wrap(&[]).objects;
    for (workload, admin, spare) in [(1, 7080, 7443), (4, 7081, 7444)] {
        let containers = wrapped.at(&format!("/{workload}/spec/template/spec/containers"));
        assert_eq!(containers[0]["ports"][0]["containerPort"], spare);
        assert_eq!(containers[1]["ports"][1]["containerPort"], admin);
    }

    let (one, _) = wrap(&both.yaml(), &["--workload=labeler"]).success();
    assert_eq!(Manifests::parse(&wrap(&one, &["--workload=second"]).success().0), wrapped);
    both.refused(&["--admin-port=8000"], "port 8000 is in use");
}

#[test]
fn a_port_with_two_names_is_taken_by_number_so_that_both_reach_the_sidecar() {
    let ports = ["metrics", "https"].map(|name| json!({"name": name, "containerPort": 9443}));
    let wrapped = Manifests::by_name().with(CONTAINER, json!({"ports": ports})).wrap(&[]);
    assert_eq!(wrapped.flag("--listen"), Some("0.0.0.0:9443"));
    assert_eq!(wrapped.sidecar()["ports"][0]["name"], "metrics");
    assert_eq!(wrapped.webhook()["ports"][1], ports[1]);
}

#[test]
fn a_name_that_would_fall_to_another_container_is_refused() {
    let other = json!({"name": "auth", "ports": [{"name": "https", "containerPort": 8443}]});
    Manifests::by_name()
        .plus(&format!("{POD}/containers"), other)
        .refused(&[], "container auth also has a port named https");
}

#[test]
fn a_setting_that_keeps_the_old_port_is_pointed_out() {
    let script = started_with(json!({"command": ["sh", "-c", "exec webhook --port=9443"]}));
    assert!(script.wrap(&["--port-env", "P"]).warns("9443 is still in its `command`"));
    assert!(!Manifests::by_name().wrap(&[]).warns("is still in"));
}
