//! Readiness and the drain.

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
async fn live_but_unready_until_the_webhook_starts() {
    let webhook = Webhook::down();
    let proxy = Proxy::start(&webhook, &[]).await;
    assert_eq!(proxy.admin("/livez").await.status, 200);
    let unready = proxy.admin("/readyz").await;
    assert!(unready.status == 503 && unready.text().contains("cannot connect"), "{unready:?}");

    let _webhook = webhook.answering(async |call| call.patch(rename()));
    proxy.wait_until_ready().await;
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
}

#[tokio::test]
async fn live_but_unready_until_the_certificate_is_written() {
    let (authority, webhook) = (Authority::new(), Webhook::renaming());
    // Gatekeeper's Secret starts out like this.
    let certs = Mount::new(&[("tls.crt", "")]);
    let proxy = Proxy::start_with(authority.pem(), certs, &webhook, &["--wait-for-certs"]).await;
    assert_eq!(proxy.admin("/livez").await.status, 200);
    let unready = proxy.admin("/readyz").await;
    assert!(unready.status == 503 && unready.text().contains("certificate"), "{unready:?}");
    assert!(handshake(proxy.address, client_config(&proxy.ca, None)).await.is_err());

    proxy.certs.swap(&authority.issue("localhost").files());
    proxy.wait_until_ready().await;
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
}

#[tokio::test]
async fn sigterm_fails_no_request_on_an_idle_a_busy_or_a_new_connection() {
    let gate = Gate::default();
    let webhook = gate.webhook();
    let proxy = Proxy::start(&webhook, &["--drain-delay=1h"]).await;
    let (mut idle, mut busy) = (Vec::new(), Vec::new());
    for _ in 0..20 {
        let mut client = proxy.connect().await;
        assert!(!client.review(&pod()).await.asks_to_close());
        idle.push(client);
        busy.push(proxy.hold(pod()).await);
    }
    webhook.wait_for_calls(40).await;

    proxy.signal("TERM");
    eventually("the drain", async || proxy.admin("/readyz").await.text() == "draining\n").await;
    assert_eq!(proxy.admin("/livez").await.status, 200);
    idle.push(proxy.connect().await);
    gate.open();
    for (client, request) in idle.iter_mut().zip(busy.into_iter().map(Some).chain([None])) {
        let answer = client.review(&pod()).await;
        assert_eq!((answer.patch(), answer.asks_to_close()), (rename(), true));
        if let Some(request) = request {
            assert_eq!(request.await.unwrap().patch(), rename());
        }
    }
}

#[tokio::test]
async fn after_the_delay_requests_in_flight_finish_and_the_exit_code_is_0() {
    let gate = Gate::default();
    let webhook = gate.webhook();
    let mut proxy = Proxy::start(&webhook, &["--drain-delay=100ms"]).await;
    let (mut idle, mut busy) = (Vec::new(), Vec::new());
    for _ in 0..20 {
        idle.push(proxy.connect().await);
        busy.push(proxy.hold(pod()).await);
    }
    webhook.wait_for_calls(20).await;

    proxy.signal("TERM");
    eventually("idle connections to close", async || idle.iter().all(Client::is_closed)).await;
    assert!(TcpStream::connect(proxy.address).await.is_err());
    gate.open();
    for request in busy {
        assert_eq!(request.await.unwrap().patch(), rename());
    }
    assert_eq!(proxy.exit().await.0.code(), Some(0));
}

#[tokio::test]
async fn a_head_that_never_ends_does_not_hold_up_the_exit() {
    let webhook = Webhook::renaming();
    let mut proxy = Proxy::start(&webhook, &["--drain-delay=100ms"]).await;
    let mut slow = proxy.tls().await;
    slow.write_all(b"POST / HT").await.unwrap();
    proxy.signal("TERM");
    let (status, log) = proxy.exit().await;
    assert!(status.success() && !log.contains("did not finish"), "{log}");
}

#[tokio::test]
async fn a_second_signal_ends_the_drain() {
    let webhook = Webhook::renaming();
    let mut proxy = Proxy::start(&webhook, &["--drain-delay=1h"]).await;
    proxy.signal("INT");
    proxy.wait_for_log("draining").await;
    proxy.signal("INT");
    assert_eq!(proxy.exit().await.0.code(), Some(0));
}
