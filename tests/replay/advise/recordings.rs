//! Recordings know their URL path, their outcome and how many reviews they stand for.

use std::path::Path;

use tempfile::TempDir;

use super::*;
use crate::tokens::TOKEN;

/// What `serve --record` keeps of each review, sent to its path.
fn record(webhook: &Webhook, requests: &[(&str, &NamedTempFile)]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let proxy = Proxy::start(webhook, "--observe --record", &[directory.path()]);
    let origin = proxy.url.strip_suffix("/mutate").unwrap();
    for (sent, (path, review)) in requests.iter().enumerate() {
        hooktrim(&format!("bench --url {origin}{path} --warmup 0s -n1"), &[review.path()]).exits(0);
        let is_written = |_: &u32| {
            std::thread::sleep(Duration::from_millis(20));
            files_in(&directory).len() > sent
        };
        (0..3000).find(is_written).expect("it is recorded");
    }
    directory
}

fn files_in(directory: &TempDir) -> Vec<std::path::PathBuf> {
    let files = directory.path().read_dir().unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "json")).collect()
}

/// A recording of `review`.
fn recorded(review: &NamedTempFile, path: &str, outcome: &str, count: u64) -> NamedTempFile {
    let mut review: Value = serde_json::from_reader(review.reopen().unwrap()).unwrap();
    review["hooktrim"] = json!({"path": path, "outcome": outcome, "count": count});
    file(review)
}

/// A mutator under `/mutate`, and a policy on any other path.
fn engine() -> Webhook {
    Webhook::routed(|path, request| match path.starts_with("/mutate") {
        true => label(request, "yes"),
        false => no_privilege(request),
    })
}

fn origin(webhook: &Webhook) -> &str {
    webhook.url.strip_suffix("/mutate").unwrap()
}

#[test]
fn one_run_covers_every_recorded_path() {
    let (webhook, plain) = (engine(), pod(|_| ()));
    let requests = [("/mutate", &plain), ("/validate", &plain), ("/validate", &host_pid())];
    let recordings = record(&webhook, &requests);
    for url in [&*webhook.url, origin(&webhook)] {
        let advice = hooktrim(&format!("advise --url {url}"), &[recordings.path()]).exits(0);
        let policy = "  - match:\n      paths: [/validate]\n    managedFields: owners\n";
        assert_eq!(rules(&advice), only(policy));
    }
    let replays = &webhook.calls()[requests.len()..];
    let recorded_size = webhook.calls()[0].bytes;
    assert_eq!(replays[0].bytes, recorded_size, "the added field is not sent");
}

#[test]
fn a_token_is_in_no_recording_rule_or_message() {
    let (webhook, plain) = (engine(), pod(|_| ()));
    let [mutate, validate] = ["mutate", "validate"].map(|it| format!("/{it}/{TOKEN}"));
    let requests = [(&*mutate, &plain), (&*validate, &plain), ("/validate/plain", &plain)];
    let recordings = record(&webhook, &requests);
    for file in files_in(&recordings) {
        assert!(!std::fs::read_to_string(file).unwrap().contains(TOKEN));
    }

    let line = format!("advise --url {}{mutate}", origin(&webhook));
    let refused = hooktrim(&line, &[recordings.path()]).exits(2).says("recorded at /validate/*");
    let line = format!("{line} --url {}{validate}", origin(&webhook));
    let advice = hooktrim(&line, &[recordings.path()]).exits(0);
    let paths = advice.stdout.lines().filter_map(|line| line.trim().strip_prefix("paths: "));
    let paths: Vec<_> = paths.map(|it| it.trim_matches(['[', ']', '"', '\''])).collect();
    assert_eq!(paths, ["/validate/plain", "/mutate/*", "/validate/*"]);
    assert!(webhook.calls().iter().all(|call| !call.uri.contains('*')));

    let down = Webhook::start(|_| status(401));
    let failed = hooktrim(&format!("advise --url {}/{TOKEN} pod-create.json", down.url), &[]);
    let failed = failed.exits(2).says("/mutate/* answered none");
    for text in [refused.stderr, advice.stdout, advice.stderr, failed.stderr] {
        assert!(!text.contains(TOKEN), "{text}");
    }
}

#[test]
fn plain_reviews_go_to_each_url_and_a_url_without_samples_is_a_policy() {
    let webhook = engine();
    let line = format!("--url {}/validate", origin(&webhook));
    let both = only("  - match:\n      paths: [/validate]\n    managedFields: owners\n");
    let advice = advise(&webhook, &line, &[&pod(|_| ())]).exits(0).says("it patched no sample");
    assert_eq!(rules(&advice), both);
    let advice = advise(&webhook, &line, &[&recorded(&pod(|_| ()), "/mutate", "patched", 1)]);
    assert_eq!(rules(&advice.exits(0).says("no sample shows otherwise")), both);

    let twice = format!("--url {}", webhook.url);
    advise(&webhook, &twice, &[&pod(|_| ())]).exits(2).says("two --url have the path /mutate");
}

#[test]
fn a_validator_that_denies_every_dry_run_gets_no_advice() {
    let webhook = Webhook::start(|request| match request["dryRun"] == true {
        true => deny(request, "dry runs are not supported"),
        false => no_privilege(request),
    });
    let allowed = recorded(&pod(|_| ()), "/mutate", "unchanged", 1);
    let denied = recorded(&host_pid(), "/mutate", "denied", 1);
    for flags in ["", "--aggressive"] {
        let run = advise(&webhook, flags, &[&denied, &allowed]).exits(1).says("denies dry runs");
        assert_eq!(run.says(allowed.path().to_str().unwrap()).stdout, "");
    }
}

#[test]
fn any_other_replay_that_disagrees_with_its_recording_stops_the_advice() {
    for (answer, outcome, cause) in [
        (allow as fn(&Value) -> Answer, "denied", "lets dry runs through"),
        (allow, "patched", "lets dry runs through"),
        (|request| label(request, "yes"), "unchanged", "hidden during the recording"),
        (|_| status(401), "patched", "failed (HTTP 401)"),
    ] {
        let recording = recorded(&pod(|_| ()), "/mutate", outcome, 1);
        let run = advise(&Webhook::start(answer), "", &[&recording]).exits(1).says(cause);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn bulk_in_one_review_of_a_million_is_not_worth_a_rule() {
    let webhook = slow_on_bulk(|request| match request.to_string().contains("hostPID") {
        true => allow(request),
        false => label(request, "yes"),
    });
    let rare = recorded(&pod(add_bulk), "/mutate", "patched", 1);
    let [early, late] = [3, 1_000_000].map(|it| recorded(&host_pid(), "/mutate", "unchanged", it));
    let advice = advise(&webhook, "", &[&rare, &early, &late]).exits(0).says("no clear tenth");
    assert_eq!(row(&advice, "Pod CREATE"), ["3", "1000001", "1", "0", "2"]);
}

#[test]
fn a_recording_that_was_edited_badly_is_named() {
    let webhook = Webhook::start(allow);
    for path in ["mutate", "@example.com/", "/a?b"] {
        let recording = recorded(&pod(|_| ()), path, "unchanged", 1);
        advise(&webhook, "", &[&recording]).exits(2).says("needs a URL path");
    }
    assert!(webhook.calls().is_empty());
}

#[tokio::test]
async fn a_recording_opens_as_a_plain_review() {
    let plain = pod(|_| ());
    let recordings = tokio::task::spawn_blocking(move || record(&engine(), &[("/mutate", &plain)]));
    let recordings = recordings.await.unwrap();
    let recording: &Path = &files_in(&recordings)[0];
    let review: Value = serde_json::from_slice(&std::fs::read(recording).unwrap()).unwrap();
    assert_eq!(review["hooktrim"], json!({"path": "/mutate", "outcome": "patched", "count": 1}));

    let object = |run: Run| run.exits(0).json()["request"]["object"].take();
    assert_eq!(
        object(hooktrim("trim", &[recording])),
        object(hooktrim("trim pod-create.json", &[]))
    );
    assert_eq!(hooktrim("diff pod-create.json", &[recording]).exits(0).json(), json!([]));
    hooktrim("inspect", &[recording]).exits(0);
    let allow = |request: hooktrim::Request| async move { Ok(request.allow()) };
    let admission = hooktrim::admit(&allow, &review, &Default::default()).await.unwrap();
    assert_eq!(admission.object, review["request"]["object"]);
}
