//! Where each value of a YAML or JSON document stands in its text.

use std::ops::Range;

use crate::tools::files::yaml::{self, Event, Kind, Layout, Parser};

pub struct Node {
    /// Without comments or line ends after it. A value that is left out has an empty range.
    pub range: Range<usize>,
    pub style: Style,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// An alias too: neither has anything in it to edit.
    Scalar,
    Block,
    Flow,
}

/// A field of a mapping, or an item of a list.
pub struct Entry {
    /// Where its key, its dash or else its value starts.
    pub start: usize,
    pub key: Option<String>,
    /// Just after its colon or dash.
    pub after_indicator: usize,
    pub value: Node,
}

impl Node {
    /// `None` for a document that is written in a way not foreseen here.
    pub fn read(text: &str) -> Option<Self> {
        let mut reader = Reader { text, parser: Parser::new(text) };
        let first = reader.next()?;
        reader.node(first)
    }
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a>,
}

impl Reader<'_> {
    fn next(&mut self) -> Option<Event> {
        self.parser.next()?.ok()
    }

    fn node(&mut self, event: Event) -> Option<Node> {
        let source = without_properties(self.text.get(event.range.clone())?);
        let start = event.range.end - source.len();
        match event.kind {
            Kind::Mapping(layout) => self.collection(start, layout, true),
            Kind::Sequence(layout) => self.collection(start, layout, false),
            Kind::Scalar { .. } | Kind::Alias(_) => {
                let range = start..start + source.trim_ascii_end().len();
                Some(Node { range, style: Style::Scalar, entries: Vec::new() })
            }
            Kind::End => None,
        }
    }

    fn collection(&mut self, start: usize, layout: Layout, is_mapping: bool) -> Option<Node> {
        let style = if layout == Layout::Flow { Style::Flow } else { Style::Block };
        let mut entries: Vec<Entry> = Vec::new();
        loop {
            let event = self.next()?;
            if event.kind == Kind::End {
                let range = match style {
                    Style::Flow => start..event.range.end,
                    _ => entries.first()?.start..entries.last()?.value.range.end,
                };
                return Some(Node { range, style, entries });
            }
            let mut entry = if is_mapping {
                self.field(event)?
            } else {
                let value = self.node(event)?;
                let dash = match style {
                    Style::Block => self.dash_before(value.range.start),
                    _ => None,
                };
                let start = dash.unwrap_or(value.range.start);
                Entry {
                    start,
                    key: None,
                    after_indicator: dash.map_or(start, |dash| dash + 1),
                    value,
                }
            };
            if entry.value.range.is_empty() {
                entry.value.range = entry.after_indicator..entry.after_indicator;
            }
            entries.push(entry);
        }
    }

    fn field(&mut self, key: Event) -> Option<Entry> {
        let Range { start, end } = key.range;
        let Kind::Scalar { text, is_plain, .. } = key.kind else { return None };
        let (key, _) = yaml::resolve_key(text, is_plain, None).ok()?;
        let after_indicator = end + self.text.get(end..)?.find(':')? + 1;
        let value = self.next()?;
        Some(Entry { start, key: Some(key), after_indicator, value: self.node(value)? })
    }

    /// The dash of the item whose value starts at `offset`, past any anchor, tag or comment lines.
    fn dash_before(&self, offset: usize) -> Option<usize> {
        let mut end = offset;
        loop {
            let start = self.text.get(..end)?.rfind('\n').map_or(0, |newline| newline + 1);
            let line = &self.text[start..end];
            let lead = &line[..line.find(|c| c != ' ' && c != '-').unwrap_or(line.len())];
            match lead.rfind('-') {
                Some(dash) => return Some(start + dash),
                None => end = start.checked_sub(1)?,
            }
        }
    }
}

/// A node's text after its anchor and its tag, which stay when its value is replaced.
fn without_properties(mut source: &str) -> &str {
    while source.starts_with(['&', '!']) {
        source = source.trim_start_matches(|c: char| !c.is_ascii_whitespace()).trim_ascii_start();
    }
    source
}
