//! NetworkPolicies, and others that know the port by its number.

use serde_json::{Value, json};

use crate::support::{Manifests, NEW_PORT, SERVICE_PORT, TEMPLATE, unwrap};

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
        let wrapped =
            Manifests::fixed_port().plus("", policy(selector, json!([port]))).wrap(NEW_PORT);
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
        assert_eq!(input.plus("", policy.clone()).wrap(NEW_PORT).objects.at("/3"), &policy);
    }
}

#[test]
fn a_policy_that_has_the_number_and_cannot_be_changed_is_refused_until_it_has_the_new_one() {
    let cilium = |ports| {
        json!({
            "apiVersion": "cilium.io/v2", "kind": "CiliumNetworkPolicy", "metadata": {"name": "edge"},
            "spec": {"ingress": [{"toPorts": [{"ports": ports}]}]},
        })
    };
    let by_later_label = |ports| policy(json!({"matchLabels": {"ready": "true"}}), ports);
    let (old, both) = (json!([{"port": 9443}]), json!([{"port": 9443}, {"port": 7443}]));
    for (stuck, opened, name) in [
        (cilium(old.clone()), cilium(both.clone()), "CiliumNetworkPolicy edge"),
        (by_later_label(old), by_later_label(both), "NetworkPolicy platform/labeler"),
    ] {
        let words = format!(
            "{name} has port 9443, and wrap cannot tell whether to change it; add port 7443"
        );
        Manifests::fixed_port().plus("", stuck.clone()).refused(NEW_PORT, &words);
        Manifests::fixed_port().plus("", opened).wrap(NEW_PORT);
        Manifests::by_name().plus("", stuck).wrap(&[]);
    }
}

#[test]
fn others_that_know_the_number_are_named() {
    let annotations = json!({"mesh.example.com/skip-ports": "25,9443"});
    let input =
        Manifests::fixed_port().with(TEMPLATE, json!({"metadata": {"annotations": annotations}}));
    let named = "annotation mesh.example.com/skip-ports, any firewall";
    input.refused(&[], named);
    assert!(input.wrap(NEW_PORT).warns(named));
}

#[test]
fn unwrap_warns_that_a_policy_closes_before_the_pods_have_rolled() {
    let input = Manifests::fixed_port().plus("", policy(json!({}), json!([{"port": 9443}])));
    let (_, notes) = unwrap(&input.wrap(NEW_PORT).objects.yaml()).success();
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
        let kept = Manifests::by_name().plus("", exemption.clone()).wrap(NEW_PORT);
        assert_eq!(kept.flag("--listen"), Some("0.0.0.0:9443"));
        let named = format!("allow it in {} open", exemption["kind"].as_str().unwrap());
        assert!(Manifests::fixed_port().plus("", exemption).wrap(NEW_PORT).warns(&named));
    }
}

#[test]
fn a_service_gets_its_number_back_only_when_no_policy_would_shut_that_out() {
    let input = Manifests::fixed_port()
        .with(SERVICE_PORT, json!({"targetPort": 9443}))
        .plus("", policy(json!({}), json!([{"port": "https"}])));
    let (wrapped, _) = crate::support::wrap(&input.yaml(), NEW_PORT).success();
    let (first, notes) = unwrap(&wrapped).success();
    assert_eq!(Manifests::parse(&first).at(SERVICE_PORT)["targetPort"], "https");
    assert_eq!(Manifests::parse(&first).at("/1"), input.at("/1"));
    assert!(notes.contains("unwrap again once the pods have rolled"), "{notes}");
    assert_eq!(Manifests::parse(&unwrap(&first).success().0), input);
}
