//! A JSON value that stays text until someone looks inside it.
//!
//! ```text
//! read          `{"a":{"x":1},"b":[1,2]}`        one span of text
//! opened        {a: `{"x":1}`, b: `[1,2]`}       a span for each field, beside the whole one
//! `a.x` is set  {a: {x: `2`}, b: `[1,2]`}        the root and `a` give up their text; `b` keeps it
//! ```

mod fields;
mod open;

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::sequence::Sequence;
use super::validate::{validate_at, validate_with};
use super::{
    Malformed, Mark, Reader, Room, Span, Text, TreeError, compact, decode_string, marks, scan,
};
pub use fields::Fields;
use open::Opened;

/// Clones are cheap and share what has been opened. An edit copies only the path to it.
#[derive(Clone)]
pub struct Node(Form);

#[derive(Clone)]
enum Form {
    /// With its children, once it has been opened.
    Text(Span, OnceLock<Arc<Opened>>),
    Edited(Arc<Opened>),
}

#[derive(Clone)]
pub enum Children {
    Object(Fields),
    Array(Elements),
}

impl Children {
    fn clear(&mut self) {
        match self {
            Self::Object(fields) => fields.clear(),
            Self::Array(elements) => elements.clear(),
        }
    }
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
        if validate_with(&text, |_, _| {})?.is_compact {
            return Self::trusted(text);
        }
        Self::trusted(compact(text))
    }

    /// As [`Node::parse`], for the value at `reader`, which reads `text`.
    #[inline]
    pub fn parse_next(
        text: &Arc<Text>,
        reader: &mut Reader<'_>,
        room: &Room,
    ) -> Result<Self, TreeError> {
        let is_string = reader.peek() == Some(b'"');
        let start = reader.position();
        if is_string && let Some(content) = scan::plain_string(text.bytes(), start) {
            reader.seek(start + content.len() + 2);
            return Ok(text.span(start..reader.position())?.into());
        }
        let valid = validate_at(text.bytes(), start)?;
        reader.seek(valid.end);
        if valid.is_compact {
            return Ok(text.span(start..valid.end)?.into());
        }
        room.spend(2 * size_of::<Text>() + valid.end - start)?;
        Ok(Self::trusted(compact(text.bytes().slice(start..valid.end)))?)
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

    /// This unedited value without the fields that `marks` pick out of its text. Nothing is opened
    /// or copied: they are passed over when a level is opened or written.
    pub fn without(&self, marks: &Arc<[Mark]>) -> Self {
        match self.source() {
            Some(span) if !marks::within(marks, span.range()).is_empty() => {
                span.without(marks).into()
            }
            _ => self.clone(),
        }
    }

    /// Where the value's text is, unless it has been edited or has fields left out.
    #[inline]
    pub fn source(&self) -> Option<&Span> {
        self.span().filter(|span| !span.is_partial())
    }

    /// The bytes of [`Node::source`].
    #[inline]
    pub fn raw(&self) -> Option<&[u8]> {
        self.source().map(Span::bytes)
    }

    /// The address of the text that this value was read from, however it has been edited since.
    /// A value that was put in its place has another.
    pub fn origin(&self) -> Option<NonZeroUsize> {
        match &self.0 {
            Form::Text(span, _) => span.address(),
            Form::Edited(opened) => opened.origin,
        }
    }

    pub fn same_origin(&self, other: &Node) -> bool {
        self.origin().is_some_and(|origin| other.origin() == Some(origin))
    }

    /// This container, edited to have other children.
    pub fn with_children(&self, children: Children) -> Self {
        Self(Form::Edited(Opened::new(children, self.origin())))
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        match self.span().and_then(|span| span.bytes().first()) {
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

    /// A number, rounded. Never for what is written out.
    pub fn as_double(&self) -> Option<f64> {
        str::from_utf8(self.raw()?).ok()?.parse().ok()
    }

    /// Opens one level of an object or array. A scalar has no children.
    #[inline]
    pub fn children(&self, room: &Room) -> Result<Option<&Children>, TreeError> {
        match &self.0 {
            Form::Text(span, opened) if opened.get().is_none() && self.is_container() => {
                let read = Opened::read(span, room)?;
                Ok(Some(&opened.get_or_init(|| read).children))
            }
            _ => Ok(self.opened()),
        }
    }

    /// As [`Node::children`], for an edit: the node gives up its text.
    #[inline]
    pub fn children_mut(&mut self, room: &Room) -> Result<Option<&mut Children>, TreeError> {
        if self.is_container()
            && let Form::Text(span, opened) = &mut self.0
        {
            self.0 = Form::Edited(opened.take().map_or_else(|| Opened::read(span, room), Ok)?);
        }
        match &mut self.0 {
            Form::Text(..) => Ok(None),
            Form::Edited(opened) => Opened::unshare(opened, room).map(Some),
        }
    }

    pub fn fields(&self, room: &Room) -> Result<Option<&Fields>, TreeError> {
        Ok(match self.children(room)? {
            Some(Children::Object(fields)) => Some(fields),
            _ => None,
        })
    }

    pub fn elements(&self, room: &Room) -> Result<Option<&Elements>, TreeError> {
        Ok(match self.children(room)? {
            Some(Children::Array(elements)) => Some(elements),
            _ => None,
        })
    }

    pub fn field(&self, name: &str, room: &Room) -> Result<Option<&Node>, TreeError> {
        Ok(self.fields(room)?.and_then(|fields| fields.get(name)))
    }

    /// An object's `name`, if that is a string. Does not open the object, as most are never
    /// looked at again.
    pub fn name(&self, room: &Room) -> Result<Option<Cow<'_, str>>, TreeError> {
        if self.kind() != Kind::Object {
            return Ok(None);
        }
        let (None, Some(span)) = (self.opened(), self.span()) else {
            return Ok(self.field("name", room)?.and_then(Node::as_str));
        };
        let mut name = None;
        span.reader().try_fields(|reader, key| {
            let start = reader.position();
            if key.name == "name" && marks::within(span.left_out(), start..start + 1).is_empty() {
                name = reader.string()?;
                return Ok(());
            }
            span.text().whole().skip(reader, room).map(drop)
        })?;
        Ok(name)
    }

    /// Whether `test` holds for this value, or for any at any depth within it.
    pub fn any(&self, room: &Room, mut test: impl FnMut(&Node) -> bool) -> Result<bool, TreeError> {
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            if test(node) {
                return Ok(true);
            }
            match node.children(room)? {
                Some(Children::Object(fields)) => {
                    pending.extend(fields.iter().map(|(_, value)| value))
                }
                Some(Children::Array(elements)) => pending.extend(elements.iter()),
                None => {}
            }
        }
        Ok(false)
    }

    /// The text that the value stands for, which may have fields left out.
    #[inline]
    pub(super) fn span(&self) -> Option<&Span> {
        match &self.0 {
            Form::Text(span, _) => Some(span),
            Form::Edited(_) => None,
        }
    }

    /// The children, if they are open already.
    #[inline]
    pub(super) fn opened(&self) -> Option<&Children> {
        self.level().map(|opened| &opened.children)
    }

    pub(super) fn equal_text(&self) -> Option<&OnceLock<Box<Span>>> {
        self.level().map(|opened| &opened.equal_text)
    }

    #[inline]
    fn level(&self) -> Option<&Arc<Opened>> {
        match &self.0 {
            Form::Text(_, opened) => opened.get(),
            Form::Edited(opened) => Some(opened),
        }
    }

    #[inline]
    fn is_container(&self) -> bool {
        self.span().is_none_or(|span| matches!(span.bytes().first(), Some(b'{' | b'[')))
    }

    /// Leaves a node that is fit only to be dropped.
    fn take_opened(&mut self) -> Option<Arc<Opened>> {
        let opened = self.level()?.clone();
        *self = Self::null();
        Some(opened)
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
        Self(Form::Text(span, OnceLock::new()))
    }
}

impl From<Children> for Node {
    fn from(children: Children) -> Self {
        Self(Form::Edited(Opened::new(children, None)))
    }
}
