//! `--reuse`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use crate::support::*;

const REUSE: &str = "--reuse=60s";

#[tokio::test]
async fn a_burst_gets_the_answers_that_it_would_without_reuse_from_five_calls() {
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
            (5, 15.0, 5.0)
        );
    }
}

#[tokio::test]
async fn a_function_and_a_mutator_are_spared_too() {
    let function = Webhook::new(|call| reply(200, call.body.clone()));
    let proxy = Proxy::start(&function, &[&format!("--function={}", function.url()), REUSE]).await;
    responses(&proxy, &pods()).await;
    assert_eq!(function.take_calls().len(), 5);

    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let allow = move |request: hooktrim::Request| {
        counted.fetch_add(1, Ordering::Relaxed);
        async { Ok(request.allow()) }
    };
    let proxy =
        Proxy::with_mutators(|it| it.route("/mutate", allow).reuse(Duration::from_secs(60)));
    assert!(responses(&proxy, &pods()).await.iter().all(|it| it["allowed"] == true));
    assert_eq!(calls.load(Ordering::Relaxed), 5);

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
async fn another_host_path_token_or_certificate_is_another_question() {
    let (webhook, clients) = (Webhook::renaming(), Authority::new());
    let roots = Mount::new(&[("ca.crt", &clients.pem())]);
    let proxy = Proxy::start(&webhook, &[REUSE, "--client-ca", &roots.path("ca.crt")]).await;
    let [first, second] = ["first", "second"].map(|name| clients.issue(name));
    for (pair, host, target, token, calls) in [
        (&first, "one", "/a?timeout=10s", "Bearer 1", 3),
        (&first, "one", "/a?timeout=9s", "Bearer 1", 1),
        (&first, "other", "/a", "Bearer 1", 3),
        (&first, "one", "/b", "Bearer 1", 3),
        (&first, "one", "/a", "Bearer 2", 3),
        (&second, "one", "/a", "Bearer 1", 3),
    ] {
        let mut client = Client::over(
            handshake(proxy.address, client_config(&proxy.ca, Some(pair))).await.unwrap(),
        )
        .await;
        for pod in &pods()[..5] {
            let request = http::Request::post(target)
                .header("host", host)
                .header("authorization", token)
                .body(whole(pod.clone()));
            assert_eq!(client.send(request.unwrap()).await.patch(), rename());
        }
        assert_eq!(webhook.take_calls().len(), calls, "{target} {token}");
    }
}

#[tokio::test]
async fn only_a_plain_allow_is_reused_and_a_miss_says_why() {
    let webhook = Webhook::new(|call| match call.head.uri.path() {
        "/denied" => call.deny(),
        "/warning" => reply(200, call.answer(json!({"allowed": true, "warnings": ["old"]}))),
        "/open" => reply(200, call.answer(json!({"allowed": true, "status": {"code": 500}}))),
        "/error" => reply(500, ""),
        _ => call.patch(json!([{"op": "remove", "path": "/metadata/managedFields"}])),
    });
    let proxy = Proxy::start(&webhook, &[REUSE]).await;
    for path in ["/denied", "/warning", "/open", "/error", "/resend"] {
        for pod in pods() {
            proxy.post(path, pod).await;
        }
    }
    proxy.post("/denied", corpus("secret-create-dry-run")).await;
    proxy.post("/denied", widget_of(70_000)).await;
    for (reason, expected) in [
        ("denied", 20.0),
        ("warning", 40.0),
        ("error", 20.0),
        ("resend", 10.0),
        ("credentials", 1.0),
        ("too_large", 1.0),
    ] {
        assert_eq!(
            proxy.metric(&format!("reuse_total result=miss reason={reason}")).await,
            expected,
            "{reason}"
        );
    }
    assert_eq!((count(&proxy, "hit").await, proxy.metric("reuse_stopped").await), (0.0, 0.0));
}

#[tokio::test]
async fn an_answer_that_follows_chance_or_a_part_of_a_name_stops_reuse() {
    let webhook = Webhook::new(|call| match call.head.uri.path() {
        "/jitter" => annotate(call, json!(fastrand::u64(..))),
        _ => annotate(call, json!(token_volume(call).rsplit('-').next())),
    });
    let proxy = Proxy::start(&webhook, &[REUSE]).await;
    for path in ["/jitter", "/suffix"] {
        for pod in pods() {
            proxy.post(path, pod).await;
        }
        assert_eq!(proxy.metric(&format!("reuse_stopped path={path} kind=Pod")).await, 1.0);
    }
    assert_eq!((count(&proxy, "hit").await, count(&proxy, "varied").await), (0.0, 2.0));
    proxy.wait_for_log("reuse stops").await;
}

/// Row 49, and each other kind of disagreement.
#[tokio::test]
async fn one_disagreement_stops_reuse_for_an_hour() {
    let disagreements: [fn(&Call) -> Reply; 4] = [
        |call| reply(200, call.answer(json!({"allowed": false, "status": {"code": 500}}))),
        |call| reply(200, call.answer(json!({"allowed": true, "warnings": ["new"]}))),
        |call| call.patch(rename()),
        |call| call.patch(json!([{"op": "remove", "path": "/metadata/managedFields"}])),
    ];
    for disagree in disagreements {
        let calls = AtomicUsize::new(0);
        let webhook = Webhook::new(move |call| match calls.fetch_add(1, Ordering::Relaxed) {
            1 => disagree(call),
            _ => call.allow(),
        });
        let proxy = Proxy::in_process(&webhook, &[REUSE]);
        responses(&proxy, &pods()).await;
        skip_seconds(3500).await;
        responses(&proxy, &pods()).await;
        assert_eq!((count(&proxy, "hit").await, count(&proxy, "varied").await), (0.0, 1.0));
        skip_seconds(101).await;
        proxy.wait_for_metric("reuse_stopped", 0).await;
        responses(&proxy, &pods()).await;
        assert_eq!(count(&proxy, "hit").await, 15.0);
    }
}

#[tokio::test]
async fn an_error_only_forgets_the_answer() {
    let calls = AtomicUsize::new(0);
    let webhook = Webhook::new(move |call| match calls.fetch_add(1, Ordering::Relaxed) {
        3 => reply(500, ""),
        _ => call.allow(),
    });
    let proxy = Proxy::start(&webhook, &[REUSE]).await;
    for pod in &pods()[..15] {
        proxy.review(pod).await;
    }
    // Twice three calls and four reuses, with the failed renewal between them.
    assert_eq!((count(&proxy, "hit").await, proxy.metric("reuse_stopped").await), (8.0, 0.0));
}

/// Row 50.
#[tokio::test]
async fn a_webhook_that_was_seen_to_vary_is_not_trusted_with_other_questions() {
    let calls = AtomicUsize::new(0);
    let webhook = Webhook::new(move |call| match calls.fetch_add(1, Ordering::Relaxed) % 10 {
        9 => annotate(call, json!("canary")),
        _ => call.allow(),
    });
    let proxy = Proxy::by_default(&webhook, &[REUSE]).await;
    let mut hits_when_stopped = None;
    for replica_set in 0..60 {
        let label = format!(r#""labels":{{"revision":"{replica_set}","#);
        let edit =
            |pod: &Bytes| str::from_utf8(pod).unwrap().replace(r#""labels":{"#, &label).into();
        responses(&proxy, &Vec::from_iter(pods()[..10].iter().map(edit))).await;
        if hits_when_stopped.is_none() && proxy.metric("reuse_stopped").await == 1.0 {
            hits_when_stopped = Some(count(&proxy, "hit").await);
        }
    }
    assert_eq!(hits_when_stopped, Some(count(&proxy, "hit").await));
    assert!(hits_when_stopped < Some(30.0));
}

/// Row 51.
#[tokio::test]
async fn a_passing_fault_reaches_few_pods() {
    for faulty_pods in [7, 8] {
        let has_started = Arc::new(AtomicBool::new(false));
        let started = has_started.clone();
        let webhook = Webhook::new(move |call| match started.load(Ordering::Relaxed) {
            true => call.patch(rename()),
            false => call.allow(),
        });
        let proxy = Proxy::by_default(&webhook, &["--reuse=10s"]).await;
        let (mut client, mut unpatched) = (proxy.connect().await, 0);
        for (number, pod) in pods().iter().cycle().take(150).enumerate() {
            has_started.store(number >= faulty_pods, Ordering::Relaxed);
            unpatched += usize::from(client.review(pod).await.patch().is_null());
        }
        assert!(unpatched <= 16, "{unpatched}");
    }
}

/// Row 52. The engine's tests have the token volume.
#[tokio::test]
async fn what_looks_like_the_time_is_reused_once_calls_a_second_apart_agree() {
    let day = Duration::from_secs(86_400);
    let yesterday = humantime::format_rfc3339_seconds(SystemTime::now() - day).to_string();
    let soon = (SystemTime::now() + day).duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
    for constant in [json!(1_825_361_100), json!(soon), json!(yesterday[..10])] {
        let webhook = Webhook::new(move |call| annotate(call, constant.clone()));
        let proxy = Proxy::in_process(&webhook, &[REUSE]);
        responses(&proxy, &pods()[..3]).await;
        skip_seconds(2).await;
        responses(&proxy, &pods()[3..7]).await;
        assert!(count(&proxy, "hit").await >= 3.0);
    }

    let now = || humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let webhook = Webhook::new(move |call| annotate(call, json!(now())));
    let proxy = Proxy::start(&webhook, &[REUSE]).await;
    eventually("the next second", async || {
        responses(&proxy, &pods()).await;
        count(&proxy, "varied").await == 1.0
    })
    .await;
    assert_eq!(count(&proxy, "hit").await, 0.0);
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
    for _ in 0..2 {
        skip_seconds(35).await;
        responses(&proxy, &pods[5..7]).await;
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
    assert_eq!(webhook.take_calls().len(), 25);

    file.swap(&[("rules", &format!("{rules} # edited"))]);
    proxy.wait_for_log("reloaded").await;
    proxy.wait_for_metric("buffered_bytes", 0).await;
    responses(&proxy, &pods()).await;
    assert_eq!(webhook.take_calls().len(), 5);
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
        denies.store(number > 17, Ordering::Relaxed);
        assert_eq!(proxy.review(&pod).await.response()["allowed"], number <= 17);
        assert_eq!(webhook.take_call().body, pod);
        proxy.wait_for_metric("reuse_total", number).await;
    }
    for (result, expected) in [("miss", 5.0), ("would_hit", 12.0), ("would_be_wrong", 3.0)] {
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
    let call = format!("pod {} of call {}", request["name"], request["uid"]);
    reply["response"]["auditAnnotations"] =
        json!({"call": call, "pod": request["object"]["metadata"]["uid"].to_string()});
    self::reply(200, reply.to_string())
}

fn annotate(call: &Call, value: Value) -> Reply {
    call.patch(json!([{"op": "add", "path": "/metadata/annotations", "value": {"a": value}}]))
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
