//! Finding the serving certificate.

use serde_json::{Value, json};

use crate::support::{CONTAINER, Manifests, POD, Wrapped};

/// A webhook with these arguments, that mounts each Secret at a path.
fn mounting(args: &[&str], secrets: &[(&str, &str)]) -> Manifests {
    let mounts: Vec<_> =
        secrets.iter().map(|(name, path)| json!({"name": name, "mountPath": path})).collect();
    let volumes: Vec<_> = secrets
        .iter()
        .map(|(name, _)| json!({"name": name, "secret": {"secretName": name}}))
        .collect();
    Manifests::by_name()
        .with(CONTAINER, json!({"args": args, "volumeMounts": mounts}))
        .with(POD, json!({"volumes": volumes}))
}

/// The Secret that the sidecar mounts, and the keys of its certificate and key.
fn served(wrapped: &Wrapped) -> [&Value; 3] {
    let secret = &wrapped.pod()["volumes"].as_array().unwrap().last().unwrap()["secret"];
    [&secret["secretName"], &secret["items"][0]["key"], &secret["items"][1]["key"]]
}

#[test]
fn the_sidecar_mounts_only_the_pair_and_starts_without_it() {
    let wrapped = Manifests::by_name().wrap(&[]);
    let items =
        json!([{"key": "tls.crt", "path": "tls.crt"}, {"key": "tls.key", "path": "tls.key"}]);
    let secret = json!({"secretName": "labeler-tls", "optional": true, "items": items});
    assert_eq!(wrapped.pod()["volumes"][1], json!({"name": "hooktrim-tls", "secret": secret}));
    assert!(wrapped.sidecar()["args"].as_array().unwrap().contains(&json!("--wait-for-certs")));
    assert!(!wrapped.warns("Secret"));
}

#[test]
fn flags_and_default_paths_lead_to_the_secret() {
    let secrets = [("a", "/a"), ("b", "/a/b"), ("c", "/tmp/k8s-webhook-server/serving-certs")];
    for (args, expected) in [
        (&["--cert-dir=/a"][..], ["a", "tls.crt", "tls.key"]),
        (
            &["--tls-cert-file", "/a/b/c.pem", "--tls-private-key-file", "/a/b/k.pem"],
            ["b", "c.pem", "k.pem"],
        ),
        (
            &["--webhook-cert-path=/a/", "--webhook-cert-name=c", "--webhook-cert-key=k"],
            ["a", "c", "k"],
        ),
        (&[], ["c", "tls.crt", "tls.key"]),
    ] {
        assert_eq!(served(&mounting(args, &secrets).wrap(&[])), expected);
    }
}

#[test]
fn renamed_items_are_traced_to_their_keys() {
    let items =
        json!([{"key": "public", "path": "tls.crt"}, {"key": "private", "path": "tls.key"}]);
    let input =
        Manifests::by_name().with(&format!("{POD}/volumes/0/secret"), json!({"items": items}));
    assert_eq!(served(&input.wrap(&[])), ["labeler-tls", "public", "private"]);
}

#[test]
fn without_flags_a_secret_is_chosen_only_when_there_is_no_doubt() {
    let clear = mounting(&[], &[("metrics-certs", "/m"), ("cert", "/c"), ("token", "/t")]);
    assert_eq!(served(&clear.wrap(&[]))[0], "cert");

    let unclear = mounting(&[], &[("one-tls", "/1"), ("two-tls", "/2")]);
    unclear.refused(&[], "pass --secret (it mounts one-tls, two-tls)");
    assert_eq!(served(&unclear.wrap(&["--secret", "one-tls"]))[0], "one-tls");
    let issued = json!({
        "apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "serving"},
        "spec": {"secretName": "two-tls", "dnsNames": ["labeler.platform.svc"]},
    });
    assert_eq!(served(&unclear.plus("", issued).wrap(&[]))[0], "two-tls");
}

#[test]
fn a_secret_in_the_input_shows_its_keys() {
    let holding = |data: Value| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cert"}, "data": data});
        mounting(&[], &[("cert", "/c")]).plus("", secret)
    };
    assert_eq!(
        served(&holding(json!({"cert.pem": "", "key.pem": ""})).wrap(&[])),
        ["cert", "cert.pem", "key.pem"]
    );
    let unusual = holding(json!({"a": "", "b": ""}));
    unusual.refused(&[], "pass --cert-file and --key-file (it has a, b)");
    assert_eq!(served(&unusual.wrap(&["--cert-file", "a", "--key-file", "b"])), ["cert", "a", "b"]);
}

#[test]
fn a_secret_that_is_read_through_the_api_is_mounted_with_a_warning() {
    let env = json!({"env": [{"name": "WEBHOOK_SECRET_NAME", "value": "certs"}]});
    let wrapped = mounting(&[], &[]).with(CONTAINER, env).wrap(&[]);
    assert_eq!(served(&wrapped), ["certs", "server-cert.pem", "server-key.pem"]);
    assert!(wrapped.warns("can lag by a minute"));
}

#[test]
fn files_in_another_kind_of_volume_are_shared_as_their_owner() {
    let wrapped = Manifests::by_name()
        .with(&format!("{POD}/volumes/0"), json!({"secret": null, "emptyDir": {}}))
        .with(
            CONTAINER,
            json!({"args": ["--cert-dir=/certs/live"], "securityContext": {"runAsUser": 1000}}),
        )
        .wrap(&[]);
    assert_eq!(
        wrapped.sidecar()["volumeMounts"],
        json!([{"name": "certs", "mountPath": "/etc/hooktrim/tls", "readOnly": true}])
    );
    assert_eq!(wrapped.flag("--tls-key"), Some("tls/live/tls.key"));
    assert_eq!(wrapped.sidecar()["securityContext"]["runAsUser"], 1000);
    assert!(!wrapped.warns("runAsUser"));
}

#[test]
fn a_key_that_an_unknown_user_writes_may_be_unreadable() {
    let input = Manifests::by_name()
        .with(&format!("{POD}/volumes/0"), json!({"secret": null, "emptyDir": {}}));
    assert!(input.wrap(&[]).warns("stays unready until runAsUser"));
}

#[test]
fn a_certificate_out_of_reach_is_refused() {
    for flags in [&[][..], &["--secret", "ca"]] {
        mounting(&["--dynamic-serving-ca-secret-name=ca"], &[])
            .refused(flags, "makes its certificate in memory");
    }
    mounting(&["--cert-dir=/baked-in"], &[("cert", "/c")]).refused(&[], "are not in one volume");
    mounting(&[], &[]).refused(&[], "mounts no Secret");
    mounting(&[], &[]).refused(&["--cert-volume", "none"], "no volume called none");
}
