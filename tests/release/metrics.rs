//! The admin routes, and the names, types and labels of the metrics.

use crate::support::*;

/// Each is a type, and then a name with some of its labels.
type Series = &'static [(&'static str, &'static str)];

const SERIES: Series = &[
    (
        "histogram",
        "request_duration_seconds path=/mutate kind=Pod operation=CREATE outcome=patched",
    ),
    ("histogram", "upstream_duration_seconds"),
    ("histogram", "overhead_duration_seconds"),
    ("histogram", "stage_duration_seconds stage=trim"),
    ("histogram", "stage_duration_seconds stage=patch"),
    ("histogram", "review_bytes view=original"),
    ("histogram", "review_bytes view=trimmed"),
    ("histogram", "patch_ops side=received"),
    ("histogram", "patch_ops side=sent"),
    ("histogram", "patch_bytes side=received"),
    ("histogram", "patch_bytes side=sent"),
    ("counter", "resends_total reason=hidden_member"),
    ("counter", "passthrough_total reason=malformed"),
    ("counter", "protected_total"),
    ("counter", "unprotected_total"),
    ("counter", "verifications_total result=different"),
    ("counter", "recordings_total result=written"),
    ("counter", "reload_failures_total file=serving"),
    ("counter", "handshake_failures_total"),
    ("gauge", "certificate_expiry_timestamp_seconds file=serving"),
    ("gauge", "connections"),
    ("gauge", "buffered_bytes"),
    ("gauge", "build_info"),
];

#[tokio::test]
async fn every_metric_keeps_its_type_and_labels() {
    let webhook = Webhook::new(|call| match call.head.uri.path() {
        "/resend" => call.patch(json!([{"op": "remove", "path": "/metadata/managedFields"}])),
        _ => call.patch(rename()),
    });
    let records = tempfile::tempdir().unwrap();
    let records = records.path().to_str().unwrap();
    let flags = ["--managed-fields=drop", "--verify-sample=0", "--record", records];
    let proxy = Proxy::start(&webhook, &flags).await;
    proxy.review(&pod()).await;
    proxy.post("/resend", pod()).await;
    proxy.post("/mutate", "not a review").await;
    proxy.wait_for_metric("recordings_total result=written", 2).await;

    assert_has(&proxy, SERIES).await;
    for route in ["/livez", "/readyz"] {
        assert_eq!(proxy.admin(route).await.status, 200, "{route}");
    }
}

#[tokio::test]
async fn the_metrics_of_reuse_and_of_a_sidecar_keep_theirs() {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let webhook = Webhook::down().with_tls(pair.server_config(None));
    let webhook = webhook.answering(async |call| call.patch(rename()));
    let certs = Mount::new(&pair.files());
    let directory = format!("--tls-dir={}", certs.path(""));
    let flags = [directory.as_str(), "--reuse=1m"];
    let proxy = Proxy::start_with(authority.pem(), certs, &webhook, &flags).await;
    proxy.wait_until_ready().await;
    for review in burst("replicaset-mutating") {
        proxy.review(&review).await;
    }
    let series = &[
        ("histogram", "request_duration_seconds kind=Pod subresource="),
        ("counter", "reuse_total result=hit"),
        ("counter", "reuse_total result=miss"),
        ("counter", "tcp_relays_total"),
        ("gauge", "tcp_relays_open"),
        ("gauge", "certificate_matched"),
        ("gauge", "certificate_not_before_timestamp_seconds file=serving"),
        ("gauge", "ready"),
    ];
    assert_has(&proxy, series).await;
}

#[tokio::test]
async fn a_suspension_keeps_its_gauge() {
    let webhook = Webhook::new(|call| match call.sees_managed_fields() {
        true => call.deny(),
        false => call.allow(),
    });
    let proxy = Proxy::start(&webhook, &["--managed-fields=drop", "--verify-sample=1"]).await;
    proxy.review(&pod()).await;
    proxy.wait_for_metric("hiding_suspended", 1).await;
    assert_has(&proxy, &[("gauge", "hiding_suspended path=/mutate kind=Pod")]).await;
}

async fn assert_has(proxy: &Proxy, expected: Series) {
    let metrics = proxy.admin("/metrics").await;
    for (kind, series) in expected {
        let mut words = series.split(' ');
        let name = format!("hooktrim_{}", words.next().unwrap());
        let labels: Vec<_> = words.map(|label| label.replace('=', "=\"") + "\"").collect();
        assert!(metrics.text().contains(&format!("# TYPE {name} {kind}\n")), "{series}");
        let mut samples = metrics.text().lines().filter(|line| line.starts_with(&name));
        assert!(samples.any(|line| labels.iter().all(|label| line.contains(label))), "{series}");
    }
}
