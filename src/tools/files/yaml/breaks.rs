//! U+0085, U+2028 and U+2029, which end a line for kubectl but not for a YAML 1.2 parser.
//!
//! `kubectl get -o yaml` writes the last two raw, with indentation after them that is not part of
//! the string. So the parser is given line feeds in their place, and scalars get them back.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_saphyr::granit_parser::{ScalarStyle, Span};

/// A document's text with only the line ends that the parser knows.
pub struct Normalized<'a> {
    pub text: Cow<'a, str>,
    /// What ended a line of `text` in the file, where that was not a line feed.
    replaced: BTreeMap<usize, char>,
}

const BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

impl<'a> Normalized<'a> {
    pub fn new(source: &'a str) -> Self {
        if !source.contains(BREAKS) {
            return Self { text: source.into(), replaced: BTreeMap::new() };
        }
        let source = source.replace("\r\n", "\n").replace('\r', "\n");
        let line_ends = source.chars().filter(|c| *c == '\n' || BREAKS.contains(c));
        let replaced = (1..).zip(line_ends).filter(|(_, end)| *end != '\n').collect();
        Self { text: source.replace(BREAKS, "\n").into(), replaced }
    }

    /// The line that an editor shows for a line of `text`.
    pub fn source_line(&self, line: usize) -> usize {
        line - self.replaced.range(..line).count()
    }

    /// A scalar's value with its own line ends.
    pub fn restore(
        &self,
        value: String,
        style: ScalarStyle,
        span: &Span,
    ) -> Result<String, &'static str> {
        if self.replaced.is_empty() {
            return Ok(value);
        }
        // A block scalar's span starts after its empty lines.
        let empty_lines = if style.is_literal() || style.is_folded() {
            value.len() - value.trim_start_matches('\n').len()
        } else {
            0
        };
        let lines = span.start.line().saturating_sub(empty_lines)..span.end.line();
        if lines.clone().all(|line| self.end_of(line) == '\n') {
            return Ok(value);
        }
        let source = span.slice(&self.text).unwrap_or_default();
        if style.is_literal() {
            let mut ends = (lines.start..).map(|line| self.end_of(line));
            Ok(value
                .chars()
                .map(|c| if c == '\n' { ends.next().unwrap_or(c) } else { c })
                .collect())
        } else if style.is_plain() {
            Ok(self.fold(source, lines.start))
        } else if let Some(inner) =
            source.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''))
        {
            Ok(self.fold(inner, lines.start).replace("''", "'"))
        } else {
            Err(
                "a string holds a raw U+2028 or U+2029; write it as \\u2028 or \\u2029 in double quotes",
            )
        }
    }

    /// Joins the lines of a flow scalar: a lone line feed is a space, and of several the first is dropped.
    fn fold(&self, source: &str, first_line: usize) -> String {
        let lines: Vec<&str> = source.split('\n').collect();
        let mut out = lines[0].trim_end_matches([' ', '\t']).to_owned();
        let mut ends = String::new();
        for (index, line) in lines.iter().enumerate().skip(1) {
            ends.push(self.end_of(first_line + index - 1));
            let is_last = index + 1 == lines.len();
            let line = if is_last {
                line.trim_start_matches([' ', '\t'])
            } else {
                line.trim_matches([' ', '\t'])
            };
            if is_last || !line.is_empty() {
                out.push_str(if ends == "\n" {
                    " "
                } else {
                    ends.strip_prefix('\n').unwrap_or(&ends)
                });
                out.push_str(line);
                ends.clear();
            }
        }
        out
    }

    /// U+0085 is a line feed in a value too.
    fn end_of(&self, line: usize) -> char {
        self.replaced.get(&line).copied().filter(|end| *end != '\u{85}').unwrap_or('\n')
    }
}
