//! Follows protected fields through renames, where matching by name would go wrong.
//!
//! ```text
//! before   [{"name":"app","image":"a","args":["x"],"restartPolicy":"Always"}]
//! after    [{"name":"app","image":"shim"},{"name":"inner","image":"a","args":["x"]}]
//! ```
//!
//! `inner` has kept more of the old element than the new `app` has, so the field is its own.

use std::cmp::Reverse;

use super::follow::{Trace, distance};
use super::matching::leaves;
use super::split::Split;
use crate::engine::json::{Malformed, Node};

/// How many other elements are tried as an old one under a new name. This keeps the time linear.
const CANDIDATES: usize = 8;

/// Corrects `matches`, which give the old index of each element of the array `edited`. `removes`
/// tells whether the patch has ops that remove elements.
pub fn follow_renames(
    split: Split<'_>,
    edited: &Node,
    removes: bool,
    matches: &mut [Option<usize>],
) -> Result<(), Malformed> {
    let (Some(whole), Some(visible), Some(after)) =
        (split.whole.elements()?, split.visible.elements()?, edited.elements()?)
    else {
        return Ok(());
    };
    let trace = Trace::new(whole, after);
    // A positional diff never shifts elements, and never both removes and adds one.
    let removes =
        removes && edited.same_origin(split.whole) && (trace.has_shifted || trace.has_replaced);
    let [whole, old, new] = [whole, visible, after].map(|list| Vec::from_iter(list.iter()));

    // A match stands if it has no name to lose, or is as it was but for the protected fields.
    let (mut namesakes, mut old_done) = (vec![None; old.len()], vec![false; old.len()]);
    let mut new_done = vec![false; new.len()];
    for (to, matched) in matches.iter_mut().enumerate() {
        let Some(from) = *matched else { continue };
        let ops_agree = !trace.has_shifted || trace.index_of(from).is_none_or(|it| it == to);
        let is_intact = whole[from].shallow_eq(new[to]) || old[from].equals(new[to])?;
        if (ops_agree && is_intact) || old[from].name()?.is_none() {
            (old_done[from], new_done[to]) = (true, true);
        } else {
            (namesakes[from], *matched) = (Some(to), None);
        }
    }

    let others: Vec<_> = (0..new.len()).filter(|&to| !new_done[to]).take(CANDIDATES).collect();
    let new_leaves =
        new.iter().zip(&new_done).map(|(it, done)| (!done).then(|| leaves(it)).transpose());
    let (new_leaves, mut pairs) = (new_leaves.collect::<Result<Vec<_>, _>>()?, Vec::new());
    for from in (0..old.len()).filter(|&from| !old_done[from]) {
        let (namesake, in_place) = (namesakes[from], trace.index_of(from));
        let old_leaves = leaves(old[from])?;
        let was_removed = removes && in_place.is_none();
        let may_be_renamed = !was_removed && old[from].name()?.is_some();
        let renamed = in_place.iter().chain(&others).filter(|_| may_be_renamed);
        for &to in namesake.iter().chain(renamed.filter(|&&to| Some(to) != namesake)) {
            let Some(new_leaves) = &new_leaves[to] else { continue };
            let shared = old_leaves.intersection(new_leaves).count();
            let lost = old_leaves.len() - shared;
            let (is_namesake, is_in_place) = (namesake == Some(to), in_place == Some(to));
            let is_mostly_kept = lost == 0 || shared > 2 * lost;
            // One value in common is chance, unless the ops or the lack of a namesake back it up.
            let is_likely = shared > lost.max(usize::from(!is_in_place && namesake.is_some()));
            let is_same = if is_namesake {
                // Content outranks the ops: some diffs remove an edited element and add it again.
                let went_elsewhere = trace.has_shifted && in_place.is_some() && !is_in_place;
                is_mostly_kept || !(was_removed || went_elsewhere)
            } else {
                (is_likely && is_mostly_kept)
                    || distance(whole[from], new[to])? == 0
                    || (is_in_place && distance(old[from], new[to])? == 0)
            };
            if is_same || (is_likely && !is_namesake) {
                let rank =
                    (lost, Reverse((is_in_place && trace.has_shifted, is_namesake, is_in_place)));
                pairs.push((rank, from, to, is_same));
            }
        }
    }

    // The closest pairs first. One that is only likely gets nothing, but keeps others away.
    pairs.sort_unstable();
    for (_, from, to, is_same) in pairs {
        if !old_done[from] && !new_done[to] {
            (old_done[from], new_done[to]) = (true, true);
            matches[to] = is_same.then_some(from);
        }
    }
    Ok(())
}
