//! Puts back fields that a webhook removed and may not remove.

use super::marked::{Mark, Marked};
use super::partners::{Names, Similarity, partners};
use crate::engine::json::{Children, Kind, Malformed, Node};

/// Restores each marked field of `original` that `result` lacks or has set to `null`, and
/// counts them. Objects on the way to it are made again. An array element that was removed
/// takes its fields with it.
pub fn protect(original: &Node, marks: &[Mark], result: &mut Node) -> Result<usize, Malformed> {
    if marks.is_empty() {
        return Ok(0);
    }
    put_back(&Marked::new(original, marks)?, result)
}

fn put_back(marked: &Marked, result: &mut Node) -> Result<usize, Malformed> {
    if result.shallow_eq(&marked.whole) {
        return Ok(0);
    }
    let mut count = 0;
    let mut repaired = result.clone();
    let is_present = |value: &&Node| value.kind() != Kind::Null;
    match (marked.whole.children()?, repaired.children_mut()?) {
        (Some(Children::Object(_)), Some(Children::Object(fields))) => {
            for field in &marked.fields {
                let kept = |now: &Node| is_present(&now) || !is_present(&&field.value);
                if !fields.get(&field.name).is_some_and(kept) {
                    fields.insert(&field.name, field.value.clone());
                    count += 1;
                }
            }
            for (name, below) in &marked.below_fields {
                let mut child =
                    fields.get(name).filter(is_present).cloned().unwrap_or_else(Node::empty_object);
                let restored = put_back(below, &mut child)?;
                if restored > 0 {
                    fields.insert(name, child);
                    count += restored;
                }
            }
        }
        (Some(Children::Array(before)), Some(Children::Array(elements))) => {
            for (element, from) in partners(before, elements, is_edit)?.into_iter().enumerate() {
                let find = |from| marked.below_elements.binary_search_by_key(&from, |it| it.0).ok();
                if let Some((found, element)) = from.and_then(find).zip(elements.get_mut(element)) {
                    count += put_back(&marked.below_elements[found].1, element)?;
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

/// Strict, since a field put into the wrong element is worse than one that is not put back.
fn is_edit(kin: &Similarity) -> bool {
    match kin.names {
        Names::Same => true,
        Names::Absent => kin.shared > kin.differing || (kin.in_turn && kin.differing == 0),
        Names::OnlyDifference | Names::Different => false,
    }
}
