//! From parser events to a value: anchors, merge keys and keys that are not strings.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{ErrorKind, Event, ScanError, Span, StructureStyle};

use super::breaks::Normalized;
use super::{lenient, scalar};
use crate::tools::files::error::Error;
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
    pub fn read(&mut self, source: &str, first_line: usize) -> Result<Value, Error> {
        let source = Normalized::new(source);
        // Few documents need masking, and finding out takes a pass of its own.
        match self.build(&source, &source.text, first_line) {
            Err((_, true)) => self.build(&source, &lenient::mask(&source.text), first_line),
            built => built,
        }
        .map_err(|(error, _)| error)
    }

    /// Parses `text`, which stands for `source`. An error comes with whether masking would help.
    fn build(
        &mut self,
        source: &Normalized,
        text: &str,
        first_line: usize,
    ) -> Result<Value, (Error, bool)> {
        let file_line = |line: usize| first_line + source.source_line(line.max(1)) - 1;
        let mut builder = Builder {
            source,
            copied: &mut self.copied,
            open: Vec::new(),
            anchors: HashMap::new(),
            root: None,
        };
        for event in lenient::parser(text) {
            let (event, span) = event.map_err(|error| {
                (
                    syntax_error(&error, file_line(error.marker().line())),
                    lenient::is_tolerated(&error),
                )
            })?;
            builder
                .take(event, &span)
                .map_err(|cause| (Error::at(file_line(span.start.line()), cause), false))?;
        }
        Ok(builder.root.unwrap_or_default())
    }
}

struct Builder<'a> {
    source: &'a Normalized<'a>,
    copied: &'a mut usize,
    open: Vec<Collection>,
    anchors: HashMap<usize, Value>,
    root: Option<Value>,
}

/// A mapping or sequence whose end has not come yet.
struct Collection {
    value: Value,
    anchor: usize,
    is_flow: bool,
    /// The key that waits for its value.
    key: Option<Key>,
}

enum Key {
    Name(String),
    Merge,
}

impl Builder<'_> {
    fn take(&mut self, event: Event<'_>, span: &Span) -> Result<(), String> {
        match event {
            Event::DocumentStart { .. } if self.root.is_some() => {
                Err("kubectl would ignore what follows `...`; start the next document with `---`"
                    .into())
            }
            Event::MappingStart { style, anchor_id, .. } => {
                self.start(Value::Object(Map::new()), style, anchor_id)
            }
            Event::SequenceStart { style, anchor_id, .. } => {
                self.start(Value::Array(Vec::new()), style, anchor_id)
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => match self.open.pop() {
                Some(collection) => self.finish(collection.value, collection.anchor),
                None => Ok(()),
            },
            Event::Alias { anchor_id, .. } => {
                let anchored =
                    self.anchors.get(&anchor_id).ok_or("an anchor holds an alias of itself")?;
                let value = copy(anchored, self.open.len(), self.copied)?;
                self.finish(value, 0)
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_dash = value == lenient::DASH && span.slice(&self.source.text) == Some("-");
                let value = if is_dash { "-".into() } else { value };
                let text = self.source.restore(value.into_owned(), style, span)?;
                let tag = tag
                    .as_deref()
                    .map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default());
                let is_plain = style.is_plain() && tag.is_none();
                let Some(parent) = self.open.last_mut().filter(|parent| parent.wants_key()) else {
                    return self
                        .finish(scalar::resolve(text, is_plain, tag.as_deref())?, anchor_id);
                };
                // YAML 1.2 would take a `//` comment in JSON for the first half of the key below it.
                if parent.is_flow && style.is_plain() && span.start.line() != span.end.line() {
                    return Err("invalid YAML: a key runs over several lines".into());
                }
                if text == "<<" && (is_plain || tag.as_deref() == Some("merge")) {
                    parent.key = Some(Key::Merge);
                    return Ok(());
                }
                let (key, value) = scalar::resolve_key(text, is_plain, tag.as_deref())?;
                parent.key = Some(Key::Name(key));
                self.remember(&value, anchor_id)
            }
            _ => Ok(()),
        }
    }

    fn start(&mut self, value: Value, style: StructureStyle, anchor: usize) -> Result<(), String> {
        if self.open.len() == MAX_DEPTH {
            return Err(Error::too_deep(0).cause);
        }
        self.open.push(Collection {
            value,
            anchor,
            is_flow: style == StructureStyle::Flow,
            key: None,
        });
        Ok(())
    }

    fn finish(&mut self, value: Value, anchor: usize) -> Result<(), String> {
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

    fn remember(&mut self, value: &Value, anchor: usize) -> Result<(), String> {
        if anchor != 0 {
            self.anchors.insert(anchor, copy(value, 0, self.copied)?);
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

fn syntax_error(error: &ScanError, line: usize) -> Error {
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Error::too_deep(line),
        _ => Error::at(line, format_args!("invalid YAML: {}", error.info())),
    }
}
