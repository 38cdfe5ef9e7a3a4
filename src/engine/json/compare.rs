//! Equality and hashing by meaning: field order, whitespace and string escapes do not count.
//! Numbers compare as text, since no float can tell all of them apart.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use super::{Children, Kind, Node, Room, Span, TreeError, marks};

/// Comparing a container's text, or hashing it, repeats work at each level above a difference.
/// Stopping at this depth keeps that linear.
const SHORTCUT_DEPTH: usize = 16;
/// The same for comparing an edited container with a text.
const READING_DEPTH: u8 = 8;
/// A shorter text is cheaper to read again than to remember.
const SHORTEST_CACHED: usize = 256;
/// An op's value up to this length is opened, in case only the order of its fields differs.
const LONGEST_REORDERED: usize = 1024;

impl Node {
    /// Whether the two are plainly the same, opening little or nothing. `false` proves nothing.
    pub fn shallow_eq(&self, other: &Node, room: &Room) -> bool {
        match (self.source(), other.source()) {
            _ if self.ptr_eq(other) => true,
            (Some(left), Some(right)) => left.bytes() == right.bytes(),
            (Some(text), None) => other.matches_text(text, room),
            (None, Some(text)) => self.matches_text(text, room),
            (None, None) => false,
        }
    }

    pub fn equals(&self, other: &Node, room: &Room) -> Result<bool, TreeError> {
        self.equals_by(other, room, |left, right| {
            left.raw() == right.raw()
                || left.as_str().is_some_and(|text| right.as_str() == Some(text))
        })
    }

    /// As [`Node::equals`], with the caller's rule for scalars whose text differs.
    pub fn equals_by(
        &self,
        other: &Node,
        room: &Room,
        scalars_equal: impl Fn(&Node, &Node) -> bool,
    ) -> Result<bool, TreeError> {
        // The list holds only children of opened nodes, whose count covers it.
        let mut pending = Vec::new();
        let mut next = Some((self, other, 0));
        while let Some((left, right, depth)) = next.take().or_else(|| pending.pop()) {
            if left.ptr_eq(right) || (depth < SHORTCUT_DEPTH && left.shallow_eq(right, room)) {
                continue;
            }
            if left.kind() != right.kind() {
                return Ok(false);
            }
            match (left.children(room)?, right.children(room)?) {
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

    /// Equal values have equal fingerprints, in every run. So have numbers that round to one
    /// double, which lets the diff follow an element that JavaScript has echoed.
    pub fn fingerprint(&self, room: &Room) -> Result<u64, TreeError> {
        let mut hasher = FixedState::default().build_hasher();
        self.feed(&mut hasher, SHORTCUT_DEPTH, room)?;
        Ok(hasher.finish())
    }

    fn feed(&self, hasher: &mut impl Hasher, levels: usize, room: &Room) -> Result<(), TreeError> {
        let kind = self.kind();
        hasher.write_u8(kind as u8);
        if levels == 0 && matches!(kind, Kind::Object | Kind::Array) {
            return Ok(());
        }
        match self.children(room)? {
            Some(Children::Object(fields)) => {
                hasher.write_usize(fields.len());
                for (name, value) in fields.iter() {
                    name.hash(hasher);
                    value.feed(hasher, levels - 1, room)?;
                }
            }
            Some(Children::Array(elements)) => {
                hasher.write_usize(elements.len());
                for element in elements.iter() {
                    element.feed(hasher, levels - 1, room)?;
                }
            }
            None => match self.as_str() {
                Some(text) => text.hash(hasher),
                None => match self.as_double() {
                    Some(number) => (number + 0.0).to_bits().hash(hasher),
                    None => self.raw().hash(hasher),
                },
            },
        }
        Ok(())
    }

    /// Whether this edited container, in compact form, is `text` but for the order of fields.
    fn matches_text(&self, text: &Span, room: &Room) -> bool {
        if self.strip_pieces_from(text.bytes()).is_some_and(<[u8]>::is_empty) {
            return true;
        }
        let Some(cache) = self.children(room).ok().and(self.equal_text()) else { return false };
        if cache.get().is_some_and(|known| std::ptr::eq(known.bytes(), text.bytes())) {
            return true;
        }
        let matches =
            self.strip_from(text.bytes(), READING_DEPTH, room).is_some_and(<[u8]>::is_empty);
        if matches && text.bytes().len() >= SHORTEST_CACHED {
            cache.get_or_init(|| Box::new(text.clone()));
        }
        matches
    }

    /// The rest of `text`, if it starts with this value in compact form. A positional diff rebuilds
    /// thousands of elements as they were, and this sees that without a second tree.
    fn strip_from<'t>(&self, text: &'t [u8], levels: u8, room: &Room) -> Option<&'t [u8]> {
        let separator = |index| if index == 0 { &b""[..] } else { b"," };
        if let Some(raw) = self.raw() {
            // A longer number that only starts the same fails at the next step.
            if raw.as_ptr() == text.as_ptr() || text.starts_with(raw) {
                return text.get(raw.len()..);
            }
            if raw.len() > LONGEST_REORDERED {
                return None;
            }
        } else if let Some(rest) = self.strip_pieces_from(text) {
            return Some(rest);
        }
        match self.children(room).ok()?.filter(|_| levels > 0)? {
            Children::Array(elements) => {
                let mut rest = text.strip_prefix(b"[")?;
                for (index, element) in elements.iter().enumerate() {
                    rest = element.strip_from(
                        rest.strip_prefix(separator(index))?,
                        levels - 1,
                        room,
                    )?;
                }
                rest.strip_prefix(b"]")
            }
            Children::Object(fields) => {
                // A bit for each field, since the text may name one twice.
                let (mut rest, mut seen) = (text.strip_prefix(b"{")?, 0_u64);
                for index in 0..fields.len() {
                    rest = rest.strip_prefix(separator(index))?.strip_prefix(b"\"")?;
                    let name_len = rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
                    let (name, after) = rest.split_at(name_len);
                    let (place, value) = fields.get_with_place(name)?;
                    seen |= 1_u64.checked_shl(u32::try_from(place).ok()?)?;
                    rest = value.strip_from(after.strip_prefix(b"\":")?, levels - 1, room)?;
                }
                rest.strip_prefix(b"}").filter(|_| seen.count_ones() as usize == fields.len())
            }
        }
    }

    /// The rest of `text`, if this value has fields left out and `text` starts with what remains.
    fn strip_pieces_from<'t>(&self, text: &'t [u8]) -> Option<&'t [u8]> {
        let span = self.span()?;
        let mut rest = text;
        for piece in marks::remainder(span.left_out(), span.range()) {
            rest = rest.strip_prefix(&span.text().bytes()[piece])?;
        }
        Some(rest)
    }

    /// Whether one is an unedited clone of the other.
    pub fn ptr_eq(&self, other: &Node) -> bool {
        match ((self.span(), other.span()), (self.opened(), other.opened())) {
            ((Some(left), Some(right)), _) => {
                std::ptr::eq(left.bytes(), right.bytes()) && left.is_partial() == right.is_partial()
            }
            (_, (Some(left), Some(right))) => std::ptr::eq(left, right),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::json::UNLIMITED;

    /// The value with every container given up as text, as after an edit.
    fn edited(text: &'static str) -> Node {
        fn open(node: &mut Node) {
            match node.children_mut(UNLIMITED).unwrap() {
                Some(Children::Object(fields)) => fields.values_mut().for_each(open),
                Some(Children::Array(elements)) => elements.iter_mut().for_each(open),
                None => {}
            }
        }
        let mut node = Node::trusted(text.into()).unwrap();
        open(&mut node);
        node
    }

    #[test]
    fn an_edited_value_is_the_same_as_its_text_and_no_other() {
        let value = edited(r#"{"a":1,"b":[1,{}],"c\\":"x"}"#);
        let shallow_eq = |value: &Node, text: &'static str| {
            value.shallow_eq(&Node::trusted(text.into()).unwrap(), UNLIMITED)
        };
        assert!(!shallow_eq(&value, r#"{"a":1,"b":[1,{}],"c\":"x"}"#));

        let value = edited(r#"{"a":1,"b":[1,{}]}"#);
        assert!(shallow_eq(&value, r#"{"b":[1,{}],"a":1}"#));
        for other in [
            r#"{"a":12,"b":[1,{}]}"#,
            r#"{"a":1,"a":1}"#,
            r#"{"a":1,"b":[1,{}],"a":2}"#,
            r#"{"a":1,"b":[1,{},3]}"#,
            r#"{"a":1,"b":[1,{"c":1}]}"#,
            r#"{"a":1,"b":[1,[]]}"#,
            r#"{"a":1,"b":[1]}"#,
            r#"{"a":1}"#,
        ] {
            assert!(!shallow_eq(&value, other), "{other}");
        }
    }

    #[test]
    fn a_further_edit_ends_the_sameness() {
        let text = format!(r#"[["{}"]]"#, "a".repeat(SHORTEST_CACHED)).leak();
        let (mut value, original) = (edited(text), Node::trusted((&*text).into()).unwrap());
        assert!(value.shallow_eq(&original, UNLIMITED));
        let copy = value.clone();
        let Ok(Some(Children::Array(outer))) = value.children_mut(UNLIMITED) else { panic!() };
        *outer.get_mut(0).unwrap() = Node::null();
        assert!(!value.shallow_eq(&original, UNLIMITED) && copy.shallow_eq(&original, UNLIMITED));
    }
}
