//! The serving certificate and client certificates, and their rotation.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::*;
use rustls::NamedGroup;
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

#[tokio::test]
async fn the_key_exchange_is_post_quantum_on_both_sides() {
    let pair = Authority::new().issue("localhost");
    let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(pair.server_config(None)));
    let (report, mut groups) = tokio::sync::mpsc::unbounded_channel();
    let webhook = Webhook::down().with_tls(pair.server_config(None)).accepting(move |stream, _| {
        let (handshake, report) = (acceptor.accept(stream), report.clone());
        async move {
            if let Ok(stream) = handshake.await {
                let _ = report.send(stream.get_ref().1.negotiated_key_exchange_group());
            }
        }
    });
    let proxy = Proxy::start(&webhook, &[]).await;
    let served = proxy.tls().await.get_ref().1.negotiated_key_exchange_group();
    // This webhook hangs up after the handshake.
    assert_eq!(proxy.review(&pod()).await.status, 502);
    let dialled = patiently(groups.recv()).await.unwrap();
    for group in [served, dialled] {
        assert_eq!(group.unwrap().name(), NamedGroup::X25519MLKEM768);
    }
}

/// A P-256 key in PKCS#8 is its SEC1 form after a fixed header.
fn sec1(pkcs8: &str) -> String {
    let key = PrivatePkcs8KeyDer::from_pem_slice(pkcs8.as_bytes()).unwrap();
    let base64 = BASE64_STANDARD.encode(&key.secret_pkcs8_der()[29..]);
    format!("-----BEGIN {0}-----\n{base64}\n-----END {0}-----\n", "EC PRIVATE KEY")
}
