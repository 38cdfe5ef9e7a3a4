//! Finding the serving certificate.

use serde_json::{Value, json};

use crate::support::{CONTAINER, Manifests, POD};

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
        .plus(&format!("{CONTAINER}/args"), json!("--port=9443"))
        .with(POD, json!({"volumes": volumes}))
}

#[test]
fn the_sidecar_mounts_the_usual_names_and_starts_without_them() {
    let wrapped = Manifests::by_name().wrap(&[]);
    let volume = &wrapped.pod()["volumes"][1]["secret"];
    assert_eq!((&volume["secretName"], &volume["optional"]), (&json!("labeler-tls"), &json!(true)));
    assert_eq!(volume["items"][0], json!({"key": "tls.crt", "path": "tls.crt"}));
    for key in ["tls.key", "server-key.pem", "key.pem", "key", "serverKey.pem"] {
        assert!(wrapped.keys().contains(&key), "{key}");
    }
    assert_eq!(wrapped.flag("--tls-dir"), Some("tls"));
    assert!(!wrapped.warns("Secret"));
}

#[test]
fn flags_and_default_paths_lead_to_the_secret_and_its_keys() {
    let secrets = [("a", "/a"), ("b", "/a/b"), ("c", "/tmp/k8s-webhook-server/serving-certs")];
    for (args, secret, first_keys) in [
        (&["--cert-dir=/a", "--metrics-cert-path=/a/b"][..], "a", ["tls.crt", "tls.key"]),
        (
            &["--tls-cert-file", "/a/b/c.pem", "--tls-private-key-file", "/a/b/k.pem"],
            "b",
            ["c.pem", "k.pem"],
        ),
        (&["--web.cert-file=/a/c", "--web.key-file=/a/k"], "a", ["c", "k"]),
        (&["-tlsCertFile=/a/c", "-tlsKeyFile=/a/k"], "a", ["c", "k"]),
        (
            &["--webhook-cert-path=/a/", "--webhook-cert-name=c", "--webhook-cert-key=k"],
            "a",
            ["c", "k"],
        ),
        (&[], "c", ["tls.crt", "tls.key"]),
    ] {
        let wrapped = mounting(args, &secrets).wrap(&[]);
        assert_eq!(
            (wrapped.secrets(), &wrapped.keys()[..2]),
            (vec![secret], &first_keys[..]),
            "{args:?}"
        );
    }
}

#[test]
fn renamed_items_are_traced_to_their_keys_in_projected_volumes_too() {
    let items =
        json!([{"key": "public", "path": "tls.crt"}, {"key": "private", "path": "tls.key"}]);
    let sources =
        json!([{"secret": {"name": "token"}}, {"secret": {"name": "labeler-tls", "items": items}}]);
    for volume in [
        json!({"secret": {"items": items}}),
        json!({"secret": null, "projected": {"sources": sources}}),
    ] {
        let wrapped = Manifests::by_name().with(&format!("{POD}/volumes/0"), volume).wrap(&[]);
        assert_eq!(wrapped.secrets(), ["labeler-tls"]);
        assert_eq!(wrapped.keys(), ["public", "private"]);
    }
}

#[test]
fn each_file_that_a_flag_points_to_is_mounted_whatever_the_flag_is_called() {
    let args = [
        "--hook-certificate=/pki/front.pem",
        "--hook-key=/pki/front-secret.pem",
        "--reload-cert=true",
        "--second=back.pem",
        "--other=/elsewhere/other.pem",
        "--authority=/pki/ca.key",
    ];
    let wrapped = mounting(&args, &[("pki", "/pki")]).wrap(&[]);
    assert_eq!(wrapped.keys()[..4], ["front.pem", "front-secret.pem", "back.pem", "tls.crt"]);
}

#[test]
fn what_items_or_a_sub_path_hide_from_the_webhook_is_hidden_from_the_sidecar() {
    let two = mounting(&[], &[("certs", "/certs"), ("redis-certs", "/redis/tls.crt")])
        .with(&format!("{CONTAINER}/volumeMounts/1"), json!({"subPath": "tls.crt"}));
    assert_eq!(two.wrap(&[]).secrets(), ["certs"]);
    assert_eq!(two.wrap(&["--secret=redis-certs"]).keys(), ["tls.crt"]);

    let showing = |args, keys: &[&str]| {
        let items: Vec<_> = keys.iter().map(|key| json!({"key": key, "path": key})).collect();
        mounting(args, &[("cert", "/c")])
            .with(&format!("{POD}/volumes/0/secret"), json!({"items": items}))
    };
    assert_eq!(showing(&[], &["cert.pem", "key.pem"]).wrap(&[]).keys(), ["cert.pem", "key.pem"]);
    showing(&[], &["ca.crt"]).refused(&[], "pass --cert-file and --key-file");

    let java = showing(&["--keystore=/c/keystore.p12", "--cert-dir=/c"], &["keystore.p12"]);
    assert!(java.wrap(&[]).warns("only keystore.p12 is mounted of Secret cert"));
    let named = java.wrap(&["--cert-file=tls.crt", "--key-file=tls.key"]);
    assert_eq!(named.keys(), ["tls.crt", "tls.key"]);

    let through_api = showing(&["--tlsSecretName=cert"], &["ca.crt"]).wrap(&[]);
    assert_eq!(through_api.keys()[..2], ["tls.crt", "tls.key"]);
}

#[test]
fn in_doubt_each_possible_secret_gets_a_subdirectory() {
    let clear = mounting(&[], &[("metrics-certs", "/m"), ("cert", "/c"), ("token", "/t")]);
    assert_eq!(clear.wrap(&[]).secrets(), ["cert"]);
    assert!(clear.wrap(&[]).warns("only a guess that the certificate is in Secret cert"));

    let unclear = mounting(&[], &[("one-tls", "/1"), ("two-tls", "/2")]);
    let both = unclear.wrap(&[]);
    assert_eq!(both.secrets(), ["one-tls", "two-tls"]);
    assert_eq!(both.sidecar()["volumeMounts"][1]["mountPath"], "/etc/hooktrim/tls/2");
    assert_eq!(unclear.wrap(&["--secret", "one-tls"]).secrets(), ["one-tls"]);
    let issued = json!({
        "apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "serving"},
        "spec": {"secretName": "two-tls", "dnsNames": ["labeler.platform.svc"]},
    });
    assert_eq!(unclear.plus("", issued).wrap(&[]).secrets(), ["two-tls"]);

    let guessed = mounting(&[], &[("token", "/t")]).wrap(&[]);
    assert!(guessed.warns("only a guess that the certificate is in Secret token"));
}

#[test]
fn the_key_of_a_ca_is_never_mounted() {
    let args = [
        "--cert-dir=/c",
        "--tls-ca-key=/c/key.pem",
        "--tls-signer-key-file=/c/s.pem",
        "--cert-key=/c/caKey.pem",
    ];
    let wrapped = mounting(&args, &[("cert", "/c")]).wrap(&[]);
    assert!(wrapped.keys().contains(&"tls.key"));
    for key in ["key.pem", "s.pem", "caKey.pem", "ca.key"] {
        assert!(!wrapped.keys().contains(&key), "{key}");
    }

    let issuer = json!({
        "apiVersion": "cert-manager.io/v1", "kind": "Issuer", "metadata": {"name": "issuer"},
        "spec": {"ca": {"secretName": "main-tls"}},
    });
    let secrets = [("tls-ca", "/1"), ("identity-issuer", "/2"), ("main-tls", "/3"), ("tls", "/4")];
    assert_eq!(mounting(&[], &secrets).plus("", issuer).wrap(&[]).secrets(), ["tls"]);
    let by_name = mounting(&["--caSecretName=x-tls-ca", "--tlsSecretName=x-tls-pair"], &[]);
    assert_eq!(by_name.wrap(&[]).secrets(), ["x-tls-pair"]);

    let shared = mounting(&args[..2], &[("cert", "/c")])
        .with(&format!("{POD}/volumes/0"), json!({"secret": null, "emptyDir": {}}));
    shared.refused(&[], "holds a CA's key (--tls-ca-key) beside the certificate; to show the sidecar both, pass --cert-volume cert");
    assert_eq!(shared.wrap(&["--cert-volume", "cert"]).flag("--tls-dir"), Some("tls"));
}

#[test]
fn a_secret_in_the_input_shows_whether_its_keys_are_known() {
    let holding = |data: Value| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cert"}, "data": data});
        mounting(&[], &[("cert", "/c")]).plus("", secret)
    };
    assert!(holding(json!({"cert.pem": "", "key.pem": ""})).wrap(&[]).keys().contains(&"cert.pem"));
    let unusual = holding(json!({"a": "", "b": "", "ca.crt": ""}));
    unusual.refused(&[], "pass --cert-file and --key-file (it has a, b, ca.crt)");
    assert_eq!(unusual.wrap(&["--cert-file", "a", "--key-file", "b"]).keys(), ["a", "b"]);
}

#[test]
fn a_secret_that_is_read_through_the_api_brings_a_warning_only_without_the_relay() {
    let env = json!({"env": [{"name": "WEBHOOK_SECRET_NAME", "value": "certs"}]});
    let input = mounting(&[], &[]).with(CONTAINER, env);
    assert_eq!(input.wrap(&[]).secrets(), ["certs"]);
    assert!(!input.wrap(&[]).warns("Secret"));
    assert!(input.wrap(&["--", "--protect=/spec/a"]).warns("can lag by a minute"));
}

#[test]
fn a_minimum_of_tls_1_3_is_carried_over() {
    for (flag, version) in [
        ("--web.tls-min-version=VersionTLS13", Some("1.3")),
        ("--min-tls-version=tls1_3", Some("1.3")),
        ("--tlsMinVersion=1.3", Some("1.3")),
        ("--tls-min-version=VersionTLS12", None),
        ("--metrics-tls-min-version=1.3", None),
    ] {
        let wrapped = mounting(&[flag], &[("cert", "/c")]).wrap(&[]);
        assert_eq!(wrapped.flag("--tls-min-version"), version, "{flag}");
    }
}

#[test]
fn files_in_another_kind_of_volume_are_shared_as_their_owner() {
    let wrapped = Manifests::by_name()
        .with(&format!("{POD}/volumes/0"), json!({"secret": null, "emptyDir": {}}))
        .with(
            CONTAINER,
            json!({"args": ["--port=9443", "--cert-dir=/certs/live"], "securityContext": {"runAsUser": 1000}}),
        )
        .wrap(&[]);
    assert_eq!(
        wrapped.sidecar()["volumeMounts"],
        json!([{"name": "certs", "mountPath": "/etc/hooktrim/tls", "readOnly": true}])
    );
    assert_eq!(wrapped.flag("--tls-dir"), Some("tls/live"));
    assert_eq!(wrapped.sidecar()["securityContext"]["runAsUser"], 1000);
    assert!(!wrapped.warns("runAsUser"));
}

#[test]
fn a_key_that_an_unknown_user_writes_may_be_unreadable() {
    let input = Manifests::by_name()
        .with(&format!("{POD}/volumes/0"), json!({"secret": null, "emptyDir": {}}));
    assert!(input.wrap(&[]).warns("cannot trim until runAsUser"));
}

#[test]
fn a_certificate_out_of_reach_is_refused() {
    for flags in [&[][..], &["--secret", "ca"]] {
        mounting(&["--dynamic-serving-ca-secret-name=ca"], &[])
            .refused(flags, "makes its certificate in memory");
    }
    mounting(&["--cert-dir=/baked-in"], &[("cert", "/c")])
        .refused(&[], "/baked-in is in no volume");
    mounting(&[], &[]).refused(&[], "mounts no Secret");
    mounting(&[], &[]).refused(&["--cert-volume", "none"], "no volume called none");
}
