//! Finds where each element of an array went: by its name or content, and by what the edit did.

use std::hash::Hash;

use foldhash::HashMap;

use crate::engine::json::{Elements, Fields, Malformed, Node, allowance};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// It has this index, by a name that only it has.
    ByName(usize),
    /// Only the element at this index has its content. Another may have been edited to look so.
    ByContent(usize),
    Removed,
    Unclear,
}

/// The memory for an element's entries in the tables, here and in the caller.
const TABLE_BYTES: usize = 160;

/// Where each element of `before` is in `after`: by a `name` that only it has, or else by content
/// that only it has.
pub fn follow(before: &Elements, after: &Elements) -> Result<Vec<Position>, Malformed> {
    allowance::spend(TABLE_BYTES * (before.len() + after.len()))?;
    let (before, after): (Vec<_>, Vec<_>) = (before.iter().collect(), after.iter().collect());
    let mut positions = vec![Position::Unclear; before.len()];

    let [old_names, new_names] = [&before, &after]
        .map(|list| list.iter().map(|it| it.name()).collect::<Result<Vec<_>, _>>());
    let (old_names, new_names) = (old_names?, new_names?);
    let (old_places, new_places) = (places(old_names.iter()), places(new_names.iter()));
    let is_unique = |name: &Option<_>| name.is_some() && old_places.get(name) > Some(&None);
    for (position, name) in positions.iter_mut().zip(&old_names).filter(|(_, name)| is_unique(name))
    {
        *position = new_places
            .get(name)
            .map_or(Position::Removed, |it| it.map_or(Position::Unclear, Position::ByName));
    }

    // An element that a name identifies has no fingerprint, and is never opened for one.
    let fingerprints = |elements: &[&Node], names: &[_]| -> Result<Vec<_>, Malformed> {
        let print =
            |(it, name): (&&Node, _)| (!is_unique(name)).then(|| it.fingerprint()).transpose();
        elements.iter().zip(names).map(print).collect()
    };
    let (old_prints, new_prints) =
        (fingerprints(&before, &old_names)?, fingerprints(&after, &new_names)?);
    let (old_places, new_places) = (places(old_prints.iter()), places(new_prints.iter()));
    for (from, print) in old_prints.iter().enumerate().filter(|(_, print)| print.is_some()) {
        if let (Some(Some(_)), Some(&Some(to))) = (old_places.get(print), new_places.get(print))
            && before[from].equals(after[to])?
        {
            positions[from] = Position::ByContent(to);
        }
    }
    Ok(positions)
}

/// Where the edit left each element, if its steps are taken at their word. A positional diff does
/// not mean them: it turns each element into its neighbour in place.
pub struct Trace {
    indices: Vec<Option<usize>>,
    /// An insert or a removal has changed the index of another element.
    pub has_shifted: bool,
    /// One element is gone and one is new.
    pub has_replaced: bool,
}

impl Trace {
    /// The elements of `before` are those of one text, edited or not.
    pub fn new(before: &Elements, after: &Elements) -> Self {
        let origins: Vec<_> = before.iter().map(Node::origin).collect();
        let (mut indices, mut has_shifted, mut has_new) = (vec![None; before.len()], false, false);
        for (to, element) in after.iter().enumerate() {
            match origins.binary_search(&element.origin()) {
                Ok(from) => {
                    indices[from] = Some(to);
                    has_shifted |= from != to;
                }
                Err(_) => has_new = true,
            }
        }
        Self { has_replaced: has_new && indices.contains(&None), indices, has_shifted }
    }

    /// `None` if the element was removed or overwritten.
    pub fn index_of(&self, from: usize) -> Option<usize> {
        self.indices[from]
    }
}

/// The fields of an object but for `name`.
pub fn other_fields(node: &Node) -> Result<impl Iterator<Item = (&str, &Node)>, Malformed> {
    Ok(node.fields()?.into_iter().flat_map(Fields::iter).filter(|(name, _)| *name != "name"))
}

/// How many fields other than `name` differ between two objects.
pub fn distance(left: &Node, right: &Node) -> Result<usize, Malformed> {
    let (Some(left), Some(right)) = (left.fields()?, right.fields()?) else {
        return Ok(usize::MAX);
    };
    let mut distance = right.iter().filter(|(name, _)| left.get(name).is_none()).count();
    for (name, value) in left.iter().filter(|(name, _)| *name != "name") {
        let same = right.get(name).map(|other| other.equals(value)).transpose()?;
        distance += usize::from(same != Some(true));
    }
    Ok(distance)
}

/// Each key's index, or `None` if it occurs more than once.
fn places<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> HashMap<K, Option<usize>> {
    let mut places = HashMap::default();
    for (index, key) in keys.enumerate() {
        places.entry(key).and_modify(|place| *place = None).or_insert(Some(index));
    }
    places
}
