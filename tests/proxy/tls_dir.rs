//! `--tls-dir`: the pair that matches the webhook's certificate, and the relay while none does.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rustls::HandshakeKind;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

use crate::support::*;

#[tokio::test]
async fn the_pair_is_found_by_content_and_served_with_the_webhooks_chain() {
    let root = Authority::new();
    let intermediate = root.intermediate();
    let (own, other) = (intermediate.issue_until("localhost", 2101), root.issue("localhost"));
    let presented = Pair { chain: own.chain.clone() + &intermediate.pem(), ..own.clone() };
    let webhook = Renewable::new(&presented).webhook();

    let untidy = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let certs = Mount::new(&[("tls.crt", &other.chain), ("tls.key", &other.key), ("empty", "")]);
    let second = Mount::new(&[("b", &untidy(&own.chain)), ("a", &(other.key + &own.key))]);
    std::os::unix::fs::symlink(second.path(""), certs.path("second")).unwrap();
    fs::write(certs.path("binary"), [0xff, 0, 0x30]).unwrap();
    assert!(
        std::process::Command::new("mkfifo").arg(certs.path("pipe")).status().unwrap().success()
    );

    let proxy = start(&root, certs, &webhook, &[]).await;
    proxy.wait_until_ready().await;
    assert!(is_trimmed(&mut proxy.connect().await, &webhook).await);
    assert_eq!(proxy.metric("certificate_matched").await, 1.0);
    assert_eq!(proxy.metric("tcp_relays_total").await, 0.0);
    assert_eq!(proxy.metric(EXPIRY).await, 4_133_980_800.0);
}

/// Row 20.
#[tokio::test]
async fn a_late_webhook_is_awaited_and_a_late_certificate_is_bridged() {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let webhook = Webhook::down().with_tls(pair.server_config(None));
    let proxy = start(&authority, Mount::new(&[]), &webhook, &[]).await;
    proxy.wait_for_log("waiting for the webhook").await;
    assert_unready(&proxy, "cannot connect").await;
    assert_eq!(proxy.metric("ready").await, 0.0);
    assert_eq!(proxy.admin("/livez").await.status, 200);
    assert!(handshake(proxy.address, client_config(&proxy.ca, None)).await.is_err());

    let webhook = webhook.answering(async |call| call.patch(rename()));
    proxy.wait_until_ready().await;
    proxy.wait_for_log("no file has the certificate that the webhook presents").await;
    let mut relayed = proxy.connect().await;
    assert!(!is_trimmed(&mut relayed, &webhook).await);
    for (metric, value) in [
        ("ready", 1.0),
        ("certificate_matched", 0.0),
        ("tcp_relays_total", 1.0),
        ("tcp_relays_open", 1.0),
    ] {
        assert_eq!(proxy.metric(metric).await, value, "{metric}");
    }

    proxy.certs.swap(&[("tls.crt", &pair.chain), ("tls.key", &authority.issue("other").key)]);
    proxy.wait_for_log("no file has the key of the webhook's certificate").await;
    proxy.certs.swap(&pair.files());
    proxy.wait_for_metric("certificate_matched", 1).await;
    assert!(is_trimmed(&mut proxy.connect().await, &webhook).await);
    assert!(!is_trimmed(&mut relayed, &webhook).await);
    drop(relayed);
    proxy.wait_for_metric("tcp_relays_open", 0).await;
}

#[tokio::test]
async fn a_renewal_fails_nothing_whether_the_webhook_or_the_files_go_first() {
    let authority = Authority::new();
    let [first, second, third] =
        [2101, 2102, 2103].map(|year| authority.issue_until("localhost", year));
    let presented = Renewable::new(&first);
    let webhook = presented.webhook();
    let proxy = start(&authority, Mount::new(&first.files()), &webhook, &[]).await;
    proxy.wait_until_ready().await;
    let mut old_connection = proxy.connect().await;

    let renew = async {
        presented.renew(&second);
        proxy.wait_for_metric("certificate_matched", 0).await;
        assert_eq!(proxy.served_leaf().await, second.leaf());
        assert_eq!(proxy.metric(EXPIRY).await, 4_165_516_800.0);
        assert_eq!(proxy.admin("/readyz").await.status, 200);
        proxy.certs.swap(&second.files());
        proxy.wait_for_metric("certificate_matched", 1).await;

        proxy.certs.swap(&third.files());
        presented.wait_for_handshakes(2).await;
        assert_eq!(proxy.served_leaf().await, second.leaf());
        presented.renew(&third);
        eventually("the third pair", async || proxy.served_leaf().await == third.leaf()).await;
    };
    let load = async {
        loop {
            assert_eq!(proxy.review(&pod()).await.patch(), rename());
            assert_eq!(old_connection.review(&pod()).await.patch(), rename());
        }
    };
    tokio::select! {
        () = renew => {}
        _ = load => {}
    }
    let log = proxy.wait_for_log("relaying").await;
    assert_eq!(log.matches("cannot stand in").count(), 1, "{log}");
}

#[tokio::test]
async fn a_broken_connection_to_the_webhook_changes_nothing() {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let (tls, is_broken) = (TlsAcceptor::from(Arc::new(pair.server_config(None))), Gate::default());
    let (broke, mut breaks) = tokio::sync::mpsc::unbounded_channel();
    let gate = is_broken.clone();
    let webhook = Webhook::down().with_tls(pair.server_config(None)).accepting(move |stream, _| {
        let (tls, is_broken, broke) = (tls.clone(), gate.clone(), broke.clone());
        async move {
            tokio::select! {
                biased;
                () = is_broken.pass() => drop(broke.send(())),
                _ = async { read_until_closed(&mut tls.accept(stream).await.ok()?).await.pop() } => {}
            }
        }
    });
    let proxy = start(&authority, Mount::new(&pair.files()), &webhook, &[]).await;
    proxy.wait_until_ready().await;
    proxy.served_leaf().await;
    proxy.wait_for_log("name=").await;
    is_broken.open();
    for _ in 0..2 {
        patiently(breaks.recv()).await;
    }
    assert_eq!(proxy.served_leaf().await, pair.leaf());
    assert_eq!(proxy.metric("certificate_matched").await, 1.0);
}

#[tokio::test]
async fn a_new_connection_starts_a_look() {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let presented = Renewable::new(&pair);
    let proxy = start(&authority, Mount::new(&pair.files()), &presented.webhook(), &[]).await;
    proxy.wait_until_ready().await;
    proxy.served_leaf().await;
    let mut seen_at_once = 0;
    for _ in 0..5 {
        // The last of these is a timed look, so the next is a second away.
        presented.wait_for_handshakes(2).await;
        let renewed = authority.issue("localhost");
        presented.renew(&renewed);
        seen_at_once += usize::from(proxy.served_leaf().await == renewed.leaf());
        proxy.certs.swap(&renewed.files());
    }
    // On a busy machine a look can take longer than a connection waits.
    assert!(seen_at_once >= 3, "{seen_at_once}");
}

#[tokio::test]
async fn a_webhook_that_asks_for_a_client_certificate_is_relayed_to_unless_we_have_one() {
    let authority = Authority::new();
    let (pair, client) = (authority.issue("localhost"), authority.issue("client"));
    let webhook = Webhook::down()
        .with_tls(pair.server_config(Some(&authority)))
        .answering(async |call| call.patch(rename()));
    let own = Mount::new(&client.files());
    let (certificate, key) = (own.path("tls.crt"), own.path("tls.key"));
    for (flags, stands_in) in [
        (&[][..], false),
        // The flag is wrong here, which the webhook's refusal shows.
        (&["--no-client-auth"], false),
        (&["--upstream-cert", &certificate, "--upstream-key", &key], true),
    ] {
        let proxy = start(&authority, Mount::new(&pair.files()), &webhook, flags).await;
        proxy.wait_until_ready().await;
        let stream = handshake(proxy.address, client_config(&proxy.ca, Some(&client))).await;
        assert_eq!(is_trimmed(&mut Client::over(stream.unwrap()).await, &webhook).await, stands_in);
        if !stands_in {
            proxy.wait_for_log("it requires a client certificate").await;
        }
    }
}

#[tokio::test]
async fn a_relayed_connection_that_stays_busy_is_reported_once() {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let webhook = Renewable::new(&pair).webhook();
    let mut proxy = start(&authority, Mount::new(&[]), &webhook, &["--drain-delay=0s"]).await;
    proxy.wait_until_ready().await;
    let (mut early, mut late) = (proxy.connect().await, proxy.connect().await);
    for _ in 0..20 {
        assert!(!is_trimmed(&mut early, &webhook).await);
    }
    proxy.certs.swap(&pair.files());
    proxy.wait_for_metric("certificate_matched", 1).await;
    for _ in 0..20 {
        assert!(!is_trimmed(&mut late, &webhook).await);
    }
    drop((early, late));
    proxy.signal("TERM");
    let (_, log) = proxy.exit().await;
    assert_eq!(log.matches("restart the pod").count(), 1, "{log}");
}

#[tokio::test]
async fn what_is_not_a_hello_that_we_can_read_is_relayed() {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let webhook = Renewable::new(&pair).webhook();
    let proxy = start(&authority, Mount::new(&pair.files()), &webhook, &[]).await;
    proxy.wait_until_ready().await;
    let mut plain = tokio::net::TcpStream::connect(proxy.address).await.unwrap();
    plain.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    read_until_closed(&mut plain).await;
    assert_eq!(proxy.metric("tcp_relays_total").await, 1.0);
}

#[tokio::test]
async fn a_webhook_that_refuses_our_handshake_is_ready_and_relayed_to() {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let presented = Renewable::new(&pair);
    presented.withdraw();
    let proxy = start(&authority, Mount::new(&pair.files()), &presented.webhook(), &[]).await;
    proxy.wait_until_ready().await;
    proxy.wait_for_log("cannot read the webhook's certificate").await;
    assert!(handshake(proxy.address, client_config(&proxy.ca, None)).await.is_err());
    assert_eq!(proxy.metric("tcp_relays_total").await, 1.0);
}

#[tokio::test]
async fn each_check_is_a_full_handshake_that_ends_cleanly() {
    let authority = Authority::new();
    let (pair, client) = (authority.issue("localhost"), authority.issue("hooktrim"));
    let config = pair.server_config(Some(&authority));
    let acceptor = TlsAcceptor::from(Arc::new(config.clone()));
    let (ended, mut endings) = tokio::sync::mpsc::unbounded_channel();
    let webhook = Webhook::down().with_tls(config).accepting(move |stream, _| {
        let (acceptor, ended) = (acceptor.clone(), ended.clone());
        let ending = async move {
            let mut stream = acceptor.accept(stream).await?;
            // An error, unless close_notify came first.
            stream.read_to_end(&mut Vec::new()).await?;
            stream.shutdown().await?;
            std::io::Result::Ok(stream.get_ref().1.handshake_kind())
        };
        async move { drop(ended.send(ending.await)) }
    });
    let client = Mount::new(&client.files());
    let flags =
        ["--upstream-cert", &client.path("tls.crt"), "--upstream-key", &client.path("tls.key")];
    let _proxy = start(&authority, Mount::new(&pair.files()), &webhook, &flags).await;
    for _ in 0..3 {
        assert_eq!(patiently(endings.recv()).await.unwrap().unwrap(), Some(HandshakeKind::Full));
    }
}

#[tokio::test]
async fn with_client_ca_or_protect_nothing_is_relayed_and_the_last_good_pair_stays() {
    let authority = Authority::new();
    let rules = "version: 1\nrules:\n  - match: {kinds: [Widget]}\n    protect: [/spec/a]\n";
    let files = Mount::new(&[("ca.crt", &authority.pem()), ("rules.yaml", rules)]);
    let (ca, rules) = (files.path("ca.crt"), files.path("rules.yaml"));
    let check = async |flags: [&str; 2]| {
        let [first, second, client] = [(); 3].map(|()| authority.issue("localhost"));
        let presented = Renewable::new(&first);
        let webhook = presented.webhook();
        let proxy = start(&authority, Mount::new(&[]), &webhook, &flags).await;
        let connect =
            async || handshake(proxy.address, client_config(&proxy.ca, Some(&client))).await;
        proxy.wait_for_log("a relay would skip").await;
        assert_unready(&proxy, "no file has the certificate").await;
        assert!(connect().await.is_err());

        proxy.certs.swap(&first.files());
        proxy.wait_until_ready().await;
        presented.renew(&second);
        proxy.wait_for_metric("certificate_matched", 0).await;
        let stream = connect().await.unwrap();
        assert_eq!(stream.get_ref().1.peer_certificates().unwrap()[0], first.leaf());
        assert!(is_trimmed(&mut Client::over(stream).await, &webhook).await);
        assert_eq!(proxy.metric("tcp_relays_total").await, 0.0);
    };
    tokio::join!(
        check(["--client-ca", &ca]),
        check(["--protect", "/spec/a"]),
        check(["--config", &rules])
    );
}

#[tokio::test]
async fn under_protect_a_webhook_that_asks_for_a_client_certificate_keeps_the_pod_unready() {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let webhook = Webhook::down()
        .with_tls(pair.lenient_server_config(&authority))
        .answering(async |call| call.patch(rename()));
    let flags = ["--protect=/spec/a", "--no-client-auth"];
    let proxy = start(&authority, Mount::new(&pair.files()), &webhook, &flags[..1]).await;
    proxy.wait_for_log("asks for a client certificate").await;
    assert_unready(&proxy, "asks for a client certificate").await;
    start(&authority, Mount::new(&pair.files()), &webhook, &flags).await.wait_until_ready().await;
}

#[tokio::test]
async fn protect_in_reloaded_rules_stops_new_relays() {
    let authority = Authority::new();
    let webhook = Renewable::new(&authority.issue("localhost")).webhook();
    let rules = Mount::new(&[("rules.yaml", "version: 1\nrules: []\n")]);
    let flags = ["--config", &rules.path("rules.yaml")];
    let proxy = start(&authority, Mount::new(&[]), &webhook, &flags).await;
    proxy.wait_until_ready().await;
    rules.swap(&[("rules.yaml", "version: 1\nrules:\n  - protect: [/spec/a]\n")]);
    eventually("unreadiness", async || proxy.admin("/readyz").await.status == 503).await;
    assert!(handshake(proxy.address, client_config(&proxy.ca, None)).await.is_err());
}

#[tokio::test]
async fn the_drain_waits_for_a_relayed_connection() {
    let authority = Authority::new();
    let webhook = Renewable::new(&authority.issue("localhost")).webhook();
    let mut proxy = start(&authority, Mount::new(&[]), &webhook, &["--drain-delay=0s"]).await;
    proxy.wait_until_ready().await;
    let mut relayed = proxy.connect().await;
    proxy.signal("TERM");
    proxy.wait_for_log("waiting for relayed connections").await;
    assert_unready(&proxy, "draining").await;
    assert!(!is_trimmed(&mut relayed, &webhook).await);
    drop(relayed);
    assert!(proxy.exit().await.0.success());
}

#[test]
fn what_cannot_work_is_refused_at_the_start() {
    let certs = Mount::new(&[("tls.crt", "")]);
    let (dir, https) = (certs.path(""), "--upstream=https://127.0.0.1:9443");
    for (dir, flags, cause) in [
        (&certs.path("missing"), &[https][..], "missing: No such file"),
        (&certs.path("tls.crt"), &[https], "tls.crt: Not a directory"),
        (&dir, &["--upstream=http://127.0.0.1:9443"], "needs an https --upstream"),
        (&dir, &["--function=https://127.0.0.1:9443"], "cannot be used with"),
        (&dir, &[https, "--tls-key=tls.key"], "cannot be used with"),
    ] {
        let mut serve = hooktrim();
        let output = serve.arg("serve").env("HOOKTRIM_TLS_DIR", dir).args(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(contains(&output.stderr, cause), "{cause}: {output:?}");
    }
}

#[tokio::test]
async fn a_directory_with_too_many_files_is_not_read() {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let certs = Mount::new(&pair.files());
    (0..255).for_each(|name| fs::write(certs.path(&name.to_string()), "").unwrap());
    let proxy = start(&authority, certs, &Renewable::new(&pair).webhook(), &[]).await;
    proxy.wait_for_log("more than 256 files").await;
    fs::remove_file(proxy.certs.path("0")).unwrap();
    proxy.wait_for_metric("certificate_matched", 1).await;
}

const EXPIRY: &str = "certificate_expiry_timestamp_seconds file=serving";

async fn start(authority: &Authority, certs: Mount, webhook: &Webhook, flags: &[&str]) -> Proxy {
    let dir = format!("--tls-dir={}", certs.path(""));
    Proxy::start_with(authority.pem(), certs, webhook, &[&[&*dir], flags].concat()).await
}

async fn assert_unready(proxy: &Proxy, cause: &str) {
    let answer = proxy.admin("/readyz").await;
    assert!(answer.status == 503 && answer.text().contains(cause), "{answer:?}");
}

async fn is_trimmed(client: &mut Client, webhook: &Webhook) -> bool {
    assert_eq!(client.review(&pod()).await.patch(), rename());
    !webhook.take_call().sees_managed_fields()
}

/// A webhook's certificate, which a test can change.
#[derive(Debug, Default)]
struct Renewable {
    current: Mutex<Option<Arc<dyn ResolvesServerCert>>>,
    handshakes: AtomicUsize,
}

impl Renewable {
    fn new(pair: &Pair) -> Arc<Self> {
        let renewable = Self::default();
        renewable.renew(pair);
        Arc::new(renewable)
    }

    fn renew(&self, pair: &Pair) {
        *self.current.lock().unwrap() = Some(pair.server_config(None).cert_resolver);
    }

    /// Every handshake fails from now on.
    fn withdraw(&self) {
        *self.current.lock().unwrap() = None;
    }

    /// Sessions outlive a renewal, as they do in Go.
    fn webhook(self: &Arc<Self>) -> Webhook {
        let mut config = Authority::new().issue("unused").server_config(None);
        config.cert_resolver = self.clone();
        Webhook::down().with_tls(config).answering(async |call| call.patch(rename()))
    }

    async fn wait_for_handshakes(&self, more: usize) {
        let goal = self.handshakes.load(Ordering::Relaxed) + more;
        eventually("handshakes", async || self.handshakes.load(Ordering::Relaxed) >= goal).await;
    }
}

impl ResolvesServerCert for Renewable {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.handshakes.fetch_add(1, Ordering::Relaxed);
        self.current.lock().unwrap().as_ref()?.resolve(hello)
    }
}
