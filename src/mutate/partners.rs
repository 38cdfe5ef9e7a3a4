//! Works out which element of an edited array is which element of the array before.
//!
//! A partner hands down the members that the type does not know. So unlike in a diff, where any
//! pair will do, two elements pair only if they seem to be the same thing.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::json::{Children, Elements, Kind, Malformed, Node};
use crate::patch::{Fate, follow};

/// How far among the unrecognised elements a partner is looked for. This keeps the time linear.
const REACH: usize = 32;

/// For each element of `after`, its index in `before`.
pub(super) fn partners(
    before: &Elements,
    after: &Elements,
) -> Result<Vec<Option<usize>>, Malformed> {
    let mut pairing = Pairing {
        old: before.iter().collect(),
        new: after.iter().collect(),
        partners: vec![None; after.len()],
        taken: vec![false; before.len()],
    };
    for (from, fate) in follow(before, after)?.into_iter().enumerate() {
        if let Fate::At(to) = fate {
            pairing.pair(from, to);
        }
    }
    pairing.pair_unmoved()?;
    pairing.pair_equals()?;
    pairing.pair_edited()?;
    Ok(pairing.partners)
}

/// For each element as the type encodes it, its index in the array that it was decoded from.
/// A list keeps the order and a set does not. `None` if the type did not keep every element.
pub(super) fn line_up(
    held: &Elements,
    encoded: &Elements,
) -> Result<Option<Vec<Option<usize>>>, Malformed> {
    if held.len() != encoded.len() {
        return Ok(None);
    }
    for (held_element, element) in held.iter().zip(encoded.iter()) {
        if Leaves::compare(element, held_element)?.differing > 0 {
            return partners(held, encoded).map(Some);
        }
    }
    Ok(Some((0..held.len()).map(Some).collect()))
}

struct Pairing<'a> {
    old: Vec<&'a Node>,
    new: Vec<&'a Node>,
    partners: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl Pairing<'_> {
    /// Does nothing if either is paired already.
    fn pair(&mut self, from: usize, to: usize) {
        if !self.taken[from] && self.partners[to].is_none() {
            (self.partners[to], self.taken[from]) = (Some(from), true);
        }
    }

    fn pair_if_equal(&mut self, from: usize, to: usize) -> Result<bool, Malformed> {
        let equal = self.old[from].equals(self.new[to])?;
        if equal {
            self.pair(from, to);
        }
        Ok(equal)
    }

    fn unpaired(&self) -> (Vec<usize>, Vec<usize>) {
        (
            (0..self.old.len()).filter(|&from| !self.taken[from]).collect(),
            (0..self.new.len()).filter(|&to| self.partners[to].is_none()).collect(),
        )
    }

    /// Elements that the type cannot tell apart are taken to be where they were.
    fn pair_unmoved(&mut self) -> Result<(), Malformed> {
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

    fn pair_equals(&mut self) -> Result<(), Malformed> {
        let (old, new) = self.unpaired();
        let mut waiting = HashMap::<u64, Vec<usize>>::default();
        for &from in old.iter().rev() {
            waiting.entry(self.old[from].fingerprint()?).or_default().push(from);
        }
        for to in new {
            if let Some(from) = waiting.get_mut(&self.new[to].fingerprint()?).and_then(Vec::pop) {
                self.pair_if_equal(from, to)?;
            }
        }
        Ok(())
    }

    fn pair_edited(&mut self) -> Result<(), Malformed> {
        let (old, new) = self.unpaired();
        let mut candidates = Vec::new();
        for (turn, &to) in new.iter().enumerate() {
            let near = old.iter().enumerate().take(turn + REACH).skip(turn.saturating_sub(REACH));
            for (old_turn, &from) in near {
                if let Some(kinship) = kinship(self.old[from], self.new[to], old_turn == turn)? {
                    candidates.push((Reverse(kinship), from, to));
                }
            }
        }
        candidates.sort_unstable();
        candidates.into_iter().for_each(|(_, from, to)| self.pair(from, to));
        Ok(())
    }
}

/// Ordered by how strongly it says that two elements are one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kinship {
    same_name: bool,
    shared_leaves: usize,
    in_turn: bool,
}

/// `in_turn` says that the two have the same place among the elements that are not yet paired.
fn kinship(old: &Node, new: &Node, in_turn: bool) -> Result<Option<Kinship>, Malformed> {
    let (leaves, old_name, new_name) = (Leaves::compare(old, new)?, old.name()?, new.name()?);
    let same_name = old_name.is_some() && old_name == new_name;
    let related = match (old_name, new_name) {
        _ if same_name => true,
        // Renamed, if most of the rest is the same. Otherwise one went and another came.
        (Some(_), Some(_)) => leaves.shared + 1 >= leaves.differing + leaves.missing,
        _ => leaves.shared > 0 || in_turn,
    };
    Ok(related.then_some(Kinship { same_name, shared_leaves: leaves.shared, in_turn }))
}

/// How the scalars of one value fare in another. Zero values say nothing, since types fill them in.
#[derive(Default)]
struct Leaves {
    shared: usize,
    differing: usize,
    missing: usize,
}

impl Leaves {
    fn compare(value: &Node, other: &Node) -> Result<Self, Malformed> {
        let mut leaves = Self::default();
        let mut pending = vec![(value, Some(other))];
        while let Some((node, other)) = pending.pop() {
            match (node.children()?, other) {
                (Some(Children::Object(members)), _) => {
                    let others = other.map(Node::members).transpose()?.flatten();
                    let counterpart = |name| others.and_then(|others| others.get(name));
                    pending.extend(members.iter().map(|(name, it)| (it, counterpart(name))));
                }
                (Some(Children::Array(elements)), _) => {
                    let others = other.map(Node::elements).transpose()?.flatten();
                    let mut others = others.into_iter().flat_map(Elements::iter);
                    pending.extend(elements.iter().map(|element| (element, others.next())));
                }
                (None, Some(other)) if node.equals(other)? => {
                    leaves.shared += usize::from(!is_zero(node));
                }
                (None, Some(other)) if other.kind() != Kind::Null => leaves.differing += 1,
                (None, _) => leaves.missing += usize::from(!is_zero(node)),
            }
        }
        Ok(leaves)
    }
}

fn is_zero(scalar: &Node) -> bool {
    matches!(scalar.raw(), Some(b"null" | b"false" | b"0" | b"0.0" | b"\"\""))
}
