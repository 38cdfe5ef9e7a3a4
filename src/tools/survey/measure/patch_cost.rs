//! How much sooner the API server is done with a smaller patch, which no call to the webhook shows.
//!
//! kubectl has the server's patch library, and `kubectl patch --local` runs it with no cluster. It
//! is timed with each of the two patches, so that its start and its reading of the object cancel out.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::tools::survey::kubectl::Kubectl;

/// The milliseconds that `small` saves over `large`. All three texts are JSON.
pub fn saving(
    kubectl: &Kubectl,
    directory: &Path,
    object: &[u8],
    [large, small]: [&[u8]; 2],
) -> Result<f64> {
    const RUNS: usize = 7;
    /// kubectl's start varies by milliseconds, so one run patches many copies of the object.
    const BYTES_PER_RUN: usize = 1_000_000;
    let copies = BYTES_PER_RUN.div_ceil(object.len() + large.len());
    let write = |name: &str, content: &[u8]| {
        let path = directory.join(name);
        std::fs::write(&path, content).map(|()| path.to_string_lossy().into_owned())
    };
    let objects = write("objects.json", &object.repeat(copies))?;
    let patches = [write("large.json", large)?, write("small.json", small)?];
    // The fastest run is the one that was disturbed least.
    let mut fastest = [Duration::MAX; 2];
    for _ in 0..RUNS {
        for (patch, fastest) in patches.iter().zip(&mut fastest) {
            let start = Instant::now();
            let arguments =
                ["patch", "--local", "--type=json", "-f", &objects, "--patch-file", patch];
            let failure = kubectl.run(&arguments)?.failure;
            *fastest = start.elapsed().min(*fastest);
            // Its words are not passed on, since they may quote the object.
            ensure!(failure.is_none(), "`kubectl patch --local` did not apply the webhook's patch");
        }
    }
    Ok(fastest[0].saturating_sub(fastest[1]).as_secs_f64() * 1e3 / copies as f64)
}
