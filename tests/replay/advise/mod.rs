mod aggressive;
mod mutators;
mod policies;
mod recordings;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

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

/// The rules file without its comments.
fn rules(advice: &Run) -> String {
    advice.stdout.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect()
}

/// The samples, reviews, mutated, denied and unchanged in the first row of the evidence for `kind`.
fn row<'r>(advice: &'r Run, kind: &str) -> Vec<&'r str> {
    let row = advice.stderr.lines().find_map(|line| line.trim_start().strip_prefix(kind));
    row.unwrap().split_whitespace().take(5).collect()
}

/// A file whose one entry is for `/mutate`, and has these lines.
fn only(lines: &str) -> String {
    format!("version: 1\nrules:\n  - match:\n      paths: [/mutate]\n{lines}")
}

/// The corpus's pod after a change.
fn pod(change: impl FnOnce(&mut Value)) -> NamedTempFile {
    let mut review = corpus("pod-create.json");
    change(&mut review["request"]["object"]);
    file(review)
}

fn host_pid() -> NamedTempFile {
    pod(|pod| pod["spec"]["hostPID"] = true.into())
}

/// A policy that denies `hostPID` and privileged containers.
fn no_privilege(request: &Value) -> Answer {
    let spec = &request["object"]["spec"];
    let mut containers = spec["containers"].as_array().into_iter().flatten();
    if spec["hostPID"] == true || containers.any(|it| it["securityContext"]["privileged"] == true) {
        return deny(request, "too much privilege");
    }
    allow(request)
}

/// Gives a pod 50 kB of environment variables.
fn add_bulk(pod: &mut Value) {
    let env = (0..250).map(|n| json!({"name": format!("V{n}"), "value": "x".repeat(180)}));
    pod["spec"]["containers"][0]["env"] = env.collect();
}

/// A webhook that takes so much longer over bulk that no load on the machine can mask the gain.
fn slow_on_bulk(answer: impl Fn(&Value) -> Answer + Send + Sync + 'static) -> Webhook {
    Webhook::start(move |request| {
        if request.to_string().len() > 40_000 {
            std::thread::sleep(Duration::from_millis(100));
        }
        answer(request)
    })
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
fn a_review_without_a_kind_is_refused_since_its_rules_would_match_nothing() {
    let mut review = corpus("pod-create.json");
    review["request"]["kind"].take();
    advise(&Webhook::start(allow), "", &[&file(review)]).exits(2).says("needs a request.kind");
}
