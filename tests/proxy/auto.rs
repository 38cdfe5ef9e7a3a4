//! `--managed-fields auto`: with no flag, a webhook ends the same behind hooktrim as without it.

use tokio::io::AsyncWriteExt;

use crate::support::*;

fn sees_fields(call: &Call) -> bool {
    contains(&call.body, r#""fieldsV1":{"f:"#)
}

/// Whether each call since the last look saw the content of `fieldsV1`.
fn views(webhook: &Webhook) -> Vec<bool> {
    webhook.take_calls().iter().map(sees_fields).collect()
}

/// Row 13.
#[tokio::test]
async fn a_validator_gets_every_byte_and_so_does_its_caller() {
    let answer = |call: &Call| match call.head.uri.path() {
        "/empty" => call.patch_answer("[ ]"),
        "/allow" => call.answer(json!({"allowed": true})),
        _ => call.answer(json!({"allowed": !sees_fields(call)})),
    };
    let webhook = Webhook::new(move |call| reply(200, answer(call)));
    let proxy = Proxy::by_default(&webhook, &[]).await;
    for path in ["/empty", "/allow", "/policy"].repeat(3) {
        let answered = proxy.post(path, pod()).await;
        let call = webhook.take_call();
        assert!(call.body == pod() && answered.text() == answer(&call), "{path}");
    }
    assert_eq!(proxy.metric("routes state=whole").await, 3.0);
    assert_eq!(proxy.metric("review_bytes_sum view=trimmed").await as usize, 9 * pod().len());
}

#[tokio::test]
async fn a_mutator_is_spared_nine_tenths_of_managed_fields_from_its_second_review_on() {
    let webhook = Webhook::new(|call| reply(200, call.careless_answer()));
    let proxy = Proxy::by_default(&webhook, &[]).await;
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
    assert_eq!(webhook.take_call().body, pod());

    let managed = |review: &[u8]| {
        parse(review)["request"]["object"]["metadata"]["managedFields"].to_string().len()
    };
    for name in ["pod-create", "pod-create-200k", "pod-create-1m"] {
        assert_eq!(proxy.review(&corpus(name)).await.patch(), rename());
        let shown = managed(&webhook.take_call().body);
        assert!(10 * shown <= managed(&corpus(name)), "{name}: {shown}");
    }
    assert_eq!(proxy.wait_for_log("mutates here").await.matches("mutates here").count(), 1);
    assert_eq!(
        (proxy.metric("routes state=trimmed").await, proxy.metric("routes").await),
        (1.0, 1.0)
    );
}

#[tokio::test]
async fn a_route_is_a_host_a_path_and_a_kind_and_there_are_at_most_a_thousand() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::by_default(&webhook, &[]).await;
    let mut client = proxy.connect().await;
    let mut is_whole = async |host: &str, path: &str, review: Bytes| {
        let request = http::Request::post(path).header("host", host).body(whole(review));
        client.send(request.unwrap()).await;
        sees_fields(&webhook.take_call())
    };
    for expected in [true, false] {
        assert_eq!(is_whole("a", "/", widget(1)).await, expected);
        assert_eq!(is_whole("b", "/", widget(1)).await, expected);
        assert_eq!(is_whole("a", "/other", widget(1)).await, expected);
        assert_eq!(is_whole("a", "/", pod()).await, expected);
    }
    for number in 4..1000 {
        is_whole("a", &format!("/{number}"), widget(1)).await;
    }
    for _ in 0..2 {
        assert!(is_whole("a", "/1000", widget(1)).await);
        assert!(!is_whole("a", "/999", widget(1)).await);
    }
}

/// Row 41.
#[tokio::test]
async fn a_mutator_that_denies_the_trimmed_review_gets_whole_ones_for_good() {
    let webhook =
        Webhook::new(|call| if sees_fields(call) { call.patch(rename()) } else { call.deny() });
    let proxy = Proxy::in_process(&webhook, &["--managed-fields=auto"]);
    for _ in 0..3 {
        assert_eq!(proxy.review(&pod()).await.patch(), rename());
        skip_seconds(601).await;
    }
    assert_eq!(views(&webhook), [true, false, true, true]);
    assert_eq!(proxy.metric("routes state=kept").await, 1.0);
    assert_eq!(proxy.metric("resends_total reason=denied").await, 1.0);
}

/// Row 41.
#[tokio::test]
async fn after_an_error_or_a_broken_connection_trimming_pauses_for_ten_minutes() {
    let failing =
        Webhook::new(|call| if sees_fields(call) { call.patch(rename()) } else { reply(500, "") });
    let hanging_up = Webhook::down().accepting(async |mut stream, _| {
        while let Some(call) = read_call(&mut stream).await.filter(sees_fields) {
            stream.write_all(&http_reply(&call.patch_answer(rename()))).await.unwrap();
        }
    });
    for (webhook, reason) in [(failing, "http_error"), (hanging_up, "broken_connection")] {
        let proxy = Proxy::in_process(&webhook, &["--managed-fields=auto"]);
        for (resends, skipped) in [(0.0, 0), (1.0, 590), (1.0, 11), (2.0, 0)] {
            assert_eq!(proxy.review(&pod()).await.patch(), rename());
            assert_eq!(proxy.metric(&format!("resends_total reason={reason}")).await, resends);
            skip_seconds(skipped).await;
        }
        assert_eq!(proxy.metric("routes state=paused").await, 1.0);
    }
}

#[tokio::test]
async fn a_denial_that_the_whole_review_gets_too_changes_nothing() {
    let webhook = Webhook::new(|call| match call.object()["spec"] == "bad" {
        true => reply(
            200,
            call.answer(
                json!({"allowed": false, "status": {"code": 400 + u16::from(sees_fields(call))}}),
            ),
        ),
        false => call.patch(rename()),
    });
    let proxy = Proxy::by_default(&webhook, &[]).await;
    proxy.review(&widget(1)).await;
    assert_eq!(proxy.review(&widget(r#""bad""#)).await.response()["status"]["code"], 401);
    proxy.review(&widget(1)).await;
    assert_eq!(views(&webhook), [true, false, true, false]);
}

#[tokio::test]
async fn a_denial_stands_if_the_whole_review_gets_no_answer_in_time_and_trimming_pauses() {
    let webhook = Webhook::down().answering(async |call| match call.object()["spec"] == "bad" {
        true if sees_fields(&call) => std::future::pending().await,
        true => call.deny(),
        false => call.patch(rename()),
    });
    let proxy = Proxy::by_default(&webhook, &[]).await;
    proxy.review(&widget(1)).await;
    let answer = proxy.post("/mutate?timeout=3s", widget(r#""bad""#)).await;
    assert_eq!(answer.response()["allowed"], false);
    assert_eq!(proxy.metric("routes state=paused").await, 1.0);
}

#[tokio::test]
async fn a_denial_stands_if_the_whole_review_gets_a_passing_error() {
    for status in [429, 503] {
        let webhook = Webhook::new(move |call| match call.object()["spec"] == "bad" {
            true if sees_fields(call) => reply(status, "try later"),
            true => call.deny(),
            false => call.patch(rename()),
        });
        let proxy = Proxy::by_default(&webhook, &[]).await;
        proxy.review(&widget(1)).await;
        assert_eq!(proxy.review(&widget(r#""bad""#)).await.response()["allowed"], false);
        assert_eq!(proxy.metric("routes state=paused").await, 1.0);
    }
}

#[tokio::test]
async fn a_webhook_that_a_trimmed_review_brings_down_is_not_sent_another() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let upstream = format!("--upstream=http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        drop(listener);
        while let Some(call) = read_call(&mut stream).await.filter(sees_fields) {
            stream.write_all(&http_reply(&call.patch_answer(rename()))).await.unwrap();
        }
    });
    let proxy = Proxy::by_default(&Webhook::down(), &[&upstream]).await;
    assert_eq!(proxy.review(&pod()).await.patch(), rename());
    proxy.review(&pod()).await.assert_fault(502, "cannot connect");
    assert_eq!(proxy.metric("routes state=paused").await, 1.0);
}

/// Row 42.
#[tokio::test]
async fn mutators_that_read_or_write_managed_fields_store_what_they_would_directly() {
    let mutators: [fn(&Value) -> Value; 4] = [
        |metadata| {
            let labels = json!({"by": metadata["managedFields"][0]["manager"]});
            json!([{"op": "add", "path": "/metadata/labels", "value": labels}])
        },
        |_| json!([{"op": "remove", "path": "/metadata/managedFields"}]),
        |_| json!([{"op": "replace", "path": "/metadata", "value": {"name": "fresh"}}]),
        |_| json!([{"op": "add", "path": "/metadata/managedFields/0/fieldsV1/f:a", "value": {}}]),
    ];
    let object = parse(&pod())["request"]["object"].take();
    let stored = |patch: Value| {
        let mut object = object.clone();
        json_patch::patch(
            &mut object,
            &serde_json::from_value::<json_patch::Patch>(patch).unwrap(),
        )
        .unwrap();
        object
    };
    for mutate in mutators {
        let webhook = Webhook::new(move |call| call.patch(mutate(&call.object()["metadata"])));
        let proxy = Proxy::by_default(&webhook, &[]).await;
        for _ in 0..4 {
            assert_eq!(
                stored(proxy.review(&pod()).await.patch()),
                stored(mutate(&object["metadata"]))
            );
        }
        assert!(proxy.metric("resends_total").await <= 1.0);
    }
}

#[tokio::test]
async fn without_resends_it_hides_nothing_and_still_shrinks_patches() {
    let webhook = Webhook::new(|call| reply(200, call.careless_answer()));
    let proxy = Proxy::by_default(&webhook, &["--no-resend"]).await;
    for _ in 0..3 {
        assert_eq!(proxy.review(&pod()).await.patch(), rename());
        assert_eq!(webhook.take_call().body, pod());
    }
}

#[tokio::test]
async fn the_users_own_rules_hold_from_the_first_review() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::by_default(&webhook, &["--drop=/spec/a"]).await;
    for expected in [true, false] {
        proxy.review(&widget(json!({"a": 1, "b": 2}))).await;
        let call = webhook.take_call();
        assert_eq!((sees_fields(&call), call.object()["spec"].take()), (expected, json!({"b": 2})));
    }
}

#[tokio::test]
async fn observing_reports_what_it_would_hide() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::by_default(&webhook, &["--observe"]).await;
    for count in 1..=2 {
        proxy.review(&pod()).await;
        assert_eq!(webhook.take_call().body, pod());
        proxy.wait_for_metric("review_bytes_count view=trimmed", count).await;
    }
    let pods = proxy.metric("review_bytes_sum view=trimmed").await / pod().len() as f64;
    assert!((1.4..1.6).contains(&pods), "{pods}");
}
