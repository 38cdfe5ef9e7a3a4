//! Works out which element of an edited array is which element of the array before.
//!
//! An element inherits from its match the fields that the editor did not know. So unlike in a diff,
//! where any pair will do, two elements match only if they seem to be the same thing.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::follow::{Position, distance, follow};
use crate::engine::json::{Children, Elements, Kind, Malformed, Node};

/// How far among the unrecognised elements a match is looked for. This keeps the time linear.
const WINDOW: usize = 32;

/// For each element of `after`, its index in `before`. Of the elements that neither name nor
/// content identifies, those pair that `is_edit` takes for one, the most similar first.
pub fn match_elements(
    before: &Elements,
    after: &Elements,
    is_edit: impl Fn(&Similarity) -> bool,
) -> Result<Vec<Option<usize>>, Malformed> {
    let mut pairing = Pairing {
        old: before.iter().collect(),
        new: after.iter().collect(),
        matches: vec![None; after.len()],
        taken: vec![false; before.len()],
    };
    for (from, position) in follow(before, after)?.into_iter().enumerate() {
        if let Position::ByName(to) | Position::ByContent(to) = position {
            pairing.pair(from, to);
        }
    }
    pairing.pair_unmoved()?;
    pairing.pair_equals()?;
    pairing.pair_edited(is_edit)?;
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
            (0..self.new.len()).filter(|&to| self.matches[to].is_none()).collect(),
        )
    }

    /// Elements that look the same are taken to be where they were.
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

    fn pair_edited(&mut self, is_edit: impl Fn(&Similarity) -> bool) -> Result<(), Malformed> {
        let (old, new) = self.unpaired();
        let mut candidates = Vec::new();
        for (rank, &to) in new.iter().enumerate() {
            let near = old.iter().enumerate().take(rank + WINDOW).skip(rank.saturating_sub(WINDOW));
            for (old_rank, &from) in near {
                let similarity = Similarity {
                    same_rank: old_rank == rank,
                    ..Similarity::of(self.old[from], self.new[to])?
                };
                if is_edit(&similarity) {
                    let strength =
                        (similarity.names == Names::Same, similarity.shared, similarity.same_rank);
                    candidates.push((Reverse(strength), from, to));
                }
            }
        }
        candidates.sort_unstable();
        candidates.into_iter().for_each(|(_, from, to)| self.pair(from, to));
        Ok(())
    }
}

/// How an old element relates to a new one.
#[derive(Default)]
pub struct Similarity {
    pub names: Names,
    /// The old one's scalars that the new one has too. Zero values do not count: types fill them in.
    pub shared: usize,
    /// Those for which it has another value.
    pub differing: usize,
    /// Those that it lacks.
    pub missing: usize,
    /// The two have the same place among the elements that are not yet paired.
    pub same_rank: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Names {
    /// Of at least one.
    #[default]
    Absent,
    Same,
    /// And all other fields are equal.
    OnlyDifference,
    Different,
}

impl Similarity {
    pub fn of(old: &Node, new: &Node) -> Result<Self, Malformed> {
        let names = match old.name()?.zip(new.name()?) {
            None => Names::Absent,
            Some((old, new)) if old == new => Names::Same,
            Some(_) if distance(old, new)? == 0 => Names::OnlyDifference,
            Some(_) => Names::Different,
        };
        let mut leaves = Self { names, ..Self::default() };
        let mut pending = vec![(old, Some(new))];
        while let Some((node, other)) = pending.pop() {
            match (node.children()?, other) {
                (Some(Children::Object(fields)), _) => {
                    let others = other.map(Node::fields).transpose()?.flatten();
                    let counterpart = |name| others.and_then(|others| others.get(name));
                    pending.extend(fields.iter().map(|(name, it)| (it, counterpart(name))));
                }
                (Some(Children::Array(elements)), _) => {
                    let others = other.map(Node::elements).transpose()?.flatten();
                    let mut others = others.into_iter().flat_map(Elements::iter);
                    pending.extend(elements.iter().map(|element| (element, others.next())));
                }
                (None, Some(other)) if node.equals(other)? => {
                    leaves.shared += usize::from(!is_zero(node));
                }
                (None, Some(other)) if other.kind() != Kind::Null => {
                    leaves.differing += usize::from(!is_zero(node));
                }
                (None, _) => leaves.missing += usize::from(!is_zero(node)),
            }
        }
        Ok(leaves)
    }
}

/// A hash of each scalar in `node`, with the names of the fields that lead to it. Indices do not
/// count, so an insert changes no other hash. Nor do zero values, or the `name` of `node` itself.
pub fn leaves(node: &Node) -> Result<HashSet<u64>, Malformed> {
    let (hasher, mut leaves) = (FixedState::default(), HashSet::default());
    let mut pending = vec![(0, node)];
    while let Some((path, node)) = pending.pop() {
        match node.children()? {
            Some(Children::Object(fields)) => {
                let fields = fields.iter().filter(|&(name, _)| (path, name) != (0, "name"));
                pending.extend(fields.map(|(name, it)| (hasher.hash_one((path, name)), it)));
            }
            Some(Children::Array(elements)) => {
                pending.extend(elements.iter().map(|it| (!path, it)))
            }
            None if is_zero(node) => {}
            None => _ = leaves.insert(hasher.hash_one((path, node.fingerprint()?))),
        }
    }
    Ok(leaves)
}

fn is_zero(scalar: &Node) -> bool {
    matches!(scalar.raw(), Some(b"null" | b"false" | b"0" | b"0.0" | b"\"\""))
}
