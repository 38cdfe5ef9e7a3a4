//! `--verify-sample`.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::*;

#[tokio::test]
async fn a_sampled_review_is_served_whole_and_its_dry_run_is_trimmed() {
    let webhook = Webhook::new(|call| reply(200, call.careless_answer()));
    let proxy = Proxy::start(&webhook, &["--verify-sample=1"]).await;
    for review in [pod(), corpus("pod-create-200k")] {
        assert_eq!(checked(&proxy, &review).await.patch(), rename());
        let calls = webhook.take_calls();
        let [real, dry] = &calls[..] else { panic!("{} calls", calls.len()) };
        assert!(real.body == review && !dry.sees_managed_fields());
        assert_eq!(dry.head.uri, real.head.uri);

        let (real, dry) = (real.request(), dry.request());
        assert!(real["dryRun"] == false && dry["dryRun"] == true && dry["uid"] != real["uid"]);
        let mut options = real["options"].clone();
        options["dryRun"] = json!(["All"]);
        assert_eq!(dry["options"], options);
    }
    assert_eq!(proxy.metric("verifications_total result=same").await, 2.0);
}

#[tokio::test]
async fn a_policy_on_managers_holds_under_owners_and_is_reported_under_drop() {
    let webhook = denying_kubectl();
    for (flag, result) in [
        ("--managed-fields=owners", "same"),
        ("--managed-fields=drop", "different"),
        ("--observe", "different"),
    ] {
        let proxy = Proxy::start(&webhook, &[flag, "--verify-sample=1"]).await;
        assert_eq!(checked(&proxy, &widget(1)).await.response()["allowed"], false, "{flag}");
        assert_eq!(count(&proxy, result).await, 1.0, "{flag}");
        assert!(webhook.take_calls().len() <= 4 + 16);
    }
}

#[tokio::test]
async fn a_confirmed_difference_stops_hiding_for_that_path_and_kind_until_the_rules_change() {
    let (webhook, rules) = (denying_kubectl(), Mount::new(&[("rules", "version: 1")]));
    let proxy =
        Proxy::start(&webhook, &["--verify-sample=1", "--config", &rules.path("rules")]).await;
    checked(&proxy, &widget(1)).await;
    assert_eq!(proxy.metric("hiding_suspended path=/mutate kind=Widget").await, 1.0);
    proxy.wait_for_log("hiding is suspended").await;

    // With nothing hidden there is nothing to check, so one call shows that it is suspended.
    webhook.take_calls();
    assert_eq!(proxy.review(&widget(1)).await.response()["allowed"], false);
    checked(&proxy, &pod()).await;
    let is_widget = |call: &Call| call.request()["kind"]["kind"] == "Widget";
    assert_eq!(webhook.take_calls().into_iter().filter(is_widget).count(), 1);
    proxy.post("/other", widget(1)).await;
    proxy.wait_for_metric("hiding_suspended path=/other", 1).await;

    rules.swap(&[("rules", "version: 1\nrules: [{drop: [status]}]")]);
    proxy.wait_for_metric("hiding_suspended", 0).await;
    checked(&proxy, &widget(1)).await;
}

/// Row 43.
#[tokio::test]
async fn with_every_review_sampled_no_forbidden_object_passes() {
    let webhook = denying_kubectl();
    let proxy = Proxy::start(&webhook, &["--verify-sample=1", "--no-suspend"]).await;
    for length in [8_000, 200_000] {
        let review = widget_of(length);
        let caller = async |_| {
            let mut client = proxy.connect().await;
            for _ in 0..4 {
                assert_eq!(client.review(&review).await.response()["allowed"], false);
            }
        };
        futures_util::future::join_all((0..16).map(caller)).await;
    }
    assert!(count(&proxy, "skipped").await > 0.0);
}

#[tokio::test]
async fn no_suspend_only_reports() {
    let webhook = denying_kubectl();
    let proxy = Proxy::start(&webhook, &["--verify-sample=1", "--no-suspend"]).await;
    for _ in 0..2 {
        assert_eq!(checked(&proxy, &widget(1)).await.response()["allowed"], false);
    }
    assert_eq!(
        (count(&proxy, "different").await, proxy.metric("hiding_suspended").await),
        (2.0, 0.0)
    );
}

#[tokio::test]
async fn a_warning_a_message_or_an_audit_annotation_is_a_difference() {
    let denial = |message| json!({"allowed": false, "status": {"message": message}});
    for (whole, trimmed, place) in [
        (json!({"allowed": true, "warnings": ["old"]}), json!({"allowed": true}), "the warnings"),
        (denial("by manager"), denial("by name"), "the reason for the denial"),
        (
            json!({"allowed": true, "auditAnnotations": {"a": "b"}}),
            json!({"allowed": true}),
            "the audit",
        ),
    ] {
        let webhook = Webhook::new(move |call| {
            reply(
                200,
                call.answer(if call.sees_managed_fields() { &whole } else { &trimmed }.clone()),
            )
        });
        let proxy = Proxy::start(&webhook, &["--verify-sample=1"]).await;
        checked(&proxy, &pod()).await;
        assert_eq!(count(&proxy, "different").await, 1.0, "{place}");
        proxy.wait_for_log(place).await;
    }
}

#[tokio::test]
async fn a_webhook_that_treats_dry_runs_differently_is_inconclusive() {
    let [deny, allow, fail]: [fn(&Call) -> Reply; 3] =
        [Call::deny, Call::allow, |_| reply(400, "")];
    for (real, dry, suspended) in [(allow, deny, 0.0), (deny, allow, 1.0), (allow, fail, 0.0)] {
        let webhook =
            Webhook::new(
                move |call| if call.request()["dryRun"] == true { dry(call) } else { real(call) },
            );
        let proxy = Proxy::start(&webhook, &["--verify-sample=1"]).await;
        checked(&proxy, &pod()).await;
        assert_eq!(count(&proxy, "inconclusive").await, 1.0);
        assert_eq!(proxy.metric("hiding_suspended").await, suspended);
    }
}

#[tokio::test]
async fn a_webhook_that_varies_by_itself_is_never_different_in_1000_reviews() {
    let calls = AtomicUsize::new(0);
    let webhook = Webhook::new(move |call| {
        let mut secrets = ["a", "b", "c"];
        fastrand::shuffle(&mut secrets);
        let mut spec = json!({
            "time": SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs(),
            "jitter": fastrand::u16(..),
            "config": secrets.join(","),
            "env": secrets.map(|name| json!({"name": name})),
            "replica": calls.fetch_add(1, Ordering::Relaxed) % 2,
        });
        if fastrand::u8(..20) == 0 {
            spec[format!("lease-{}", fastrand::u32(..))] = json!(1);
        }
        call.patch(json!([{"op": "replace", "path": "/spec", "value": spec}]))
    });
    let proxy = Proxy::start(&webhook, &["--verify-sample=1"]).await;
    let mut client = proxy.connect().await;
    eventually("1,000 checks", async || {
        for _ in 0..50 {
            client.review(&widget(1)).await;
        }
        assert_eq!(count(&proxy, "different").await + proxy.metric("hiding_suspended").await, 0.0);
        count(&proxy, "same").await + count(&proxy, "varies").await >= 1000.0
    })
    .await;
}

#[tokio::test]
async fn a_place_that_varies_is_remembered_and_excuses_no_other() {
    let calls = AtomicUsize::new(0);
    let webhook = Webhook::new(move |call| {
        let (count, tier) = (calls.fetch_add(1, Ordering::Relaxed), &call.object()["spec"]["deep"]);
        call.patch(json!([
            {"op": "add", "path": "/spec/count", "value": count},
            {"op": "add", "path": "/spec/copy", "value": tier},
        ]))
    });
    let proxy = Proxy::start(&webhook, &["--drop=/spec/deep", "--verify-sample=1"]).await;
    checked(&proxy, &widget("{}")).await;
    webhook.take_calls();
    checked(&proxy, &widget("{}")).await;
    assert_eq!((count(&proxy, "varies").await, webhook.take_calls().len()), (2.0, 2));

    checked(&proxy, &widget(json!({"deep": "platinum"}))).await;
    assert_eq!(count(&proxy, "different").await, 1.0);
    assert!(!proxy.wait_for_log(r#"differences=["/spec/copy"]"#).await.contains("platinum"));
}

#[tokio::test]
async fn a_verdict_that_varied_once_excuses_nothing_later() {
    let calls = AtomicUsize::new(0);
    let webhook = Webhook::new(move |call| {
        let denies = match call.object()["spec"] == "flaky" {
            true => calls.fetch_add(1, Ordering::Relaxed).is_multiple_of(3),
            false => call.sees_managed_fields(),
        };
        if denies { call.deny() } else { call.allow() }
    });
    let proxy = Proxy::start(&webhook, &["--verify-sample=1"]).await;
    checked(&proxy, &widget(r#""flaky""#)).await;
    checked(&proxy, &widget(1)).await;
    assert_eq!((count(&proxy, "varies").await, count(&proxy, "different").await), (1.0, 1.0));
}

#[tokio::test]
async fn a_passing_error_excuses_no_difference_and_errors_alone_prove_nothing() {
    for (errors, result) in [(9..10, "different"), (6..99, "failed"), (0..99, "failed")] {
        let calls = AtomicUsize::new(0);
        let webhook = Webhook::new(move |call| match call.sees_managed_fields() {
            _ if errors.contains(&calls.fetch_add(1, Ordering::Relaxed)) => reply(429, ""),
            true => call.deny(),
            false => call.allow(),
        });
        let proxy = Proxy::start(&webhook, &["--verify-sample=1"]).await;
        checked(&proxy, &widget(1)).await;
        assert_eq!(count(&proxy, result).await, 1.0, "{result}");
    }
}

#[tokio::test]
async fn a_policy_that_refuses_by_http_status_is_a_difference() {
    let webhook =
        Webhook::new(|call| if call.sees_managed_fields() { reply(403, "") } else { call.allow() });
    let proxy = Proxy::start(&webhook, &["--verify-sample=1"]).await;
    assert_eq!(checked(&proxy, &widget(1)).await.status, 403);
    assert_eq!(proxy.metric("hiding_suspended").await, 1.0);
}

#[tokio::test]
async fn an_ignored_place_does_not_count() {
    let webhook = Webhook::new(|call| {
        call.patch(json!([{"op": "add", "path": "/spec/seen", "value": {"whole": call.sees_managed_fields()}}]))
    });
    for (ignored, result) in [("/*/seen", "same"), ("/spec/see", "different")] {
        let proxy =
            Proxy::start(&webhook, &["--verify-sample=1", "--verify-ignore", ignored]).await;
        checked(&proxy, &widget("{}")).await;
        assert_eq!(count(&proxy, result).await, 1.0, "{ignored}");
    }
}

#[tokio::test]
async fn a_webhook_that_fails_on_the_trimmed_view_is_unhidden() {
    let webhook =
        Webhook::new(|call| if call.sees_managed_fields() { call.allow() } else { reply(500, "") });
    let proxy = Proxy::start(&webhook, &["--verify-sample=1"]).await;
    checked(&proxy, &widget_of(100_000)).await;
    assert_eq!(
        (count(&proxy, "different").await, proxy.metric("hiding_suspended").await),
        (1.0, 1.0)
    );
}

#[tokio::test]
async fn a_trial_of_rules_reports_the_reviews_that_would_be_sent_twice() {
    let append = json!([{"op": "add", "path": "/spec/containers/0/env/-", "value": {"name": "A"}}]);
    let webhook = Webhook::new(move |call| call.patch(append.clone()));
    let flags = ["--observe", "--verify-sample=1", "--drop=/spec/containers/*/env"];
    let proxy = Proxy::start(&webhook, &flags).await;
    checked(&proxy, &pod()).await;
    assert_eq!(count(&proxy, "resend").await, 1.0);
}

#[tokio::test]
async fn verification_is_off_the_requests_path_and_bounded() {
    let gate = Gate::default();
    let held = gate.clone();
    let webhook = Webhook::down().answering(move |call| {
        let held = held.clone();
        async move {
            if call.request()["dryRun"] == true {
                held.pass().await;
            }
            reply(200, call.careless_answer())
        }
    });
    let proxy = Proxy::start(&webhook, &["--verify-sample=1"]).await;
    for _ in 0..10 {
        assert_eq!(proxy.review(&pod()).await.patch(), rename());
    }
    assert_eq!(count(&proxy, "skipped").await, 8.0);
    gate.open();
    proxy.wait_for_metric("verifications_total result=same", 2).await;
    assert_eq!(webhook.take_calls().len(), 12);
}

#[tokio::test]
async fn a_sample_of_zero_verifies_nothing() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &["--verify-sample=0"]).await;
    for _ in 0..10 {
        proxy.review(&pod()).await;
    }
    assert_eq!((webhook.take_calls().len(), proxy.metric("verifications_total").await), (10, 0.0));
}

fn denying_kubectl() -> Webhook {
    Webhook::new(|call| {
        match call.object()["metadata"]["managedFields"][0]["manager"] == "kubectl" {
            true => call.deny(),
            false => call.allow(),
        }
    })
}

/// Sends a review, and waits until its check has ended.
async fn checked(proxy: &Proxy, review: &Bytes) -> Answer {
    let before = proxy.metric("verifications_total").await;
    let answer = proxy.review(review).await;
    proxy.wait_for_metric("verifications_total", before as u32 + 1).await;
    answer
}

async fn count(proxy: &Proxy, result: &str) -> f64 {
    proxy.metric(&format!("verifications_total result={result}")).await
}
