//! Mutators behind the library's server.

use std::time::Duration;

use hooktrim::{BoxError, Request, Response, Rules};

use crate::support::*;

/// Writes into the object which fields of `spec` it was shown.
async fn witness(mut request: Request) -> Result<Response, BoxError> {
    let object = request.object.as_mut().ok_or("no object")?;
    object.set("/seen", object.get::<Value>("/spec")?)?;
    Ok(request.allow())
}

#[tokio::test]
async fn each_path_has_its_mutator_and_its_rules() {
    let proxy = Proxy::with_mutators(|webhook| {
        webhook
            .route("/all", witness)
            .route_with("/some", witness, Rules::default().with_drop("/spec/a").unwrap())
            .route("/deny", |request: Request| async { Ok(request.deny("no")) })
    });
    let post = async |path| proxy.post(path, widget(json!({"a": 1, "b": 2}))).await;
    assert_eq!(post("/all?timeout=9s").await.patch()[0]["value"], json!({"a": 1, "b": 2}));
    assert_eq!(post("/some").await.patch()[0]["value"], json!({"b": 2}));
    assert_eq!(post("/deny").await.response()["status"], json!({"code": 403, "message": "no"}));
    post("/other").await.assert_fault(404, "nothing is served");
    proxy.wait_for_metric("request_duration_seconds_count outcome=patched", 2).await;
}

#[tokio::test]
async fn a_rules_file_takes_the_place_of_the_routes_rules() {
    let file = Mount::new(&[("rules.yaml", "version: 1\nrules: [{drop: [/spec/b]}]")]);
    let proxy =
        Proxy::with_mutators(|it| it.route("/", witness).rules_file(file.path("rules.yaml")));
    let answer = proxy.post("/", widget(json!({"a": 1, "b": 2}))).await;
    assert_eq!(answer.patch()[0]["value"], json!({"a": 1}));
}

#[tokio::test]
async fn a_panic_or_an_error_is_a_500_for_that_request_only() {
    let mutator = |request: Request| {
        let spec = request.object.as_ref().unwrap().get::<String>("/spec").unwrap().unwrap();
        assert_ne!(spec, "panic at once");
        async move {
            tokio::task::yield_now().await;
            assert_ne!(spec, "panic later");
            if spec == "fail" { Err("the registry is down".into()) } else { Ok(request.allow()) }
        }
    };
    let proxy = Proxy::with_mutators(|webhook| webhook.route("/mutate", mutator));
    let mut client = proxy.connect().await;
    for (spec, cause) in [
        ("panic at once", "the mutator failed: it panicked\n"),
        ("panic later", "the mutator failed: it panicked\n"),
        ("fail", "the mutator failed: the registry is down"),
    ] {
        client.review(&widget(json!(spec))).await.assert_fault(500, cause);
        assert_eq!(client.review(&widget(json!("fine"))).await.patch(), Value::Null);
    }
}

#[tokio::test]
async fn without_resending_an_edit_of_a_hidden_field_is_a_502() {
    let strip = |mut request: Request| async {
        request.object.as_mut().unwrap().remove("/metadata/managedFields")?;
        Ok(request.allow())
    };
    let resending = Proxy::with_mutators(|webhook| webhook.route("/mutate", strip));
    let removal = json!([{"op": "remove", "path": "/metadata/managedFields"}]);
    assert_eq!(resending.review(&pod()).await.patch(), removal);
    let once = Proxy::with_mutators(|webhook| webhook.route("/mutate", strip).no_resend());
    once.review(&pod()).await.assert_fault(502, "hidden_member");
}

#[tokio::test]
async fn a_review_waits_for_the_budget_and_gets_503_if_it_stays_full() {
    let (arrived, gate) = (Gate::default(), Gate::default());
    let gates = (arrived.clone(), gate.clone());
    let wait = move |request: Request| {
        let (arrived, gate) = gates.clone();
        async move {
            arrived.open();
            gate.pass().await;
            Ok(request.allow())
        }
    };
    let proxy = Proxy::with_mutators(|webhook| webhook.route("/held", wait).memory_budget(1 << 20));
    let review = widget_of(600_000);
    let first = proxy.hold(review.clone()).await;
    patiently(arrived.pass()).await;
    let second = proxy.hold(review.clone()).await;

    let late = proxy.post("/held?timeout=1s", review).await;
    // On a busy machine the deadline itself can come first.
    assert!([503, 504].contains(&late.status), "{late:?}");
    gate.open();
    assert_eq!([first.await.unwrap().status, second.await.unwrap().status], [200, 200]);
}

#[tokio::test]
async fn a_mistake_in_the_set_up_is_one_line_from_bind() {
    let certs = Mount::new(&Authority::new().issue("localhost").files());
    let free = ([127, 0, 0, 1], 0).into();
    let with_key = |key| hooktrim::Webhook::new(certs.path("tls.crt"), certs.path(key));
    let webhook = || with_key("tls.key").listen(free).admin_listen(free);
    let running = webhook().route("/", witness).drain_delay(Duration::ZERO).bind().unwrap();
    let owners = Rules::default().with_managed_fields(hooktrim::ManagedFields::Owners);
    for (mistaken, cause) in [
        (webhook(), "has no route"),
        (webhook().route("label", witness), "\"label\" does not start with `/`"),
        (webhook().route("/a", witness).route("/a", witness), "\"/a\" has two mutators"),
        (webhook().route_with("/", witness, owners).rules_file("rules.yaml"), "not both"),
        (with_key("absent.key").route("/", witness), "absent.key"),
        (webhook().route("/", witness).client_ca(certs.path("absent.crt")), "absent.crt"),
        (webhook().route("/", witness).listen(running.address()), "in use"),
    ] {
        let message = mistaken.bind().err().unwrap().to_string();
        assert!(message.contains(cause) && !message.contains('\n'), "{message}");
    }
    patiently(running.serve_until(async {})).await.unwrap();
}
