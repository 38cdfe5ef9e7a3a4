use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Stdio;

use crate::{Run, Running, command, hooktrim};

/// The bytes that the webhook read, and the ops of the patch, in each row for `way`.
fn figures(output: &str, way: &str) -> Vec<(f64, u32)> {
    let rows = output.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let figures = |row: Vec<&str>| {
        let unit = if row[2] == "MB" { 1e6 } else { 1e3 };
        (row[1].parse::<f64>().unwrap() * unit, row[3].parse().unwrap())
    };
    rows.filter(|row| row.len() == 10 && row[0] == way).map(figures).collect()
}

#[test]
fn it_shows_what_the_webhook_read_and_answered_both_ways() {
    let scratch = tempfile::tempdir().unwrap();
    let run = Run::of(command().arg("demo").env("TMPDIR", scratch.path())).exits(0);
    let output = run.stdout;

    let (direct, proxied) = (figures(&output, "direct"), figures(&output, "hooktrim"));
    assert_eq!((direct.len(), proxied.len()), (2, 2), "{output}");
    for ((whole, ops), (trimmed, fewer_ops)) in direct.into_iter().zip(proxied) {
        assert!(trimmed < whole * 0.6 && ops > 20 && fewer_ops == 2, "{output}");
    }
    assert_eq!(output.matches("and the same result").count(), 2, "{output}");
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

    let mut admin =
        TcpStream::connect(after("curl http://").strip_suffix("/metrics").unwrap()).unwrap();
    admin.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut metrics = String::new();
    admin.read_to_string(&mut metrics).unwrap();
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
