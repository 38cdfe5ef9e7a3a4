//! Finds where each element of an array went: by a name that only it has, or else by its content.
//!
//! ```text
//! before   {"name":"a","x":1}  {"key":"k"}  {"key":"l"}  {"key":"l"}
//! after    {"key":"k"}  {"name":"a","x":2}  {"key":"l"}
//! ```
//!
//! The first is found by name, and the second by content. The last two look alike, so neither is.

use std::borrow::Cow;
use std::hash::Hash;

use foldhash::HashMap;

use crate::engine::json::{Node, Room, TreeError};

/// Where an element is now.
#[derive(Clone, Copy)]
pub struct Place {
    pub index: usize,
    /// If not, its content is as it was.
    pub by_name: bool,
}

/// The memory for an element's entries in the tables, here and in the caller.
const TABLE_BYTES: usize = 160;

/// The place in `after` of each element of `before`. `content` gives the part of an element that
/// has to be unchanged. Elements that look alike are found only if nothing has moved.
pub fn follow(
    before: &[&Node],
    after: &[&Node],
    content: impl Fn(&Node) -> Result<Node, TreeError>,
    room: &Room,
) -> Result<Vec<Option<Place>>, TreeError> {
    room.spend(TABLE_BYTES * (before.len() + after.len()))?;
    let mut places = vec![None; before.len()];
    let mut is_taken = vec![false; after.len()];
    for (from, to) in unique_pairs(&names(before, room)?, &names(after, room)?) {
        places[from] = Some(Place { index: to, by_name: true });
        is_taken[to] = true;
    }

    // An element that a name identifies is never opened.
    let mut old = Vec::new();
    for from in (0..before.len()).filter(|&from| places[from].is_none()) {
        old.push((from, content(before[from])?));
    }
    if old.is_empty() {
        return Ok(places);
    }
    let mut new = Vec::new();
    for to in (0..after.len()).filter(|&to| !is_taken[to]) {
        new.push((to, content(after[to])?));
    }

    let mut is_unmoved = before.len() == after.len();
    for ((from, old), (to, new)) in old.iter().zip(&new) {
        is_unmoved = is_unmoved && from == to && old.equals(new, room)?;
    }
    if is_unmoved {
        for (index, _) in old {
            places[index] = Some(Place { index, by_name: false });
        }
        return Ok(places);
    }
    for (left, right) in unique_pairs(&fingerprints(&old, room)?, &fingerprints(&new, room)?) {
        let ((from, old), (to, new)) = (&old[left], &new[right]);
        if old.equals(new, room)? {
            places[*from] = Some(Place { index: *to, by_name: false });
        }
    }
    Ok(places)
}

fn names<'a>(elements: &[&'a Node], room: &Room) -> Result<Vec<Option<Cow<'a, str>>>, TreeError> {
    elements.iter().map(|element| element.name(room)).collect()
}

fn fingerprints(elements: &[(usize, Node)], room: &Room) -> Result<Vec<Option<u64>>, TreeError> {
    elements.iter().map(|(_, element)| element.fingerprint(room).map(Some)).collect()
}

/// The index on each side of every key that occurs exactly once on each.
fn unique_pairs<K: Hash + Eq>(left: &[Option<K>], right: &[Option<K>]) -> Vec<(usize, usize)> {
    let in_right = unique_indices(right);
    let mut pairs = Vec::new();
    for (key, index) in unique_indices(left) {
        if let (Some(left), Some(&Some(right))) = (index, in_right.get(key)) {
            pairs.push((left, right));
        }
    }
    pairs
}

/// Each key's index, or `None` if it occurs more than once.
fn unique_indices<K: Hash + Eq>(keys: &[Option<K>]) -> HashMap<&K, Option<usize>> {
    let mut indices = HashMap::default();
    for (index, key) in keys.iter().enumerate() {
        if let Some(key) = key {
            indices.entry(key).and_modify(|found| *found = None).or_insert(Some(index));
        }
    }
    indices
}
