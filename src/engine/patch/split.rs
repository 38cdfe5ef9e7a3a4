//! A value beside itself without some marked fields, along the containers that lead to them.

use crate::engine::json::{Children, Mark, Node, Room, TreeError, marks};

/// A container with marked fields in it or beneath it. It is as deep as the rules that marked it.
#[derive(Clone, Copy)]
pub struct Split<'a> {
    pub whole: &'a Node,
    /// `whole` without the marked fields.
    pub visible: &'a Node,
    /// Those within `whole`.
    pub marks: &'a [Mark],
}

/// One level of a [`Split`].
#[derive(Default)]
pub struct Parts<'a> {
    pub fields: Vec<MarkedField<'a>>,
    /// The children with marked fields further down, by name or by index.
    pub in_fields: Vec<(&'a str, Split<'a>)>,
    pub in_elements: Vec<(usize, Split<'a>)>,
}

pub struct MarkedField<'a> {
    pub name: &'a str,
    pub value: &'a Node,
    pub by_rule: bool,
}

impl<'a> Split<'a> {
    /// Opens this level. What no edit reaches is never opened, however many marks it holds.
    pub fn parts(&self, room: &Room) -> Result<Parts<'a>, TreeError> {
        let mut parts = Parts::default();
        if self.marks.is_empty() {
            return Ok(parts);
        }
        match (self.whole.children(room)?, self.visible.children(room)?) {
            (Some(Children::Object(fields)), Some(Children::Object(visible))) => {
                room.spend(2 * fields.len() * size_of::<(&str, Self)>())?;
                for (name, whole) in fields.iter() {
                    let marks @ [mark, ..] = within(whole, self.marks) else { continue };
                    match visible.get(name) {
                        Some(visible) => {
                            parts.in_fields.push((name, Self { whole, visible, marks }))
                        }
                        None => {
                            let field = MarkedField { name, value: whole, by_rule: mark.by_rule };
                            parts.fields.push(field);
                        }
                    }
                }
            }
            (Some(Children::Array(elements)), Some(Children::Array(visible))) => {
                room.spend(2 * elements.len() * size_of::<(usize, Self)>())?;
                let mut rest = self.marks;
                for (index, (whole, visible)) in elements.iter().zip(visible.iter()).enumerate() {
                    let end = whole.source().map_or(0, |span| span.range().end);
                    if let marks @ [_, ..] = marks::take_before(&mut rest, end) {
                        parts.in_elements.push((index, Self { whole, visible, marks }));
                    }
                }
            }
            _ => {}
        }
        Ok(parts)
    }
}

/// The marks on or inside `node`.
pub fn within<'a>(node: &Node, marks: &'a [Mark]) -> &'a [Mark] {
    node.source().map_or(&[], |span| marks::within(marks, span.range()))
}
