//! Metrics and logs.

use base64::prelude::*;

use crate::support::*;

#[tokio::test]
async fn status_updates_are_counted_apart() {
    let webhook = Webhook::new(|call| call.patch(json!([])));
    let proxy = Proxy::start(&webhook, &[]).await;
    for name in ["deployment-status", "deployment-update", "deployment-status"] {
        proxy.review(&corpus(name)).await;
    }
    let series = "request_duration_seconds_count kind=Deployment operation=UPDATE";
    proxy.wait_for_metric(&format!("{series} subresource=status"), 2).await;
    proxy.wait_for_metric(&format!("{series} subresource="), 1).await;
}

#[tokio::test]
async fn one_review_shows_in_every_histogram() {
    let webhook = Webhook::new(|call| reply(200, call.careless_answer()));
    let proxy = Proxy::start(&webhook, &[]).await;
    let sent = proxy.review(&pod()).await.patch_text().unwrap();
    let trimmed = webhook.take_call().body;

    let request = "path=/mutate kind=Pod operation=CREATE outcome=patched";
    for (selector, value) in [
        (&*format!("request_duration_seconds_count {request}"), 1),
        ("request_duration_seconds_bucket le=0.00005", 0),
        ("request_duration_seconds_bucket le=+Inf", 1),
        ("upstream_duration_seconds_count", 1),
        ("overhead_duration_seconds_count", 1),
        ("stage_duration_seconds_count stage=trim", 1),
        ("stage_duration_seconds_count stage=patch", 1),
        ("review_bytes_sum view=original", pod().len()),
        ("review_bytes_sum view=trimmed", trimmed.len()),
        ("review_bytes_bucket view=original le=4096", 0),
        ("review_bytes_bucket view=original le=16384", 1),
        ("patch_ops_sum side=received", 1),
        ("patch_ops_bucket side=sent le=0", 0),
        ("patch_ops_bucket side=sent le=1", 1),
        ("patch_bytes_sum side=sent", sent.len()),
        (concat!("build_info version=", env!("CARGO_PKG_VERSION")), 1),
    ] {
        assert_eq!(proxy.metric(selector).await, value as f64, "{selector}");
    }
    assert!(proxy.metric("patch_bytes_sum side=received").await > sent.len() as f64);
    let seconds = async |name| proxy.metric(&format!("{name}_duration_seconds_sum")).await;
    let waited = proxy.metric("queue_wait_seconds_sum").await;
    let parts = waited + seconds("upstream").await + seconds("overhead").await;
    assert!(parts > 0.0 && (seconds("request").await - parts).abs() < 1e-6);
}

#[tokio::test]
async fn each_end_has_its_outcome() {
    let webhook = Webhook::new(|call| match call.head.uri.path() {
        "/patched" => call.patch(rename()),
        "/unchanged" => call.patch(json!([{"op": "replace", "path": "/spec", "value": 1}])),
        "/denied" => call.deny(),
        _ => reply(500, ""),
    });
    let proxy = Proxy::start(&webhook, &["--max-body=1KiB"]).await;
    let reviews = ["patched", "unchanged", "denied", "relayed"].map(|name| (name, widget(1)));
    for (name, body) in
        reviews.into_iter().chain([("passthrough", "{}".into()), ("refused", pod())])
    {
        proxy.post(&format!("/{name}"), body).await;
        let selector = format!("request_duration_seconds_count path=/{name} outcome={name}");
        assert_eq!(proxy.metric(&selector).await, 1.0, "{name}");
    }
}

#[tokio::test]
async fn labels_from_requests_are_capped_and_stay_plain() {
    let webhook = Webhook::new(Call::allow);
    let proxy = Proxy::start(&webhook, &[]).await;
    let mut client = proxy.connect().await;
    let of_kind = |kind: &str| str::from_utf8(&widget(1)).unwrap().replacen("Widget", kind, 1);
    for number in 0..150 {
        client.send(post(&format!("/scan/{number}"), whole(""))).await;
    }
    client.review(&pod()).await;
    for kind in [r#"evil\"} 1\n"#.to_owned(), "evil".repeat(100)] {
        client.review(&of_kind(&kind).into()).await;
    }
    for number in 0..300 {
        client.review(&of_kind(&format!("Kind{number}")).into()).await;
    }

    let metrics = proxy.admin("/metrics").await;
    assert!(metrics.text().matches("hooktrim_request_duration_seconds_count").count() <= 122);
    assert!(!metrics.text().contains("evil"));
    assert_eq!(proxy.metric("request_duration_seconds_count").await, 453.0);
    assert_eq!(proxy.metric("request_duration_seconds_count kind=Pod").await, 1.0);
}

#[tokio::test]
async fn the_admin_port_serves_its_three_paths_and_the_other_port_does_not() {
    let webhook = Webhook::new(|_| reply(200, "the webhook's"));
    let proxy = Proxy::start(&webhook, &[]).await;
    let metrics = proxy.admin("/metrics").await;
    assert!(metrics.headers["content-type"].to_str().unwrap().starts_with("text/plain; version="));
    assert_eq!(proxy.admin("/mutate").await.status, 404);
    let get = request("GET", "/metrics").body(whole("")).unwrap();
    assert_eq!(proxy.connect().await.send(get).await.text(), "the webhook's");
}

#[tokio::test]
async fn json_logs_are_one_object_a_line_and_a_clients_text_forges_no_line() {
    let webhook = Webhook::new(Call::allow);
    let review = str::from_utf8(&widget(1)).unwrap().replace("u-1", r"\nforged \u001b[2J");
    for format in ["json", "text"] {
        let proxy = Proxy::start(&webhook, &["--log-format", format, "--log-level=debug"]).await;
        proxy.post("/mutate", review.clone()).await;
        let log = proxy.wait_for_log("forged").await;
        assert!(!log.contains("\nforged") && !log.contains('\x1b'), "{log}");
        if format == "json" {
            let lines: Vec<_> = log.lines().map(|line| parse(line.as_bytes())).collect();
            let line = lines.iter().find(|line| line["message"] == "request").unwrap();
            assert_eq!((&line["path"], &line["kind"]), (&json!("/mutate"), &json!("Widget")));
            assert!(line["seconds"].is_number());
        }
    }
}

#[tokio::test]
async fn a_secret_and_a_bearer_token_are_in_no_log_line_metric_error_or_recording() {
    const DATA: &str = "bm90LWEtcmVhbC1wYXNzd29yZA";
    const TOKEN: &str = "made-up-bearer-token";
    let secret = corpus("secret-create-dry-run");
    assert!(contains(&secret, DATA));
    let leak = |path| json!([{"op": "add", "path": path, "value": DATA}]);
    let webhook = Webhook::new(move |call| match call.head.uri.path() {
        "/patch" => call.patch(leak("/data/copy")),
        "/bad-patch" => call.patch(leak("/no/such/parent")),
        "/differs" if call.sees_managed_fields() => call.patch(leak("/data/copy")),
        "/echo" => reply(200, call.body.clone()),
        "/garbage" => reply(200, format!("{DATA} {TOKEN}")),
        _ => call.allow(),
    });

    for (webhook, format, resend) in
        [(&webhook, "text", true), (&webhook, "json", false), (&Webhook::down(), "text", true)]
    {
        let records = tempfile::tempdir().unwrap();
        let mut flags = vec!["--log-level=trace", "--log-format", format, "--drain-delay=0s"];
        flags.extend(["--verify-sample=1", "--record", records.path().to_str().unwrap()]);
        flags.extend((!resend).then_some("--no-resend"));
        let mut proxy = Proxy::start(webhook, &flags).await;
        let mut shown = String::new();
        for path in ["/differs", "/patch", "/bad-patch", "/echo", "/garbage"] {
            for body in [secret.clone(), secret.slice(..secret.len() - 9)] {
                let request = request("POST", &format!("{path}?token={TOKEN}"));
                let request = request.header("authorization", format!("Bearer {TOKEN}"));
                let answer = proxy.connect().await.send(request.body(whole(body)).unwrap()).await;
                if answer.status != 200 {
                    shown += answer.text();
                }
            }
        }
        if !webhook.take_calls().is_empty() {
            proxy.wait_for_log("/data/copy").await;
        }
        shown += proxy.admin("/metrics").await.text();
        proxy.signal("TERM");
        shown += &proxy.exit().await.1;

        assert!(shown.matches("86d3af6a").count() >= 5, "each review has its line: {shown}");
        let patch = BASE64_STANDARD.encode(leak("/data/copy").to_string());
        for hidden in [DATA, "not-a-real-password", TOKEN, &patch] {
            assert!(!shown.contains(hidden), "{shown}");
        }
        assert_eq!(records.path().read_dir().unwrap().count(), 0);
    }
}
