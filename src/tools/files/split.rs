//! From text to documents. Like kubectl, this cuts at `---` lines first and parses each part alone.

use std::ops::Range;

use super::error::Error;
use super::text::LineCounter;
use super::value::Value;
use super::{json, yaml};

/// One JSON value or YAML document of a stream.
#[derive(Debug)]
pub struct Document {
    pub format: Format,
    /// Its place in the stream's text. Separators, and comments above its first line, lie outside.
    pub span: Range<usize>,
    /// The line it starts on, from 1.
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Yaml,
}

/// Where a [`Document`] stands, before it is read.
#[derive(Debug)]
pub struct Piece {
    pub format: Format,
    pub span: Range<usize>,
    pub line: usize,
    /// Why it is not JSON, if it looks meant to be.
    pub json_error: Option<Error>,
}

pub fn documents(text: &str) -> Result<Vec<Document>, Error> {
    read(text, pieces(text)).collect()
}

/// Reads one piece at a time, and leaves out those that are `null`.
pub fn read(
    text: &str,
    pieces: impl Iterator<Item = Piece>,
) -> impl Iterator<Item = Result<Document, Error>> {
    let mut yaml = yaml::Reader::default();
    let documents = pieces.map(move |Piece { format, span, line, json_error }| {
        let source = &text[span.clone()];
        let value = match format {
            Format::Json => json::read(source, line)?,
            Format::Yaml => match (yaml.read(source, line), json_error) {
                // To YAML, a `//` comment and the JSON below it can be one long string.
                (Err(_) | Ok(Value::String(_)), Some(error)) => return Err(error),
                (value, _) => value?,
            },
        };
        Ok(Document { format, span, line, value })
    });
    documents.filter(|document| !matches!(document, Ok(Document { value: Value::Null, .. })))
}

pub fn pieces(text: &str) -> impl Iterator<Item = Piece> {
    let mut lines = LineCounter::new(text, 0, 1);
    parts(text).into_iter().flat_map(move |span| {
        let (source, line) = (&text[span.clone()], lines.line_at(span.start));
        let mut json_error = None;
        if source.trim_start().starts_with(['{', '[', '/']) {
            // What fails as JSON may still be YAML in flow style.
            match json_pieces(text, span.clone(), line) {
                Ok(pieces) => return pieces,
                Err(error) => json_error = looks_like_json(source).then_some(error),
            }
        }
        vec![Piece { format: Format::Yaml, span, line, json_error }]
    })
}

/// Finds the values that follow one another in `text[part]`, which starts on `line`.
fn json_pieces(text: &str, part: Range<usize>, line: usize) -> Result<Vec<Piece>, Error> {
    let mut pieces = Vec::new();
    let mut lines = LineCounter::new(text, part.start, line);
    let mut end = part.start;
    loop {
        let rest = text[end..part.end].trim_start_matches([' ', '\t', '\n', '\r', '\u{feff}']);
        if rest.is_empty() {
            return Ok(pieces);
        }
        let start = part.end - rest.len();
        let line = lines.line_at(start);
        end = start + json::check(rest, line)?;
        pieces.push(Piece { format: Format::Json, span: start..end, line, json_error: None });
    }
}

/// The stretches between separators, each from its first line of content.
fn parts(text: &str) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = None;
    let mut line_start = 0;
    for line in text.split_inclusive(['\n', '\r']) {
        let line_end = line_start + line.len();
        // Files joined with `cat` keep their byte order marks.
        let mut content = line.trim_start_matches('\u{feff}');
        if let Some(rest) = after_separator(content) {
            parts.extend(start.take().map(|start| start..line_start));
            content = rest;
        }
        if start.is_none() && !is_preamble(content) {
            start = Some(line_end - content.len());
        }
        line_start = line_end;
    }
    parts.extend(start.map(|start| start..text.len()));
    parts
}

fn after_separator(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("---")?;
    (rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n', '#']))
        .then(|| rest.trim_start_matches([' ', '\t']))
}

fn is_preamble(line: &str) -> bool {
    let content = line.trim_ascii();
    content.is_empty() || content.starts_with('#') || line.starts_with("%YAML")
}

/// Whether the brackets open on a quoted key or a `//` comment, as they rarely do in YAML.
fn looks_like_json(source: &str) -> bool {
    source
        .trim_start_matches(|c: char| c.is_ascii_whitespace() || "{}[]".contains(c))
        .starts_with(['"', '/'])
}
