//! Works out which element of an array is which after a typed edit, so that it keeps the fields
//! that the type does not know.
//!
//! An element is recognised by its name, or else by its content. One that was edited as well has
//! no other mark than the values that it kept. There is nobody to ask, and to take it for a new one
//! would lose those fields. Hidden and protected fields are never placed this way.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::engine::json::{Children, Elements, Kind, Node, TreeError, UNLIMITED};
use crate::engine::patch::follow;

/// How far among the unrecognised elements a match is looked for. This keeps the time linear.
const WINDOW: usize = 32;

/// For each element of `after`, its index in `before`.
pub fn match_elements(
    before: &Elements,
    after: &Elements,
) -> Result<Vec<Option<usize>>, TreeError> {
    let mut pairing = Pairing {
        old: before.iter().collect(),
        new: after.iter().collect(),
        matches: vec![None; after.len()],
        taken: vec![false; before.len()],
    };
    let places = follow(&pairing.old, &pairing.new, |element| Ok(element.clone()), UNLIMITED)?;
    for (from, place) in places.into_iter().enumerate() {
        if let Some(place) = place {
            pairing.pair(from, place.index);
        }
    }
    pairing.pair_unmoved()?;
    pairing.pair_equals()?;
    pairing.pair_edited()?;
    Ok(pairing.matches)
}

struct Pairing<'a> {
    old: Vec<&'a Node>,
    new: Vec<&'a Node>,
    matches: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl Pairing<'_> {
    /// Does nothing if either is paired already.
    fn pair(&mut self, from: usize, to: usize) {
        if !self.taken[from] && self.matches[to].is_none() {
            (self.matches[to], self.taken[from]) = (Some(from), true);
        }
    }

    fn pair_if_equal(&mut self, from: usize, to: usize) -> Result<bool, TreeError> {
        let equal = self.old[from].equals(self.new[to], UNLIMITED)?;
        if equal {
            self.pair(from, to);
        }
        Ok(equal)
    }

    fn unpaired(&self) -> (Vec<usize>, Vec<usize>) {
        (
            (0..self.old.len()).filter(|&from| !self.taken[from]).collect(),
            (0..self.new.len()).filter(|&to| self.matches[to].is_none()).collect(),
        )
    }

    /// Elements that look the same are taken to be where they were.
    fn pair_unmoved(&mut self) -> Result<(), TreeError> {
        let (old, new) = self.unpaired();
        for (&from, &to) in old.iter().zip(&new) {
            if !self.pair_if_equal(from, to)? && old.len() != new.len() {
                break;
            }
        }
        for (&from, &to) in old.iter().rev().zip(new.iter().rev()) {
            if !self.pair_if_equal(from, to)? {
                break;
            }
        }
        Ok(())
    }

    fn pair_equals(&mut self) -> Result<(), TreeError> {
        let (old, new) = self.unpaired();
        let mut waiting = HashMap::<u64, Vec<usize>>::default();
        for &from in old.iter().rev() {
            waiting.entry(self.old[from].fingerprint(UNLIMITED)?).or_default().push(from);
        }
        for to in new {
            if let Some(from) =
                waiting.get_mut(&self.new[to].fingerprint(UNLIMITED)?).and_then(Vec::pop)
            {
                self.pair_if_equal(from, to)?;
            }
        }
        Ok(())
    }

    /// The most alike pair first.
    fn pair_edited(&mut self) -> Result<(), TreeError> {
        let (old, new) = self.unpaired();
        let mut candidates = Vec::new();
        for (rank, &to) in new.iter().enumerate() {
            let near = old.iter().enumerate().take(rank + WINDOW).skip(rank.saturating_sub(WINDOW));
            for (old_rank, &from) in near {
                if let Some(strength) = as_edit(self.old[from], self.new[to], old_rank == rank)? {
                    candidates.push((Reverse(strength), from, to));
                }
            }
        }
        candidates.sort_unstable();
        candidates.into_iter().for_each(|(_, from, to)| self.pair(from, to));
        Ok(())
    }
}

/// If `new` can be an edit of `old`, how well that fits. `same_rank` tells that the two have the
/// same place among the elements that are not yet paired.
fn as_edit(old: &Node, new: &Node, same_rank: bool) -> Result<Option<impl Ord + use<>>, TreeError> {
    let Similarity { shared, differing, missing } = Similarity::of(old, new)?;
    let (same_name, is_edit) = match (old.name(UNLIMITED)?, new.name(UNLIMITED)?) {
        (Some(old), Some(new)) if old == new => (true, true),
        // Renamed, if most of the rest is the same. Otherwise one went and another came.
        (Some(_), Some(_)) if shared > 0 && shared + 1 >= differing + missing => (false, true),
        (Some(_), Some(_)) => (false, differs_only_in_name(old, new)?),
        _ => (false, shared > 0 || same_rank),
    };
    Ok(is_edit.then_some((same_name, shared, same_rank)))
}

/// How an old element relates to a new one.
#[derive(Default)]
pub struct Similarity {
    /// The old one's scalars that the new one has too. Zero values do not count: types fill them in.
    pub shared: usize,
    /// Those for which it has another value.
    pub differing: usize,
    /// Those that it lacks.
    pub missing: usize,
}

impl Similarity {
    pub fn of(old: &Node, new: &Node) -> Result<Self, TreeError> {
        let mut leaves = Self::default();
        let mut pending = vec![(old, Some(new))];
        while let Some((node, other)) = pending.pop() {
            match (node.children(UNLIMITED)?, other) {
                (Some(Children::Object(fields)), _) => {
                    let others = other.map(|node| node.fields(UNLIMITED)).transpose()?.flatten();
                    let counterpart = |name| others.and_then(|others| others.get(name));
                    pending.extend(fields.iter().map(|(name, it)| (it, counterpart(name))));
                }
                (Some(Children::Array(elements)), _) => {
                    let others = other.map(|node| node.elements(UNLIMITED)).transpose()?.flatten();
                    let mut others = others.into_iter().flat_map(Elements::iter);
                    pending.extend(elements.iter().map(|element| (element, others.next())));
                }
                (None, _) if is_zero(node) => {}
                (None, Some(other)) if node.equals(other, UNLIMITED)? => leaves.shared += 1,
                (None, Some(other)) if other.kind() != Kind::Null => leaves.differing += 1,
                (None, _) => leaves.missing += 1,
            }
        }
        Ok(leaves)
    }
}

fn differs_only_in_name(old: &Node, new: &Node) -> Result<bool, TreeError> {
    let [mut old, mut new] = [old.clone(), new.clone()];
    for element in [&mut old, &mut new] {
        if let Some(Children::Object(fields)) = element.children_mut(UNLIMITED)? {
            fields.remove("name");
        }
    }
    old.equals(&new, UNLIMITED)
}

fn is_zero(scalar: &Node) -> bool {
    matches!(scalar.raw(), Some(b"null" | b"false" | b"0" | b"0.0" | b"\"\""))
}
