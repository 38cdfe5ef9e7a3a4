//! Row 34: the keys and chains that Go serves and verifies, as OpenSSL writes them.

use std::process::Command;

use rustls::version::{TLS12, TLS13};

use crate::support::*;

const P256: &str = "ecparam -genkey -noout -name prime256v1";
const P384: &str = "ecparam -genkey -noout -name secp384r1";
const P521: &str = "ecparam -genkey -noout -name secp521r1";
const ED25519: &str = "genpkey -algorithm ed25519";

#[tokio::test]
#[ignore = "needs openssl"]
async fn every_kind_of_key_is_served_and_verified() {
    for make_key in ["genrsa 2048", "genrsa 2560", "genrsa 3072", P256, P384, P521, ED25519] {
        let (ca, pair) = issue(make_key, make_key, "");
        assert_works_everywhere(&ca, &pair, &pair.key, make_key).await;
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_ca_may_sign_with_any_size_of_sha_2() {
    for (ca_key, digest) in
        [(P256, "-sha512"), (P256, "-sha384"), (P384, "-sha512"), (P521, "-sha512")]
    {
        let (ca, pair) = issue(ca_key, P256, digest);
        assert_works_everywhere(&ca, &pair, &pair.key, &format!("{ca_key} {digest}")).await;
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_key_is_read_by_its_content_and_not_its_label() {
    const LABELS: [&str; 3] = ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"];
    for (make_key, label) in [ED25519, "genrsa -traditional 2048", P521].into_iter().zip(LABELS) {
        let (ca, pair) = issue(P256, make_key, "");
        assert!(pair.key.contains(&format!("BEGIN {label}")));
        for wrong in LABELS.into_iter().filter(|other| *other != label) {
            let case = format!("{make_key} as {wrong}");
            assert_works_everywhere(&ca, &pair, &pair.key.replace(label, wrong), &case).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn an_ec_key_needs_no_public_half() {
    for make_key in [P256, P521] {
        let (ca, pair) = issue(P256, make_key, "");
        let sec1 = with_key(&pair.key, "ec -no_public -in");
        let pkcs8 = with_key(&sec1, "pkcs8 -topk8 -nocrypt -in");
        for key_file in [sec1, pkcs8] {
            assert!(key_file.len() < pair.key.len());
            assert_works_everywhere(&ca, &pair, &key_file, make_key).await;
        }
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_weak_or_unknown_key_is_refused_in_one_line() {
    for make_key in ["genrsa 1024", "ecparam -genkey -name secp256k1", "genpkey -algorithm ed448"] {
        let certs = Mount::new(&issue(P256, make_key, "").1.files());
        let flags = serve_flags(&certs, "https://127.0.0.1:9443");
        let output = hooktrim().arg("serve").args(flags).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), stderr.lines().count()), (Some(2), 1), "{stderr}");
        assert!(stderr.contains("tls.key: unsupported key: use RSA of 2048 to 8192"), "{stderr}");
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_signature_with_sha_1_is_refused_in_words() {
    let (ca, pair) = issue(P256, P256, "-sha1");
    let roots = Mount::new(&[("ca.crt", &ca)]);
    let ca = roots.path("ca.crt");
    let webhook = Webhook::down().with_tls(pair.server_config(None));
    let webhook = webhook.answering(async |call| call.allow());
    let cause = "signed with an unsupported algorithm: use Ed25519";

    let flags = ["--upstream-ca", &ca, "--upstream-server-name=localhost"];
    Proxy::start(&webhook, &flags).await.review(&pod()).await.assert_fault(502, cause);

    let proxy = Proxy::start(&webhook, &["--client-ca", &ca]).await;
    let _refused = handshake(proxy.address, client_config(&proxy.ca, Some(&pair))).await;
    proxy.wait_for_log(cause).await;
}

/// The caller, the proxy and the webhook all present `pair`, and the proxy verifies the other two.
/// It reads its key from `key_file`: once as `--tls-key`, and once by searching `--tls-dir`.
async fn assert_works_everywhere(ca: &str, pair: &Pair, key_file: &str, case: &str) {
    let webhook = Webhook::down().with_tls(pair.server_config(None));
    let webhook = webhook.answering(async |call| call.patch(rename()));
    for searches in [false, true] {
        let certs = Mount::new(&[("ca.crt", ca), ("tls.crt", &pair.chain), ("tls.key", key_file)]);
        let (roots, dir) = (certs.path("ca.crt"), format!("--tls-dir={}", certs.path("")));
        let mut flags = vec!["--client-ca", &roots, "--upstream-ca", &roots];
        flags.push("--upstream-server-name=localhost");
        flags.extend(searches.then_some(dir.as_str()));
        let proxy = Proxy::start_with(ca.to_owned(), certs, &webhook, &flags).await;
        proxy.wait_until_ready().await;

        for version in [&TLS12, &TLS13] {
            let config = client_config_for(&[version], ca, Some(pair));
            let stream = handshake(proxy.address, config).await.expect(case);
            assert_eq!(Client::over(stream).await.review(&pod()).await.patch(), rename(), "{case}");
            // A relayed connection would be answered too.
            assert!(!webhook.take_call().sees_managed_fields(), "{case}");
        }
    }
}

/// A new CA's certificate, and a pair for localhost that it has signed with `digest`.
fn issue(make_ca_key: &str, make_key: &str, digest: &str) -> (String, Pair) {
    let (ca_key, key) = (openssl(make_ca_key), openssl(make_key));
    let ca = with_key(&ca_key, "req -x509 -subj /CN=ca -key");
    let files = Mount::new(&[("ca.crt", &ca), ("ca.key", &ca_key)]);
    let sign = format!(
        "req -x509 -subj /CN=test -addext subjectAltName=DNS:localhost \
         -addext basicConstraints=CA:FALSE {digest} -CA {} -CAkey {} -key",
        files.path("ca.crt"),
        files.path("ca.key"),
    );
    (ca, Pair { chain: with_key(&key, &sign), key })
}

/// Runs openssl with a file that holds `key` as its last argument.
fn with_key(key: &str, arguments: &str) -> String {
    let files = Mount::new(&[("key", key)]);
    openssl(&format!("{arguments} {}", files.path("key")))
}

fn openssl(arguments: &str) -> String {
    let output = Command::new("openssl").args(arguments.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
