//! Puts back members that a webhook removed and may not remove.

use super::follow::{Fate, follow};
use super::marked::{Mark, Marked};
use crate::json::{Children, Kind, Malformed, Node};

/// Restores each marked member of `original` that `result` lacks or has set to `null`, and
/// counts them. Objects on the way to it are made again. An array element that was removed
/// takes its members with it.
pub fn protect(original: &Node, marks: &[Mark], result: &mut Node) -> Result<usize, Malformed> {
    if marks.is_empty() {
        return Ok(0);
    }
    put_back(&Marked::new(original, marks)?, result)
}

fn put_back(marked: &Marked, result: &mut Node) -> Result<usize, Malformed> {
    if result.is_same(&marked.whole) {
        return Ok(0);
    }
    let mut count = 0;
    let mut repaired = result.clone();
    let is_present = |value: &&Node| value.kind() != Kind::Null;
    match (marked.visible.children()?, repaired.children_mut()?) {
        (Some(Children::Object(_)), Some(Children::Object(members))) => {
            for member in &marked.members {
                let kept = |now: &Node| is_present(&now) || !is_present(&&member.value);
                if !members.get(&member.name).is_some_and(kept) {
                    members.insert(&member.name, member.value.clone());
                    count += 1;
                }
            }
            for (name, below) in &marked.below_members {
                let mut child = members
                    .get(name)
                    .filter(is_present)
                    .cloned()
                    .unwrap_or_else(Node::empty_object);
                let restored = put_back(below, &mut child)?;
                if restored > 0 {
                    members.insert(name, child);
                    count += restored;
                }
            }
        }
        (Some(Children::Array(before)), Some(Children::Array(elements))) => {
            let fates = follow(before, elements)?;
            // Where nothing is seen to come, go or move, an edited element is where it was.
            let in_place = before.len() == elements.len()
                && fates
                    .iter()
                    .enumerate()
                    .all(|(at, fate)| [Fate::At(at), Fate::Unclear].contains(fate));
            for (from, below) in &marked.below_elements {
                let to = match fates[*from] {
                    Fate::At(to) => to,
                    Fate::Unclear if in_place => *from,
                    Fate::Unclear | Fate::Gone => continue,
                };
                if let Some(element) = elements.get_mut(to) {
                    count += put_back(below, element)?;
                }
            }
        }
        _ => {}
    }
    if count > 0 {
        *result = repaired;
    }
    Ok(count)
}
