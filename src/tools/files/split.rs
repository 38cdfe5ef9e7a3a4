//! From text to documents. Like kubectl, this cuts at `---` lines first and parses each part alone.

use std::ops::Range;

use super::error::Error;
use super::text::count_lines;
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

pub fn documents(text: &str) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    let mut yaml = yaml::Reader::default();
    let (mut line, mut counted) = (1, 0);
    for part in parts(text) {
        line += count_lines(&text[counted..part.start]);
        counted = part.start;
        let source = &text[part.clone()];
        let mut read_yaml = || {
            let value = yaml.read(source, line)?;
            Ok::<_, Error>(vec![Document { format: Format::Yaml, span: part.clone(), line, value }])
        };
        let found = if source.trim_start().starts_with(['{', '[']) {
            // What fails as JSON may still be YAML in flow style.
            json_documents(text, part.clone(), line).or_else(|as_json| {
                read_yaml()
                    .map_err(|as_yaml| if looks_like_json(source) { as_json } else { as_yaml })
            })?
        } else {
            read_yaml()?
        };
        documents.extend(found.into_iter().filter(|document| document.value != Value::Null));
    }
    Ok(documents)
}

/// Reads the values that follow one another in `text[part]`, which starts on `line`.
fn json_documents(text: &str, part: Range<usize>, mut line: usize) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    let (mut end, mut counted) = (part.start, part.start);
    loop {
        let rest = text[end..part.end].trim_start_matches([' ', '\t', '\n', '\r', '\u{feff}']);
        if rest.is_empty() {
            return Ok(documents);
        }
        let start = part.end - rest.len();
        line += count_lines(&text[counted..start]);
        let (value, length) = json::read(rest, line)?;
        (counted, end) = (start, start + length);
        documents.push(Document { format: Format::Json, span: start..end, line, value });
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
