//! Where each value of a YAML or JSON document stands in its text.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Span, StructureStyle};

use crate::tools::files::yaml;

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
        let masked = yaml::mask(text);
        let mut reader = Reader { text, events: yaml::parser(&masked).map_while(Result::ok) };
        reader.events.find(|(event, _)| matches!(event, Event::DocumentStart { .. }))?;
        let first = reader.events.next()?;
        reader.node(first)
    }
}

struct Reader<'a, Events> {
    text: &'a str,
    events: Events,
}

impl<'a, Events: Iterator<Item = (Event<'a>, Span)>> Reader<'a, Events> {
    fn node(&mut self, (event, span): (Event<'a>, Span)) -> Option<Node> {
        let range = span.byte_range()?;
        match event {
            Event::MappingStart { style, .. } => self.collection(range.start, style, true),
            Event::SequenceStart { style, .. } => self.collection(range.start, style, false),
            Event::Scalar { .. } | Event::Alias { .. } => {
                // The parser gives a value that is left out the place of the colon before it.
                let source = self.text.get(range.clone())?.trim_ascii_end();
                let length = if source == ":" { 0 } else { source.len() };
                let range = range.start..range.start + length;
                Some(Node { range, style: Style::Scalar, entries: Vec::new() })
            }
            _ => None,
        }
    }

    fn collection(
        &mut self,
        start: usize,
        style: StructureStyle,
        is_mapping: bool,
    ) -> Option<Node> {
        let style = if style == StructureStyle::Flow { Style::Flow } else { Style::Block };
        let mut entries: Vec<Entry> = Vec::new();
        loop {
            let (event, span) = self.events.next()?;
            if matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) {
                let range = match style {
                    Style::Flow => start..span.byte_range()?.start + 1,
                    _ => entries.first()?.start..entries.last()?.value.range.end,
                };
                return Some(Node { range, style, entries });
            }
            let mut entry = if is_mapping {
                self.field(&event, &span)?
            } else {
                let value = self.node((event, span))?;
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

    fn field(&mut self, key: &Event<'a>, span: &Span) -> Option<Entry> {
        let Event::Scalar { value: key, style, .. } = key else { return None };
        let (key, _) = yaml::resolve_key(key.to_string(), style.is_plain(), None).ok()?;
        let Range { start, end } = span.byte_range()?;
        let after_indicator = end + self.text.get(end..)?.find(':')? + 1;
        let value = self.events.next()?;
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
