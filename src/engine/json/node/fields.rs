//! An object's fields, ordered by name so that whatever is derived from them is deterministic.

use std::cmp::Ordering;

use compact_str::CompactString;

use super::Node;
use crate::engine::json::sequence::{Chunk, Sequence};
use crate::engine::json::{Malformed, TreeError};

#[derive(Clone, Default)]
pub struct Fields(Sequence<Field>);

type Field = (CompactString, Node);

impl Fields {
    /// Gives an empty object the fields that `read` lists, in any order. A name may occur only
    /// once: Go takes the later of two values, or merges them, by type.
    #[inline]
    pub(super) fn fill(
        &mut self,
        read: impl FnOnce(&mut Chunk<Field>) -> Result<(), TreeError>,
    ) -> Result<(), TreeError> {
        let by_name = |left: &Field, right: &Field| order(&left.0, right.0.as_bytes());
        let ascend =
            |fields: &[Field]| fields.is_sorted_by(|left, right| by_name(left, right).is_lt());
        self.0.fill(|fields| {
            read(fields)?;
            if ascend(fields) {
                return Ok(());
            }
            fields.sort_unstable_by(by_name);
            if ascend(fields) { Ok(()) } else { Err(Malformed.into()) }
        })
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &Node)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.get_with_place(name.as_bytes()).map(|(_, value)| value)
    }

    pub fn get_with_place(&self, name: &[u8]) -> Option<(usize, &Node)> {
        let index = self.find(name).ok()?;
        self.0.get(index).map(|(_, value)| (index, value))
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Node> {
        self.0.get_mut(self.find(name).ok()?).map(|(_, value)| value)
    }

    /// Adds the field, or overwrites it.
    pub fn insert(&mut self, name: &str, value: Node) {
        match self.find(name) {
            Ok(index) => {
                if let Some(field) = self.0.get_mut(index) {
                    field.1 = value;
                }
            }
            Err(index) => self.0.insert(index, (name.into(), value)),
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Node> {
        self.0.remove(self.find(name).ok()?).map(|(_, value)| value)
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    fn find(&self, name: impl AsRef<[u8]>) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| order(other, name.as_ref()))
    }
}

/// Names are short and differ early, so a loop beats the call to `memcmp`.
#[inline(always)]
fn order(left: &str, right: &[u8]) -> Ordering {
    left.as_bytes().iter().cmp(right)
}
