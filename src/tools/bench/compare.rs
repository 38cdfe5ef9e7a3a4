//! Two targets' answers and speeds, side by side.

use std::time::Instant;

use super::check::Checker;
use super::load::Load;
use super::report::{Comparison, Ratio, Speedup};
use super::stats::Speed;
use crate::engine::compare::{Difference, Differences, names};

/// Sends a few of the reviews that got different answers again, to learn whether those vary by
/// themselves. A short run may have sent each only once. Returns the requests sent to each target.
pub async fn repeat_differing(first: &Load, second: &Load) -> u64 {
    const MAX_REVIEWS: usize = 5;
    /// A value that is one of two then stays the same at both targets once in 65,000 runs.
    const REPEATS: u64 = 8;
    let (mut sent, mut varying) = (0, Differences::new());
    let pairs = first.checkers.iter().zip(&second.checkers).enumerate();
    let differing = pairs.filter(|(_, (a, b))| between(a, b).is_some_and(|it| !it.is_empty()));
    for (index, (a, b)) in differing.take(MAX_REVIEWS).collect::<Vec<_>>() {
        for _ in 0..REPEATS {
            varying.extend(excused(a, b));
            if between(a, b).is_none_or(|differences| differences.is_subset(&varying)) {
                break;
            }
            sent += 1;
            let (to_a, to_b) =
                (first.send(index, Instant::now()).await, second.send(index, Instant::now()).await);
            if to_a.and(to_b).is_err() {
                return sent;
            }
        }
    }
    sent
}

/// Compares the answers so far. It leaves `speedup` empty.
pub fn answers(first: &Load, second: &Load) -> Comparison {
    let (mut compared, mut differences, mut varying) = (0, Differences::new(), Differences::new());
    for (a, b) in first.checkers.iter().zip(&second.checkers) {
        let Some(found) = between(a, b) else { continue };
        compared += 1;
        differences.extend(found.into_iter().chain(&a.varying() ^ &b.varying()));
        varying.extend(excused(a, b));
    }
    let differences = &differences - &varying;
    Comparison {
        same_object: (compared > 0).then_some(differences.is_empty()),
        not_compared: first.checkers.len() - compared,
        differences: names(&differences),
        varying: names(&varying),
        speedup: None,
    }
}

/// Takes each target's speed over the whole run, and in each round.
pub fn speed(first: (Speed, &[Speed]), second: (Speed, &[Speed])) -> Speedup {
    let ratio = |of: fn(&Speed, &Speed) -> f64| {
        Ratio::new(of(&first.0, &second.0), first.1.iter().zip(second.1).map(|(a, b)| of(a, b)))
    };
    Speedup {
        saved_ms: ratio(|a, b| (a.p50 - b.p50) * 1e3),
        p50: ratio(|a, b| a.p50 / b.p50),
        p99: ratio(|a, b| a.p99 / b.p99),
        throughput: ratio(|a, b| b.throughput / a.throughput),
        rounds: first.1.len(),
    }
}

/// Where the first answers to one review differ, if both targets gave one.
fn between(a: &Checker, b: &Checker) -> Option<Differences> {
    Some(a.first()?.differences(b.first()?))
}

/// What varies at either target, since a clock may tick during the turn of only one.
/// A verdict that is steady at one and not at the other is a real difference.
fn excused(a: &Checker, b: &Checker) -> Differences {
    let (in_a, in_b) = (a.varying(), b.varying());
    // A burst's pods differ, so an answer that varies at one target may be for the wrong pod.
    let mut varying = if a.sample().is_burst { &in_a & &in_b } else { &in_a | &in_b };
    if in_a.contains(&Difference::Verdict) != in_b.contains(&Difference::Verdict) {
        varying.remove(&Difference::Verdict);
    }
    varying
}
