//! Times one piece of work in process, for the benchmark driver.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// Repeats `work` for `budget` and prints its median time as a JSON line, with `patch` if there is one.
pub fn report<T>(name: &str, budget: Duration, patch: Option<&str>, mut work: impl FnMut() -> T) {
    let mut times = Vec::new();
    let begin = Instant::now();
    while times.is_empty() || begin.elapsed() < budget {
        let start = Instant::now();
        black_box(work());
        times.push(start.elapsed());
    }
    times.sort();
    let seconds = times[times.len() / 2].as_secs_f64();
    println!("{}", serde_json::json!({ "name": name, "seconds": seconds, "patch": patch }));
}

/// Reads the command line `SECONDS FILE...`: the time to spend on each piece of work, and the files' bytes.
pub fn arguments() -> (Duration, Vec<Vec<u8>>) {
    let mut args = std::env::args().skip(1);
    let seconds = args.next().and_then(|text| text.parse().ok()).expect("usage: SECONDS FILE...");
    let read =
        |path: String| std::fs::read(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    (Duration::from_secs_f64(seconds), args.map(read).collect())
}
