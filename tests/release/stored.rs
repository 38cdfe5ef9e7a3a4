//! What users have stored: a rules file, a recording, wrapped manifests and `bench --json`.

use std::fs;

use crate::support::*;
use crate::{released, run};

#[tokio::test]
async fn the_rules_file_hides_what_it_did() {
    let webhook = Webhook::renaming();
    let proxy = Proxy::start(&webhook, &["--config", &released("rules.yaml")]).await;
    for (path, fields) in [("/mutate", 3), ("/other", 5)] {
        assert_eq!(proxy.post(path, pod()).await.patch(), rename());
        let call = webhook.take_call();
        assert_eq!(call.object().as_object().unwrap().len(), fields, "{path}");
        assert!(!call.sees_managed_fields());
    }
}

#[tokio::test]
async fn the_recording_is_read_whole_by_advise_and_bench() {
    let webhook = Webhook::renaming();
    let (url, recording) = (webhook.url() + "/mutate", released("recording"));
    assert!(run(&["advise", "--url", &url, &recording]).await.contains("version: 1"));
    let objects: Vec<_> = webhook.take_calls().iter().map(Call::object).collect();
    for file in fs::read_dir(&recording).unwrap() {
        let review = parse(&fs::read(file.unwrap().path()).unwrap());
        assert!(objects.contains(&review["request"]["object"]));
    }

    let report = run(&["bench", "--json", "--url", &url, "--vs", &url, "-n3", &recording]).await;
    let report = parse(report.as_bytes());
    assert_eq!((&report["version"], &report["results"][0]["reviews"]), (&json!(1), &json!(2)));
    assert_has_fields_of(&report, &parse(&fs::read(released("bench.json")).unwrap()), "");
}

#[tokio::test]
async fn wrapped_manifests_unwrap_and_wrap_again() {
    let original = fs::read_to_string(released("unwrapped.yaml")).unwrap();
    for name in WRAPPED {
        assert_eq!(run(&["unwrap", &released(name)]).await, original, "{name}");
        let again = run(&["wrap", "--image=hooktrim:next", &released(name)]).await;
        assert_eq!(again.matches("name: hooktrim\n").count(), 1, "{name}");
        let file = Mount::new(&[("again.yaml", &again)]);
        assert_eq!(run(&["unwrap", &file.path("again.yaml")]).await, original, "{name}");
    }
}

#[tokio::test]
async fn the_arguments_of_a_wrapped_sidecar_still_serve() {
    let (webhook, rules) = (Webhook::renaming(), released("rules.yaml"));
    // The test brings its own addresses and certificate.
    let local = ["--listen=", "--admin-listen=", "--tls-cert=", "--tls-key=", "--upstream="];
    for name in WRAPPED {
        let text = fs::read_to_string(released(name)).unwrap().replace("rules/rules.yaml", &rules);
        let lines = text.split_once("- serve\n").unwrap().1.lines().map(str::trim);
        let flags = lines.map_while(|line| line.strip_prefix("- "));
        let flags: Vec<_> = flags.filter(|it| !local.iter().any(|at| it.starts_with(at))).collect();
        assert!(flags.contains(&"--wait-for-certs"));
        assert_eq!(Proxy::start(&webhook, &flags).await.review(&pod()).await.patch(), rename());
    }
}

const WRAPPED: [&str; 2] = ["wrapped-by-name.yaml", "wrapped-by-number.yaml"];

fn assert_has_fields_of(now: &Value, then: &Value, path: &str) {
    assert_eq!(std::mem::discriminant(now), std::mem::discriminant(then), "{path}");
    for (name, value) in then.as_object().into_iter().flatten() {
        let path = format!("{path}/{name}");
        assert_has_fields_of(now.get(name).unwrap_or_else(|| panic!("{path}")), value, &path);
    }
    if let Some(first) = then.get(0) {
        assert_has_fields_of(&now[0], first, &format!("{path}/0"));
    }
}
