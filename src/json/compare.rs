//! Equality and hashing by meaning: member order, whitespace and string escapes do not count.
//! Numbers compare as text, since no float can tell all of them apart.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use super::{Children, Kind, Malformed, Node};

/// Comparing a container's text, or hashing it, repeats work at each level above a difference.
/// Stopping at this depth keeps that linear.
const SHORTCUT_DEPTH: usize = 16;

impl Node {
    /// Whether the two are plainly the same, without opening either. `false` proves nothing.
    pub fn is_same(&self, other: &Node) -> bool {
        match (self.raw(), other.raw()) {
            (Some(left), Some(right)) => std::ptr::eq(left, right) || left == right,
            _ => self.is_shared_with(other),
        }
    }

    pub fn equals(&self, other: &Node) -> Result<bool, Malformed> {
        self.equals_by(other, |left, right| {
            left.is_same(right)
                || left.as_str().is_some_and(|text| right.as_str().is_some_and(|it| it == text))
        })
    }

    /// As [`Node::equals`], with the caller's rule for scalars whose text differs.
    pub fn equals_by(
        &self,
        other: &Node,
        scalars_equal: impl Fn(&Node, &Node) -> bool,
    ) -> Result<bool, Malformed> {
        let mut pending = Vec::new();
        let mut next = Some((self, other, 0));
        while let Some((left, right, depth)) = next.take().or_else(|| pending.pop()) {
            if left.is_shared_with(right) || (depth < SHORTCUT_DEPTH && left.is_same(right)) {
                continue;
            }
            if left.kind() != right.kind() {
                return Ok(false);
            }
            match (left.children()?, right.children()?) {
                (Some(Children::Object(left)), Some(Children::Object(right)))
                    if left.len() == right.len() =>
                {
                    for ((name, left), (other_name, right)) in left.iter().zip(right.iter()) {
                        if name != other_name {
                            return Ok(false);
                        }
                        pending.push((left, right, depth + 1));
                    }
                }
                (Some(Children::Array(left)), Some(Children::Array(right)))
                    if left.len() == right.len() =>
                {
                    let pairs = left.iter().zip(right.iter());
                    pending.extend(pairs.map(|(left, right)| (left, right, depth + 1)));
                }
                (None, None) if scalars_equal(left, right) => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Equal values have equal fingerprints, in every run.
    pub fn fingerprint(&self) -> Result<u64, Malformed> {
        let mut hasher = FixedState::default().build_hasher();
        self.feed(&mut hasher, SHORTCUT_DEPTH)?;
        Ok(hasher.finish())
    }

    fn feed(&self, hasher: &mut impl Hasher, levels: usize) -> Result<(), Malformed> {
        let kind = self.kind();
        hasher.write_u8(kind as u8);
        if levels == 0 && matches!(kind, Kind::Object | Kind::Array) {
            return Ok(());
        }
        match self.children()? {
            Some(Children::Object(members)) => {
                hasher.write_usize(members.len());
                for (name, value) in members.iter() {
                    name.hash(hasher);
                    value.feed(hasher, levels - 1)?;
                }
            }
            Some(Children::Array(elements)) => {
                hasher.write_usize(elements.len());
                for element in elements.iter() {
                    element.feed(hasher, levels - 1)?;
                }
            }
            None => match self.as_str() {
                Some(text) => text.hash(hasher),
                None => self.raw().hash(hasher),
            },
        }
        Ok(())
    }

    fn is_shared_with(&self, other: &Node) -> bool {
        match ((self.raw(), other.raw()), (self.opened(), other.opened())) {
            ((Some(left), Some(right)), _) => std::ptr::eq(left, right),
            (_, (Some(left), Some(right))) => std::ptr::eq(left, right),
            _ => false,
        }
    }
}
