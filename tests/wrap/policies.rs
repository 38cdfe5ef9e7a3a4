//! NetworkPolicies, and others that know the port by its number.

use serde_json::{Value, json};

use crate::support::{Manifests, SERVICE_PORT, TEMPLATE, unwrap};

fn policy(selector: Value, ports: Value) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
        "metadata": {"name": "labeler", "namespace": "platform"},
        "spec": {"podSelector": selector, "ingress": [{"ports": ports}]},
    })
}

#[test]
fn a_rule_for_the_old_number_gains_the_new_one() {
    let by_expression =
        json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["labeler"]}]});
    for (selector, port) in [
        (json!({"matchLabels": {"app": "labeler"}}), json!({"port": 9443})),
        (by_expression, json!({"port": 9000, "endPort": 9999})),
        (json!({}), json!({"port": 9443, "protocol": "TCP"})),
    ] {
        let wrapped = Manifests::fixed_port().plus("", policy(selector, json!([port]))).wrap(&[]);
        assert_eq!(
            wrapped.objects.at("/3/spec/ingress/0/ports"),
            &json!([port, {"port": 7443, "protocol": "TCP"}])
        );
        assert!(wrapped.warns("lets Prometheus reach port 7080"));
    }
}

#[test]
fn no_other_rule_is_widened() {
    for (input, selector, port) in [
        (Manifests::by_number(), json!({}), json!({"port": 9443})),
        (Manifests::fixed_port(), json!({}), json!({"port": "https"})),
        (Manifests::fixed_port(), json!({}), json!({"port": 8080})),
        (Manifests::fixed_port(), json!({}), json!({"port": 9443, "protocol": "UDP"})),
        (Manifests::fixed_port(), json!({"matchLabels": {"app": "other"}}), json!({"port": 9443})),
    ] {
        let policy = policy(selector, json!([port]));
        assert_eq!(input.plus("", policy.clone()).wrap(&[]).objects.at("/3"), &policy);
    }
}

#[test]
fn others_that_know_the_number_are_named_in_a_warning() {
    let cilium = json!({
        "apiVersion": "cilium.io/v2", "kind": "CiliumNetworkPolicy", "metadata": {"name": "edge"},
        "spec": {"ingress": [{"toPorts": [{"ports": [{"port": "9443"}]}]}]},
    });
    let wrapped = Manifests::fixed_port()
        .plus("", cilium)
        .with(
            TEMPLATE,
            json!({"metadata": {"annotations": {"mesh.example.com/skip-ports": "25,9443"}}}),
        )
        .wrap(&[]);
    assert!(
        wrapped.warns(
            "CiliumNetworkPolicy edge, annotation mesh.example.com/skip-ports, any firewall"
        )
    );
}

#[test]
fn unwrap_warns_that_a_policy_closes_before_the_pods_have_rolled() {
    let input = Manifests::fixed_port().plus("", policy(json!({}), json!([{"port": 9443}])));
    let (_, notes) = unwrap(&input.wrap(&[]).objects.yaml()).success();
    assert!(
        notes.contains("warning: NetworkPolicy platform/labeler shuts out the pods"),
        "{notes}"
    );
}

/// Istio exempts a port by a key, and Linkerd by a value.
#[test]
fn a_mesh_exemption_keeps_its_number_or_is_named() {
    for exemption in [
        json!({
            "apiVersion": "security.istio.io/v1", "kind": "PeerAuthentication", "metadata": {"name": "open"},
            "spec": {"portLevelMtls": {"9443": {"mode": "DISABLE"}}},
        }),
        json!({
            "apiVersion": "policy.linkerd.io/v1beta3", "kind": "Server", "metadata": {"name": "open"},
            "spec": {"port": 9443},
        }),
    ] {
        let kept = Manifests::by_name().plus("", exemption.clone()).wrap(&[]);
        assert_eq!(kept.flag("--listen"), Some("0.0.0.0:9443"));
        let named = format!("allow it in {} open", exemption["kind"].as_str().unwrap());
        assert!(Manifests::fixed_port().plus("", exemption).wrap(&[]).warns(&named));
    }
}

#[test]
fn a_service_gets_its_number_back_only_when_no_policy_would_shut_that_out() {
    let input = Manifests::fixed_port()
        .with(SERVICE_PORT, json!({"targetPort": 9443}))
        .plus("", policy(json!({}), json!([{"port": "https"}])));
    let (wrapped, _) = crate::support::wrap(&input.yaml(), &[]).success();
    let (first, notes) = unwrap(&wrapped).success();
    assert_eq!(Manifests::parse(&first).at(SERVICE_PORT)["targetPort"], "https");
    assert_eq!(Manifests::parse(&first).at("/1"), input.at("/1"));
    assert!(notes.contains("unwrap again once the pods have rolled"), "{notes}");
    assert_eq!(Manifests::parse(&unwrap(&first).success().0), input);
}
