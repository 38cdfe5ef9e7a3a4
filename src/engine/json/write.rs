//! Turns nodes back into text. What was never edited is copied as it stands.

use std::borrow::Cow;
use std::ops::ControlFlow;

use bytes::Bytes;
use serde_json::Value;

use super::{Children, Node, marks};

impl Node {
    pub fn write(&self, out: &mut Vec<u8>) {
        let _: ControlFlow<()> = self.emit(|piece| {
            out.extend_from_slice(piece);
            ControlFlow::Continue(())
        });
    }

    pub fn to_bytes(&self) -> Bytes {
        if let Some(span) = self.source() {
            return span.text().bytes().slice(span.range());
        }
        let mut out = Vec::new();
        self.write(&mut out);
        out.into()
    }

    /// The length of the text, if it is under `limit`. Costs no more than `limit` steps.
    pub fn len_under(&self, limit: usize) -> Option<usize> {
        let mut len = 0;
        let counted = self.emit(|piece| {
            len += piece.len();
            if len < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        counted.is_continue().then_some(len)
    }

    fn emit(&self, mut sink: impl FnMut(&[u8]) -> ControlFlow<()>) -> ControlFlow<()> {
        let mut unfinished: Vec<Unfinished<'_>> = Vec::new();
        let mut node = self;
        loop {
            match (node.span(), node.opened()) {
                (Some(span), _) if span.is_partial() => {
                    let mut pieces = marks::remainder(span.left_out(), span.range());
                    pieces.try_for_each(|piece| sink(&span.text().bytes()[piece]))?;
                }
                (Some(span), _) => sink(span.bytes())?,
                (None, Some(children)) => {
                    let container = Unfinished::new(children);
                    sink(&container.brackets[..1])?;
                    unfinished.push(container);
                }
                (None, None) => {}
            }
            node = loop {
                let Some(container) = unfinished.last_mut() else {
                    return ControlFlow::Continue(());
                };
                let Some((name, child)) = container.children.next() else {
                    sink(&container.brackets[1..])?;
                    unfinished.pop();
                    continue;
                };
                if std::mem::replace(&mut container.started, true) {
                    sink(b",")?;
                }
                if let Some(name) = name {
                    sink(b"\"")?;
                    sink(escape(name).as_bytes())?;
                    sink(b"\":")?;
                }
                break child;
            };
        }
    }
}

/// Writes `text` as a JSON string.
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).unwrap_or_default();
}

/// `text` as it stands between the quotes of a JSON string.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        return text.into();
    }
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned().into()
}

struct Unfinished<'a> {
    children: Box<dyn Iterator<Item = (Option<&'a str>, &'a Node)> + 'a>,
    brackets: &'static [u8; 2],
    started: bool,
}

impl<'a> Unfinished<'a> {
    fn new(children: &'a Children) -> Self {
        let (children, brackets): (Box<dyn Iterator<Item = _>>, _) = match children {
            Children::Object(fields) => {
                (Box::new(fields.iter().map(|(name, value)| (Some(name), value))), b"{}")
            }
            Children::Array(elements) => (Box::new(elements.iter().map(|it| (None, it))), b"[]"),
        };
        Self { children, brackets, started: false }
    }
}
