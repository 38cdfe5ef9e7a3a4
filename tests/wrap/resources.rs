//! The sidecar's CPU and memory, and what limits them.

use serde_json::{Value, json};

use crate::support::{CONTAINER, Manifests, POD};

fn limited(rule: Value) -> Manifests {
    let range = json!({
        "apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small", "namespace": "platform"},
        "spec": {"limits": [rule]},
    });
    Manifests::by_name().plus("", range)
}

#[test]
fn a_guaranteed_pod_stays_guaranteed() {
    let resources = json!({"resources": {"limits": {"cpu": "1", "memory": "1Gi"}}});
    let input = Manifests::by_name().with(CONTAINER, resources);
    let both = json!({"cpu": "500m", "memory": "1152Mi"});
    for flags in [&["--", "--memory-budget=1GiB"], &["--resources", "limits.memory=1152Mi"]] {
        assert_eq!(
            input.wrap(flags).sidecar()["resources"],
            json!({"requests": both, "limits": both})
        );
    }
}

#[test]
fn a_memory_limit_sets_the_budget_and_defaults_give_way() {
    let wrapped = Manifests::by_name().wrap(&["--resources=limits.memory=200Mi,limits.cpu=20m"]);
    assert_eq!(wrapped.flag("--memory-budget"), Some("72MiB"));
    assert_eq!(
        wrapped.sidecar()["resources"],
        json!({"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"cpu": "20m", "memory": "200Mi"}})
    );
    let raised = Manifests::by_name().wrap(&["--resources=requests.memory=1Gi"]);
    assert_eq!(raised.sidecar()["resources"]["limits"], json!({"memory": "1Gi"}));
    assert_eq!(raised.flag("--memory-budget"), None);
}

#[test]
fn resources_that_cannot_work_are_refused() {
    for (list, words) in [
        ("memory=1Gi", "one of requests.cpu"),
        ("limits.cpu=fast", "needs a quantity above zero"),
        ("limits.cpu=-1", "needs a quantity above zero"),
        ("limits.memory=1MB", "needs a quantity above zero"),
        ("limits.memory=128Mi", "must be above the 128Mi"),
        ("requests.cpu=2,limits.cpu=1", "the cpu request is above its limit"),
    ] {
        Manifests::by_name().refused(&["--resources", list], words);
    }
    let flags = ["--resources=limits.memory=200Mi", "--", "--memory-budget=100MiB"];
    Manifests::by_name().refused(&flags, "128Mi above --memory-budget");
}

#[test]
fn a_limit_range_that_would_forbid_the_pod_is_refused_with_the_flag_that_helps() {
    for (rule, wanted, remedy) in [
        (
            json!({"type": "Container", "max": {"memory": "200Mi"}}),
            "limits.memory=200Mi or less",
            "limits.memory=200Mi",
        ),
        (
            json!({"type": "Container", "min": {"cpu": "100m"}}),
            "requests.cpu=100m or more",
            "requests.cpu=100m",
        ),
        (
            json!({"type": "Container", "maxLimitRequestRatio": {"memory": 2}}),
            "at most 2 times",
            "requests.memory=128Mi",
        ),
        (
            json!({"type": "Container", "max": {"memory": "200Mi"}, "maxLimitRequestRatio": {"memory": 2}}),
            "200Mi or less, and limits.memory to be at most 2 times",
            "limits.memory=200Mi,requests.memory=100Mi",
        ),
        (
            json!({"type": "Container", "default": {"cpu": "20m"}}),
            "is below the request",
            "requests.cpu=20m",
        ),
        (
            json!({"type": "Pod", "max": {"memory": "250Mi"}}),
            "limits.memory=250Mi or less",
            "limits.memory=250Mi",
        ),
    ] {
        let input = limited(rule);
        input.refused(&[], wanted);
        input.refused(&[], "LimitRange platform/small would forbid");
        input.refused(&[], "pass --resources");
        input.wrap(&["--resources", remedy]);
        input.with("/3/metadata", json!({"namespace": "other"})).wrap(&[]);
    }
}

#[test]
fn a_default_request_counts_towards_what_the_whole_pod_must_ask_for() {
    let with_default = |request: &str| {
        let each = json!({"type": "Container", "default": {"cpu": "1"}, "defaultRequest": {"cpu": request}});
        let rules = json!({"limits": [each, {"type": "Pod", "min": {"cpu": "200m"}}]});
        limited(json!({})).with("/3/spec", rules)
    };
    // The sidecar asks for 50m.
    with_default("100m").refused(&[], "the whole pod: it wants requests.cpu=200m or more");
    with_default("150m").wrap(&[]);
}

#[test]
fn the_sidecar_has_to_fit_in_the_pods_own_resources() {
    let with = |resources| {
        Manifests::by_name()
            .with(CONTAINER, json!({"resources": {"requests": {"cpu": 0.5, "memory": "448Mi"}}}))
            .with(POD, json!({"resources": resources}))
    };
    let exact = json!({"requests": {"cpu": "550m", "memory": "0.5Gi"}, "limits": {"memory": "1G"}});
    assert_eq!(with(exact).wrap(&[]).sidecar()["resources"]["requests"]["cpu"], "50m");
    with(json!({"requests": {"cpu": "549m"}})).refused(&[], "the sidecar's cpu request of 50m");
    with(json!({"limits": {"memory": "512M"}}))
        .refused(&[], "the sidecar's memory request of 64Mi");

    let small =
        Manifests::by_name().with(POD, json!({"resources": {"limits": {"memory": "200Mi"}}}));
    small.refused(&[], "below the sidecar's 256Mi; raise it, or pass --resources");
    assert_eq!(
        small.wrap(&["--", "--memory-budget=64MiB"]).sidecar()["resources"]["limits"]["memory"],
        "192Mi"
    );
}
