//! libyaml's events, as a safe iterator. kubectl's parser is a port of the same library.

use std::borrow::Cow;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;
use std::slice;

use libyaml_rs as sys;

/// The nodes of a text, in order. It ends after the first error.
pub struct Parser<'a> {
    /// From a `Box`, which it cannot stay in: the parser points to itself.
    raw: NonNull<sys::yaml_parser_t>,
    /// What `raw` reads from.
    _input: Cow<'a, str>,
    /// Of the text as it was given.
    length: usize,
}

pub struct Event {
    pub kind: Kind,
    pub anchor: Option<String>,
    /// In bytes, from the anchor or tag if there is one. A block ends where the next token starts.
    pub range: Range<usize>,
}

#[derive(PartialEq, Eq)]
pub enum Kind {
    Scalar {
        text: String,
        is_plain: bool,
        tag: Option<String>,
    },
    Alias(String),
    Mapping(Layout),
    Sequence(Layout),
    /// Of the innermost mapping or sequence.
    End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Block,
    Flow,
}

/// In libyaml's fixed phrases, which quote nothing from the text.
pub struct SyntaxError {
    pub problem: String,
    pub offset: usize,
    /// What was being read, such as "while parsing a block mapping", and where that starts.
    pub context: Option<(String, usize)>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        // kubectl ends the last line, which shows in a block scalar.
        let input: Cow<str> =
            if text.ends_with('\n') { text.into() } else { [text, "\n"].concat().into() };
        let raw = NonNull::from(Box::leak(Box::<sys::yaml_parser_t>::new_uninit())).cast();
        // SAFETY: `raw` has room for a parser, and the first call fills all of it. The bytes of
        // `input` neither move nor change until the parser is deleted.
        unsafe {
            // It cannot fail: without memory it aborts, as Rust does.
            let _ = sys::yaml_parser_initialize(raw.as_ptr());
            sys::yaml_parser_set_encoding(raw.as_ptr(), sys::YAML_UTF8_ENCODING);
            sys::yaml_parser_set_input_string(raw.as_ptr(), input.as_ptr(), input.len() as u64);
        }
        Self { raw, _input: input, length: text.len() }
    }

    fn offset(&self, index: u64) -> usize {
        self.length.min(index as usize)
    }

    fn error(&self) -> SyntaxError {
        // SAFETY: The parser is initialized, and each of its messages is null or a static C string.
        let (parser, problem, context) = unsafe {
            let parser = self.raw.as_ref();
            (parser, string(parser.problem.cast()), string(parser.context.cast()))
        };
        let index = match parser.error {
            sys::YAML_READER_ERROR => parser.problem_offset,
            _ => parser.problem_mark.index,
        };
        SyntaxError {
            problem: problem.unwrap_or_default(),
            offset: self.offset(index),
            context: context.map(|context| (context, self.offset(parser.context_mark.index))),
        }
    }
}

impl Iterator for Parser<'_> {
    type Item = Result<Event, SyntaxError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let mut event = MaybeUninit::uninit();
            // SAFETY: The parser is initialized, and `event` has room for an event.
            if unsafe { sys::yaml_parser_parse(self.raw.as_ptr(), event.as_mut_ptr()) }.fail {
                return Some(Err(self.error()));
            }
            // SAFETY: The call has filled the event in. It is copied, and then deleted once.
            let (kind, start, end, node) = unsafe {
                let event = event.assume_init_mut();
                let copied = (event.type_, event.start_mark, event.end_mark, node(event));
                sys::yaml_event_delete(event);
                copied
            };
            if let Some((kind, anchor)) = node {
                let range = self.offset(start.index)..self.offset(end.index);
                return Some(Ok(Event { kind, anchor, range }));
            }
            // All that comes after the end, or after an error.
            if kind == sys::YAML_NO_EVENT {
                return None;
            }
        }
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: `new` leaked this box and initialized the parser, and nothing uses either again.
        unsafe {
            sys::yaml_parser_delete(self.raw.as_ptr());
            drop(Box::from_raw(self.raw.cast::<MaybeUninit<sys::yaml_parser_t>>().as_ptr()));
        }
    }
}

/// What an event says about a node, and the node's anchor. `None` for the bounds of a document.
///
/// # Safety
///
/// The event is as `yaml_parser_parse` made it.
unsafe fn node(event: &sys::yaml_event_t) -> Option<(Kind, Option<String>)> {
    let layout = |is_flow| if is_flow { Layout::Flow } else { Layout::Block };
    // SAFETY: The type says which field of the union is set. Anchors and tags are null or C
    // strings, and a scalar's value is never null and has `length` bytes.
    unsafe {
        Some(match event.type_ {
            sys::YAML_SCALAR_EVENT => {
                let scalar = event.data.scalar;
                let bytes = slice::from_raw_parts(scalar.value, scalar.length as usize);
                let kind = Kind::Scalar {
                    text: String::from_utf8_lossy(bytes).into_owned(),
                    is_plain: scalar.style == sys::YAML_PLAIN_SCALAR_STYLE,
                    tag: string(scalar.tag),
                };
                (kind, string(scalar.anchor))
            }
            sys::YAML_ALIAS_EVENT => (Kind::Alias(string(event.data.alias.anchor)?), None),
            sys::YAML_MAPPING_START_EVENT => {
                let start = event.data.mapping_start;
                let is_flow = start.style == sys::YAML_FLOW_MAPPING_STYLE;
                (Kind::Mapping(layout(is_flow)), string(start.anchor))
            }
            sys::YAML_SEQUENCE_START_EVENT => {
                let start = event.data.sequence_start;
                let is_flow = start.style == sys::YAML_FLOW_SEQUENCE_STYLE;
                (Kind::Sequence(layout(is_flow)), string(start.anchor))
            }
            sys::YAML_MAPPING_END_EVENT | sys::YAML_SEQUENCE_END_EVENT => (Kind::End, None),
            _ => return None,
        })
    }
}

/// # Safety
///
/// `text` is null or a C string.
unsafe fn string(text: *const u8) -> Option<String> {
    // SAFETY: It is not null, so it is a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text.cast()) }.to_string_lossy().into_owned())
}
