//! Times one piece of work in process, for the benchmark driver.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// The command line `WORK SECONDS FILE...`.
pub struct Stopwatch {
    pub work: String,
    pub files: Vec<Vec<u8>>,
    budget: Duration,
}

impl Stopwatch {
    pub fn from_arguments() -> Self {
        let mut args = std::env::args().skip(1);
        let (work, seconds) = args.next().zip(args.next()).expect("usage: WORK SECONDS FILE...");
        let budget = Duration::from_secs_f64(seconds.parse().expect("a number of seconds"));
        let read = |path| std::fs::read(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
        Self { work, files: args.map(read).collect(), budget }
    }

    /// Repeats `work` until the time is up, and prints its median time as JSON, with `patch`.
    pub fn report<T>(&self, patch: Option<&str>, mut work: impl FnMut() -> T) {
        let mut times = Vec::new();
        let begin = Instant::now();
        while times.is_empty() || begin.elapsed() < self.budget {
            let start = Instant::now();
            black_box(work());
            times.push(start.elapsed());
        }
        times.sort();
        let seconds = times[times.len() / 2].as_secs_f64();
        println!("{}", serde_json::json!({ "seconds": seconds, "patch": patch }));
    }
}
