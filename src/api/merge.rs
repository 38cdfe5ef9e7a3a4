//! Carries the change between two encodings of a typed value over to the JSON that it came from.
//!
//! `held` is that JSON, `before` is what the type made of it, and `after` is the edited value.
//! What `before` lacks is unknown to the type, and what only `before` has is the type's filler.
//! Neither differs between `before` and `after`, so neither is touched.

use foldhash::HashMap;

use crate::Error;
use crate::engine::json::{Children, Elements, Fields, Kind, Node};
use crate::engine::patch::{Names, Similarity, distance, partners};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nulls {
    Write,
    LeaveOut,
}

/// `held` with the change from `before` to `after`, and whether a null was left out of it.
pub(super) fn merge(
    held: &Node,
    before: &Node,
    after: &Node,
    nulls: Nulls,
) -> Result<(Node, bool), Error> {
    let (departed, adoptable) = Default::default();
    let mut merge = Merge { nulls, left_out_a_null: false, departed, adoptable };
    let mut merged = merge.value(Some(held), before, after)?;
    // An element may have gone to another array, which can come earlier in the object.
    if !merge.departed.is_empty() {
        merge.adoptable = std::mem::take(&mut merge.departed);
        merged = merge.value(Some(held), before, after)?;
    }
    Ok((merged, merge.left_out_a_null))
}

struct Merge {
    nulls: Nulls,
    left_out_a_null: bool,
    /// The named elements that left their array, each as it is held and as the type encoded it.
    departed: HashMap<String, (Node, Node)>,
    /// The same, from an earlier pass.
    adoptable: HashMap<String, (Node, Node)>,
}

impl Merge {
    fn value(&mut self, held: Option<&Node>, before: &Node, after: &Node) -> Result<Node, Error> {
        if let Some(held) = held
            && before.equals(after)?
        {
            return Ok(held.clone());
        }
        let held = held.filter(|held| held.kind() == after.kind());
        let held_children = held.map(Node::children).transpose()?.flatten();
        Ok(match (held_children, before.children()?, after.children()?) {
            (
                Some(Children::Array(held)),
                Some(Children::Array(old)),
                Some(Children::Array(new)),
            ) => Children::Array(self.array(held, old, new)?).into(),
            (_, _, Some(Children::Array(new))) => {
                let elements = new.iter().map(|element| self.arrived(element));
                Children::Array(elements.collect::<Result<Vec<_>, _>>()?.into()).into()
            }
            (_, _, Some(Children::Object(new))) => {
                let held = held.map(Node::fields).transpose()?.flatten();
                let fields = held.cloned().unwrap_or_default();
                let old = before.fields()?.cloned().unwrap_or_default();
                Children::Object(self.object(fields, &old, new)?).into()
            }
            (_, _, None) => after.clone(),
        })
    }

    /// A value that `before` did not have. `held` may: types leave out what they take for empty.
    fn added(&mut self, held: Option<&Node>, after: &Node) -> Result<Node, Error> {
        match after.kind() {
            Kind::Object | Kind::Array => self.value(held, &Node::null(), after),
            _ => Ok(after.clone()),
        }
    }

    fn object(
        &mut self,
        mut held: Fields,
        before: &Fields,
        after: &Fields,
    ) -> Result<Fields, Error> {
        let is_null = |node: &Node| node.kind() == Kind::Null;
        let is_gone = |name, old| after.get(name).is_none_or(|new| is_null(new) && !is_null(old));
        for (name, old) in before.iter().filter(|(name, old)| is_gone(name, old)) {
            if let Some(gone) = held.remove(name)
                && let Some((gone, old)) = gone.elements()?.zip(old.elements()?)
            {
                gone.iter().zip(old.iter()).try_for_each(|(gone, old)| self.depart(gone, old))?;
            }
        }
        for (name, new) in after.iter() {
            let merged = match before.get(name) {
                Some(old) if old.equals(new)? => continue,
                _ if new.kind() == Kind::Null && self.nulls == Nulls::LeaveOut => {
                    self.left_out_a_null = true;
                    held.remove(name);
                    continue;
                }
                Some(old) => self.value(held.get(name), old, new)?,
                None => self.added(held.get(name), new)?,
            };
            held.insert(name, merged);
        }
        Ok(held)
    }

    fn array(
        &mut self,
        held: &Elements,
        before: &Elements,
        after: &Elements,
    ) -> Result<Elements, Error> {
        let mut sources: Vec<_> =
            line_up(held, before)?.into_iter().zip(before.iter()).map(Some).collect();
        let mut merged = Vec::with_capacity(after.len());
        for (new, partner) in after.iter().zip(partners(before, after, is_edit)?) {
            merged.push(match partner.and_then(|at| sources[at].take()) {
                Some((held, old)) => self.value(Some(held), old, new)?,
                None => self.arrived(new)?,
            });
        }
        sources.into_iter().flatten().try_for_each(|(held, old)| self.depart(held, old))?;
        Ok(merged.into())
    }

    fn depart(&mut self, held: &Node, before: &Node) -> Result<(), Error> {
        if let Some(name) = before.name()?.filter(|name| held.name() == Ok(Some(name.clone()))) {
            self.departed.insert(name.into(), (held.clone(), before.clone()));
        }
        Ok(())
    }

    /// An element that is new to its array. A name alone does not show that it came from another:
    /// a volume and its mount share one.
    fn arrived(&mut self, after: &Node) -> Result<Node, Error> {
        if let Some((held, before)) =
            after.name()?.and_then(|name| self.adoptable.get(&*name)).cloned()
        {
            let kin = Similarity::of(&before, after)?;
            if distance(&before, after)? == 0 || kin.shared > 1 + kin.differing + kin.missing {
                return self.value(Some(&held), &before, after);
            }
        }
        self.added(None, after)
    }
}

fn is_edit(kin: &Similarity) -> bool {
    match kin.names {
        Names::Same | Names::OnlyDifference => true,
        // Renamed, if most of the rest is the same. Otherwise one went and another came.
        Names::Different => kin.shared > 0 && kin.shared + 1 >= kin.differing + kin.missing,
        Names::Absent => kin.shared > 0 || kin.in_turn,
    }
}

/// The held elements in the order in which the type encodes them. A list keeps it, and a set does not.
fn line_up<'a>(held: &'a Elements, encoded: &Elements) -> Result<Vec<&'a Node>, Error> {
    if held.len() != encoded.len() {
        return Err(Error::new("an edit would lose elements that the type merged or left out"));
    }
    let mut contradicted = false;
    for (element, held_element) in encoded.iter().zip(held.iter()) {
        contradicted |= Similarity::of(element, held_element)?.differing > 0;
    }
    if !contradicted {
        return Ok(held.iter().collect());
    }
    let mut unclaimed: Vec<_> = held.iter().map(Some).collect();
    let partners = partners(held, encoded, is_edit)?;
    let found: Vec<_> = partners.iter().map(|at| at.and_then(|at| unclaimed[at].take())).collect();
    // What the type changed beyond recognition is taken to have kept its order.
    let mut unclaimed = unclaimed.into_iter().flatten();
    Ok(found.into_iter().filter_map(|found| found.or_else(|| unclaimed.next())).collect())
}
