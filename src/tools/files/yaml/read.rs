//! From parser events to a value: anchors, merge keys and keys that are not strings.

use std::collections::HashMap;

use super::parser::{Event, Kind, Parser, SyntaxError};
use super::scalar;
use crate::tools::files::error::Error;
use crate::tools::files::text::count_lines;
use crate::tools::files::value::{MAX_DEPTH, Map, Value};

/// What anchors and aliases may copy in one input, counting a value as [`VALUE_WEIGHT`] plus its text.
const MAX_COPIED: usize = 64 << 20;
const VALUE_WEIGHT: usize = 64;

/// Reads the documents of one input, which share one allowance for aliases.
#[derive(Default)]
pub struct Reader {
    copied: usize,
}

impl Reader {
    /// Reads one document that starts on `first_line` of its file.
    pub fn read(&mut self, text: &str, first_line: usize) -> Result<Value, Error> {
        // What is missing at the end of the text is missing from its last line.
        let last = text.len().saturating_sub(1);
        let line_of =
            |offset: usize| first_line + count_lines(&text.as_bytes()[..offset.min(last)]);
        let mut builder = Builder {
            copied: &mut self.copied,
            open: Vec::new(),
            anchors: HashMap::new(),
            root: None,
        };
        for event in Parser::new(text) {
            let (offset, cause) = match event {
                Ok(Event { range, .. }) if builder.root.is_some() => {
                    (range.start, TEXT_AFTER_END.into())
                }
                Ok(event) => {
                    let offset = event.range.start;
                    builder.take(event).map_err(|cause| Error::at(line_of(offset), cause))?;
                    continue;
                }
                Err(error) if builder.root.is_some() => (error.offset, TEXT_AFTER_END.into()),
                Err(error) => (error.offset, describe(&error, text, line_of)),
            };
            return Err(match no_break_space(text, offset) {
                Some(at) => Error::at(line_of(at), "invalid YAML: a no-break space; type a space"),
                None => Error::at(line_of(offset), cause),
            });
        }
        Ok(builder.root.unwrap_or_default())
    }
}

const TEXT_AFTER_END: &str = "kubectl would ignore what follows the end of the document; \
    check the indentation, or start the next document with `---`";

struct Builder<'a> {
    copied: &'a mut usize,
    open: Vec<Collection>,
    /// `None` until the end of the collection that has the anchor.
    anchors: HashMap<String, Option<Value>>,
    root: Option<Value>,
}

/// A mapping or sequence whose end has not come yet.
struct Collection {
    value: Value,
    anchor: Option<String>,
    /// The key that waits for its value.
    key: Option<Key>,
}

enum Key {
    Name(String),
    Merge,
}

impl Builder<'_> {
    fn take(&mut self, Event { kind, anchor, .. }: Event) -> Result<(), String> {
        if let Some(name) = &anchor {
            self.anchors.insert(name.clone(), None);
        }
        match kind {
            Kind::Mapping(_) => self.start(Value::Object(Map::new()), anchor),
            Kind::Sequence(_) => self.start(Value::Array(Vec::new()), anchor),
            Kind::End => match self.open.pop() {
                Some(collection) => self.finish(collection.value, collection.anchor),
                None => Ok(()),
            },
            Kind::Alias(name) => {
                let anchored = self.anchors.get(&name).ok_or(
                    "invalid YAML: an alias has no anchor; put a value that starts with `*` in quotes",
                )?;
                let anchored = anchored.as_ref().ok_or("an anchor holds an alias of itself")?;
                let value = copy(anchored, self.open.len(), self.copied)?;
                self.finish(value, None)
            }
            Kind::Scalar { text, is_plain, tag } => {
                let tag =
                    tag.as_deref().map(|tag| tag.strip_prefix("tag:yaml.org,2002:").unwrap_or(""));
                let is_plain = is_plain && tag.is_none();
                let Some(parent) = self.open.last_mut().filter(|parent| parent.wants_key()) else {
                    return self.finish(scalar::resolve(text, is_plain, tag)?, anchor);
                };
                if text == "<<" && (is_plain || tag == Some("merge")) {
                    parent.key = Some(Key::Merge);
                    return Ok(());
                }
                let (key, value) = scalar::resolve_key(text, is_plain, tag)?;
                parent.key = Some(Key::Name(key));
                self.remember(&value, anchor)
            }
        }
    }

    fn start(&mut self, value: Value, anchor: Option<String>) -> Result<(), String> {
        if self.open.len() == MAX_DEPTH {
            return Err(Error::too_deep(0).cause);
        }
        self.open.push(Collection { value, anchor, key: None });
        Ok(())
    }

    fn finish(&mut self, value: Value, anchor: Option<String>) -> Result<(), String> {
        self.remember(&value, anchor)?;
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(value);
            return Ok(());
        };
        match (&mut parent.value, parent.key.take()) {
            (Value::Array(elements), _) => elements.push(value),
            (Value::Object(fields), Some(Key::Name(key))) => drop(fields.insert(key, value)),
            (Value::Object(fields), Some(Key::Merge)) => merge(fields, value)?,
            _ => parent.key = Some(Key::Name(scalar::key_text(&value)?)),
        }
        Ok(())
    }

    /// If a value inside this one has taken the same name, the name stays with that.
    fn remember(&mut self, value: &Value, anchor: Option<String>) -> Result<(), String> {
        if let Some(slot @ None) = anchor.and_then(|name| self.anchors.get_mut(&name)) {
            *slot = Some(copy(value, 0, self.copied)?);
        }
        Ok(())
    }
}

impl Collection {
    fn wants_key(&self) -> bool {
        self.key.is_none() && matches!(self.value, Value::Object(_))
    }
}

/// Unlike the YAML specification, kubectl lets `<<` overwrite the keys above it.
fn merge(fields: &mut Map, value: Value) -> Result<(), &'static str> {
    let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return Err("`<<` takes a mapping or a list of mappings");
        };
        fields.extend(source);
    }
    Ok(())
}

/// Clones a value that will stand at `depth`, if the limits allow it.
fn copy(value: &Value, depth: usize, copied: &mut usize) -> Result<Value, String> {
    let height = weigh(value, copied);
    if *copied > MAX_COPIED {
        return Err(format!("aliases expand past the limit of {} MiB", MAX_COPIED >> 20));
    }
    if depth + height > MAX_DEPTH {
        return Err(Error::too_deep(0).cause);
    }
    Ok(value.clone())
}

/// Adds a value's weight to `total`, and returns how many levels it nests.
fn weigh(value: &Value, total: &mut usize) -> usize {
    *total += VALUE_WEIGHT;
    match value {
        Value::Null | Value::Bool(_) => 0,
        Value::Number(text) | Value::String(text) => {
            *total += text.len();
            0
        }
        Value::Array(elements) => {
            1 + elements.iter().map(|element| weigh(element, total)).max().unwrap_or(0)
        }
        Value::Object(fields) => {
            *total += fields.keys().map(String::len).sum::<usize>();
            1 + fields.values().map(|field| weigh(field, total)).max().unwrap_or(0)
        }
    }
}

/// Text from a web page may have U+00A0 for a space, which the parser takes for part of a word.
/// Looks for one after a colon or as indentation, on the line of `offset` and the line above.
fn no_break_space(text: &str, offset: usize) -> Option<usize> {
    let start = text.get(..offset)?.rmatch_indices('\n').nth(1).map_or(0, |(at, _)| at + 1);
    let end = text[offset..].find('\n').map_or(text.len(), |length| offset + length);
    let mut found = text[start..end].match_indices('\u{a0}').map(|(at, _)| start + at);
    found.find(|&at| text[..at].trim_end_matches(' ').ends_with([':', '-', '\n']))
}

fn describe(error: &SyntaxError, text: &str, line_of: impl Fn(usize) -> usize) -> String {
    let (line, problem) = (line_of(error.offset), &error.problem);
    let rest = text.get(error.offset..).unwrap_or_default();
    let cause = match &error.context {
        // To libyaml, each of these is a character that cannot start any token.
        _ if rest.starts_with('\t') => "a tab; indent with spaces".into(),
        _ if rest.starts_with("```") => "a Markdown code fence; remove it".into(),
        _ if rest.starts_with(['`', '@']) => "put a value that starts with ` or @ in quotes".into(),
        // kubectl reads these two, as libyaml once did.
        _ if rest.starts_with("\\'") => "in double quotes, write `'` without a backslash".into(),
        _ if problem == "found unexpected ':'" => {
            "inside `[]` or `{}`, put a space after this colon, or the value in quotes".into()
        }
        Some((context, start)) if line_of(*start) != line => {
            format!("{problem} {context} that starts on line {}", line_of(*start))
        }
        _ => problem.clone(),
    };
    format!("invalid YAML: {cause}")
}
