//! The containers on the way to hidden fields, found by path.
//!
//! A patch from a file is applied to the live object, which may hold hidden fields that the file
//! does not: `kubectl get` leaves managedFields out.

use foldhash::HashSet;

use crate::engine::json::{Children, Kind, Node, TreeError, UNLIMITED};
use crate::engine::rules::Matcher;

/// The rest of each path that leads on below the current value.
pub struct Ancestors<'p>(pub Vec<Matcher<'p>>);

impl<'p> Ancestors<'p> {
    /// Where `edited` lacks such an object of `original`, or has `null`, gives it an empty one.
    pub fn put_back(&self, original: &Node, edited: &mut Node) -> Result<(), TreeError> {
        let (Some(before), Some(Children::Object(after))) =
            (original.fields(UNLIMITED)?, edited.children_mut(UNLIMITED)?)
        else {
            return Ok(());
        };
        for (name, child) in before.iter().filter(|(_, child)| child.kind() == Kind::Object) {
            let Some(below) = self.enter(|path| path.field(name)) else { continue };
            let present = after.get(name).filter(|value| value.kind() != Kind::Null);
            let mut value = present.cloned().unwrap_or_else(Node::empty_object);
            below.put_back(child, &mut value)?;
            after.insert(name, value);
        }
        Ok(())
    }

    /// A test for the ancestors among the nodes of `root`, which has not been edited.
    pub fn within(&self, root: &Node) -> Result<impl Fn(&Node) -> bool + use<>, TreeError> {
        let mut found = HashSet::default();
        self.collect(root, &mut found)?;
        Ok(move |node: &Node| node.raw().is_some_and(|raw| found.contains(&raw.as_ptr())))
    }

    fn collect(&self, node: &Node, found: &mut HashSet<*const u8>) -> Result<(), TreeError> {
        found.extend(node.raw().map(<[u8]>::as_ptr));
        let mut visit =
            |below: Option<Self>, child| below.map_or(Ok(()), |it| it.collect(child, found));
        match node.children(UNLIMITED)? {
            Some(Children::Object(fields)) => fields
                .iter()
                .try_for_each(|(name, it)| visit(self.enter(|path| path.field(name)), it)),
            Some(Children::Array(elements)) => (elements.iter().enumerate())
                .try_for_each(|(index, it)| visit(self.enter(|path| path.element(index)), it)),
            None => Ok(()),
        }
    }

    fn enter(&self, step: impl Fn(Matcher<'p>) -> Option<Matcher<'p>>) -> Option<Self> {
        let rests = self.0.iter().filter_map(|&path| step(path)).filter(|rest| !rest.is_done());
        Some(Self(rests.collect())).filter(|below| !below.0.is_empty())
    }
}
