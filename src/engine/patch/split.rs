//! A value split into some marked fields and the rest, along the containers that lead to them.

use crate::engine::json::{Children, Malformed, Node};

/// Picks out one field by the offset of its value in the text.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub offset: usize,
    /// Chosen by the user's rules, rather than for being part of managedFields.
    pub by_rule: bool,
}

/// A container with marked fields in it or beneath it. It is as deep as the rules that marked it.
pub struct Split {
    pub whole: Node,
    /// `whole` without the marked fields.
    pub visible: Node,
    pub fields: Vec<MarkedField>,
    /// The children with marked fields further down, by name or by index.
    pub in_fields: Vec<(String, Split)>,
    pub in_elements: Vec<(usize, Split)>,
}

pub struct MarkedField {
    pub name: String,
    pub value: Node,
    pub by_rule: bool,
}

impl Split {
    /// `marks` are in order, and refer to the text that `node` was read from.
    pub fn new(node: &Node, marks: &[Mark]) -> Result<Self, Malformed> {
        // Opened before it is cloned, so that nobody opens this level again.
        let children = node.children()?;
        let (whole, (fields, in_fields, in_elements)) = (node.clone(), Default::default());
        let mut split = Self { visible: whole.clone(), whole, fields, in_fields, in_elements };
        let Some(children) = children.filter(|_| !marks.is_empty()) else { return Ok(split) };
        let mut visible = children.clone();
        match (children, &mut visible) {
            (Children::Object(fields), Children::Object(visible)) => {
                for (name, value) in fields.iter() {
                    match within(value, marks) {
                        [] => {}
                        [mark, ..]
                            if value.source().is_some_and(|it| it.range().start == mark.offset) =>
                        {
                            visible.remove(name);
                            let (name, value) = (name.into(), value.clone());
                            split.fields.push(MarkedField { name, value, by_rule: mark.by_rule });
                        }
                        inner => {
                            let below = Self::new(value, inner)?;
                            visible.insert(name, below.visible.clone());
                            split.in_fields.push((name.into(), below));
                        }
                    }
                }
            }
            (Children::Array(elements), Children::Array(visible)) => {
                for (index, (element, shown)) in elements.iter().zip(visible.iter_mut()).enumerate()
                {
                    if let inner @ [_, ..] = within(element, marks) {
                        let below = Self::new(element, inner)?;
                        *shown = below.visible.clone();
                        split.in_elements.push((index, below));
                    }
                }
            }
            _ => {}
        }
        split.visible = node.with_children(visible);
        Ok(split)
    }
}

/// The marks on or inside `node`.
pub fn within<'a>(node: &Node, marks: &'a [Mark]) -> &'a [Mark] {
    let Some(range) = node.source().map(|span| span.range()) else { return &[] };
    let marks = &marks[marks.partition_point(|mark| mark.offset < range.start)..];
    &marks[..marks.partition_point(|mark| mark.offset < range.end)]
}
