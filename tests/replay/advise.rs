use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::proxy::Proxy;
use crate::webhook::{Answer, Webhook, allow, deny, label, mutate, reply, status};
use crate::{Run, corpus, file, hooktrim};

/// One file of `review`, once for each of `values` at `pointer` in its object.
fn variants(review: &str, pointer: &str, values: &[&str]) -> NamedTempFile {
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    let variant = |value: &&str| {
        let mut review = corpus(review);
        review["request"]["object"].pointer_mut(parent).unwrap()[name] = (*value).into();
        format!("{review}\n")
    };
    file(values.iter().map(variant).collect::<String>())
}

fn advise(webhook: &Webhook, rest: &str, files: &[&NamedTempFile]) -> Run {
    let paths: Vec<_> = files.iter().map(|file| file.path()).collect();
    hooktrim(&format!("advise --url {} --timeout 100s {rest}", webhook.url), &paths)
}

/// The object that the webhook sees behind `serve --config`, where it must answer as it does alone.
fn enforce(advice: &Run, answer: fn(&Value) -> Answer, samples: &std::path::Path) -> Value {
    let (sender, seen) = std::sync::mpsc::channel();
    let behind = Webhook::start(move |request| {
        sender.send(request["object"].clone()).unwrap();
        answer(request)
    });
    let (alone, rules) = (Webhook::start(answer), file(&advice.stdout));
    // Without a second try, rules that need one fail the run.
    let proxy = Proxy::start(&behind, "--no-resend --config", &[rules.path()]);
    let line = format!(
        "bench --url {} --vs {} --warmup 0s --timeout 30s --requests 2 --ca",
        alone.url, proxy.url
    );
    hooktrim(&line, &[&proxy.certs.path().join("ca.crt"), samples]).exits(0);
    seen.recv().unwrap()
}

/// What `--verify-sample` logs about `samples` under `flags`.
fn verify(webhook: &Webhook, flags: &str, samples: &NamedTempFile) -> Value {
    let mut proxy = Proxy::start(webhook, &format!("--verify-sample 1 {flags}"), &[]);
    hooktrim(&format!("bench --url {} --warmup 0s --requests 2", proxy.url), &[samples.path()])
        .exits(0);
    proxy.logs("answers differently")["differences"].take()
}

fn dropped(advice: &Run) -> Vec<&str> {
    advice.stdout.lines().filter_map(|line| line.strip_prefix("      - ")).collect()
}

#[test]
fn a_labeller_needs_less_than_a_hundredth_of_a_catalog() {
    let labeller = |request: &Value| label(request, "yes");
    let webhook = Webhook::start(labeller);
    let advice =
        advise(&webhook, "catalog-apply-700k.json.gz", &[]).exits(0).says("Samples are no proof");
    assert_eq!(dropped(&advice), ["/spec", "/status"]);

    let calls = webhook.calls();
    assert!(calls.iter().all(|call| call.dry_run));
    assert_eq!(calls[0].bytes, calls[1].bytes);
    assert!(calls[0].bytes > 2_500_000 && calls.last().unwrap().bytes < calls[0].bytes / 100);
    let seen = enforce(&advice, labeller, "catalog-apply-700k.json.gz".as_ref());
    assert!(seen.to_string().len() < 1000, "{seen}");
}

#[test]
fn a_policy_that_reads_managers_keeps_them_and_nothing_else() {
    fn policy(request: &Value) -> Answer {
        let by_hand =
            request["object"]["metadata"]["managedFields"][0]["manager"] == "kubectl-edit";
        if by_hand { deny(request, "no edits by hand") } else { allow(request) }
    }
    let webhook = Webhook::start(policy);
    let samples =
        variants("pod-create.json", "/metadata/managedFields/0/manager", &["ci", "kubectl-edit"]);
    let advice = advise(&webhook, "", &[&samples]).exits(0);
    let advice = advice.says("The managers stay visible: hiding them changes the verdict");
    let row = advice.stderr.lines().nth(1).unwrap().split_whitespace().take(6);
    assert_eq!(row.collect::<Vec<_>>(), ["Pod", "CREATE", "2", "0", "1", "1"]);

    let seen = enforce(&advice, policy, samples.path());
    let entry = &seen["metadata"]["managedFields"][0];
    assert_eq!(
        [&entry["manager"], &entry["fieldsV1"], &seen["spec"]],
        [&json!("ci"), &Value::Null, &Value::Null]
    );
    assert!(verify(&webhook, "--managed-fields drop", &samples).to_string().contains("verdict"));
}

#[test]
fn managers_stay_visible_for_kinds_whose_samples_were_all_allowed() {
    let webhook = Webhook::start(|request| {
        let by_hand =
            request["object"]["metadata"]["managedFields"][0]["manager"] == "kubectl-edit";
        if by_hand { deny(request, "no edits by hand") } else { label(request, "yes") }
    });
    let denied =
        variants("pod-create.json", "/metadata/managedFields/0/manager", &["kubectl-edit"]);
    let advice = advise(&webhook, "deployment-update.json", &[&denied]).exits(0);
    let modes = advice.stdout.lines().filter_map(|line| line.strip_prefix("    managedFields: "));
    // Pods, Deployments, and the kinds that had no sample.
    assert_eq!(modes.collect::<Vec<_>>(), ["owners"; 3]);
}

#[test]
fn one_field_deep_in_spec_stays_visible_alone() {
    const FIELD: &str = "/spec/template/spec/serviceAccountName";
    fn copier(request: &Value) -> Answer {
        label(request, request["object"].pointer(FIELD).cloned().unwrap_or("none".into()))
    }
    let webhook = Webhook::start(copier);
    let samples = variants("deployment-update.json", FIELD, &["s3cret", "billing"]);
    let advice = advise(&webhook, "", &[&samples]).exits(0);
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
    let advice = advise(&Webhook::start(injector), "pod-create.json", &[]).exits(0);
    let seen = enforce(&advice, injector, "pod-create.json".as_ref());
    let first = &corpus("pod-create.json")["request"]["object"]["spec"]["containers"][0];
    assert_eq!(
        seen["spec"]["containers"][0],
        json!({"name": first["name"], "image": first["image"]})
    );
}

#[test]
fn recorded_reviews_are_advised_on_by_kind() {
    let webhook = Webhook::start(|request| match request["kind"]["kind"].as_str() {
        Some("Pod") => label(request, "yes"),
        _ => allow(request),
    });
    let recordings = tempfile::tempdir().unwrap();
    let proxy = Proxy::start(&webhook, "--observe --record", &[recordings.path()]);
    let line = format!(
        "bench --url {} --warmup 0s --requests 1 pod-create.json deployment-update.json",
        proxy.url
    );
    hooktrim(&line, &[]).exits(0);
    let is_whole =
        |file: &std::fs::DirEntry| file.path().extension().is_some_and(|it| it == "json");
    let are_written = |_: &u32| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        recordings.path().read_dir().unwrap().flatten().filter(is_whole).count() == 2
    };
    (0..3000).find(are_written).expect("both are recorded");

    let advice = hooktrim(&format!("advise --url {}", webhook.url), &[recordings.path()]).exits(0);
    let advice = advice.says("Deployment.apps UPDATE\n  The webhook never mutated or denied these");
    let expected = r#"version: 1
rules:
  - match:
      paths: [/mutate]
      groups: [""]
      kinds: [Pod]
      operations: [CREATE]
    managedFields: drop
    drop:
      - /spec
      - /status
  - match:
      paths: [/mutate]
    managedFields: drop
"#;
    assert_eq!(advice.stdout.split_once('\n').unwrap().1, expected);
}

#[test]
fn what_varies_by_itself_excuses_only_itself() {
    let webhook = Webhook::start(|request| {
        let policy = &request["object"]["spec"]["dnsPolicy"];
        mutate(request, |pod| {
            pod["metadata"]["ownerReferences"] = json!([{"name": request["uid"], "kind": policy}])
        })
    });
    let advice = advise(&webhook, "pod-create.json", &[]).exits(0);
    let advice = advice
        .says("varies by itself: /metadata/ownerReferences/0/name.")
        .says("/spec/dnsPolicy stays");
    assert!(dropped(&advice).contains(&"/spec/containers"));
}

#[test]
fn a_denial_for_another_reason_is_another_answer() {
    let webhook = Webhook::start(|request| match request["object"]["spec"]["dnsPolicy"].as_str() {
        Some(_) => deny(request, "not that policy"),
        None => deny(request, "a policy is required"),
    });
    let advice = advise(&webhook, "pod-create.json", &[]).exits(0).says("Every sample was denied");
    advice.says("/spec/dnsPolicy stays visible: hiding it changes the reason for the denial");
}

#[test]
fn what_the_webhook_would_overwrite_or_fail_without_stays_visible() {
    let webhook = Webhook::start(|request| match request["object"]["spec"].get("schedulerName") {
        Some(_) => mutate(request, |pod| pod["spec"]["enableServiceLinks"] = false.into()),
        None => status(500),
    });
    let advice = advise(&webhook, "pod-create.json", &[]).exits(0);
    let advice =
        advice.says("/spec/schedulerName stays visible: hiding it makes the call fail: HTTP 500");
    advice.says("/spec/enableServiceLinks stays visible: hiding it causes a resend");
}

#[test]
fn the_search_stays_within_its_calls_and_spends_them_on_the_largest() {
    let webhook =
        Webhook::start(|request| label(request, request["object"]["spec"]["dnsPolicy"].clone()));
    let advice =
        advise(&webhook, "--max-calls 7 pod-create.json", &[]).exits(0).says("raise --max-calls");
    assert_eq!(dropped(&advice), ["/spec/containers"]);
    let calls = webhook.calls().len();
    assert!(calls <= 7);
    advice.says(&format!("{calls} calls to the webhook"));

    assert_eq!(
        dropped(&advise(&webhook, "--min-size 1kB pod-create.json", &[]).exits(0)),
        ["/spec/containers"]
    );
    advise(&webhook, "--max-calls 5 pod-create.json", &[])
        .exits(2)
        .says("--max-calls of 6 or more");
}

#[test]
fn there_is_no_advice_without_steady_answers() {
    let nth = |answer: fn(usize, &Value) -> Answer| {
        let count = AtomicUsize::new(0);
        let webhook = Webhook::start(move |request| answer(count.fetch_add(1, SeqCst), request));
        let run = advise(&webhook, "pod-create.json", &[]).exits(2);
        assert_eq!(run.stdout, "");
        run
    };
    nth(|_, _| status(404)).says("answered none of the samples: HTTP 404");
    nth(|n, request| if n < 3 { label(request, "yes") } else { status(503) })
        .says("that it had answered: HTTP 503");
    nth(|n, request| if n == 0 { allow(request) } else { deny(request, "no") })
        .says("both allowed and denied");
}

#[test]
fn a_sample_that_no_rule_could_match_is_refused() {
    let mut review = corpus("pod-create.json");
    review["request"]["operation"].take();
    advise(&Webhook::start(allow), "", &[&file(review)]).exits(2).says("and an operation");
}

#[test]
fn what_goes_into_the_audit_log_stays_visible() {
    let webhook = Webhook::start(|request| {
        let audit =
            json!({"image": request["object"]["spec"]["containers"][0]["image"].to_string()});
        reply(json!({"uid": request["uid"], "allowed": false, "auditAnnotations": audit}))
    });
    advise(&webhook, "pod-create.json", &[])
        .exits(0)
        .says("/spec/containers/*/image stays visible: hiding it changes the audit annotations");
}

#[test]
fn a_review_without_a_kind_is_refused_since_its_rules_would_match_nothing() {
    let mut review = corpus("pod-create.json");
    review["request"]["kind"].take();
    advise(&Webhook::start(allow), "", &[&file(review)]).exits(2).says("needs a request.kind");
}
