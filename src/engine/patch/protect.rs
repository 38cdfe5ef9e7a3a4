//! Puts back fields that a webhook removed and may not remove.
//!
//! ```text
//! protect /l/*/x
//! original   {"l":[{"name":"a","x":1},{"key":"k","x":2},{"key":"l","x":3}]}
//! patched    {"l":[{"key":"k"},{"name":"a","y":0},{"key":"m"}]}
//! result     {"l":[{"key":"k","x":2},{"name":"a","x":1,"y":0},{"key":"m"}]}
//! ```
//!
//! Asking again would not help, since the webhook has seen these fields. An element is followed by
//! a name that only it has, or else by content that is unchanged but for the protected fields. Any
//! other counts as removed, and takes its fields with it.

use super::follow::follow;
use crate::engine::json::{Children, Elements, Fields, Kind, Node, Room, TreeError};
use crate::engine::rules::{Matcher, RulePath};

/// Restores each field of `original` at `paths` that `result` lacks or has set to `null`, and tells
/// how many for each path. Objects on the way to it are made again.
pub fn protect(
    paths: &[RulePath],
    original: &Node,
    result: &mut Node,
    room: &Room,
) -> Result<Vec<usize>, TreeError> {
    let mut protector = Protector { counts: vec![0; paths.len()], room };
    let rests = Vec::from_iter(paths.iter().map(RulePath::matcher).enumerate());
    protector.put_back(&rests, original, result)?;
    Ok(protector.counts)
}

/// The number of a path, and what remains of it below the current value.
type Rest<'p> = (usize, Matcher<'p>);

struct Protector<'a> {
    counts: Vec<usize>,
    room: &'a Room,
}

impl Protector<'_> {
    /// Tells whether it put anything into `after`. If not, that keeps its text.
    fn put_back(
        &mut self,
        rests: &[Rest<'_>],
        before: &Node,
        after: &mut Node,
    ) -> Result<bool, TreeError> {
        if !leads_on(rests) || before.kind() != after.kind() || after.shallow_eq(before, self.room)
        {
            return Ok(false);
        }
        let mut repaired = after.clone();
        let is_repaired = match (before.children(self.room)?, repaired.children_mut(self.room)?) {
            (Some(Children::Object(old)), Some(Children::Object(new))) => {
                self.in_object(rests, old, new)?
            }
            (Some(Children::Array(old)), Some(Children::Array(new))) => {
                self.in_array(rests, old, new)?
            }
            _ => false,
        };
        if is_repaired {
            *after = repaired;
        }
        Ok(is_repaired)
    }

    fn in_object(
        &mut self,
        rests: &[Rest<'_>],
        before: &Fields,
        after: &mut Fields,
    ) -> Result<bool, TreeError> {
        let mut is_repaired = false;
        for (name, old) in before.iter() {
            let below = enter(rests, |rest| rest.field(name));
            if below.is_empty() {
                continue;
            }
            let new =
                after.get(name).filter(|new| new.kind() != Kind::Null || old.kind() == Kind::Null);
            let mut value = new.cloned().unwrap_or_else(Node::empty_object);
            if let (None, Some(path)) = (new, ending_here(&below)) {
                self.counts[path] += 1;
                value = old.clone();
            } else if !self.put_back(&below, old, &mut value)? {
                continue;
            }
            self.room.spend(3 * size_of::<(String, Node)>() + name.len())?;
            after.insert(name, value);
            is_repaired = true;
        }
        Ok(is_repaired)
    }

    fn in_array(
        &mut self,
        rests: &[Rest<'_>],
        before: &Elements,
        after: &mut Elements,
    ) -> Result<bool, TreeError> {
        let (old, new) = (Vec::from_iter(before.iter()), Vec::from_iter(after.iter()));
        let in_any = enter(rests, Matcher::any_element);
        let places =
            follow(&old, &new, |element| unprotected(&in_any, element, self.room), self.room)?;
        let mut is_repaired = false;
        for (from, place) in places.into_iter().enumerate() {
            if let Some(element) = place.and_then(|place| after.get_mut(place.index)) {
                is_repaired |=
                    self.put_back(&enter(rests, |rest| rest.element(from)), old[from], element)?;
            }
        }
        Ok(is_repaired)
    }
}

/// `value` without the protected fields, and without the objects that held nothing else.
fn unprotected(rests: &[Rest<'_>], value: &Node, room: &Room) -> Result<Node, TreeError> {
    let mut remainder = value.clone();
    if !leads_on(rests) {
        return Ok(remainder);
    }
    match (value.children(room)?, remainder.children_mut(room)?) {
        (Some(Children::Object(fields)), Some(Children::Object(kept))) => {
            for (name, child) in fields.iter() {
                let below = enter(rests, |rest| rest.field(name));
                if below.is_empty() {
                    continue;
                }
                kept.remove(name);
                if ending_here(&below).is_none() && child.kind() != Kind::Null {
                    let child = unprotected(&below, child, room)?;
                    if child.fields(room)?.is_none_or(|fields| fields.len() > 0) {
                        kept.insert(name, child);
                    }
                }
            }
        }
        (_, Some(Children::Array(elements))) => {
            let below = enter(rests, Matcher::any_element);
            for element in elements.iter_mut() {
                *element = unprotected(&below, element, room)?;
            }
        }
        _ => {}
    }
    Ok(remainder)
}

fn enter<'p>(
    rests: &[Rest<'p>],
    step: impl Fn(Matcher<'p>) -> Option<Matcher<'p>>,
) -> Vec<Rest<'p>> {
    rests.iter().filter_map(|&(path, rest)| Some((path, step(rest)?))).collect()
}

fn leads_on(rests: &[Rest<'_>]) -> bool {
    rests.iter().any(|(_, rest)| !rest.is_done())
}

/// The number of the first path that ends at the current value.
fn ending_here(rests: &[Rest<'_>]) -> Option<usize> {
    rests.iter().find(|(_, rest)| rest.is_done()).map(|&(path, _)| path)
}
