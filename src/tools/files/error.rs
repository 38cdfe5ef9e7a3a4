//! Why an input cannot be used, in words that are safe to print.

use std::borrow::Cow;
use std::fmt;

use super::value::MAX_DEPTH;

/// It names no value, since objects hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("{name}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct Error {
    name: String,
    line: Option<usize>,
    pub(super) cause: String,
}

impl Error {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self { name: String::new(), line: None, cause: printable(&cause.to_string()).into_owned() }
    }

    pub(super) fn at(line: usize, cause: impl fmt::Display) -> Self {
        Self { line: Some(line), ..Self::new(cause) }
    }

    pub(super) fn too_deep(line: usize) -> Self {
        Self::at(line, format_args!("nested more than {MAX_DEPTH} levels deep"))
    }

    pub(super) fn in_file(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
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
