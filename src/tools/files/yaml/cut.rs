//! Takes fields out of YAML text, so that comments, quotes and layout survive.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, StrInput, StructureStyle};

use super::{Reader, read, scalar};
use crate::tools::files::{Value, replace};

/// `source` without the fields that `kept` lacks.
///
/// The result is read again, and given only if it means `kept`. It does not where a cut falls in a
/// flow mapping, or takes away an anchor that is still in use.
pub fn cut(source: &str, kept: &Value) -> Option<String> {
    let mut cutter = Cutter { source, events: read::parser(source), end: 0, edits: Vec::new() };
    while cutter.node(Some(kept))?.is_none() {}
    cutter.edits.sort_by_key(|(range, _)| range.start);
    if !cutter.edits.is_sorted_by(|(left, _), (right, _)| left.end <= right.start) {
        return None;
    }
    let out = replace(source, cutter.edits);
    (Reader::default().read(&out, 1).ok()? == *kept).then_some(out)
}

struct Cutter<'a> {
    source: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// Where the last piece of content that was read ends.
    end: usize,
    edits: Vec<(Range<usize>, &'static str)>,
}

struct Node {
    start: usize,
    /// The key it would be, if it is a scalar other than `<<`.
    key: Option<String>,
}

impl Cutter<'_> {
    /// Reads one node and cuts it down to `kept`, if given. The inner `None` is any event that starts no node.
    fn node(&mut self, kept: Option<&Value>) -> Option<Option<Node>> {
        let (event, span) = self.events.next()?.ok()?;
        let range = span.byte_range()?;
        let mut key = None;
        match event {
            Event::MappingStart { style, .. } => {
                self.mapping(kept.filter(|_| style == StructureStyle::Block))?
            }
            Event::SequenceStart { .. } => {
                let mut elements = kept.and_then(Value::as_array).unwrap_or_default().iter();
                while self.node(elements.next())?.is_some() {}
            }
            Event::Scalar { value, style, .. } => {
                self.advance(&range);
                let resolved = scalar::resolve_key(value.into_owned(), style.is_plain(), None);
                key = resolved.ok().map(|(key, _)| key).filter(|key| key != "<<");
            }
            Event::Alias { .. } => self.advance(&range),
            _ => {
                if self.source.get(range.clone())?.starts_with(['}', ']']) {
                    self.advance(&range);
                }
                return Some(None);
            }
        }
        Some(Some(Node { start: range.start, key }))
    }

    fn mapping(&mut self, kept: Option<&Value>) -> Option<()> {
        let (mut gone, mut first_kept) = (Vec::new(), None);
        while let Some(node) = self.node(None)? {
            let field = kept.zip(node.key).map(|(kept, key)| kept.get(&key));
            self.node(field.flatten())?;
            if matches!(field, Some(None)) {
                gone.push(node.start..self.end_of_line());
            } else {
                first_kept.get_or_insert(node.start);
            }
        }
        let (Some(first), Some(last)) = (gone.first(), gone.last()) else { return Some(()) };
        let Some(first_kept) = first_kept else {
            let after_key = self.source[..first.start].trim_ascii_end();
            let on_key_line = after_key.ends_with(':');
            let edit = if on_key_line {
                (after_key.len()..last.end, " {}")
            } else {
                (first.start..last.end, "{}")
            };
            self.edits.push(edit);
            return Some(());
        };
        if first.start < first_kept {
            // The first field that stays moves up, since it may have to follow a `- `.
            self.edits.push((first.start..first_kept, ""));
        }
        for field in gone.into_iter().filter(|field| field.start > first_kept) {
            let line_start = self.source[..field.start].trim_end_matches(' ').len();
            let next_line = self.source[field.end..]
                .find('\n')
                .map_or(self.source.len(), |at| field.end + at + 1);
            self.edits.push((line_start..next_line, ""));
        }
        Some(())
    }

    fn advance(&mut self, range: &Range<usize>) {
        if !range.is_empty() {
            self.end = self.end.max(self.source[..range.end].trim_ascii_end().len());
        }
    }

    fn end_of_line(&self) -> usize {
        self.source[self.end..]
            .find(['\r', '\n'])
            .map_or(self.source.len(), |length| self.end + length)
    }
}
