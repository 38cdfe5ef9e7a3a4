//! What users have stored: rules files, recordings, wrapped manifests and the output of `--json`.

use std::fs;

use crate::support::*;
use crate::{RELEASES, released, run};

/// Each wrapped manifest, and the one that it was made from.
const WRAPPED: [(&str, &str); 5] = [
    ("v0.1/wrapped-by-name.yaml", "v0.1/unwrapped.yaml"),
    ("v0.1/wrapped-by-number.yaml", "v0.1/unwrapped.yaml"),
    ("v0.2/wrapped-by-name.yaml", "v0.2/unwrapped.yaml"),
    ("v0.2/wrapped-by-number.yaml", "v0.2/unwrapped.yaml"),
    ("v0.2/wrapped-by-service.yaml", "v0.2/unwrapped-by-number.yaml"),
];

#[tokio::test]
async fn a_rules_file_hides_what_it_did() {
    let webhook = Webhook::renaming();
    for release in RELEASES {
        let rules = released(&format!("{release}/rules.yaml"));
        let proxy = Proxy::start(&webhook, &["--managed-fields=drop", "--config", &rules]).await;
        for (path, fields) in [("/mutate", 3), ("/other", 5)] {
            assert_eq!(proxy.post(path, pod()).await.patch(), rename());
            let call = webhook.take_call();
            assert_eq!(call.object().as_object().unwrap().len(), fields, "{release} {path}");
            assert!(!call.sees_managed_fields());
        }
    }
}

#[tokio::test]
async fn a_recording_is_read_whole_by_bench() {
    let webhook = Webhook::renaming();
    let url = webhook.url() + "/mutate";
    for (release, input) in
        [("v0.1", "recording"), ("v0.2", "recording"), ("v0.2", "recordings.json")]
    {
        let input = released(&format!("{release}/{input}"));
        let report = run(&["bench", "--json", "--url", &url, "--vs", &url, "-n3", &input]).await;
        let report = parse(report.as_bytes());
        assert_eq!((&report["version"], &report["results"][0]["reviews"]), (&json!(1), &json!(2)));
        assert_has_fields_of(&report, &stored(&format!("{release}/bench.json")), "");

        let objects: Vec<_> = webhook.take_calls().iter().map(Call::object).collect();
        for file in fs::read_dir(released(&format!("{release}/recording"))).unwrap() {
            let review = parse(&fs::read(file.unwrap().path()).unwrap());
            assert!(objects.contains(&review["request"]["object"]), "{input}");
        }
    }
}

#[tokio::test]
async fn a_recording_is_printed_as_it_was() {
    let printed = run(&["recordings", &released("v0.2/recording")]).await;
    assert_eq!(printed, fs::read_to_string(released("v0.2/recordings.json")).unwrap());
}

#[tokio::test]
async fn try_and_inspect_print_the_fields_that_they_did() {
    let webhook = Webhook::renaming();
    let url = webhook.url() + "/mutate";
    let pod = data("corpus/pod-create.json");
    let tried = run(&["try", "--json", "--url", &url, pod.to_str().unwrap()]).await;
    assert_has_fields_of(&parse(tried.as_bytes()), &stored("v0.2/try.json"), "");

    let deployment = data("corpus/deployment-update.json");
    let inspected = run(&["inspect", "--json", deployment.to_str().unwrap()]).await;
    assert_has_fields_of(&parse(inspected.as_bytes()), &stored("v0.2/inspect.json"), "");
}

#[tokio::test]
async fn wrapped_manifests_unwrap_and_wrap_again() {
    for (name, original) in WRAPPED {
        let original = fs::read_to_string(released(original)).unwrap();
        assert_eq!(run(&["unwrap", &released(name)]).await, original, "{name}");
        let again = run(&["wrap", "--image=hooktrim:next", &released(name)]).await;
        assert_eq!(again.matches("name: hooktrim\n").count(), 1, "{name}");
        let file = Mount::new(&[("again.yaml", &again)]);
        assert_eq!(run(&["unwrap", &file.path("again.yaml")]).await, original, "{name}");
    }
}

#[tokio::test]
async fn the_arguments_of_a_wrapped_sidecar_still_serve() {
    let (webhook, rules) = (Webhook::renaming(), released("v0.1/rules.yaml"));
    // The test brings its own addresses and certificate.
    let local =
        ["--listen", "--admin-listen", "--tls-cert", "--tls-key", "--tls-dir", "--upstream"];
    for (name, _) in WRAPPED {
        let text = fs::read_to_string(released(name)).unwrap().replace("rules/rules.yaml", &rules);
        let lines = text.split_once("- serve\n").unwrap().1.lines().map(str::trim);
        let mut flags: Vec<_> = lines.map_while(|line| line.strip_prefix("- ")).collect();
        flags.retain(|flag| !local.contains(&flag.split('=').next().unwrap()));
        assert!(flags.contains(&"--drain-delay=5s"), "{name}");
        assert_eq!(Proxy::start(&webhook, &flags).await.review(&pod()).await.patch(), rename());
    }
}

fn stored(name: &str) -> Value {
    parse(&fs::read(released(name)).unwrap())
}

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
