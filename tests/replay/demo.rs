use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use crate::proxy::metrics;
use crate::{Run, Running, command, hooktrim};

/// The words of the direct and the proxied row in the table of `scene`.
fn rows<'a>(output: &'a str, scene: &str) -> [Vec<&'a str>; 2] {
    let (_, text) = output.split_once(scene).unwrap();
    ["  direct ", "  hooktrim "].map(|way| {
        text.lines().find_map(|line| line.strip_prefix(way)).unwrap().split_whitespace().collect()
    })
}

fn number(word: &str) -> u32 {
    word.parse().unwrap()
}

/// Only counts and sizes are judged, since times depend on the machine.
#[test]
fn it_shows_a_large_pod_an_overload_and_a_burst() {
    let scratch = tempfile::tempdir().unwrap();
    let run = Run::of(command().arg("demo").env("TMPDIR", scratch.path())).exits(0);
    let output = run.stdout;

    let [direct, proxied] = rows(&output, "1. A large pod");
    assert!(direct[1] == "MB" || direct[0].starts_with("99"), "{output}");
    assert!(proxied[1] == "kB" && number(proxied[0]) < 500, "{output}");
    assert!(number(direct[4]) > 1000 && proxied[4] == "2", "{output}");
    assert!(output.contains("A small pod"), "{output}");

    // The policy cannot judge them all, on any machine.
    for row in rows(&output, "2. Overload") {
        assert!(number(row[0]) < 420 && [row[2], row[5]] == ["420", "14"], "{output}");
    }

    let calls = rows(&output, "3. A burst").map(|row| number(row[0]));
    assert!(matches!(calls, [100, 3..=50]), "{output}");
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
    assert!(metrics.contains("hooktrim_queue_wait_seconds_bucket{"), "{metrics}");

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
