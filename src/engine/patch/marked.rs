//! Some fields of a value, with the containers that lead to them.

use crate::engine::json::{Children, Malformed, Node};

/// Picks out one field by the offset of its value in the text.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub offset: usize,
    /// Chosen by the user's rules, rather than for being part of managedFields.
    pub by_rule: bool,
}

/// A container with marked fields in it or beneath it. It is as deep as the rules that marked it.
pub struct Marked {
    pub whole: Node,
    /// `whole` without the marked fields.
    pub visible: Node,
    pub fields: Vec<MarkedField>,
    pub below_fields: Vec<(String, Marked)>,
    pub below_elements: Vec<(usize, Marked)>,
}

pub struct MarkedField {
    pub name: String,
    pub value: Node,
    pub by_rule: bool,
}

impl Marked {
    /// `marks` are in order, and refer to the text that `node` was read from.
    pub fn new(node: &Node, marks: &[Mark]) -> Result<Self, Malformed> {
        let mut marked = Self {
            whole: node.clone(),
            visible: node.clone(),
            fields: Vec::new(),
            below_fields: Vec::new(),
            below_elements: Vec::new(),
        };
        let Some(children) = node.children()?.filter(|_| !marks.is_empty()) else {
            return Ok(marked);
        };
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
                            marked.fields.push(MarkedField { name, value, by_rule: mark.by_rule });
                        }
                        inner => {
                            let below = Self::new(value, inner)?;
                            visible.insert(name, below.visible.clone());
                            marked.below_fields.push((name.into(), below));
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
                        marked.below_elements.push((index, below));
                    }
                }
            }
            _ => {}
        }
        // Cloned after opening, so that nobody opens these levels again.
        marked.whole = node.clone();
        marked.visible = visible.into();
        Ok(marked)
    }
}

/// The marks on or inside `node`.
pub fn within<'a>(node: &Node, marks: &'a [Mark]) -> &'a [Mark] {
    let Some(range) = node.source().map(|span| span.range()) else { return &[] };
    let marks = &marks[marks.partition_point(|mark| mark.offset < range.start)..];
    &marks[..marks.partition_point(|mark| mark.offset < range.end)]
}
