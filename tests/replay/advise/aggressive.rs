//! `--aggressive`, which hides every field that changes no sample's answer.

use super::*;

fn aggressive(webhook: &Webhook, rest: &str, files: &[&NamedTempFile]) -> Run {
    advise(webhook, &format!("--aggressive {rest}"), files)
}

#[test]
fn its_danger_is_stated_on_stderr_and_in_the_file() {
    let advice = aggressive(&Webhook::start(no_privilege), "pod-create.json", &[&host_pid()]);
    let advice = advice.exits(0).says("can switch a policy off");
    assert!(advice.stdout.contains("\n# That can switch a policy off"), "{}", advice.stdout);
    assert!(dropped(&advice).contains(&"/spec/containers"));
}

#[test]
fn one_field_deep_in_spec_stays_visible_alone() {
    const FIELD: &str = "/spec/template/spec/serviceAccountName";
    fn copier(request: &Value) -> Answer {
        label(request, request["object"].pointer(FIELD).cloned().unwrap_or("none".into()))
    }
    let webhook = Webhook::start(copier);
    let samples = variants("deployment-update.json", FIELD, &["s3cret", "billing"]);
    let advice = aggressive(&webhook, "", &[&samples]).exits(0);
    let advice =
        advice.says(&format!("{FIELD} stays visible: hiding it changes /metadata/labels/seen"));
    assert_eq!(advice.stderr.matches("stays visible").count(), 1, "{}", advice.stderr);
    assert!(!advice.stdout.contains("s3cret") && !advice.stderr.contains("s3cret"));

    let seen = enforce(&advice, copier, samples.path());
    assert_eq!(seen["spec"], json!({"template": {"spec": {"serviceAccountName": "s3cret"}}}));
    assert_eq!([&seen["status"], &seen["metadata"]["managedFields"]], [&Value::Null; 2]);
    assert!(
        verify(&webhook, "--drop /spec/template", &samples)
            .to_string()
            .contains("/metadata/labels/seen")
    );
}

#[test]
fn advice_for_an_injector_holds_while_elements_shift() {
    fn injector(request: &Value) -> Answer {
        mutate(request, |pod| {
            if let Some(containers) = pod["spec"]["containers"].as_array_mut() {
                containers.insert(0, json!({"name": "sidecar", "args": [containers[0]["image"]]}));
            }
        })
    }
    let advice = aggressive(&Webhook::start(injector), "pod-create.json", &[]).exits(0);
    let seen = enforce(&advice, injector, "pod-create.json".as_ref());
    let first = &corpus("pod-create.json")["request"]["object"]["spec"]["containers"][0];
    assert_eq!(
        seen["spec"]["containers"][0],
        json!({"name": first["name"], "image": first["image"]})
    );
}

#[test]
fn what_varies_by_itself_excuses_only_itself() {
    let webhook = Webhook::start(|request| {
        let policy = &request["object"]["spec"]["dnsPolicy"];
        mutate(request, |pod| {
            pod["metadata"]["ownerReferences"] = json!([{"name": request["uid"], "kind": policy}])
        })
    });
    let advice = aggressive(&webhook, "pod-create.json", &[]).exits(0);
    let advice = advice
        .says("varies by itself: /metadata/ownerReferences/0/name.")
        .says("/spec/dnsPolicy stays");
    assert!(dropped(&advice).contains(&"/spec/containers"));
}

#[test]
fn a_denial_for_another_reason_is_another_answer() {
    let webhook = Webhook::start(|request| match request["object"]["spec"]["dnsPolicy"].as_str() {
        Some(_) => deny(request, "not that policy"),
        None if request["kind"]["kind"] == "Pod" => deny(request, "a policy is required"),
        None => allow(request),
    });
    let advice = aggressive(&webhook, "pod-create.json deployment-update.json", &[]).exits(0);
    advice.says("/spec/dnsPolicy stays visible: hiding it changes the reason for the denial");
}

#[test]
fn what_the_webhook_would_overwrite_or_fail_without_stays_visible() {
    let webhook = Webhook::start(|request| match request["object"]["spec"].get("schedulerName") {
        Some(_) => mutate(request, |pod| pod["spec"]["enableServiceLinks"] = false.into()),
        None => status(500),
    });
    let advice = aggressive(&webhook, "pod-create.json", &[]).exits(0);
    let advice =
        advice.says("/spec/schedulerName stays visible: hiding it makes the call fail: HTTP 500");
    advice.says("/spec/enableServiceLinks stays visible: hiding it causes a resend");
}

#[test]
fn the_search_stays_within_its_calls_and_spends_them_on_the_largest() {
    let webhook =
        Webhook::start(|request| label(request, request["object"]["spec"]["dnsPolicy"].clone()));
    let advice = aggressive(&webhook, "--max-calls 7 pod-create.json", &[])
        .exits(0)
        .says("raise --max-calls");
    assert_eq!(dropped(&advice), ["/spec/containers"]);
    let calls = webhook.calls().len();
    assert!(calls <= 7);
    advice.says(&format!("{calls} calls to the webhook"));

    assert_eq!(
        dropped(&aggressive(&webhook, "--min-size 1kB pod-create.json", &[]).exits(0)),
        ["/spec/containers"]
    );
    aggressive(&webhook, "--max-calls 5 pod-create.json", &[])
        .exits(2)
        .says("--max-calls of 6 or more");
}

#[test]
fn what_goes_into_the_audit_log_stays_visible() {
    let webhook = Webhook::start(|request| {
        let audit =
            json!({"image": request["object"]["spec"]["containers"][0]["image"].to_string()});
        let allowed = request["kind"]["kind"] != "Pod";
        reply(json!({"uid": request["uid"], "allowed": allowed, "auditAnnotations": audit}))
    });
    aggressive(&webhook, "pod-create.json deployment-update.json", &[])
        .exits(0)
        .says("/spec/containers/*/image stays visible: hiding it changes the audit annotations");
}
