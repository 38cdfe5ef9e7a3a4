//! A mutator may lose bulk, if its answers are steady and that saves time.

use super::*;

#[test]
fn a_labeller_needs_less_than_a_hundredth_of_a_catalog() {
    let labeller = |request: &Value| label(request, "yes");
    let webhook = Webhook::start(labeller);
    let advice =
        advise(&webhook, "catalog-apply-700k.json.gz", &[]).exits(0).says("Samples are no proof");
    assert_eq!(dropped(&advice), ["/status/charts"]);

    let calls = webhook.calls();
    assert!(calls.iter().all(|call| call.dry_run));
    assert_eq!(calls[0].bytes, calls[1].bytes);
    assert!(calls[0].bytes > 2_500_000 && calls.iter().any(|it| it.bytes < calls[0].bytes / 100));
    let seen = enforce(&advice, labeller, "catalog-apply-700k.json.gz".as_ref());
    assert!(seen.to_string().len() < 1000, "{seen}");
}

#[test]
fn bulk_is_hidden_and_a_small_field_that_no_sample_varies_stays() {
    fn by_os(request: &Value) -> Answer {
        let os = &request["object"]["spec"]["nodeSelector"]["kubernetes.io/os"];
        label(request, if os == "windows" { "drive-c" } else { "var-run" })
    }
    let on = |os: &str| {
        pod(|pod| {
            add_bulk(pod);
            pod["spec"]["nodeSelector"] = json!({"kubernetes.io/os": os});
        })
    };
    let advice = advise(&slow_on_bulk(by_os), "", &[&on("linux")]).exits(0);
    let advice = advice.says("is taken for a mutator").says("env is hidden: that saves");
    let expected = "      groups: [\"\"]
      kinds: [Pod]
      operations: [CREATE]
    drop:
      - /spec/containers/*/env
  - match:
      paths: [/mutate]
";
    assert_eq!(rules(&advice), only(expected));
    let seen = enforce(&advice, by_os, on("windows").path());
    assert_eq!(seen["spec"]["nodeSelector"]["kubernetes.io/os"], "windows");
    assert_eq!(seen["spec"]["containers"][0].get("env"), None);
}

#[test]
fn bulk_that_is_read_stays() {
    let webhook = slow_on_bulk(|request| {
        label(request, request["object"]["spec"]["containers"][0]["env"][0]["name"].clone())
    });
    let advice = advise(&webhook, "", &[&pod(add_bulk)]).exits(0);
    let advice = advice.says("env stays visible: hiding it changes /metadata/labels/seen");
    assert_eq!(rules(&advice), only(""));
}

#[test]
fn a_rule_that_saves_no_time_is_not_advised() {
    let webhook = Webhook::start(|request| {
        // The same time for any size, so long that parsing does not count.
        std::thread::sleep(Duration::from_millis(300));
        label(request, "yes")
    });
    let advice = advise(&webhook, "", &[&pod(add_bulk)]).exits(0).says("saves no clear tenth");
    assert_eq!(rules(&advice.says("No rule beyond managedFields is advised")), only(""));
}

#[test]
fn answers_that_vary_get_no_rule_beyond_managed_fields() {
    let now = |_| std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as usize;
    let jitter = |call| call;
    // One of six orderings, which happens to be the same in the first five calls.
    let orderings = |call| call / 5 % 6;
    // Only the calls that time the rule can show this one.
    let rare = |call| usize::from(call == 30);
    for value in [now as fn(usize) -> usize, jitter, orderings, rare] {
        let calls = AtomicUsize::new(0);
        let webhook =
            slow_on_bulk(move |request| label(request, value(calls.fetch_add(1, SeqCst))));
        let advice = advise(&webhook, "", &[&pod(add_bulk)]).exits(0);
        assert_eq!(rules(&advice.says("They vary in /metadata/labels/seen.")), only(""));
    }
}

#[test]
fn no_rule_is_advised_that_the_calls_did_not_suffice_to_check() {
    for calls in [6, 20] {
        let webhook = slow_on_bulk(|request| label(request, "yes"));
        let advice = advise(&webhook, &format!("--max-calls {calls}"), &[&pod(add_bulk)]);
        assert_eq!(rules(&advice.exits(0).says("raise --max-calls")), only(""));
        assert!(webhook.calls().len() <= calls);
    }
}

#[test]
fn the_advice_leaves_the_managers_to_the_flag_unless_they_are_read() {
    let advice = advise(&Webhook::start(|it| label(it, "yes")), "pod-create.json", &[]).exits(0);
    let flags = "trim pod-create.json --url-path /mutate --managed-fields owners --config";
    let trimmed = hooktrim(flags, &[file(&advice.stdout).path()]).exits(0).stdout;
    assert!(trimmed.contains("\"manager\"") && !trimmed.contains("\"fieldsV1\""));

    let reader = Webhook::start(|request| {
        label(request, request["object"]["metadata"]["managedFields"][0]["manager"].clone())
    });
    let advice = advise(&reader, "pod-create.json", &[]).exits(0).says("The managers in");
    assert_eq!(rules(&advice), only("    managedFields: owners\n"));
}

#[test]
fn a_kind_that_was_never_mutated_keeps_its_bulk() {
    let webhook = slow_on_bulk(|request| match request["kind"]["kind"].as_str() {
        Some("Pod") => allow(request),
        _ => label(request, "yes"),
    });
    let advice = advise(&webhook, "deployment-update.json", &[&pod(add_bulk)]).exits(0);
    assert_eq!(rules(&advice.says("Pod CREATE\n  The webhook never mutated")), only(""));
}
