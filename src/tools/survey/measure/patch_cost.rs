//! How long a patch takes to apply, which no call to the webhook shows.
//!
//! kubectl has the API server's patch library, and `kubectl patch --local` runs it with no cluster.
//! That is timed with a failing op after the patch, and with the same op before it. The difference
//! is the work on the patch's own ops, without kubectl's start and its reading of the files.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::tools::survey::kubectl::Kubectl;

/// Takes the JSON of the object and of a patch with at least one op.
pub fn millis(kubectl: &Kubectl, directory: &Path, object: &[u8], patch: &[u8]) -> Result<f64> {
    const RUNS: usize = 9;
    const FAILING: &[u8] = br#"{"op":"test","path":"/kind","value":"-"}"#;
    let patch = patch.trim_ascii();
    let ops = &patch[1..patch.len() - 1];
    let write = |name: &str, content: &[u8]| {
        let path = directory.join(name);
        std::fs::write(&path, content).map(|()| path.to_string_lossy().into_owned())
    };
    let object = write("object.json", object)?;
    let patches = [
        write("applied.json", &[b"[", ops, b",", FAILING, b"]"].concat())?,
        write("skipped.json", &[b"[", FAILING, b",", ops, b"]"].concat())?,
    ];
    // The fastest run is the one that was disturbed least.
    let mut fastest = [Duration::MAX; 2];
    for _ in 0..RUNS {
        for (patch, fastest) in patches.iter().zip(&mut fastest) {
            let start = Instant::now();
            let arguments =
                ["patch", "--local", "--type=json", "-f", &object, "--patch-file", patch];
            let failure = kubectl.run(&arguments)?.failure;
            *fastest = start.elapsed().min(*fastest);
            // Its words are not passed on, since they may quote the object.
            let reached_it = failure.is_some_and(|it| it.to_string().contains("/kind failed"));
            ensure!(reached_it, "`kubectl patch --local` did not apply the webhook's patch");
        }
    }
    Ok(fastest[0].saturating_sub(fastest[1]).as_secs_f64() * 1e3)
}
