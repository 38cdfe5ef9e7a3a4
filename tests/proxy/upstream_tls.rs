//! TLS between the proxy and the webhook.

use crate::support::*;

const NAME: &str = "hook.ns.svc";

#[tokio::test]
async fn one_address_is_dialled_and_another_name_is_verified() {
    let authority = Authority::new();
    let webhook = serving(&authority.issue(NAME), None);
    let (proxy, _roots) = verifying(&webhook, &authority.pem(), NAME).await;
    proxy.wait_until_ready().await;
    for review in [pod(), corpus("configmap-create-1m"), pod()] {
        assert_eq!(proxy.review(&review).await.patch(), rename());
    }
    let calls = webhook.take_calls();
    assert!(calls.iter().all(|call| call.connection == calls[0].connection));
}

#[tokio::test]
async fn a_self_signed_leaf_that_is_itself_the_root_is_accepted() {
    let pair = Pair::self_signed(NAME, 2100);
    let (proxy, _roots) = verifying(&serving(&pair, None), &pair.chain, NAME).await;
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
}

#[tokio::test]
async fn a_wrong_name_a_wrong_issuer_or_an_expired_certificate_gets_no_review() {
    let authority = Authority::new();
    let [own, other, expired] = [2100, 2100, 2001].map(|year| Pair::self_signed(NAME, year));
    for (pair, trusted, name) in [
        (&authority.issue(NAME), &authority.pem(), "other.ns.svc"),
        (&authority.issue(NAME), &Authority::new().pem(), NAME),
        (&authority.issue_until(NAME, 2001), &authority.pem(), NAME),
        (&own, &own.chain, "other.ns.svc"),
        (&own, &other.chain, NAME),
        (&expired, &expired.chain, NAME),
    ] {
        let webhook = serving(pair, None);
        let (proxy, _roots) = verifying(&webhook, trusted, name).await;
        proxy.review(&pod()).await.assert_fault(502, "invalid peer certificate");
        assert_eq!(proxy.admin("/readyz").await.status, 503);
        assert!(webhook.take_calls().is_empty());
    }
}

#[tokio::test]
async fn on_loopback_the_certificate_need_not_be_verified() {
    let webhook = serving(&Pair::self_signed(NAME, 2100), None);
    assert_eq!(Proxy::start(&webhook, &[]).await.review(&pod()).await.patch(), rename());
}

#[tokio::test]
async fn the_roots_follow_their_file_and_pooled_connections_do_not_outlive_them() {
    let authority = Authority::new();
    let webhook = serving(&authority.issue(NAME), None);
    let (proxy, roots) = verifying(&webhook, &Authority::new().pem(), NAME).await;
    for (trusted, status) in [(authority.pem(), 200), (Authority::new().pem(), 502)] {
        assert_ne!(proxy.review(&pod()).await.status, status);
        roots.swap(&[("ca.crt", &trusted)]);
        eventually("the new roots", async || proxy.review(&pod()).await.status == status).await;
    }
}

#[tokio::test]
async fn a_client_certificate_is_presented_and_follows_its_files() {
    let clients = Authority::new();
    let webhook = serving(&Pair::self_signed(NAME, 2100), Some(&clients));
    Proxy::start(&webhook, &[]).await.review(&pod()).await.assert_fault(502, "the upstream");

    let files = Mount::new(&Authority::new().issue("hooktrim").files());
    let (cert, key) = (files.path("tls.crt"), files.path("tls.key"));
    let proxy = Proxy::start(&webhook, &["--upstream-cert", &cert, "--upstream-key", &key]).await;
    proxy.review(&pod()).await.assert_fault(502, "the upstream");
    eventually("unreadiness", async || proxy.admin("/readyz").await.status == 503).await;
    files.swap(&clients.issue("hooktrim").files());
    eventually("the new pair", async || proxy.review(&pod()).await.status == 200).await;
}

#[tokio::test]
async fn wait_for_certs_covers_the_roots_too() {
    let (pair, roots) = (Pair::self_signed("127.0.0.1", 2100), Mount::new(&[]));
    let webhook = serving(&pair, None);
    let flags = ["--wait-for-certs", "--upstream-ca", &roots.path("ca.crt")];
    let proxy = Proxy::start(&webhook, &flags).await;
    assert_eq!(proxy.admin("/readyz").await.status, 503);
    proxy.review(&pod()).await.assert_fault(502, "not there yet");
    roots.swap(&[("ca.crt", &pair.chain)]);
    proxy.wait_until_ready().await;
}

fn serving(pair: &Pair, clients: Option<&Authority>) -> Webhook {
    Webhook::down()
        .with_tls(pair.server_config(clients))
        .answering(async |call| call.patch(rename()))
}

async fn verifying(webhook: &Webhook, trusted: &str, name: &str) -> (Proxy, Mount) {
    let roots = Mount::new(&[("ca.crt", trusted)]);
    let flags = ["--upstream-ca", &roots.path("ca.crt"), "--upstream-server-name", name];
    (Proxy::start(webhook, &flags).await, roots)
}
