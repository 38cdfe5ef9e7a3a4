//! Commands, flags, variables, values and defaults.

use crate::{RELEASES, released, run};

#[tokio::test]
async fn every_flag_keeps_its_variable_values_and_default() {
    let read = |release| std::fs::read_to_string(released(&format!("{release}/flags.txt")));
    for line in RELEASES.map(|release| read(release).unwrap()).concat().lines() {
        let words: Vec<_> = line.split(' ').collect();
        let help = run(&[words[0], "--help"]).await;
        let entry = entry(&help, words[1]);
        assert!(!entry.is_empty(), "{line}");
        for word in &words[2..] {
            let expected = match word.split_once('=') {
                Some(("env", name)) => format!("[env: {name}="),
                Some(("default", value)) => format!("[default: {value}"),
                Some((_, value)) => value.to_owned(),
                None => format!("{word},"),
            };
            assert!(entry.contains(&expected), "{line}: {entry}");
        }
    }
}

#[tokio::test]
async fn the_commands_without_flags_remain() {
    assert!(run(&["unwrap", "--help"]).await.contains("[FILE]..."));
    assert!(run(&["recordings", "--help"]).await.contains("<DIR>"));
    assert!(run(&["completions", "bash"]).await.contains("hooktrim"));
}

/// The lines of `--help` about one flag: its own, and the more deeply indented ones below it.
fn entry(help: &str, flag: &str) -> String {
    let is_body = |line: &&str| line.is_empty() || line.starts_with("        ");
    let names_it = |line: &&str| {
        line.trim_start().starts_with('-') && line.split_whitespace().take(2).any(|it| it == flag)
    };
    let mut lines = help.lines().skip_while(|line| is_body(line) || !names_it(line));
    lines.next().into_iter().chain(lines.take_while(is_body)).collect()
}
