//! The admin routes, and the names, types and labels of the metrics.

use crate::support::*;

const SERIES: [(&str, &str); 24] = [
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
    ("gauge", "upstream_idle_connections"),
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
    let flags = ["--verify-sample=0", "--record", records.path().to_str().unwrap()];
    let proxy = Proxy::start(&webhook, &flags).await;
    proxy.review(&pod()).await;
    proxy.post("/resend", pod()).await;
    proxy.post("/mutate", "not a review").await;
    proxy.wait_for_metric("recordings_total result=written", 2).await;

    let metrics = proxy.admin("/metrics").await;
    for (kind, series) in SERIES {
        let mut words = series.split(' ');
        let name = format!("hooktrim_{}", words.next().unwrap());
        let labels: Vec<_> = words.map(|label| label.replace('=', "=\"") + "\"").collect();
        assert!(metrics.text().contains(&format!("# TYPE {name} {kind}\n")), "{series}");
        let mut samples = metrics.text().lines().filter(|line| line.starts_with(&name));
        assert!(samples.any(|line| labels.iter().all(|label| line.contains(label))), "{series}");
    }
    for route in ["/livez", "/readyz"] {
        assert_eq!(proxy.admin(route).await.status, 200, "{route}");
    }
}
