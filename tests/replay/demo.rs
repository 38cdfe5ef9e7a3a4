use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use crate::proxy::metrics;
use crate::{Run, Running, command, hooktrim};

/// The bytes that the webhook read, and the ops of the patch, in each row for `way`.
fn figures(output: &str, way: &str) -> Vec<(f64, u32)> {
    let figures = |row: &str| {
        let row: Vec<_> = row.split_whitespace().collect();
        (
            row[0].parse::<f64>().unwrap() * if row[1] == "MB" { 1e6 } else { 1e3 },
            row[4].parse().unwrap(),
        )
    };
    let (_, results) = output.split_once("A small pod").unwrap();
    let (results, _) = results.split_once("A burst").unwrap();
    results.lines().filter_map(|line| line.trim_start().strip_prefix(way)).map(figures).collect()
}

#[test]
fn it_shows_what_the_webhook_read_and_answered_each_way() {
    let scratch = tempfile::tempdir().unwrap();
    let run = Run::of(command().arg("demo").env("TMPDIR", scratch.path())).exits(0);
    let output = run.stdout;

    let [direct, proxied, ruled] =
        ["direct", "hooktrim", "+ a rule"].map(|way| figures(&output, way));
    for pod in 0..2 {
        let [(whole, ops), (trimmed, fewer_ops), (least, as_few)] =
            [direct[pod], proxied[pod], ruled[pod]];
        assert!(trimmed < whole * 0.6 && least < trimmed.min(4000.0), "{output}");
        assert!(ops > 20 && fewer_ops == 2 && as_few == 2, "{output}");
    }
    let (_, burst) = output.split_once("A burst of 500 pods").unwrap();
    let calls = ["direct", "hooktrim", "+ reuse"].map(|way| -> u32 {
        let row = burst.lines().find_map(|line| line.trim_start().strip_prefix(way)).unwrap();
        row.split_whitespace().next().unwrap().parse().unwrap()
    });
    assert!(matches!(calls, [500, 500, 3..=25]), "{output}");
    assert!(
        output.contains('█') && output.lines().all(|line| line.chars().count() <= 80),
        "{output}"
    );
    assert_eq!(run.stderr, "");
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0, "a key was left behind");
}

#[test]
#[cfg(unix)]
fn the_proxy_that_is_left_running_answers_as_the_curl_lines_say() {
    let mut demo =
        Running(command().args(["demo", "--serve"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let output: Vec<_> = lines.by_ref().take_while(|line| !line.contains("Ctrl-C")).collect();
    let output = output.join("\n");
    let after =
        |start: &str| output.split_once(start).unwrap().1.split_whitespace().next().unwrap();
    let (ca, review) = (Path::new(after("--cacert ")), Path::new(after("@")));

    let line = format!(
        "bench --json --warmup 0s --requests 1 --url https://{} --ca",
        after("curl https://")
    );
    let run = hooktrim(&line, &[ca, review]).exits(0);
    assert_eq!(run.json()["results"][0]["targets"][0]["patch_ops"], 2.0);

    let metrics = metrics(after("curl http://").strip_suffix("/metrics").unwrap());
    assert!(metrics.contains("hooktrim_request_duration_seconds_bucket{"), "{metrics}");

    let interrupt = format!("kill -INT {}", demo.0.id());
    assert!(std::process::Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
    assert!(demo.0.wait().unwrap().success());
    assert!(!ca.parent().unwrap().exists(), "a key was left behind");
}

#[test]
#[cfg(unix)]
fn a_missing_temporary_directory_is_named() {
    Run::of(command().arg("demo").env("TMPDIR", "absent")).exits(2).says("temporary directory");
}
