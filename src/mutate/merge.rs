//! Carries the change between two encodings of a typed value over to the JSON that it came from.
//!
//! `held` is that JSON, `before` is what the type made of it, and `after` is the edited value.
//! What `before` lacks is unknown to the type, and what only `before` has is the type's filler.
//! Neither differs between `before` and `after`, so neither is touched.

use super::partners::{line_up, partners};
use crate::Error;
use crate::json::{Children, Elements, Kind, Members, Node};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nulls {
    Write,
    LeaveOut,
}

pub(super) struct Merge {
    nulls: Nulls,
    left_out_a_null: bool,
}

impl Merge {
    pub(super) fn new(nulls: Nulls) -> Self {
        Self { nulls, left_out_a_null: false }
    }

    pub(super) fn left_out_a_null(&self) -> bool {
        self.left_out_a_null
    }

    pub(super) fn value(
        &mut self,
        held: Option<&Node>,
        before: &Node,
        after: &Node,
    ) -> Result<Node, Error> {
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
                let elements = new.iter().map(|element| self.added(None, element));
                Children::Array(elements.collect::<Result<Vec<_>, _>>()?.into()).into()
            }
            (_, _, Some(Children::Object(new))) => {
                let held = held.map(Node::members).transpose()?.flatten();
                let members = held.cloned().unwrap_or_default();
                let old = before.members()?.cloned().unwrap_or_default();
                Children::Object(self.object(members, &old, new)?).into()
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
        mut held: Members,
        before: &Members,
        after: &Members,
    ) -> Result<Members, Error> {
        for (name, _) in before.iter().filter(|(name, _)| after.get(name).is_none()) {
            held.remove(name);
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
        let sources = line_up(held, before)?.ok_or_else(|| {
            Error::new("an edit to an array would lose elements that the type merged or left out")
        })?;
        let mut merged = Vec::with_capacity(after.len());
        for (new, partner) in after.iter().zip(partners(before, after)?) {
            merged.push(match partner.and_then(|at| Some((before.get(at)?, sources[at]))) {
                Some((old, source)) => {
                    self.value(source.and_then(|source| held.get(source)), old, new)?
                }
                None => self.added(None, new)?,
            });
        }
        Ok(merged.into())
    }
}
