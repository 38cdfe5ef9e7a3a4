//! The serving certificate and client certificates, and their rotation.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::prelude::*;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::version::{TLS12, TLS13};

use crate::support::*;

#[tokio::test]
async fn swaps_under_load_fail_nothing_and_a_bad_pair_is_skipped() {
    let (authority, webhook) = (Authority::new(), Webhook::renaming());
    let [first, second, third] =
        [2101, 2102, 2103].map(|year| authority.issue_until("localhost", year));
    let certs = Mount::new(&first.files());
    let proxy = Proxy::start_with(authority.pem(), certs, &webhook, &[]).await;
    let mut old_connection = proxy.connect().await;
    let expiry = "certificate_expiry_timestamp_seconds file=serving";
    assert_eq!(proxy.metric(expiry).await, 4_133_980_800.0);
    let not_before = "certificate_not_before_timestamp_seconds file=serving";
    assert_eq!(proxy.metric(not_before).await, 157_766_400.0);

    let rotate = async {
        proxy.certs.swap(&second.files());
        eventually("the second pair", async || proxy.served_leaf().await == second.leaf()).await;

        proxy.certs.swap(&[("tls.crt", &third.chain), ("tls.key", &first.key)]);
        proxy.wait_for_metric("reload_failures_total file=serving", 1).await;
        proxy.wait_for_log("does not match").await;
        assert_eq!(proxy.served_leaf().await, second.leaf());

        proxy.certs.swap(&third.files());
        eventually("the third pair", async || proxy.served_leaf().await == third.leaf()).await;
    };
    let load = async {
        loop {
            assert_eq!(proxy.review(&pod()).await.patch(), rename());
            assert_eq!(old_connection.review(&pod()).await.patch(), rename());
        }
    };
    tokio::select! {
        () = rotate => {}
        _ = load => {}
    }
    assert_eq!(proxy.metric(expiry).await, 4_197_052_800.0);
}

#[tokio::test]
async fn a_new_certificate_is_in_use_within_ten_seconds() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::in_process(&webhook, &[]);
    let authority = Authority::new();
    proxy.certs.swap(&authority.issue("localhost").files());
    // The paused clock stands still while the files are being read.
    tokio::time::pause();
    tokio::time::sleep(std::time::Duration::from_secs(10)).await;
    tokio::time::resume();
    handshake(proxy.address, client_config(&authority.pem(), None)).await.unwrap();
}

#[tokio::test]
async fn chains_sec1_keys_and_untidy_files_are_accepted() {
    let (root, webhook) = (Authority::new(), Webhook::renaming());
    let intermediate = root.intermediate();
    let Pair { chain, key } = intermediate.issue("localhost");
    let chain = chain + &intermediate.pem();
    let both = format!("{key}{chain}");
    let untidy = |pem: &str| format!("\u{feff}{}# note", pem.replace('\n', "\r\n"));
    let mislabelled = sec1(&key).replace("EC PRIVATE", "PRIVATE");
    for (chain, key) in [
        (&chain, &sec1(&key)),
        (&chain, &mislabelled),
        (&both, &both),
        (&untidy(&chain), &untidy(&key)),
    ] {
        let certs = Mount::new(&[("tls.crt", chain), ("tls.key", key)]);
        let proxy = Proxy::start_with(root.pem(), certs, &webhook, &[]).await;
        assert_eq!(proxy.review(&pod()).await.patch(), rename());
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn every_form_of_key_that_openssl_writes_is_accepted() {
    let webhook = Webhook::renaming();
    for (make_key, label) in [
        ("genrsa -traditional 2048", "RSA PRIVATE KEY"),
        ("genrsa 3072", "PRIVATE KEY"),
        ("ecparam -genkey -name prime256v1", "EC PRIVATE KEY"),
        ("ecparam -genkey -name secp384r1", "EC PRIVATE KEY"),
        ("genpkey -algorithm ed25519", "PRIVATE KEY"),
    ] {
        let key = openssl(make_key);
        assert!(key.contains(&format!("BEGIN {label}")));
        let chain = certify(&key, "");
        for new_label in ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"] {
            let certs =
                Mount::new(&[("tls.crt", &chain), ("tls.key", &key.replace(label, new_label))]);
            let proxy = Proxy::start_with(chain.clone(), certs, &webhook, &[]).await;
            assert_eq!(proxy.review(&pod()).await.patch(), rename(), "{make_key} as {new_label}");
        }
    }
}

/// Row 34: Go serves these.
#[test]
#[ignore = "needs openssl"]
fn a_key_that_ring_cannot_use_is_refused_in_one_line() {
    let p256 = Mount::new(&[("key", &openssl("ecparam -genkey -name prime256v1"))]);
    let without_public_half = format!("ec -no_public -in {}", p256.path("key"));
    for make_key in ["ecparam -genkey -name secp521r1", "genrsa 2560", &without_public_half] {
        let key = openssl(make_key);
        let certs = Mount::new(&Pair { chain: certify(&key, ""), key }.files());
        let flags = serve_flags(&certs, "https://127.0.0.1:9443");
        let output = hooktrim().arg("serve").args(flags).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), stderr.lines().count()), (Some(2), 1), "{stderr}");
        assert!(stderr.contains("tls.key: unsupported key: use RSA of 2048, 3072"), "{stderr}");
    }
}

/// Row 34.
#[tokio::test]
#[ignore = "needs openssl"]
async fn a_signature_that_ring_cannot_check_is_refused_in_words() {
    let authority = Mount::new(&[("key", &openssl("ecparam -genkey -name prime256v1"))]);
    let (ca, ca_key) = (authority.path("ca.crt"), authority.path("key"));
    openssl(&format!("req -x509 -key {ca_key} -subj /CN=ca -out {ca}"));
    let key = openssl("ecparam -genkey -name prime256v1");
    let pair = Pair { chain: certify(&key, &format!("-sha512 -CA {ca} -CAkey {ca_key}")), key };
    let webhook = Webhook::down().with_tls(pair.server_config(None));
    let webhook = webhook.answering(async |call| call.allow());
    let cause = "signed with an unsupported algorithm: use RSA";

    let flags = ["--upstream-ca", &ca, "--upstream-server-name=localhost"];
    Proxy::start(&webhook, &flags).await.review(&pod()).await.assert_fault(502, cause);

    let proxy = Proxy::start(&webhook, &["--client-ca", &ca]).await;
    let _refused = handshake(proxy.address, client_config(&proxy.ca, Some(&pair))).await;
    proxy.wait_for_log(cause).await;
}

#[tokio::test]
async fn client_ca_admits_only_its_own_clients_and_follows_its_file() {
    let (old, new, webhook) = (Authority::new(), Authority::new(), Webhook::renaming());
    let roots = Mount::new(&[("ca.crt", &old.pem())]);
    let proxy = Proxy::start(&webhook, &["--client-ca", &roots.path("ca.crt")]).await;
    let admits = async |identity: Option<Pair>| {
        let config = client_config(&proxy.ca, identity.as_ref());
        let Ok(stream) = handshake(proxy.address, config).await else { return false };
        // In TLS 1.3 the client hears of a refusal only after its handshake.
        Client::over(stream).await.try_send(post("/", whole(pod()))).await.is_ok()
    };
    assert!(!admits(None).await);
    assert!(!admits(Some(new.issue("apiserver"))).await);
    assert!(!admits(Some(old.issue_until("apiserver", 2001))).await);
    assert!(webhook.take_calls().is_empty());
    assert!(admits(Some(old.issue("apiserver"))).await);

    roots.swap(&[("ca.crt", &new.pem())]);
    eventually("the new CA", async || admits(Some(new.issue("apiserver"))).await).await;
    assert!(!admits(Some(old.issue("apiserver"))).await);

    let [own, expired, other] = [2100, 2001, 2100].map(|year| Pair::self_signed("apiserver", year));
    roots.swap(&[("ca.crt", &format!("{}{}", own.chain, expired.chain))]);
    eventually("its own root", async || admits(Some(own.clone())).await).await;
    assert!(!admits(Some(expired)).await && !admits(Some(other)).await);
}

#[tokio::test]
async fn certs_writes_a_pair_that_serves_and_keeps_its_key_private() {
    let (certs, webhook) = (Mount::new(&[]), Webhook::renaming());
    let made = hooktrim().args(["certs", "--out", &certs.path("")]).output().unwrap();
    assert!(made.status.success());
    assert_eq!(fs::metadata(certs.path("tls.key")).unwrap().permissions().mode() & 0o777, 0o600);
    let ca = fs::read_to_string(certs.path("ca.crt")).unwrap();
    let proxy = Proxy::start_with(ca, certs, &webhook, &[]).await;
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
}

#[tokio::test]
async fn the_minimum_version_is_1_2_unless_raised() {
    let webhook = Webhook::renaming();
    for (flags, expected) in [(&[][..], [true, true]), (&["--tls-min-version=1.3"], [false, true])]
    {
        let proxy = Proxy::start(&webhook, flags).await;
        for (version, expected) in [&TLS12, &TLS13].into_iter().zip(expected) {
            let config = client_config_for(&[version], &proxy.ca, None);
            assert_eq!(handshake(proxy.address, config).await.is_ok(), expected, "{version:?}");
        }
    }
}

/// A P-256 key in PKCS#8 is its SEC1 form after a fixed header.
fn sec1(pkcs8: &str) -> String {
    let key = PrivatePkcs8KeyDer::from_pem_slice(pkcs8.as_bytes()).unwrap();
    let base64 = BASE64_STANDARD.encode(&key.secret_pkcs8_der()[29..]);
    format!("-----BEGIN {0}-----\n{base64}\n-----END {0}-----\n", "EC PRIVATE KEY")
}

/// A certificate for localhost, self-signed unless `arguments` name a CA.
fn certify(key: &str, arguments: &str) -> String {
    let files = Mount::new(&[("key", key)]);
    openssl(&format!(
        "req -x509 -key {} -subj /CN=test -addext subjectAltName=DNS:localhost \
         -addext basicConstraints=CA:FALSE {arguments}",
        files.path("key")
    ))
}

fn openssl(arguments: &str) -> String {
    let output = Command::new("openssl").args(arguments.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
