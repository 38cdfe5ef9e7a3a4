//! Two targets' answers and speeds, side by side.

use std::time::Instant;

use super::check::Checker;
use super::load::Load;
use super::report::{Comparison, Ratio, Speedup};
use super::stats::Speed;
use crate::engine::compare::{Differences, names};
use crate::engine::variation::{Excuse, Variation};
use crate::tools::replay::client::Failure;

/// Sends a few of the reviews that got different answers again, to learn whether those vary by
/// themselves. A short run may have sent each only once.
pub async fn repeat_differing(loads: [&Load; 2]) -> Result<(), Failure> {
    const MAX_REVIEWS: usize = 5;
    let (mut repeated, mut varying) = (0, Differences::new());
    for (index, (a, b)) in loads[0].checkers.iter().zip(&loads[1].checkers).enumerate() {
        let found = &between(a, b).unwrap_or_default() - &varying;
        if found.is_empty() || repeated == MAX_REVIEWS {
            continue;
        }
        repeated += 1;
        let repeat = |side: usize| async move {
            loads[side].send(index, Instant::now()).await?;
            Ok::<_, Failure>(loads[side].checkers[index].varying())
        };
        let mut variation = variation(a, b);
        variation.ask_again(&found, repeat).await?;
        varying.extend(variation.excused());
    }
    Ok(())
}

/// Compares the answers so far. It leaves `speedup` empty.
pub fn answers(first: &Load, second: &Load) -> Comparison {
    let (mut compared, mut differences, mut varying) = (0, Differences::new(), Differences::new());
    for (a, b) in first.checkers.iter().zip(&second.checkers) {
        let Some(found) = between(a, b) else { continue };
        compared += 1;
        let variation = variation(a, b);
        differences.extend(&found | &variation.one_sided());
        varying.extend(variation.excused());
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

fn variation(a: &Checker, b: &Checker) -> Variation {
    let excuse = if a.sample().is_burst { Excuse::BothSides } else { Excuse::VerdictOnBothSides };
    Variation::new([a.varying(), b.varying()], excuse)
}
