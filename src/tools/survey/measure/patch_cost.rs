//! How much sooner the API server is done with a smaller patch, which no call to the webhook shows.
//!
//! kubectl has the server's JSON reader and patch library, and with `--local` runs them with no
//! cluster. Its start varies by milliseconds, so each run works on many copies, and only the
//! differences between runs are used.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;

use crate::tools::survey::kubectl::Kubectl;

/// A webhook's reply and the patch in it, as JSON.
pub struct Patched {
    pub reply: Bytes,
    pub patch: Bytes,
}

/// The milliseconds that `small` saves over `large`, in reading the reply and applying its patch.
pub fn saving(
    kubectl: &Kubectl,
    directory: &Path,
    object: &[u8],
    [large, small]: [Patched; 2],
) -> Result<f64> {
    const BYTES_PER_RUN: usize = 2_000_000;
    let write = |name: &str, content: &[u8]| {
        let path = directory.join(name);
        std::fs::write(&path, content).map(|()| path.to_string_lossy().into_owned())
    };

    // kubectl reads a patch as YAML first, once. The runs on a single object take that off.
    let copies = BYTES_PER_RUN.div_ceil(object.len() + large.patch.len());
    let (one, many) = (write("one.json", object)?, write("many.json", &object.repeat(copies + 1))?);
    let patches = [write("large.json", &large.patch)?, write("small.json", &small.patch)?];
    let apply =
        |patch, objects| ["patch", "--local", "--type=json", "--patch-file", patch, "-f", objects];
    let [large_many, large_one, small_many, small_one] =
        [(0, &many), (0, &one), (1, &many), (1, &one)].map(|(it, on)| apply(&patches[it], on));
    // Its words are not passed on, since they may quote the object.
    let applies = kubectl.run(&large_one)?.failure.or(kubectl.run(&small_one)?.failure).is_none();
    ensure!(applies, "`kubectl patch --local` did not apply the webhook's patch");
    let [large_many, large_one, small_many, small_one] =
        fastest(kubectl, [&large_many, &large_one, &small_many, &small_one])?;
    let applying = ((large_many - large_one) - (small_many - small_one)) / copies as f64;

    // The reply counts too, since kube-rs spells out each byte of a patch as a number. kubectl has no
    // type for a reply and refuses it, but only after four passes over it, as many as the server makes.
    let copies = BYTES_PER_RUN.div_ceil(large.reply.len());
    let large = write("large.json", &large.reply.repeat(copies))?;
    let small = write("small.json", &small.reply.repeat(copies))?;
    let read = |replies| ["set", "selector", "--local", "a=b", "-f", replies];
    let [large, small] = fastest(kubectl, [&read(&large), &read(&small)])?;
    Ok((applying + (large - small) / copies as f64).max(0.0))
}

/// Runs the commands in turns, and gives the milliseconds of each one's least disturbed run.
fn fastest<const N: usize>(kubectl: &Kubectl, commands: [&[&str]; N]) -> Result<[f64; N]> {
    const RUNS: usize = 5;
    let mut fastest = [f64::MAX; N];
    for _ in 0..RUNS {
        for (arguments, fastest) in commands.iter().zip(&mut fastest) {
            let start = Instant::now();
            kubectl.run(arguments)?;
            *fastest = fastest.min(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    Ok(fastest)
}
