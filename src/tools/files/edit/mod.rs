//! Changing a document's text no more than its value changed, so that comments and layout stay.
//!
//! Taking out what was put in gives the first text back. To remove `b` and add `d`:
//!
//! ```text
//! a: 0644  # mode          a: 0644  # mode
//! b: [1, 2]          =>    c: 'on'
//! c: 'on'                  d: new
//! ```

mod layout;

use std::ops::Range;

use super::changes::Changes;
use super::split::{self, Format};
use super::text::replace;
use super::value::Value;
use layout::{Entry, Node, Style};

/// `text`, which holds `before`, edited to hold `after`. `None` where that cannot be done.
pub fn edit(text: &str, format: Format, before: &Value, after: &Value) -> Option<String> {
    let root = Entry { start: 0, key: None, after_indicator: 0, value: Node::read(text)? };
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut editor = Editor { text, format, newline, splices: Vec::new() };
    editor.change(&root, Style::Block, before, after)?;

    if !editor.splices.is_sorted_by(|(left, _), (right, _)| left.end <= right.start) {
        return None;
    }
    let edited = replace(text, editor.splices);

    // YAML has more ways to tie a document together than are looked at here, anchors for one.
    // So an edit counts only if it reads back as what was wanted.
    let read_back = split::documents(&edited).ok()?;
    matches!(&read_back[..], [only] if only.value == *after && only.format == format)
        .then_some(edited)
}

struct Editor<'a> {
    text: &'a str,
    format: Format,
    newline: &'static str,
    /// In the order of the text.
    splices: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    fn change(
        &mut self,
        entry: &Entry,
        parent: Style,
        before: &Value,
        after: &Value,
    ) -> Option<()> {
        if before == after {
            return Some(());
        }
        let node = &entry.value;
        let changes = Changes::between(before, after).filter(|changes| {
            let keeps_any = changes.old.iter().any(|old| old.after.is_some());
            match node.style {
                Style::Scalar => false,
                Style::Block => keeps_any || !changes.added.is_empty(),
                Style::Flow => keeps_any,
            }
        });
        match changes {
            Some(changes) => self.change_children(node, before, &changes),
            None => self.replace(entry, parent, after),
        }
    }

    fn change_children(&mut self, node: &Node, before: &Value, changes: &Changes) -> Option<()> {
        let mut kept_any = false;
        // Entries that have lines of their own go with those lines. The first may follow a `- `
        // instead, and then the first that stays moves up to its place.
        let starts_line = self.line_break_before(node.entries.first()?.start).is_some();
        for (index, entry) in node.entries.iter().enumerate() {
            let position = match &entry.key {
                Some(key) => before.as_object()?.get_index_of(key),
                None => Some(index),
            };
            // A merge key is left alone.
            let Some(old) = position.and_then(|position| changes.old.get(position)) else {
                kept_any = true;
                continue;
            };
            let end = entry.value.range.end;
            let removed = match (old.after, node.style) {
                (Some(after), style) => {
                    kept_any = true;
                    self.change(entry, style, old.before, after)?;
                    continue;
                }
                (None, Style::Block) if kept_any || starts_line => {
                    self.line_break_before(entry.start)?..self.line_end(end)?
                }
                (None, _) if kept_any => node.entries[index - 1].value.range.end..end,
                (None, _) => entry.start..node.entries.get(index + 1)?.start,
            };
            self.splices.push((removed, String::new()));
        }

        let last = node.entries.last()?;
        for &(key, value) in &changes.added {
            let (at, text) = if node.style == Style::Block {
                let single = match key {
                    Some(key) => Value::object([(key, value.clone())]),
                    None => Value::Array(vec![value.clone()]),
                };
                let lines = self.lines(&single, self.column(last.start)?);
                (self.line_end(last.value.range.end)?, lines)
            } else {
                let gap =
                    self.line_break_before(last.start).map_or(" ", |at| &self.text[at..last.start]);
                let key = key.map(|key| Value::from(key).to_json() + ": ").unwrap_or_default();
                (last.value.range.end, format!(",{gap}{key}{}", value.to_json()))
            };
            self.splices.push((at..at, text));
        }
        Some(())
    }

    fn replace(&mut self, entry: &Entry, parent: Style, value: &Value) -> Option<()> {
        let Node { range, style, .. } = &entry.value;
        let is_collection = matches!(value, Value::Array(_) | Value::Object(_));
        let end_of_first_line = self.line_end(entry.after_indicator)?;
        let splice = if range.is_empty() && is_collection && parent == Style::Block {
            (end_of_first_line..end_of_first_line, self.lines(value, self.column(entry.start)? + 2))
        } else if *style == Style::Block && *value == Value::Null {
            (end_of_first_line..self.line_end(range.end)?, String::new())
        } else if range.is_empty() || *style == Style::Block || self.is_block_scalar(entry) {
            let text = match value {
                Value::String(text) if text.contains('\n') && parent == Style::Block => {
                    let indent = self.newline.to_owned() + &" ".repeat(self.column(entry.start)?);
                    value.to_yaml().lines().collect::<Vec<_>>().join(&indent)
                }
                _ => value.to_json(),
            };
            (entry.after_indicator..range.end, format!(" {text}"))
        } else {
            (range.clone(), self.inline(value, self.text.get(range.clone())?, parent))
        };
        self.splices.push(splice);
        Some(())
    }

    /// A value for one line, quoted as `old` was.
    fn inline(&self, value: &Value, old: &str, parent: Style) -> String {
        let Value::String(text) = value else { return value.to_json() };
        let fits_plain = value.to_yaml().trim_end() == text
            && (parent == Style::Block || !text.contains([',', '[', ']', '{', '}']));
        if old.starts_with('\'') && !text.contains(char::is_control) {
            format!("'{}'", text.replace('\'', "''"))
        } else if fits_plain && self.format == Format::Yaml && !old.starts_with('"') {
            text.clone()
        } else {
            value.to_json()
        }
    }

    /// A value in block style, each line after a line break.
    fn lines(&self, value: &Value, indent: usize) -> String {
        let line = |line: &str| {
            let indent = if line.is_empty() { 0 } else { indent };
            format!("{}{:indent$}{line}", self.newline, "")
        };
        value.to_yaml().lines().map(line).collect()
    }

    fn is_block_scalar(&self, entry: &Entry) -> bool {
        self.text
            .get(entry.after_indicator..)
            .is_some_and(|rest| rest.trim_start().starts_with(['|', '>']))
    }

    fn column(&self, offset: usize) -> Option<usize> {
        Some(offset - self.text.get(..offset)?.rfind('\n').map_or(0, |newline| newline + 1))
    }

    fn line_end(&self, offset: usize) -> Option<usize> {
        let rest = self.text.get(offset..)?;
        Some(offset + rest.find(['\r', '\n']).unwrap_or(rest.len()))
    }

    /// The end of the line above, if nothing but indentation stands before `offset`.
    fn line_break_before(&self, offset: usize) -> Option<usize> {
        let above = self.text.get(..offset)?.trim_end_matches([' ', '\t']).strip_suffix('\n')?;
        Some(above.strip_suffix('\r').unwrap_or(above).len())
    }
}
