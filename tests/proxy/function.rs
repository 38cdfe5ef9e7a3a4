//! `--function`: what is sent, and what each answer leads to.

use crate::support::*;

/// Answers with the object after `edit`, spelled as another language would.
fn editing(edit: fn(&mut Value)) -> Webhook {
    Webhook::new(move |call| {
        let mut object = parse(&call.body);
        edit(&mut object);
        reply(200, format!("{object:#}"))
    })
}

#[tokio::test]
async fn the_trimmed_object_goes_out_and_a_minimal_patch_comes_back() {
    let function = editing(|object| object["metadata"]["generateName"] = json!("renamed-"));
    let proxy = Proxy::before_function(&function, &[]).await;
    for name in ["pod-create", "pod-create-v1beta1", "widget-create-odd-values"] {
        let (review, answer) = (parse(&corpus(name)), proxy.review(&corpus(name)).await);
        let ops = answer.patch();
        assert_eq!((&ops[0]["path"], ops.get(1)), (&rename()[0]["path"], None), "{name}");
        assert_eq!(answer.response()["uid"], review["request"]["uid"]);
        assert_eq!(parse(&answer.body)["apiVersion"], review["apiVersion"]);

        let mut trimmed = review["request"]["object"].clone();
        trimmed["metadata"].as_object_mut().unwrap().remove("managedFields").unwrap();
        assert_eq!(parse(&function.take_call().body), trimmed);
    }
}

#[tokio::test]
async fn the_facts_are_headers_that_neither_a_name_nor_a_client_can_forge() {
    let function = Webhook::new(|_| reply(204, ""));
    let proxy = Proxy::before_function(&function, &[]).await;
    let mut review = parse(&corpus("deployment-status"));
    review["request"]["name"] = json!("é 100%\r\nHooktrim-Dry-Run: true");
    review["request"]["userInfo"] = json!({"username": "system:node:a", "groups": ["x,y", "z"]});
    let request = request("POST", "/mutate?timeout=9s")
        .header("hooktrim-user", "admin")
        .header("hooktrim-other", "1")
        .header("traceparent", "00-1");
    let request = request.body(whole(review.to_string())).unwrap();
    assert_eq!(proxy.connect().await.send(request).await.patch(), Value::Null);

    let head = function.take_call().head;
    assert_eq!(
        (head.uri.to_string(), &head.headers["traceparent"]),
        ("/run?a=b".into(), &"00-1".parse().unwrap())
    );
    let facts = head.headers.iter().filter_map(|(name, value)| {
        Some((name.as_str().strip_prefix("hooktrim-")?, value.to_str().unwrap()))
    });
    let expected = json!({
        "path": "/mutate",
        "uid": review["request"]["uid"],
        "operation": "UPDATE",
        "group": "apps",
        "version": "v1",
        "kind": "Deployment",
        "resource": "deployments",
        "sub-resource": "status",
        "namespace": review["request"]["namespace"],
        "name": "%C3%A9%20100%25%0D%0AHooktrim-Dry-Run:%20true",
        "dry-run": "false",
        "user": "system:node:a",
        "user-groups": "x%2Cy,z",
    });
    assert_eq!(Value::from_iter(facts), expected);
}

#[tokio::test]
async fn a_delete_sends_the_old_object_and_a_connect_its_options() {
    let function = editing(|object| object["extra"] = json!(1));
    let proxy = Proxy::before_function(&function, &[]).await;
    assert_eq!(proxy.review(&corpus("pod-delete")).await.patch(), Value::Null);
    assert_eq!(parse(&function.take_call().body)["kind"], "Pod");
    assert_eq!(proxy.review(&corpus("pod-exec-connect")).await.patch()[0]["path"], "/extra");
    assert_eq!(parse(&function.take_call().body)["kind"], "PodExecOptions");
}

#[tokio::test]
async fn only_403_denies_and_any_other_answer_is_no_verdict() {
    let function = Webhook::new(|call| {
        let spec = &parse(&call.body)["spec"];
        reply(spec[0].as_u64().unwrap() as u16, spec[1].as_str().unwrap().to_owned())
    });
    let proxy = Proxy::before_function(&function, &["--max-body=10kB"]).await;
    let answer_to =
        async |status: u16, body: &str| proxy.review(&widget(json!([status, body]))).await;

    let long = "x".repeat(5000);
    for (body, message) in [
        ("no \"latest\"\n", "no \"latest\""),
        ("", "denied by the function"),
        (&long, &long[..4096]),
    ] {
        let response = answer_to(403, body).await.response();
        assert_eq!(response["allowed"], false);
        assert_eq!(response["status"], json!({"code": 403, "message": message}));
    }
    for status in [201, 302, 400, 429, 500] {
        answer_to(status, "{}").await.assert_fault(502, &format!("status {status}"));
    }
    for body in ["", "null", "[]", "{\"a\":hunter2}", "{} {}"] {
        let answer = answer_to(200, body).await;
        answer.assert_fault(502, "not a JSON object");
        assert!(!answer.text().contains("hunter2"));
    }
    proxy.post("/", "{}").await.assert_fault(400, "expected a POST of an AdmissionReview");
}

#[tokio::test]
async fn rules_apply_and_a_write_to_a_hidden_field_runs_the_function_again() {
    let review = widget(json!({"hidden": {"a": 1}, "new": 1}));
    let flags = ["--drop=/spec/hidden", "--protect=/spec/new"];

    let typed = editing(|object| object["spec"] = json!({"hidden": {"inner": {}}}));
    let answer = Proxy::before_function(&typed, &flags).await.review(&review).await;
    assert_eq!((answer.patch(), typed.take_calls().len()), (Value::Null, 1));
    assert_eq!(answer.response()["warnings"].as_array().unwrap().len(), 1);

    let writer = editing(|object| object["spec"]["hidden"]["b"] = json!(2));
    let answer = Proxy::before_function(&writer, &flags).await.review(&review).await;
    assert_eq!(answer.patch(), json!([{"op": "add", "path": "/spec/hidden/b", "value": 2}]));
    assert_eq!(writer.take_calls().len(), 2);
}

#[tokio::test]
async fn with_the_request_as_input_it_sees_both_objects_trimmed() {
    let function = Webhook::new(|call| {
        let mut object = parse(&call.body)["object"].take();
        if object.is_null() {
            return reply(204, "");
        }
        object["metadata"]["generateName"] = json!("renamed-");
        reply(200, object.to_string())
    });
    let proxy = Proxy::before_function(&function, &["--function-input=request"]).await;
    for (name, patch) in [("deployment-status", rename()), ("pod-delete", Value::Null)] {
        assert_eq!(proxy.review(&corpus(name)).await.patch(), patch);
        let mut trimmed = parse(&corpus(name))["request"].take();
        for object in ["/object/metadata", "/oldObject/metadata"] {
            if let Some(metadata) = trimmed.pointer_mut(object) {
                metadata.as_object_mut().unwrap().remove("managedFields").unwrap();
            }
        }
        let call = function.take_call();
        assert_eq!(parse(&call.body), trimmed);
        assert_eq!(call.head.headers["hooktrim-uid"], trimmed["uid"].as_str().unwrap());
    }
}

#[tokio::test]
async fn answering_with_the_whole_request_is_no_verdict() {
    let function = editing(|_| {});
    let proxy = Proxy::before_function(&function, &["--function-input=request"]).await;
    proxy.review(&pod()).await.assert_fault(502, "with the whole request");
}

#[tokio::test]
async fn a_second_call_gets_the_whole_request() {
    let function = Webhook::new(|call| {
        let mut object = parse(&call.body)["object"].take();
        object["spec"]["hidden"] = json!(2);
        reply(200, object.to_string())
    });
    let flags = ["--function-input=request", "--drop=/spec/hidden"];
    let review = widget(json!({"hidden": 1}));
    let answer = Proxy::before_function(&function, &flags).await.review(&review).await;
    assert_eq!(answer.patch(), json!([{"op": "replace", "path": "/spec/hidden", "value": 2}]));
    assert_eq!(parse(&function.take_calls()[1].body), parse(&review)["request"]);
}

#[tokio::test]
async fn each_warning_header_is_a_warning_whatever_the_input_and_the_verdict() {
    for (input, status) in [("object", 200), ("object", 403), ("request", 200), ("request", 204)] {
        let function = Webhook::new(move |call| {
            let body = parse(&call.body);
            let answer = reply(status, body.get("object").unwrap_or(&body).to_string());
            let lines = ["slow, and 100% \"old\"", "", "caf%C3%A9"].into_iter();
            lines.fold(answer, |answer, line| with_header(answer, "hooktrim-warning", line))
        });
        let proxy = Proxy::before_function(&function, &["--function-input", input]).await;
        let response = proxy.review(&pod()).await.response();
        assert_eq!(response["allowed"], status != 403);
        assert_eq!(response["warnings"], json!(["slow, and 100% \"old\"", "café"]));
    }
}
