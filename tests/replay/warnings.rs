//! Every command that takes rules warns about those that can match or hide nothing.

use crate::proxy::Proxy;
use crate::webhook::{Webhook, allow};
use crate::{file, hooktrim};

const ELEMENTS: &str = "--drop /spec/containers/*";

fn rules(when: &str) -> String {
    format!("version: 1\nrules: [{{match: {{{when}}}, drop: [status]}}]")
}

#[test]
fn trim_diff_and_wrap_warn_and_go_on() {
    let config = file(rules("kinds: [pods], groups: [v1]"));
    for command in [
        "trim pod-create.json",
        "diff pod-create.json pod-create.json",
        "wrap --image hooktrim:test ../../release/v0.1/wrapped-by-name.yaml --",
    ] {
        let run = hooktrim(&format!("{command} --config"), &[config.path()]).exits(0);
        let run = run.says("warning: the kind \"pods\" can match nothing").says("the group \"v1\"");
        assert_ne!(run.stdout, "");
        hooktrim(&format!("{command} {ELEMENTS}"), &[]).exits(0).says("can hide nothing");
        let sound = hooktrim(&format!("{command} {ELEMENTS}/env"), &[]).exits(0);
        assert!(!sound.stderr.contains("hide nothing"), "{}", sound.stderr);
    }
}

#[test]
fn serve_warns_at_start_and_at_each_reload() {
    let webhook = Webhook::start(allow);
    assert!(Proxy::start(&webhook, ELEMENTS, &[]).start_log.contains("can hide nothing"));

    let config = file(rules("kinds: [pods]"));
    let mut proxy = Proxy::start(&webhook, "--config", &[config.path()]);
    assert_eq!(proxy.start_log.matches("can match nothing").count(), 1);
    std::fs::write(&config, rules("groups: [v1]")).unwrap();
    assert_eq!(proxy.logs(r#"the group \"v1\""#)["level"], "WARN");
}
