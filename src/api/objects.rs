//! Trimming and diffing for objects that are not in a review.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::engine::json::{Node, Reader, Text, UNLIMITED, validate};
use crate::engine::patch::{self, Ancestors, Hidden};
use crate::engine::review::Cuts;
use crate::{Error, ErrorKind, Rules};

/// Returns a Kubernetes object, given as JSON, without the fields that `rules` hide. All other
/// bytes stay as they are.
///
/// ```
/// let pod = br#"{"kind":"Pod","metadata":{"name":"web","managedFields":[{"manager":"helm"}]}}"#;
/// let trimmed = hooktrim::trim(pod, &hooktrim::Rules::default())?;
/// assert_eq!(trimmed, br#"{"kind":"Pod","metadata":{"name":"web"}}"#);
/// # Ok::<(), hooktrim::Error>(())
/// ```
pub fn trim(object: &[u8], rules: &Rules) -> Result<Vec<u8>, Error> {
    let text = checked(object)?;
    Ok(cuts(&text, rules)?.remainder(&text, 0..text.len()).concat())
}

/// Returns the smallest patch it can find between what `rules` leave visible of two JSON objects.
///
/// Array elements are matched by `name` or by content, and numbers are compared as text.
///
/// The patch goes around what `rules` hide, even if `before` is trimmed already, so it can be
/// applied to the whole object. An object on the way to a hidden field is emptied rather than
/// removed. It is an error if `after` lacks an array element that holds one.
///
/// ```
/// let before = br#"{"containers":[{"name":"app","image":"app:1"}]}"#;
/// let after = br#"{"containers":[{"name":"proxy"},{"name":"app","image":"app:1"}]}"#;
/// let patch = hooktrim::diff(before, after, &hooktrim::Rules::default())?;
/// assert_eq!(patch.as_str(), r#"[{"op":"add","path":"/containers/0","value":{"name":"proxy"}}]"#);
/// # Ok::<(), hooktrim::Error>(())
/// ```
pub fn diff(before: &[u8], after: &[u8], rules: &Rules) -> Result<Patch, Error> {
    if before == after {
        cuts(&checked(before)?, rules)?;
        return Ok(Patch { text: "[]".into(), ops: 0 });
    }
    let (patch, _) = guarded_diff(before, after, rules, Guards::default())?;
    Ok(patch)
}

/// Which `test` ops come first in a patch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Guards {
    /// Of the `resourceVersion`, if there is one.
    pub(crate) version: bool,
    /// Of the array elements that the patch names by index.
    pub(crate) elements: bool,
}

/// As [`diff`], with the object that the patch is meant to give.
pub(crate) fn guarded_diff(
    before: &[u8],
    after: &[u8],
    rules: &Rules,
    guards: Guards,
) -> Result<(Patch, Node), Error> {
    let read = |object| {
        let text = Text::indexed(Bytes::copy_from_slice(object)).map_err(|_| not_json(object))?;
        let root = Node::from(text.span(0..text.bytes().len())?);
        Ok::<_, Error>((root, Arc::from(cuts(text.bytes(), rules)?.marks)))
    };
    let (before, marks) = read(before)?;
    let (after, after_marks) = read(after)?;
    let object = Hidden::new(before, &marks, UNLIMITED)?;
    let mut edited = Hidden::new(after, &after_marks, UNLIMITED)?.trimmed().clone();

    let ancestors = Ancestors(Cuts::paths(rules));
    ancestors.put_back(object.trimmed(), &mut edited)?;
    let mut result = object.restore(&edited).map_err(|reason| {
        ErrorKind::Patch.error(format_args!("the patch would lose hidden fields, since {reason}"))
    })?;
    patch::protect(&rules.protect, object.whole(), &mut result, UNLIMITED)?;
    let is_ancestor = ancestors.within(object.whole())?;
    // A replace of a whole array would undo what others did to it, and no test could tell.
    let pinned = |node: &Node| guards.elements || is_ancestor(node);
    let no_patch = |reason| ErrorKind::Patch.error(reason);
    let mut diff = patch::diff(object.whole(), &result, &pinned, UNLIMITED).map_err(no_patch)?;
    if guards.elements {
        diff = patch::guard_elements(object.whole(), diff).map_err(no_patch)?;
    }
    if guards.version {
        diff = patch::guard_version(object.whole(), diff)?;
    }
    let text =
        String::from_utf8(diff.text.into()).map_err(|error| ErrorKind::Patch.error(error))?;
    Ok((Patch { text, ops: diff.ops }, result))
}

/// A JSON Patch (RFC 6902) of `add`, `remove`, `replace` and `move` ops.
///
/// ```
/// let patch = hooktrim::diff(br#"{"a":1}"#, br#"{"a":2}"#, &hooktrim::Rules::default())?;
/// let mut value = serde_json::json!({"a": 1});
/// json_patch::patch(&mut value, &json_patch::Patch::try_from(&patch)?)?;
/// assert_eq!((patch.len(), value), (1, serde_json::json!({"a": 2})));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    text: String,
    ops: usize,
}

impl Patch {
    /// The patch as compact JSON.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The number of ops.
    pub fn len(&self) -> usize {
        self.ops
    }

    /// Whether the patch changes nothing.
    pub fn is_empty(&self) -> bool {
        self.ops == 0
    }

    pub(crate) fn read(text: Bytes) -> Result<Self, Error> {
        let ops = patch::parse(&text, UNLIMITED)
            .map_err(|error| ErrorKind::Malformed.error(error))?
            .len();
        Ok(Self {
            text: String::from_utf8(text.into()).map_err(|error| ErrorKind::Patch.error(error))?,
            ops,
        })
    }
}

impl fmt::Display for Patch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// Fails for a value that `serde_json` cannot hold, such as one nested more than 128 deep.
impl TryFrom<&Patch> for json_patch::Patch {
    type Error = Error;

    fn try_from(patch: &Patch) -> Result<Self, Error> {
        serde_json::from_str(&patch.text).map_err(|error| ErrorKind::Patch.error(error))
    }
}

fn checked(object: &[u8]) -> Result<Bytes, Error> {
    validate(object).map_err(|_| not_json(object))?;
    Ok(Bytes::copy_from_slice(object))
}

/// serde_json's error has a line and a column, and none of the text.
fn not_json(object: &[u8]) -> Error {
    match serde_json::from_slice::<serde::de::IgnoredAny>(object) {
        Err(error) => {
            ErrorKind::Malformed.error(format_args!("not JSON: {error}")).with_source(error)
        }
        Ok(_) => ErrorKind::Malformed.error("not JSON"),
    }
}

fn cuts(text: &[u8], rules: &Rules) -> Result<Cuts, Error> {
    let mut cuts = Cuts::default();
    cuts.read_object(&mut Reader::new(text, 0), rules, false)?;
    Ok(cuts)
}
