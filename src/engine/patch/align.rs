//! Decides which element of one array became which element of another, for the diff.
//!
//! ```text
//! before   a b c d e     `a` and `e` are the common head and tail
//! after    a d x b c e   `b c` is the longest common subsequence, and stays; `d` moved; `x` is new
//! ```
//!
//! A wrong guess costs bytes, never correctness: paired elements are still compared in full.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet, HashSetExt};

use super::lcs::common_subsequence;
use crate::engine::json::{Node, Room, TreeError};

/// Where an element of the new array comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    New,
    /// From this index, in the same order as all other elements that stayed.
    Stayed(usize),
    Moved(usize),
}

impl Origin {
    pub fn index(self) -> Option<usize> {
        match self {
            Self::New => None,
            Self::Stayed(index) | Self::Moved(index) => Some(index),
        }
    }
}

/// How many elements are tried as the origin of an edited one that has no name.
const CANDIDATES: usize = 16;
/// The memory for an element's origin and its edit.
const ELEMENT_BYTES: usize = 48;
/// And for its entries in the tables, if it is outside the common head and tail.
const TABLE_BYTES: usize = 96;

/// The origin of each element of `after`.
///
/// Elements pair by `name`, or else by content. What is left pairs by similarity, where it stands,
/// if `may_overwrite` allows. Elements under `short` bytes are rewritten rather than moved.
pub fn pair_elements(
    before: &[&Node],
    after: &[&Node],
    short: usize,
    may_overwrite: impl Fn(&Node) -> bool,
    room: &Room,
) -> Result<Vec<Origin>, TreeError> {
    room.spend(ELEMENT_BYTES * (before.len() + after.len()))?;
    let shorter = before.len().min(after.len());
    let head = count_matching(before.iter().zip(after), room)?;
    let tail =
        count_matching(before.iter().rev().zip(after.iter().rev()).take(shorter - head), room)?;
    let (old, new) = (&before[head..before.len() - tail], &after[head..after.len() - tail]);

    let mut origins: Vec<_> = (0..head).map(Origin::Stayed).collect();
    if old.is_empty() || new.is_empty() {
        origins.resize(head + new.len(), Origin::New);
    } else {
        room.spend(TABLE_BYTES * (old.len() + new.len()))?;
        let mut middle = Pairing::new(old, new, room)?;
        let anchors = common_subsequence(&middle.old_tokens, &middle.new_tokens, room)?;
        for &(from, to) in &anchors {
            middle.pair(to, Origin::Stayed(from));
        }
        middle.pair_moves(|element| element.len_under(short).is_none());
        // What is left between two anchors was probably edited where it stands.
        let mut gap = (0, 0);
        for (from, to) in anchors.into_iter().chain([(old.len(), new.len())]) {
            middle.pair_in_place(gap.0..from, gap.1..to, &may_overwrite, room)?;
            gap = (from + 1, to + 1);
        }
        middle.pair_moves(|_| true);
        origins.extend(middle.origins.into_iter().map(|origin| match origin {
            Origin::New => Origin::New,
            Origin::Stayed(index) => Origin::Stayed(head + index),
            Origin::Moved(index) => Origin::Moved(head + index),
        }));
    }
    origins.extend((before.len() - tail..before.len()).map(Origin::Stayed));
    Ok(origins)
}

/// How many fields two objects plainly share.
fn similarity(left: &Node, right: &Node, room: &Room) -> Result<usize, TreeError> {
    let (Some(left), Some(right)) = (left.fields(room)?, right.fields(room)?) else { return Ok(0) };
    let (fewer, more) = if left.len() <= right.len() { (left, right) } else { (right, left) };
    let shared =
        |(name, value): &(&str, &Node)| more.get(name).is_some_and(|it| it.shallow_eq(value, room));
    Ok(fewer.iter().filter(shared).count())
}

fn count_matching<'a>(
    pairs: impl Iterator<Item = (&'a &'a Node, &'a &'a Node)>,
    room: &Room,
) -> Result<usize, TreeError> {
    let mut count = 0;
    for (old, new) in pairs {
        if !old.shallow_eq(new, room) {
            let name = old.name(room)?;
            if name.is_none() || name != new.name(room)? {
                break;
            }
        }
        count += 1;
    }
    Ok(count)
}

struct Pairing<'a> {
    old: &'a [&'a Node],
    new: &'a [&'a Node],
    old_tokens: Vec<u64>,
    new_tokens: Vec<u64>,
    origins: Vec<Origin>,
    taken: Vec<bool>,
}

impl<'a> Pairing<'a> {
    fn new(old: &'a [&'a Node], new: &'a [&'a Node], room: &Room) -> Result<Self, TreeError> {
        let (old_texts, new_texts) = (text_hashes(old), text_hashes(new));
        Ok(Self {
            old_tokens: tokens(old, &old_texts, &new_texts, room)?,
            new_tokens: tokens(new, &new_texts, &old_texts, room)?,
            origins: vec![Origin::New; new.len()],
            taken: vec![false; old.len()],
            old,
            new,
        })
    }

    fn pair(&mut self, to: usize, origin: Origin) {
        self.origins[to] = origin;
        if let Some(from) = origin.index() {
            self.taken[from] = true;
        }
    }

    fn pair_moves(&mut self, worth_moving: impl Fn(&Node) -> bool) {
        let mut waiting = HashMap::<u64, Vec<usize>>::default();
        for from in (0..self.old.len()).rev() {
            if !self.taken[from] && worth_moving(self.old[from]) {
                waiting.entry(self.old_tokens[from]).or_default().push(from);
            }
        }
        for to in 0..self.new.len() {
            if self.origins[to] == Origin::New
                && let Some(from) = waiting.get_mut(&self.new_tokens[to]).and_then(Vec::pop)
            {
                self.pair(to, Origin::Moved(from));
            }
        }
    }

    /// One edit is always shorter than a remove and an add, so as many pair up as can.
    fn pair_in_place(
        &mut self,
        old: Range<usize>,
        new: Range<usize>,
        may_overwrite: impl Fn(&Node) -> bool,
        room: &Room,
    ) -> Result<(), TreeError> {
        let old: Vec<_> =
            old.filter(|&from| !self.taken[from] && may_overwrite(self.old[from])).collect();
        let new: Vec<_> = new.filter(|&to| self.origins[to] == Origin::New).collect();
        let (mut old, mut new) = (&old[..], &new[..]);
        while !old.is_empty() && !new.is_empty() {
            // The longer side may pass over as many elements as it has to spare.
            let spare = old.len().abs_diff(new.len()).min(CANDIDATES);
            let skips = |skip| if old.len() > new.len() { (skip, 0) } else { (0, skip) };
            let (mut best, mut best_similarity) = ((0, 0), 0);
            for (from, to) in (0..=spare).filter(|_| spare > 0).map(skips) {
                let similarity = similarity(self.old[old[from]], self.new[new[to]], room)?;
                if similarity > best_similarity {
                    (best, best_similarity) = ((from, to), similarity);
                }
            }
            self.pair(new[best.1], Origin::Stayed(old[best.0]));
            (old, new) = (&old[best.0 + 1..], &new[best.1 + 1..]);
        }
        Ok(())
    }
}

fn text_hashes(elements: &[&Node]) -> Vec<Option<u64>> {
    let hasher = FixedState::default();
    elements.iter().map(|element| element.raw().map(|text| hasher.hash_one(text))).collect()
}

/// What identifies each element: its text if the other side has that too, which takes no parsing;
/// or else its name; or else its meaning.
fn tokens(
    elements: &[&Node],
    own_texts: &[Option<u64>],
    other_texts: &[Option<u64>],
    room: &Room,
) -> Result<Vec<u64>, TreeError> {
    let mut shared = HashSet::with_capacity(other_texts.len());
    shared.extend(other_texts.iter().flatten().copied());
    let token = |(element, text): (&&Node, &Option<u64>)| {
        if let Some(text) = text.filter(|text| shared.contains(text)) {
            return Ok(text);
        }
        let name = element.name(room)?.map(|name| FixedState::default().hash_one(name));
        name.map_or_else(|| element.fingerprint(room), Ok)
    };
    elements.iter().zip(own_texts).map(token).collect()
}
