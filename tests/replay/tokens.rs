//! A URL path can hold a credential.

use crate::hooktrim;
use crate::proxy::Proxy;
use crate::webhook::{Webhook, label, status};

pub const TOKEN: &str = "9b1f0c7e5a3d48269b1f0c7e5a3d48269b1f0c7e5a3d48269b1f0c7e5a3d4826";

#[test]
fn a_star_matches_the_token_which_is_in_no_report_metric_or_log_line() {
    let webhook = Webhook::start(|request| match request["object"].get("status") {
        None => label(request, "yes"),
        Some(_) => status(500),
    });
    let rules = crate::file("version: 1\nrules: [{match: {paths: [/mutate/*]}, drop: [status]}]");
    let mut proxy = Proxy::start(&webhook, "--log-level debug --config", &[rules.path()]);

    let line = format!("bench --json --warmup 0s -n1 --url {}/{TOKEN} pod-create.json", proxy.url);
    let run = hooktrim(&line, &[]).exits(0);
    assert_eq!(run.json()["results"][0]["targets"][0]["url"], format!("{}/*", proxy.url));
    assert!(webhook.calls()[0].uri.starts_with(&format!("/mutate/{TOKEN}?")));

    assert_eq!(proxy.logs("/mutate/")["path"], "/mutate/*");
    let metrics = proxy.metrics();
    assert!(metrics.contains(r#"path="/mutate/*""#), "{metrics}");
    assert!([metrics, run.stdout, run.stderr].iter().all(|text| !text.contains(TOKEN)));
}
