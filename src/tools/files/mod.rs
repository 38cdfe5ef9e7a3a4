//! Files of JSON and YAML documents, read as kubectl reads them and written so that it reads the same.

mod encoding;
mod json;
mod split;
mod value;
mod yaml;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

pub use value::{Map, Value};

/// The most that one input may hold, before and after gzip is undone.
const MAX_INPUT: usize = 256 << 20;
/// The deepest nesting of objects and arrays. It keeps every recursive walk of a [`Value`] on the stack.
const MAX_DEPTH: usize = 1000;

/// One input, split into its documents.
#[derive(Debug)]
pub struct Stream {
    /// The path as it was given, or `stdin`.
    pub name: String,
    /// The whole input as UTF-8, without a byte order mark. Line ends are as they came.
    pub text: String,
    /// The documents in order, without those that are empty or `null`.
    pub documents: Vec<Document>,
}

/// One JSON value or YAML document of a [`Stream`].
#[derive(Debug)]
pub struct Document {
    pub format: Format,
    /// Its place in [`Stream::text`]. Separators, and comments above its first line, lie outside.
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

/// Why an input cannot be used. It names no value, since objects hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("{name}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct Error {
    name: String,
    line: Option<usize>,
    cause: String,
}

impl Stream {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        if path == Path::new("-") {
            return Self::from_reader("stdin", io::stdin().lock());
        }
        let name = printable(&path.to_string_lossy()).into_owned();
        match File::open(path) {
            Ok(file) => Self::from_reader(&name, file),
            Err(error) => Err(Fault::whole(error).named(&name)),
        }
    }

    /// Reads bytes that are already at hand. `name` is for errors.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        Self::from_reader(name, bytes)
    }

    /// A document's text, exactly as it came.
    pub fn source(&self, document: &Document) -> &str {
        &self.text[document.span.clone()]
    }

    /// A document as JSON: its own bytes if it came as JSON, and compact otherwise.
    pub fn json(&self, document: &Document) -> Cow<'_, str> {
        match document.format {
            Format::Json => self.source(document).into(),
            Format::Yaml => document.value.to_json().into(),
        }
    }

    /// Writes `value` to stand in for `document`: in its format, and with the input's line ends.
    pub fn render(&self, document: &Document, value: &Value) -> String {
        let mut text = match document.format {
            Format::Json => value.to_json_like(self.source(document)),
            Format::Yaml => value.to_yaml(),
        };
        // After `--- `, a block mapping has to start on a line of its own.
        if document.format == Format::Yaml
            && self.text[..document.span.start].ends_with([' ', '\t'])
        {
            text.insert(0, '\n');
        }
        let crlf =
            self.text.split_once('\n').is_some_and(|(first_line, _)| first_line.ends_with('\r'));
        if crlf { text.replace('\n', "\r\n") } else { text }
    }

    /// A document's text after `trim` has taken fields out of each of its [`Value::objects`].
    ///
    /// `trim` maps an object and its JSON to less JSON. All that it leaves keeps its bytes, YAML's
    /// comments included, unless YAML cannot be cut line by line and has to be written anew.
    pub fn trim<E: fmt::Display>(
        &self,
        document: &Document,
        mut trim: impl FnMut(&Value, &str) -> Result<String, E>,
    ) -> Result<String, Error> {
        let json = self.json(document);
        let failed = |fault: Fault| self.error(document, fault.cause);
        let spans = json::object_spans(&json, &document.value).map_err(failed)?;
        let mut edits = Vec::new();
        for (object, span) in document.value.objects().into_iter().zip(spans) {
            edits.push((
                span.clone(),
                trim(object, &json[span]).map_err(|cause| self.error(document, cause))?,
            ));
        }
        let trimmed = replace(&json, edits);
        Ok(match document.format {
            Format::Json => trimmed,
            Format::Yaml if trimmed == json => self.source(document).to_owned(),
            Format::Yaml => {
                let kept = json::value(&trimmed).map_err(failed)?;
                yaml::cut(self.source(document), &kept)
                    .unwrap_or_else(|| self.render(document, &kept))
            }
        })
    }

    /// The whole input with some documents replaced, given by index and in rising order.
    /// Every other byte stays as it is.
    pub fn splice(&self, replacements: impl IntoIterator<Item = (usize, String)>) -> String {
        replace(
            &self.text,
            replacements
                .into_iter()
                .map(|(index, text)| (self.documents[index].span.clone(), text)),
        )
    }

    /// An error about one document, with the input's name and the document's line.
    pub fn error(&self, document: &Document, cause: impl fmt::Display) -> Error {
        Fault::at(document.line, cause).named(&self.name)
    }

    fn from_reader(name: &str, reader: impl Read) -> Result<Self, Error> {
        let text = encoding::read_text(reader, MAX_INPUT).map_err(|fault| fault.named(name))?;
        let documents = split::documents(&text).map_err(|fault| fault.named(name))?;
        Ok(Self { name: name.to_owned(), text, documents })
    }
}

/// Text from a file, made safe for a terminal: control and text-direction characters become escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(unsafe_char) {
        return text.into();
    }
    text.chars()
        .map(|c| if unsafe_char(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// An [`Error`] that does not know its input's name yet.
#[derive(Debug)]
struct Fault {
    line: Option<usize>,
    cause: String,
}

impl Fault {
    fn at(line: usize, cause: impl fmt::Display) -> Self {
        Self { line: Some(line), cause: cause.to_string() }
    }

    fn whole(cause: impl fmt::Display) -> Self {
        Self { line: None, cause: cause.to_string() }
    }

    fn too_deep(line: usize) -> Self {
        Self::at(line, format_args!("nested more than {MAX_DEPTH} levels deep"))
    }

    fn named(self, name: &str) -> Error {
        Error { name: name.to_owned(), line: self.line, cause: printable(&self.cause).into_owned() }
    }
}

/// `text` with some ranges replaced, which come in rising order and do not overlap.
fn replace(text: &str, edits: impl IntoIterator<Item = (Range<usize>, impl AsRef<str>)>) -> String {
    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for (range, replacement) in edits {
        out.extend([&text[copied..range.start], replacement.as_ref()]);
        copied = range.end;
    }
    out + &text[copied..]
}

fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}
