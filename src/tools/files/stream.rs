//! One input: its text, its documents, and its text again once they have changed.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::error::{Error, printable};
use super::split::{self, Document, Format};
use super::value::Value;
use super::{edit, json, list, text};

/// The most that one input may hold, before and after gzip is undone.
const MAX_INPUT: usize = 256 << 20;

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

impl Stream {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::open(path)?.with_documents()
    }

    /// Reads bytes that are already at hand. `name` is for errors.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        Self::from_reader(name, bytes)?.with_documents()
    }

    /// The text of a file, with each document replaced by what `change` makes of it.
    ///
    /// A tree is many times the size of its text, so only one is held at a time: `change` gets a
    /// stream without `documents`, and the items of a List as documents of their own.
    pub fn rewrite<E: From<Error>>(
        path: &Path,
        mut change: impl FnMut(&Self, &Document) -> Result<String, E>,
    ) -> Result<String, E> {
        let stream = Self::open(path)?;
        let text = &stream.text;
        let pieces = split::pieces(text).flat_map(|piece| list::open(text, piece));
        let (mut out, mut copied) = (String::with_capacity(text.len()), 0);
        for document in split::read(text, pieces) {
            let document = document.map_err(|error| error.in_file(&stream.name))?;
            out.extend([&text[copied..document.span.start], &change(&stream, &document)?]);
            copied = document.span.end;
        }
        Ok(out + &text[copied..])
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

    /// A document's text, changed as little as it takes to hold `value`. `None` where it has to be
    /// written anew by [`Stream::render`], which loses comments, anchors and layout.
    pub fn edit(&self, document: &Document, value: &Value) -> Option<String> {
        let source = self.source(document);
        // Where writing anew loses nothing, it lays the new parts out best.
        if document.format == Format::Json && self.render(document, &document.value) == source {
            return Some(self.render(document, value));
        }
        edit::edit(source, document.format, &document.value, value)
    }

    /// Writes `value` to stand in for `document`: in its format, and with the input's line ends.
    pub fn render(&self, document: &Document, value: &Value) -> String {
        let source = self.source(document);
        let mut text = match document.format {
            Format::Json => value.to_json_like(source),
            // Items of a List have to stay in line with the others.
            Format::Yaml => {
                value.to_yaml_indented(source.len() - source.trim_start_matches(' ').len())
            }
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
    /// comments included, unless it has to be written anew.
    pub fn trim<E: fmt::Display>(
        &self,
        document: &Document,
        mut trim: impl FnMut(&Value, &str) -> Result<String, E>,
    ) -> Result<String, Error> {
        let json = self.json(document);
        let spans = json::object_spans(&json, &document.value);
        let spans = spans.ok_or_else(|| self.error(document, "invalid JSON"))?;
        let mut edits = Vec::new();
        for (object, span) in document.value.objects().into_iter().zip(spans) {
            let trimmed = trim(object, &json[span.clone()]);
            edits.push((span, trimmed.map_err(|cause| self.error(document, cause))?));
        }
        let trimmed = text::replace(&json, edits);
        Ok(match document.format {
            Format::Json => trimmed,
            Format::Yaml if trimmed == json => self.source(document).to_owned(),
            Format::Yaml => {
                let kept =
                    json::read(&trimmed, 1).map_err(|error| self.error(document, error.cause))?;
                self.edit(document, &kept).unwrap_or_else(|| self.render(document, &kept))
            }
        })
    }

    /// The whole input with some documents replaced, given by index and in rising order.
    /// Every other byte stays as it is.
    pub fn splice(&self, replacements: impl IntoIterator<Item = (usize, String)>) -> String {
        let place = |(index, text): (usize, _)| (self.documents[index].span.clone(), text);
        text::replace(&self.text, replacements.into_iter().map(place))
    }

    /// An error about one document, with the input's name and the document's line.
    pub fn error(&self, document: &Document, cause: impl fmt::Display) -> Error {
        Error::at(document.line, cause).in_file(&self.name)
    }

    /// The text alone.
    fn open(path: &Path) -> Result<Self, Error> {
        if path == Path::new("-") {
            return Self::from_reader("stdin", io::stdin().lock());
        }
        let name = printable(&path.to_string_lossy()).into_owned();
        match File::open(path) {
            Ok(file) => Self::from_reader(&name, file),
            Err(error) => Err(Error::new(error).in_file(&name)),
        }
    }

    fn from_reader(name: &str, reader: impl Read) -> Result<Self, Error> {
        let text = text::read(reader, MAX_INPUT).map_err(|error| error.in_file(name))?;
        Ok(Self { name: name.to_owned(), text, documents: Vec::new() })
    }

    fn with_documents(self) -> Result<Self, Error> {
        let documents = split::documents(&self.text).map_err(|error| error.in_file(&self.name))?;
        Ok(Self { documents, ..self })
    }
}
