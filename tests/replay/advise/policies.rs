//! A policy loses nothing but `fieldsV1`.

use super::*;

const OWNERS: &str = "    managedFields: owners\n";

#[test]
fn a_privileged_pod_is_still_denied_though_no_sample_was_privileged() {
    let webhook = slow_on_bulk(no_privilege);
    let advice = advise(&webhook, "", &[&pod(add_bulk), &host_pid()]).exits(0);
    let advice = advice.says("/mutate is taken for a policy: it denied a sample");
    assert_eq!(rules(&advice), only(OWNERS));

    let privileged = pod(|pod| {
        pod["spec"]["containers"][0]["securityContext"]["privileged"] = true.into();
    });
    let seen = enforce(&advice, no_privilege, privileged.path());
    assert_eq!(seen["spec"]["containers"][0]["securityContext"]["privileged"], true);
}

#[test]
fn each_sign_of_a_policy_counts_even_where_bulk_could_go() {
    fn warns(request: &Value) -> Answer {
        let ops = br#"[{"op":"add","path":"/metadata/labels/seen","value":"yes"}]"#;
        reply(json!({
            "uid": request["uid"], "allowed": true, "warnings": ["no limits"],
            "patchType": "JSONPatch", "patch": ops[..],
        }))
    }
    fn labels(request: &Value) -> Answer {
        label(request, "yes")
    }
    fn denies_deployments(request: &Value) -> Answer {
        if request["kind"]["kind"] == "Pod" { labels(request) } else { deny(request, "no") }
    }
    fn wants_env(request: &Value) -> Answer {
        let has_env = request["object"]["spec"]["containers"][0].get("env").is_some();
        if has_env { labels(request) } else { deny(request, "env is required") }
    }
    for (answer, flags, reason) in [
        (allow as fn(&Value) -> Answer, "", "it patched no sample"),
        (warns, "", "it warned"),
        (denies_deployments, "deployment-update.json", "it denied a sample"),
        (labels, "--validating", "--validating says so"),
        (wants_env, "", "a sample that had a field hidden"),
    ] {
        let advice = advise(&slow_on_bulk(answer), flags, &[&pod(add_bulk)]).exits(0).says(reason);
        assert_eq!(rules(&advice), only(OWNERS), "{reason}");
    }
}

#[test]
fn a_policy_that_reads_managers_keeps_them() {
    fn policy(request: &Value) -> Answer {
        let by_hand =
            request["object"]["metadata"]["managedFields"][0]["manager"] == "kubectl-edit";
        if by_hand { deny(request, "no edits by hand") } else { allow(request) }
    }
    let webhook = Webhook::start(policy);
    let samples =
        variants("pod-create.json", "/metadata/managedFields/0/manager", &["ci", "kubectl-edit"]);
    let advice = advise(&webhook, "", &[&samples]).exits(0);
    assert_eq!(row(&advice, "Pod CREATE"), ["2", "2", "0", "1", "1"]);

    let seen = enforce(&advice, policy, samples.path());
    let entry = &seen["metadata"]["managedFields"][0];
    assert_eq!([&entry["manager"], &entry["fieldsV1"]], [&json!("ci"), &Value::Null]);
    assert!(verify(&webhook, "--managed-fields drop", &samples).to_string().contains("verdict"));
}

#[test]
fn a_policy_that_reads_field_ownership_keeps_all_of_it() {
    let webhook = Webhook::start(|request| {
        let owned = &request["object"]["metadata"]["managedFields"][0]["fieldsV1"];
        if owned.is_null() { deny(request, "who wrote this?") } else { allow(request) }
    });
    let advice = advise(&webhook, "pod-create.json", &[]).exits(0).says("changes the verdict");
    assert_eq!(rules(&advice), only("    managedFields: keep\n"));
}

#[test]
fn a_denial_whose_wording_varies_is_not_blamed_on_managed_fields() {
    let calls = AtomicUsize::new(0);
    let webhook = Webhook::start(move |request| match request["object"]["spec"].get("hostPID") {
        Some(_) if calls.fetch_add(1, SeqCst) % 4 == 2 => deny(request, "b, a"),
        Some(_) => deny(request, "a, b"),
        None => allow(request),
    });
    let advice = advise(&webhook, "pod-create.json", &[&host_pid()]).exits(0);
    assert_eq!(rules(&advice), only(OWNERS));
}

#[test]
fn there_is_no_advice_if_every_sample_is_denied() {
    let webhook = Webhook::start(|request| deny(request, "no"));
    let run = advise(&webhook, "pod-create.json", &[]).exits(1).says("may deny all dry runs");
    assert_eq!(run.stdout, "");
}
