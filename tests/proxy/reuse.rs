//! `--reuse`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use crate::support::*;

const REUSE: &str = "--reuse=60s";

#[tokio::test]
async fn a_burst_gets_the_answers_that_it_would_without_reuse_from_three_calls() {
    let webhook = Webhook::new(injector);
    for name in ["replicaset-mutating", "replicaset-validating", "job-mutating", "job-validating"] {
        let flags = ["--managed-fields=owners", REUSE];
        let (plain, reusing) =
            (Proxy::start(&webhook, &flags[..1]).await, Proxy::start(&webhook, &flags).await);
        let expected = responses(&plain, &burst(name)).await;
        assert_eq!(webhook.take_calls().len(), 20);
        assert_eq!(responses(&reusing, &burst(name)).await, expected, "{name}");
        assert_eq!(
            (
                webhook.take_calls().len(),
                count(&reusing, "hit").await,
                count(&reusing, "miss").await
            ),
            (3, 17.0, 3.0)
        );
    }
}

#[tokio::test]
async fn a_function_and_a_mutator_are_spared_too() {
    let function = Webhook::new(|call| reply(200, call.body.clone()));
    let proxy = Proxy::start(&function, &[&format!("--function={}", function.url()), REUSE]).await;
    responses(&proxy, &pods()).await;
    assert_eq!(function.take_calls().len(), 3);

    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let deny = move |request: hooktrim::Request| {
        counted.fetch_add(1, Ordering::Relaxed);
        async { Ok(request.deny("no")) }
    };
    let proxy = Proxy::with_mutators(|it| it.route("/mutate", deny).reuse(Duration::from_secs(60)));
    assert!(responses(&proxy, &pods()).await.iter().all(|it| it["status"]["message"] == "no"));
    assert_eq!(calls.load(Ordering::Relaxed), 3);

    let too_long = hooktrim::Webhook::new("a", "b").reuse(Duration::from_secs(61)).bind();
    assert!(too_long.is_err_and(|error| error.to_string().contains("a minute at most")));
}

#[tokio::test]
async fn what_is_not_one_question_is_never_reused() {
    let by_user = |review: Bytes| {
        str::from_utf8(&review).unwrap().replace("system:serviceaccount:kube-system:", "").into()
    };
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &[REUSE]).await;
    for reviews in [
        burst("statefulset-mutating"),
        pods().into_iter().map(by_user).collect(),
        vec![corpus("secret-create-dry-run"); 5],
        vec![widget_of(70_000); 5],
        // The same name thrice does not show that the answer is free of it.
        vec![pods().remove(0); 5],
    ] {
        responses(&proxy, &reviews).await;
        assert_eq!(webhook.take_calls().len(), reviews.len());
    }
}

#[tokio::test]
async fn another_path_token_or_certificate_is_another_question() {
    let (webhook, clients) = (Webhook::renaming(), Authority::new());
    let roots = Mount::new(&[("ca.crt", &clients.pem())]);
    let proxy = Proxy::start(&webhook, &[REUSE, "--client-ca", &roots.path("ca.crt")]).await;
    let [first, second] = ["first", "second"].map(|name| clients.issue(name));
    for (pair, target, token, calls) in [
        (&first, "/a?timeout=10s", "Bearer 1", 3),
        (&first, "/a?timeout=9s", "Bearer 1", 0),
        (&first, "/b", "Bearer 1", 3),
        (&first, "/a", "Bearer 2", 3),
        (&second, "/a", "Bearer 1", 3),
    ] {
        let mut client = Client::over(
            handshake(proxy.address, client_config(&proxy.ca, Some(pair))).await.unwrap(),
        )
        .await;
        for pod in &pods()[..5] {
            let request =
                request("POST", target).header("authorization", token).body(whole(pod.clone()));
            assert_eq!(client.send(request.unwrap()).await.patch(), rename());
        }
        assert_eq!(webhook.take_calls().len(), calls, "{target} {token}");
    }
}

#[tokio::test]
async fn some_answers_are_never_reused() {
    fn annotate(call: &Call, value: Value) -> Reply {
        call.patch(json!([{"op": "add", "path": "/metadata/annotations", "value": {"a": value}}]))
    }
    let webhook = Webhook::new(|call| match call.head.uri.path() {
        "/jitter" => annotate(call, json!(fastrand::u64(..))),
        "/suffix" => annotate(call, json!(token_volume(call).rsplit('-').next())),
        "/time" => {
            annotate(call, json!(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()))
        }
        "/open" => reply(200, call.answer(json!({"allowed": true, "status": {"code": 500}}))),
        "/error" => reply(500, ""),
        "/trouble" => reply(200, call.answer(json!({"allowed": false, "status": {"code": 503}}))),
        _ => call.patch(json!([{"op": "remove", "path": "/metadata/managedFields"}])),
    });
    let proxy = Proxy::start(&webhook, &[REUSE]).await;
    for path in ["/jitter", "/suffix", "/time", "/open", "/error", "/trouble", "/resend"] {
        for pod in pods() {
            proxy.post(path, pod).await;
        }
        assert_eq!(count(&proxy, "hit").await, 0.0, "{path}");
    }
    // The time counts too, if a second ends between two calls.
    assert!((2.0..=3.0).contains(&count(&proxy, "varied").await));
}

#[tokio::test]
async fn one_call_that_disagrees_stops_reuse_for_good() {
    let calls = AtomicUsize::new(0);
    let webhook = Webhook::new(move |call| match calls.fetch_add(1, Ordering::Relaxed) {
        1 => {
            let now = humantime::format_rfc3339(SystemTime::now()).to_string();
            reply(200, call.answer(json!({"allowed": false, "status": {"message": now}})))
        }
        _ => call.allow(),
    });
    let proxy = Proxy::start(&webhook, &[REUSE]).await;
    responses(&proxy, &pods()).await;
    assert_eq!((webhook.take_calls().len(), count(&proxy, "varied").await), (20, 1.0));
}

#[tokio::test]
async fn a_sampled_call_that_disagrees_stops_reuse_too() {
    let (webhook, denies) = switchable();
    let proxy = Proxy::start(&webhook, &[REUSE, "--verify-sample=0.3"]).await;
    eventually("a hit", async || {
        responses(&proxy, &pods()).await.len() == 20 && count(&proxy, "hit").await > 0.0
    })
    .await;
    denies.store(true, Ordering::Relaxed);
    let mut verdicts = Vec::new();
    for _ in 0..5 {
        verdicts.extend(responses(&proxy, &pods()).await.iter().map(|it| it["allowed"] == false));
    }
    assert!(verdicts.is_sorted() && verdicts[99], "{verdicts:?}");
}

#[tokio::test]
async fn a_quoted_value_is_swapped_only_once_a_call_has_borne_that_out() {
    // A caller picks, as its uid, the constant that the webhook always adds.
    const CONSTANT: &str = "11111111-2222-4333-8444-555555555555";
    let patch = json!([{"op": "add", "path": "/spec", "value": CONSTANT}]);
    let webhook = Webhook::new(move |call| call.patch(&patch));
    let proxy = Proxy::start(&webhook, &[REUSE]).await;
    for uid in [CONSTANT, CONSTANT, CONSTANT, "99999999-2222-4333-8444-555555555555"] {
        let review = str::from_utf8(&widget(1)).unwrap().replace("u-1", uid);
        assert_eq!(proxy.review(&review.into()).await.patch()[0]["value"], CONSTANT);
    }
}

#[tokio::test]
async fn an_answer_is_renewed_while_it_is_asked_for_and_expires_when_it_is_not() {
    let (webhook, denies) = switchable();
    let proxy = Proxy::in_process(&webhook, &[REUSE]);
    let pods = pods();
    responses(&proxy, &pods[..5]).await;
    assert_eq!(webhook.take_calls().len(), 3);
    for _ in 0..3 {
        skip_seconds(35).await;
        responses(&proxy, &pods[5..10]).await;
        assert_eq!(webhook.take_calls().len(), 1);
    }

    skip_seconds(60).await;
    proxy.wait_for_metric("buffered_bytes", 0).await;
    responses(&proxy, &pods[..5]).await;
    assert_eq!(webhook.take_calls().len(), 3);

    denies.store(true, Ordering::Relaxed);
    skip_seconds(35).await;
    assert!(responses(&proxy, &pods).await.iter().all(|it| it["allowed"] == false));
}

#[tokio::test]
async fn the_age_counts_from_the_call_and_no_request_waits_for_a_renewal() {
    let (gate, slow) = (Gate::default(), Arc::new(AtomicBool::new(false)));
    let shared = (gate.clone(), slow.clone());
    let webhook = Webhook::down().answering(move |call| {
        let (gate, slow) = shared.clone();
        async move {
            if slow.swap(false, Ordering::Relaxed) {
                gate.pass().await;
            }
            call.allow()
        }
    });
    let (proxy, pods) = (Proxy::in_process(&webhook, &["--reuse=40s"]), pods());
    for pod in &pods[..3] {
        proxy.post("/held", pod.clone()).await;
    }
    skip_seconds(21).await;
    slow.store(true, Ordering::Relaxed);
    let renewal = proxy.hold(pods[3].clone()).await;
    webhook.wait_for_calls(4).await;
    proxy.post("/held", pods[4].clone()).await;
    assert_eq!(count(&proxy, "hit").await, 1.0);

    skip_seconds(9).await;
    gate.open();
    renewal.await.unwrap();
    skip_seconds(32).await;
    // Were the answer still good, the first of these would renew it and the second would reuse it.
    for pod in &pods[5..7] {
        proxy.post("/held", pod.clone()).await;
    }
    assert_eq!(count(&proxy, "hit").await, 1.0);
}

#[tokio::test]
async fn a_reused_patch_is_restored_against_this_requests_hidden_fields() {
    let webhook = Webhook::new(|call| {
        call.patch(json!([{"op": "replace", "path": "/spec", "value": {"size": 2, "inner": {}}}]))
    });
    let proxy = Proxy::start(&webhook, &[REUSE, "--drop=/spec/inner/note"]).await;
    for note in 0..5 {
        let patch =
            proxy.review(&widget(json!({"size": 1, "inner": {"note": note}}))).await.patch();
        assert_eq!(patch, json!([{"op": "replace", "path": "/spec/size", "value": 2}]));
    }
    assert_eq!(webhook.take_calls().len(), 3);
}

#[tokio::test]
async fn the_rules_file_turns_it_on_by_path_and_a_reload_empties_the_store() {
    let rules = "version: 1\nrules: [{match: {paths: [/mutate]}, reuse: 60s}]";
    let (webhook, file) = (Webhook::renaming(), Mount::new(&[("rules", rules)]));
    let proxy = Proxy::start(&webhook, &["--config", &file.path("rules")]).await;
    for pod in pods() {
        proxy.post("/other", pod).await;
    }
    responses(&proxy, &pods()).await;
    assert_eq!(webhook.take_calls().len(), 23);

    file.swap(&[("rules", &format!("{rules} # edited"))]);
    proxy.wait_for_log("reloaded").await;
    proxy.wait_for_metric("buffered_bytes", 0).await;
    responses(&proxy, &pods()).await;
    assert_eq!(webhook.take_calls().len(), 3);
}

#[tokio::test]
async fn the_store_keeps_to_its_share_of_the_budget() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &[REUSE, "--memory-budget=1MiB"]).await;
    responses(&proxy, &Vec::from_iter((0..200).map(widget))).await;
    assert!((10_000.0..=65_536.0).contains(&proxy.metric("buffered_bytes").await));
}

#[tokio::test]
async fn observing_calls_for_every_review_and_counts_what_reuse_would_have_done() {
    let (webhook, denies) = switchable();
    let proxy = Proxy::start(&webhook, &[REUSE, "--observe"]).await;
    for (number, pod) in (1..).zip(pods()) {
        denies.store(number > 15, Ordering::Relaxed);
        assert_eq!(proxy.review(&pod).await.response()["allowed"], number <= 15);
        assert_eq!(webhook.take_call().body, pod);
        proxy.wait_for_metric("reuse_total", number).await;
    }
    for (result, expected) in [("miss", 3.0), ("would_hit", 12.0), ("would_be_wrong", 5.0)] {
        assert_eq!(count(&proxy, result).await, expected, "{result}");
    }
}

fn pods() -> Vec<Bytes> {
    burst("replicaset-mutating")
}

/// Mounts the pod's token volume in a sidecar, as Vault's injector does, and quotes all it can.
fn injector(call: &Call) -> Reply {
    let request = call.request();
    let sidecar = json!({"name": "agent", "volumeMounts": [{"name": token_volume(call)}]});
    let mut reply = parse(
        call.patch_answer(json!([{"op": "add", "path": "/spec/containers/0", "value": sidecar}]))
            .as_bytes(),
    );
    reply["response"]["warnings"] =
        json!([format!("pod {} of call {}", request["name"], request["uid"])]);
    reply["response"]["auditAnnotations"] =
        json!({"pod": request["object"]["metadata"]["uid"].to_string()});
    self::reply(200, reply.to_string())
}

fn token_volume(call: &Call) -> String {
    call.object()["spec"]["volumes"][1]["name"].as_str().unwrap().to_owned()
}

/// Allows until it is told to deny.
fn switchable() -> (Webhook, Arc<AtomicBool>) {
    let denies = Arc::new(AtomicBool::new(false));
    let shared = denies.clone();
    (
        Webhook::new(
            move |call| if shared.load(Ordering::Relaxed) { call.deny() } else { call.allow() },
        ),
        denies,
    )
}

async fn responses(proxy: &Proxy, reviews: &[Bytes]) -> Vec<Value> {
    let (mut client, mut responses) = (proxy.connect().await, Vec::new());
    for review in reviews {
        responses.push(client.review(review).await.response());
    }
    responses
}

async fn count(proxy: &Proxy, result: &str) -> f64 {
    proxy.metric(&format!("reuse_total result={result}")).await
}
