//! Puts back fields that a webhook removed and may not remove.
//!
//! Unlike with hidden fields, asking again would not help: the webhook has seen these. So where it
//! is unclear which array element is which, the closest one is taken, or none.

use std::sync::Arc;

use super::Op;
use super::matching::{Names, Similarity, match_elements};
use super::renames::follow_renames;
use super::split::{Split, within};
use crate::engine::json::{Children, Kind, Malformed, Mark, Node};

/// Restores each marked field of `original` that `result` lacks or has set to `null`, and
/// counts them. Objects on the way to it are made again. An array element that was removed
/// takes its fields with it. `ops` are those that made `result`, if any did.
pub fn protect(
    original: &Node,
    marks: &Arc<[Mark]>,
    ops: &[Op<'_>],
    result: &mut Node,
) -> Result<usize, Malformed> {
    if marks.is_empty() {
        return Ok(0);
    }
    let is_index = |token: &str| token.parse::<isize>().is_ok();
    let removes_element = |op: &Op<'_>| matches!(op, Op::Remove { path } if path.rsplit('/').next().is_some_and(is_index));
    let split = Split {
        whole: original,
        visible: &original.without(marks),
        marks: within(original, marks),
    };
    put_back(split, ops.iter().any(removes_element), result)
}

fn put_back(split: Split<'_>, removes: bool, result: &mut Node) -> Result<usize, Malformed> {
    if result.shallow_eq(split.whole) {
        return Ok(0);
    }
    let (parts, mut count) = (split.parts()?, 0);
    let mut repaired = result.clone();
    let is_present = |value: &&Node| value.kind() != Kind::Null;
    match (split.whole.children()?, repaired.children_mut()?) {
        (Some(Children::Object(_)), Some(Children::Object(fields))) => {
            for field in &parts.fields {
                let kept = |now: &Node| is_present(&now) || !is_present(&field.value);
                if !fields.get(field.name).is_some_and(kept) {
                    fields.insert(field.name, field.value.clone());
                    count += 1;
                }
            }
            for (name, below) in &parts.in_fields {
                let mut child =
                    fields.get(name).filter(is_present).cloned().unwrap_or_else(Node::empty_object);
                let restored = put_back(*below, removes, &mut child)?;
                if restored > 0 {
                    fields.insert(name, child);
                    count += restored;
                }
            }
        }
        (Some(Children::Array(before)), Some(Children::Array(elements))) => {
            let mut matches = match_elements(before, elements, is_edit)?;
            follow_renames(split, result, removes, &mut matches)?;
            for (element, from) in matches.into_iter().enumerate() {
                let find = |from| parts.in_elements.binary_search_by_key(&from, |it| it.0).ok();
                if let Some((found, element)) = from.and_then(find).zip(elements.get_mut(element)) {
                    count += put_back(parts.in_elements[found].1, removes, element)?;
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
fn is_edit(similarity: &Similarity) -> bool {
    match similarity.names {
        Names::Same => true,
        Names::Absent => {
            similarity.shared > similarity.differing
                || (similarity.same_rank && similarity.differing == 0)
        }
        Names::OnlyDifference | Names::Different => false,
    }
}
