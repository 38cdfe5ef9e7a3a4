//! `bench --generate burst`.

use std::collections::BTreeSet;
use std::sync::{OnceLock, mpsc};

use serde_json::{Value, json};

use crate::webhook::{Answer, Webhook, allow, deny, label};
use crate::{Run, hooktrim};

const VOLUME: &str = "/object/spec/volumes/1/name";

fn bench(shape: &str, targets: &str) -> Run {
    hooktrim(&format!("bench --json --warmup 0s -n 10 --generate {shape}:7k {targets}"), &[])
}

/// The `request` of each review in a short run.
fn requests(shape: &str) -> Vec<Value> {
    let (sender, seen) = mpsc::channel();
    let webhook = Webhook::start(move |request| {
        sender.send(request.clone()).unwrap();
        allow(request)
    });
    bench(shape, &format!("--url {}", webhook.url)).exits(0);
    seen.try_iter().collect()
}

fn text<'v>(request: &'v Value, pointer: &str) -> &'v str {
    request.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("no {pointer}"))
}

fn is_generated(name: &str, prefix: &str) -> bool {
    let is_suffix =
        |it: &str| it.len() == 5 && it.chars().all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c));
    name.strip_prefix(prefix).is_some_and(is_suffix)
}

/// Every pointer at which some request differs from the first, but for timestamps.
fn differences(requests: &[Value]) -> Vec<String> {
    let ops = requests.iter().flat_map(|request| json_patch::diff(&requests[0], request).0);
    let paths: BTreeSet<_> = ops.map(|op| op.path().to_string()).collect();
    paths.into_iter().filter(|it| !it.ends_with("/time") && !it.ends_with("Timestamp")).collect()
}

#[test]
fn pods_differ_only_in_what_the_server_makes_up_and_that_has_its_form() {
    let mounts = [0, 1].map(|it| format!("/object/spec/containers/{it}/volumeMounts/1/name"));
    let in_both = [&mounts[0], &mounts[1], VOLUME, "/uid"];
    let (mutating, validating) = (requests("burst"), requests("validating-burst"));
    assert_eq!(differences(&mutating), in_both);
    let identity = ["/name", "/object/metadata/name", "/object/metadata/uid"];
    assert_eq!(differences(&validating), [&identity[..], &in_both].concat());

    for request in mutating.iter().chain(&validating) {
        assert!(text(request, "/userInfo/username").ends_with("kube-system:replicaset-controller"));
        assert!(is_generated(text(request, VOLUME), "kube-api-access-"));
        assert!(mounts.iter().all(|mount| text(request, mount) == text(request, VOLUME)));
        let entry = &request["object"]["metadata"]["managedFields"][0];
        let age = humantime::parse_rfc3339(text(entry, "/time")).unwrap().elapsed().unwrap();
        assert!(age.as_secs() < 600 && !entry.to_string().contains("kube-api-access"));
        serde_json::from_value::<k8s_openapi::api::core::v1::Pod>(request["object"].clone())
            .unwrap();
    }
    assert_eq!([mutating[0].get("name"), mutating[0].pointer(identity[1])], [None; 2]);
    for request in &validating {
        assert!(is_generated(
            text(request, "/name"),
            text(request, "/object/metadata/generateName")
        ));
        assert_eq!(text(request, "/name"), text(request, identity[1]));
    }
}

#[test]
fn answers_that_quote_their_own_pod_are_the_same_and_a_stale_one_is_not() {
    fn quotes_volume(request: &Value) -> Answer {
        label(request, text(request, VOLUME))
    }
    fn quotes_name(request: &Value) -> Answer {
        deny(request, &format!("{} is not welcome", text(request, "/name")))
    }
    for (shape, answer) in
        [("burst", quotes_volume as fn(&Value) -> Answer), ("validating-burst", quotes_name)]
    {
        let (first, second) = (Webhook::start(answer), Webhook::start(answer));
        let report = bench(shape, &format!("--url {} --vs {}", first.url, second.url)).exits(0);
        let comparison = &report.json()["results"][0]["comparison"];
        assert_eq!(
            [&comparison["same_object"], &comparison["varying"]],
            [&json!(true), &json!([])]
        );

        // As a cache would that forgot to put each request's own values in.
        let oldest = OnceLock::new();
        let stale = Webhook::start(move |request| {
            let mut oldest = oldest.get_or_init(|| request.clone()).clone();
            oldest["uid"] = request["uid"].clone();
            answer(&oldest)
        });
        let report = bench(shape, &format!("--url {} --vs {}", first.url, stale.url)).exits(1);
        assert_eq!(report.json()["results"][0]["comparison"]["same_object"], false);
    }
}
