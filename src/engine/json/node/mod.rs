//! A JSON value that stays text until someone looks inside it.

mod fields;

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::sequence::Sequence;
use super::{Malformed, Reader, Span, Text, allowance, compact, decode_string, scan, validate};
pub use fields::Fields;

/// Clones are cheap and share what has been opened. An edit copies only the path to it.
#[derive(Clone)]
pub struct Node {
    /// The value's text, until the value is edited. A node without it has `children`.
    source: Option<Span>,
    children: OnceLock<Arc<Opened>>,
}

#[derive(Clone)]
struct Opened {
    children: Children,
    /// The address of the text that this was opened from, which outlasts edits.
    origin: Option<NonZeroUsize>,
    /// A text that the edited children were found to equal, since that is asked more than once.
    equal_text: OnceLock<Box<Span>>,
}

#[derive(Clone)]
pub enum Children {
    Object(Fields),
    Array(Elements),
}

pub type Elements = Sequence<Node>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Object,
    Array,
    String,
    Null,
    /// A number, `true` or `false`.
    Literal,
}

impl Node {
    /// Validates `text` and drops its whitespace, so that lengths can be compared.
    pub fn parse(text: Bytes) -> Result<Self, Malformed> {
        validate(&text).map_err(|_| Malformed)?;
        Self::trusted(compact(text))
    }

    /// As [`Node::parse`], for the value at `reader`, which reads `text`.
    pub fn parse_next(text: &Arc<Text>, reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let is_string = reader.peek() == Some(b'"');
        let start = reader.position();
        match is_string.then(|| scan::plain_string_end(text.bytes(), start)).flatten() {
            Some(end) => {
                reader.seek(end);
                Ok(text.span(start..end)?.into())
            }
            None => Self::parse(text.bytes().slice(reader.skip()?)),
        }
    }

    /// Takes `text` to be one valid value. If it is not, opening it may fail.
    pub fn trusted(text: Bytes) -> Result<Self, Malformed> {
        let mut reader = Reader::new(&text, 0);
        reader.peek();
        let range = reader.position()..text.trim_ascii_end().len();
        Ok(Text::new(text).span(range)?.into())
    }

    pub fn null() -> Self {
        Span::null().into()
    }

    pub fn empty_object() -> Self {
        Children::Object(Fields::default()).into()
    }

    pub fn source(&self) -> Option<&Span> {
        self.source.as_ref()
    }

    /// The value's text, unless it has been edited.
    pub fn raw(&self) -> Option<&[u8]> {
        self.source.as_ref().map(Span::bytes)
    }

    /// The address of the text that this value was read from, however it has been edited since.
    /// A value that was put in its place has another.
    pub fn origin(&self) -> Option<NonZeroUsize> {
        match self.raw() {
            Some(raw) => NonZeroUsize::new(raw.as_ptr().addr()),
            None => self.children.get()?.origin,
        }
    }

    pub fn same_origin(&self, other: &Node) -> bool {
        self.origin().is_some_and(|origin| other.origin() == Some(origin))
    }

    /// This container, edited to have other children.
    pub fn with_children(&self, children: Children) -> Self {
        Self { source: None, children: Opened::new(children, self.origin()).into() }
    }

    pub fn kind(&self) -> Kind {
        match self.raw().and_then(<[u8]>::first) {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b'n') => Kind::Null,
            Some(_) => Kind::Literal,
            None if matches!(self.opened(), Some(Children::Array(_))) => Kind::Array,
            None => Kind::Object,
        }
    }

    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        self.raw().filter(|raw| raw.starts_with(b"\"")).and_then(|raw| decode_string(raw).ok())
    }

    /// Opens one level of an object or array. A scalar has no children.
    pub fn children(&self) -> Result<Option<&Children>, Malformed> {
        match (self.opened(), &self.source, self.kind()) {
            (None, Some(span), kind @ (Kind::Object | Kind::Array)) => {
                let children = open(span, kind)?;
                Ok(Some(
                    &self.children.get_or_init(|| Opened::new(children, self.origin())).children,
                ))
            }
            (opened, ..) => Ok(opened),
        }
    }

    /// As [`Node::children`], for an edit: the node gives up its text.
    pub fn children_mut(&mut self) -> Result<Option<&mut Children>, Malformed> {
        if self.children()?.is_some() {
            self.source = None;
        }
        Ok(self.children.get_mut().map(Arc::make_mut).map(|opened| {
            opened.equal_text.take();
            &mut opened.children
        }))
    }

    pub fn fields(&self) -> Result<Option<&Fields>, Malformed> {
        Ok(match self.children()? {
            Some(Children::Object(fields)) => Some(fields),
            _ => None,
        })
    }

    pub fn elements(&self) -> Result<Option<&Elements>, Malformed> {
        Ok(match self.children()? {
            Some(Children::Array(elements)) => Some(elements),
            _ => None,
        })
    }

    pub fn field(&self, name: &str) -> Result<Option<&Node>, Malformed> {
        Ok(self.fields()?.and_then(|fields| fields.get(name)))
    }

    /// An object's `name`, if that is a string. Does not open the object, as most are never
    /// looked at again.
    pub fn name(&self) -> Result<Option<Cow<'_, str>>, Malformed> {
        let (None, Some(span), Kind::Object) = (self.opened(), &self.source, self.kind()) else {
            return match self.opened() {
                Some(Children::Object(fields)) => Ok(fields.get("name").and_then(Node::as_str)),
                _ => Ok(None),
            };
        };
        let mut name = None;
        span.reader().fields(|reader, key| {
            if key.name == "name" {
                name = reader.string()?;
                return Ok(());
            }
            span.text().skip(reader).map(drop)
        })?;
        Ok(name)
    }

    /// Whether `test` holds for this value, or for any at any depth within it.
    pub fn any(&self, mut test: impl FnMut(&Node) -> bool) -> Result<bool, Malformed> {
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            if test(node) {
                return Ok(true);
            }
            match node.children()? {
                Some(Children::Object(fields)) => pending.extend(fields.iter().map(|(_, it)| it)),
                Some(Children::Array(elements)) => pending.extend(elements.iter()),
                None => {}
            }
        }
        Ok(false)
    }

    /// The children, if they are open already.
    pub(super) fn opened(&self) -> Option<&Children> {
        self.children.get().map(|opened| &opened.children)
    }

    pub(super) fn equal_text(&self) -> Option<&OnceLock<Box<Span>>> {
        self.children.get().map(|opened| &opened.equal_text)
    }
}

/// Shows no value, since any may be a secret.
impl fmt::Debug for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Node({:?})", self.kind())
    }
}

impl From<Span> for Node {
    fn from(span: Span) -> Self {
        Self { source: Some(span), children: OnceLock::new() }
    }
}

impl From<Children> for Node {
    fn from(children: Children) -> Self {
        Self { source: None, children: Opened::new(children, None).into() }
    }
}

impl Opened {
    fn new(children: Children, origin: Option<NonZeroUsize>) -> Arc<Self> {
        Arc::new(Self { children, origin, equal_text: OnceLock::new() })
    }

    fn detach_descendants(&mut self, detached: &mut Vec<Arc<Self>>) {
        let detach = |node: &mut Node| node.children.take();
        match &mut self.children {
            Children::Object(fields) => detached.extend(fields.values_mut().filter_map(detach)),
            Children::Array(elements) => detached.extend(elements.iter_mut().filter_map(detach)),
        }
    }
}

/// The derived drop would recurse, and a tree can be deeper than the stack.
impl Drop for Opened {
    fn drop(&mut self) {
        let mut detached = Vec::new();
        self.detach_descendants(&mut detached);
        while let Some(shared) = detached.pop() {
            if let Some(mut opened) = Arc::into_inner(shared) {
                opened.detach_descendants(&mut detached);
            }
        }
    }
}

/// A node, a copy of it, and its share of the tables that compare two arrays.
const NODE_BYTES: usize = 200;

fn open(span: &Span, kind: Kind) -> Result<Children, Malformed> {
    let text = span.text();
    let child = |reader: &mut Reader<'_>| {
        allowance::spend(NODE_BYTES)?;
        text.span(text.skip(reader)?).map(Node::from)
    };
    let mut reader = span.reader();
    let children = if kind == Kind::Object {
        let mut fields = Vec::new();
        reader.fields(|reader, key| {
            fields.push((key.name.into(), child(reader)?));
            Ok(())
        })?;
        Children::Object(Fields::new(fields)?)
    } else {
        let mut elements = Vec::new();
        reader.elements(|reader| {
            elements.push(child(reader)?);
            Ok(())
        })?;
        Children::Array(elements.into())
    };
    if reader.position() == span.range().end { Ok(children) } else { Err(Malformed) }
}
