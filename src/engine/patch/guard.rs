//! `test` ops that make a patch fail on an object that has changed.
//!
//! ```text
//! object   {"f":["a","b"],"c":[{"name":"app","image":"1"}]}
//! patch    remove /f/1          replace /c/0/image "2"
//! tests    test /f ["a","b"]    test /c/0/name "app"
//! ```

use foldhash::HashMap;

use super::{Diff, ResendReason, apply, parse};
use crate::engine::json::{Children, Elements, Kind, Node, TreeError, UNLIMITED, escape, pointer};

/// `patch`, a diff from `before`, behind a test of the `resourceVersion`, if `before` has one. The
/// server then refuses the patch if anyone has written to the object since.
pub fn guard_version(before: &Node, patch: Diff) -> Result<Diff, TreeError> {
    let mut tests = Tests::default();
    if patch.ops > 0
        && let Some(metadata) = before.field("metadata", UNLIMITED)?
        && let Some(version) = metadata.field("resourceVersion", UNLIMITED)?
        && !matches!(version.raw(), Some(b"null" | b"\"\""))
    {
        tests.test("/metadata/resourceVersion", &as_go_writes(version));
    }
    Ok(tests.ahead_of(&patch))
}

/// `patch`, a diff from `before`, behind tests of the elements that it names by index.
pub fn guard_elements(before: &Node, patch: Diff) -> Result<Diff, ResendReason> {
    let mut tests = Tests::default();
    tests.changes("", before, &apply(before, &parse(&patch.text, UNLIMITED)?, UNLIMITED)?)?;
    Ok(tests.ahead_of(&patch))
}

#[derive(Default)]
struct Tests {
    /// The ops so far, each followed by a comma.
    text: String,
    count: usize,
}

impl Tests {
    fn ahead_of(self, patch: &Diff) -> Diff {
        let text = [b"[", self.text.as_bytes(), &patch.text[1..]].concat().into();
        Diff { text, ops: self.count + patch.ops }
    }

    /// Goes only where the patch edited in place, which is no deeper than the diff went.
    fn changes(&mut self, path: &str, before: &Node, after: &Node) -> Result<(), TreeError> {
        if before.ptr_eq(after) || !before.same_origin(after) {
            return Ok(());
        }
        match (before.children(UNLIMITED)?, after.children(UNLIMITED)?) {
            (Some(Children::Object(old)), Some(Children::Object(new))) => {
                for (name, old) in old.iter() {
                    let Some(new) = new.get(name) else { continue };
                    self.changes(&format!("{path}/{}", pointer::escape(name)), old, new)?;
                }
            }
            (Some(Children::Array(old)), Some(Children::Array(new))) => {
                // One test of a whole list also notices what was appended to it.
                if old.iter().all(|it| matches!(it.kind(), Kind::String | Kind::Literal)) {
                    let values: Vec<_> = old.iter().map(as_go_writes).collect();
                    self.test(path, &format!("[{}]", values.join(",")));
                } else {
                    self.elements(path, old, new)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn elements(&mut self, path: &str, old: &Elements, new: &Elements) -> Result<(), TreeError> {
        // The patch edited the old elements in place, so each still has the address of its text.
        let indices: HashMap<_, _> = new.iter().map(Node::origin).zip(0..).collect();
        let index_of = |element: &Node| indices.get(&element.origin()).copied();
        let has_shifted = |(from, element)| index_of(element).is_some_and(|to| to != from);
        let is_rearranged = new.len() > old.len() || old.iter().enumerate().any(has_shifted);
        let mut uses = HashMap::<_, usize>::default();
        for element in old.iter() {
            *uses.entry(element.name(UNLIMITED)?).or_default() += 1;
        }
        for (index, element) in old.iter().enumerate() {
            let now = index_of(element).and_then(|to| new.get(to));
            if !is_rearranged && now.is_some_and(|now| now.ptr_eq(element)) {
                continue;
            }
            let (path, name) = (format!("{path}/{index}"), element.name(UNLIMITED)?);
            match element.field("name", UNLIMITED)?.filter(|_| name.is_some() && uses[&name] == 1) {
                Some(name) => self.test(&format!("{path}/name"), &as_go_writes(name)),
                None => self.scalars(path.clone(), element)?,
            }
            now.map_or(Ok(()), |now| self.changes(&path, element, now))?;
        }
        Ok(())
    }

    /// Tests an element without a name by each of its values. The live one may have more fields.
    fn scalars(&mut self, path: String, element: &Node) -> Result<(), TreeError> {
        let mut pending = vec![(path, element)];
        while let Some((path, node)) = pending.pop() {
            match node.children(UNLIMITED)? {
                Some(Children::Object(fields)) => pending.extend(
                    fields
                        .iter()
                        .map(|(name, it)| (format!("{path}/{}", pointer::escape(name)), it)),
                ),
                Some(Children::Array(elements)) => pending.extend(
                    elements.iter().enumerate().map(|(at, it)| (format!("{path}/{at}"), it)),
                ),
                None if node.kind() == Kind::Null => {}
                None => self.test(&path, &as_go_writes(node)),
            }
        }
        Ok(())
    }

    fn test(&mut self, path: &str, value: &str) {
        self.text += &format!(r#"{{"op":"test","path":"{}","value":{value}}},"#, escape(path));
        self.count += 1;
    }
}

/// The server compares a scalar as text with its own encoding of the object.
fn as_go_writes(scalar: &Node) -> String {
    let Some(text) = scalar.as_str() else {
        return String::from_utf8_lossy(&scalar.to_bytes()).into_owned();
    };
    let quoted = format!("\"{}\"", escape(&text));
    let escaped = ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter();
    escaped.fold(quoted, |text, it| text.replace(it, &format!("\\u{:04x}", u32::from(it))))
}
