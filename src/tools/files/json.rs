//! JSON as a [`Value`], with the text of numbers and the order of keys.
//!
//! serde_json checks the syntax and decodes strings. The tree is built here, because serde_json
//! keeps digits and order only with features that would change it for all who depend on this crate.

use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_bytes::ByteBuf;

use super::error::Error;
use super::text::count_lines;
use super::value::{MAX_DEPTH, Map, Value};

/// Checks the value that `text` starts with, on `line` of its file, and says where it ends.
pub fn check(text: &str, line: usize) -> Result<usize, Error> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Err(error)) => Err(syntax_error(&error, text, line)),
        _ => Ok(values.byte_offset()),
    }
}

/// Reads a value that has passed [`check`].
pub fn read(text: &str, line: usize) -> Result<Value, Error> {
    let mut reader = Reader { text, at: 0 };
    reader.value(0).ok_or_else(|| Error::too_deep(line + count_lines(&text[..reader.at])))
}

/// Where each element stands of the array that `text` is, or that it has under `items`.
pub fn item_spans(text: &str) -> Option<Vec<Range<usize>>> {
    let mut reader = Reader { text, at: 0 };
    if text.starts_with('{') {
        reader.at = reader.find_items()?;
    }
    reader.eat('[').then_some(())?;
    let mut spans = Vec::new();
    while !reader.eat(']') {
        spans.push(reader.skip()?);
    }
    Some(spans)
}

/// Where each of [`Value::objects`] stands in `text`, which `value` was read from.
pub fn object_spans(text: &str, value: &Value) -> Option<Vec<Range<usize>>> {
    Reader { text, at: 0 }.object_spans(value)
}

/// Walks text that is known to be JSON, so commas and colons count as white space.
struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    /// `None` if it nests too deeply.
    fn value(&mut self, depth: usize) -> Option<Value> {
        if self.eat('{') {
            (depth < MAX_DEPTH).then_some(())?;
            let mut fields = Map::new();
            while !self.eat('}') {
                fields.insert(self.string()?, self.value(depth + 1)?);
            }
            return Some(Value::Object(fields));
        }
        if self.eat('[') {
            (depth < MAX_DEPTH).then_some(())?;
            let mut elements = Vec::new();
            while !self.eat(']') {
                elements.push(self.value(depth + 1)?);
            }
            return Some(Value::Array(elements));
        }
        if self.rest().starts_with('"') {
            return self.string().map(Value::String);
        }
        let span = self.skip()?;
        Some(match &self.text[span] {
            "null" => Value::Null,
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            number => Value::Number(number.to_owned()),
        })
    }

    /// Go, and so Kubernetes, reads half a surrogate pair as U+FFFD. serde_json allows one only in
    /// a byte string, where it is three invalid bytes, the first of them 0xED.
    fn string(&mut self) -> Option<String> {
        let bytes = self.next::<ByteBuf>()?;
        let pieces = bytes.utf8_chunks().flat_map(|chunk| {
            [chunk.valid(), if chunk.invalid() == [0xed] { "\u{fffd}" } else { "" }]
        });
        Some(pieces.collect())
    }

    fn object_spans(&mut self, value: &Value) -> Option<Vec<Range<usize>>> {
        if let Some(items) = value.as_array() {
            self.eat('[');
            let spans: Option<Vec<_>> = items.iter().map(|item| self.object_spans(item)).collect();
            self.eat(']');
            return Some(spans?.concat());
        }
        if !value.is_list() {
            return Some(vec![self.skip()?]);
        }
        Reader { text: self.text, at: self.find_items()? }.object_spans(&value["items"])
    }

    /// Passes an object, and says where its `items` start. Of two such fields the later counts.
    fn find_items(&mut self) -> Option<usize> {
        let mut items = None;
        self.eat('{');
        while !self.eat('}') {
            let (key, span) = (self.string()?, self.skip()?);
            items = (key == "items").then_some(span.start).or(items);
        }
        items
    }

    fn skip(&mut self) -> Option<Range<usize>> {
        let start = self.text.len() - self.rest().len();
        self.next::<IgnoredAny>().map(|_| start..self.at)
    }

    fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_str(self.rest()).into_iter();
        let value = values.next()?.ok();
        self.at = self.text.len() - self.rest().len() + values.byte_offset();
        value
    }

    fn eat(&mut self, bracket: char) -> bool {
        let rest = self.rest().strip_prefix(bracket);
        rest.map(|rest| self.text.len() - rest.len()).inspect(|&at| self.at = at).is_some()
    }

    fn rest(&self) -> &'a str {
        self.text[self.at..].trim_start_matches([' ', '\t', '\n', '\r', ',', ':'])
    }
}

fn syntax_error(error: &serde_json::Error, text: &str, first_line: usize) -> Error {
    // Column 0 is the line feed that ends the line above.
    let line = error.line().saturating_sub(1 + usize::from(error.column() == 0));
    let found = text.lines().nth(line).and_then(|line| line.get(error.column().checked_sub(1)?..));
    let message = error.to_string();
    let cause = match found {
        Some(rest) if rest.starts_with("//") || rest.starts_with("/*") => "JSON has no comments",
        _ => message.split(" at line ").next().unwrap_or_default(),
    };
    Error::at(first_line + line, format_args!("invalid JSON: {cause}"))
}
