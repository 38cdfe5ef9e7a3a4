//! What the library's server has for an operator, besides mutators.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hooktrim::{BoxError, ManagedFields, Mutator, Object, Request, Response, Rules, TestServer};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::support::*;

/// Makes edits, and tells in a warning what it saw of the managers.
async fn meddle(mut request: Request) -> Result<Response, BoxError> {
    let object = request.object.as_mut().ok_or("no object")?;
    let seen = json!(object.get::<Value>("/metadata/managedFields")?);
    object.set("/metadata/labels/edited", "true")?;
    Ok(request.allow().with_warning(seen.to_string()))
}

#[tokio::test]
async fn a_validator_sees_everything_and_sends_no_patch() {
    let file = Mount::new(&[("rules.yaml", "version: 1\nrules: [{drop: [status]}]")]);
    let owners = Rules::default().with_managed_fields(ManagedFields::Owners);
    let plain = Proxy::with_mutators(|webhook| {
        let webhook = webhook.route("/mutate", meddle).validate("/validate", meddle);
        webhook.validate_with("/owners", meddle, owners)
    });
    let with_file = Proxy::with_mutators(|it| {
        it.validate("/validate", meddle).rules_file(file.path("rules.yaml"))
    });
    for (proxy, path, seen) in [
        (&plain, "/mutate", Value::Null),
        (&plain, "/validate", json!([{"manager": "kubectl", "fieldsV1": {"f:spec": {}}}])),
        (&plain, "/owners", json!([{"manager": "kubectl", "fieldsV1": {}}])),
        (&with_file, "/validate", json!([{"manager": "kubectl", "fieldsV1": {"f:spec": {}}}])),
    ] {
        let answer = proxy.post(path, widget("1")).await;
        assert_eq!(answer.response()["warnings"], json!([seen.to_string()]), "{path}");
        assert_eq!(answer.patch().is_null(), path != "/mutate");
    }
}

#[tokio::test]
async fn the_fallback_gets_every_other_request_whole_and_outside_the_budget() {
    let echo = tower::service_fn(|request: http::Request<Incoming>| async {
        let line = format!("{} {}", request.method(), request.uri());
        let body = whole(request.into_body().collect().await?.to_bytes());
        Ok::<_, BoxError>(http::Response::builder().status(201).header("x-line", line).body(body)?)
    });
    let proxy = Proxy::with_mutators(|it| {
        it.route("/mutate", meddle).fallback(echo).memory_budget(1 << 20)
    });
    let large = widget_of(2 << 20);
    let answer = proxy.post("/convert?timeout=30s", large.clone()).await;
    assert_eq!((answer.status, answer.body == large), (201, true));
    assert_eq!(answer.headers["x-line"], "POST /convert?timeout=30s");
    let answer = proxy.connect().await.send(request("GET", "/").body(whole("")).unwrap()).await;
    assert_eq!(answer.headers["x-line"], "GET /");
    assert!(proxy.review(&pod()).await.patch().is_array());
    proxy.wait_for_metric("request_duration_seconds_count outcome=passthrough", 2).await;
}

#[tokio::test]
async fn a_fallback_that_fails_panics_or_hangs_costs_only_that_request() {
    let service = tower::service_fn(|request: http::Request<Incoming>| async move {
        match request.uri().path() {
            "/fail" => Err("no such version"),
            "/panic" => panic!("hunter2"),
            "/hang" => std::future::pending().await,
            _ => Ok(http::Response::new(whole(""))),
        }
    });
    let proxy = Proxy::with_mutators(|webhook| webhook.fallback(service));
    let mut client = proxy.connect().await;
    for (target, status, cause) in [
        ("/fail", 500, "the fallback service failed: no such version"),
        ("/panic", 500, "the fallback service failed: it panicked\n"),
        ("/hang?timeout=10ms", 504, "deadline"),
    ] {
        client.send(post(target, whole(""))).await.assert_fault(status, cause);
        assert_eq!(client.send(post("/", whole(""))).await.status, 200);
    }
}

#[tokio::test]
async fn readiness_needs_every_check_and_the_authors_metrics_follow_ours() {
    let synced = Arc::new(AtomicBool::new(false));
    let seen = synced.clone();
    let cache = move || {
        let synced = seen.load(Ordering::Relaxed);
        async move { if synced { Ok(()) } else { Err("the cache has not synced".into()) } }
    };
    let proxy = Proxy::with_mutators(|webhook| {
        let webhook = webhook.readiness_check(cache).readiness_check(|| async { Ok(()) });
        let webhook = webhook.extra_metrics(|| "a 1".into()).extra_metrics(|| "b 2\n".into());
        webhook.route("/mutate", meddle)
    });
    let unready = proxy.admin("/readyz").await;
    assert_eq!((unready.status, unready.text()), (503, "the cache has not synced\n"));
    assert_eq!(proxy.admin("/livez").await.status, 200);
    synced.store(true, Ordering::Relaxed);
    assert_eq!(proxy.admin("/readyz").await.status, 200);

    let metrics = proxy.admin("/metrics").await;
    assert!(metrics.text().contains("\nhooktrim_ready 1\n"), "{}", metrics.text());
    assert!(metrics.text().ends_with("\na 1\nb 2\n"));
}

#[tokio::test]
async fn the_deadline_is_the_one_that_the_api_server_gave() {
    let (sender, deadlines) = std::sync::mpsc::channel();
    let report = move |request: Request| {
        sender.send(request.deadline).unwrap();
        async { Ok(request.allow()) }
    };
    let proxy = Proxy::with_mutators(|webhook| webhook.route("/", report));
    let before = Instant::now();
    proxy.post("/?timeout=47s", pod()).await.response();
    let arrival = deadlines.try_recv().unwrap() - Duration::from_secs(47);
    assert!((before..Instant::now()).contains(&arrival));
}

/// Keeps every object, in the way that `keep` says.
struct Hoard {
    keep: fn(&Object) -> Object,
    kept: Mutex<Vec<Object>>,
}

impl Mutator for Hoard {
    async fn mutate(&self, mut request: Request) -> Result<Response, BoxError> {
        request.object.as_mut().ok_or("no object")?.set("/metadata/labels/kept", "true")?;
        let objects = [&request.object, &request.old_object, &request.options];
        self.kept.lock().unwrap().extend(objects.into_iter().flatten().map(self.keep));
        Ok(request.allow())
    }
}

#[tokio::test]
async fn a_detached_object_holds_none_of_the_budget_and_a_clone_does() {
    let [copies, clones] = [Object::detach, Object::clone]
        .map(|keep| Arc::new(Hoard { keep, kept: Mutex::default() }));
    let proxy = Proxy::with_mutators(|it| {
        it.route("/detach", copies.clone()).route("/clone", clones.clone())
    });
    let reviews = [corpus("deployment-update"), corpus("pod-create-1m")];
    for review in &reviews {
        proxy.post("/detach", review.clone()).await.response();
    }
    proxy.wait_for_metric("buffered_bytes", 0).await;

    for review in &reviews {
        proxy.post("/clone", review.clone()).await.response();
    }
    assert!(proxy.metric("buffered_bytes").await >= reviews[1].len() as f64);
    let [copied, cloned] = [&copies, &clones].map(|it| json!(*it.kept.lock().unwrap()));
    assert!(copied == cloned && copied[0]["metadata"]["labels"]["kept"] == "true");
    clones.kept.lock().unwrap().clear();
    proxy.wait_for_metric("buffered_bytes", 0).await;
}

struct Counter(AtomicUsize);

impl Mutator for Counter {
    async fn mutate(&self, mut request: Request) -> Result<Response, BoxError> {
        let count = self.0.fetch_add(1, Ordering::Relaxed) + 1;
        request.object.as_mut().ok_or("no object")?.set("/count", count)?;
        Ok(request.allow())
    }
}

#[tokio::test]
async fn a_test_server_serves_until_it_is_dropped() -> Result<(), BoxError> {
    let counter = Arc::new(Counter(0.into()));
    let server = TestServer::start(|it| it.route("/a", counter.clone()).route("/b", counter))?;
    let review = parse(&pod());
    assert_eq!(server.admit("/a", &review).await?.object["count"], 1);
    let mut second = server.admit("/b", &review).await?.object;
    assert_eq!(second.as_object_mut().unwrap().remove("count"), Some(json!(2)));
    assert_eq!(second, review["request"]["object"]);
    let missing = server.admit("/c", &review).await.unwrap_err().to_string();
    assert_eq!(missing, "404 Not Found: hooktrim: nothing is served at this path");

    let mut client =
        Client::over(handshake(server.address(), client_config(server.ca_pem(), None)).await?)
            .await;
    assert_eq!(client.send(post("/a", whole(pod()))).await.patch()[0]["value"], 3);
    drop(server);
    eventually("the connection to close", async || client.is_closed()).await;
    Ok(())
}

#[test]
fn a_second_fallback_is_a_mistake() {
    let empty =
        tower::service_fn(|_| async { Ok::<_, Infallible>(http::Response::new(whole(""))) });
    let error =
        hooktrim::Webhook::new("", "").fallback(empty).fallback(empty).bind().err().unwrap();
    assert_eq!(error.kind(), hooktrim::ErrorKind::Config);
    assert_eq!(error.to_string(), "the webhook has two fallbacks");
}
