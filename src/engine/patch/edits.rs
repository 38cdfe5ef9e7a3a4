//! The steps that turn one container into another, one level deep, in the order they apply.

use std::cmp::Ordering;
use std::iter::repeat_n;

use ftree::FenwickTree;

use super::align::Origin;
use crate::engine::json::{Fields, Node, Room};

pub enum Edit<'a> {
    Add(Token<'a>, &'a Node),
    Remove(Token<'a>),
    Move {
        from: usize,
        to: usize,
    },
    /// The two may yet prove equal.
    Change(Token<'a>, &'a Node, &'a Node),
}

#[derive(Clone, Copy)]
pub enum Token<'a> {
    Name(&'a str),
    Index(usize),
}

pub fn of_object<'a>(before: &'a Fields, after: &'a Fields, room: &Room) -> Vec<Edit<'a>> {
    let mut edits = Vec::new();
    let (mut before, mut after) = (before.iter().peekable(), after.iter().peekable());
    loop {
        let order = match (before.peek(), after.peek()) {
            (Some((old, _)), Some((new, _))) => old.cmp(new),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        match (before.next_if(|_| order.is_le()), after.next_if(|_| order.is_ge())) {
            (Some((_, old)), Some((_, new))) if old.shallow_eq(new, room) => {}
            (Some((name, old)), Some((_, new))) => {
                edits.push(Edit::Change(Token::Name(name), old, new));
            }
            (Some((name, _)), None) => edits.push(Edit::Remove(Token::Name(name))),
            (None, Some((name, new))) => edits.push(Edit::Add(Token::Name(name), new)),
            (None, None) => return edits,
        }
    }
}

/// Removes, then moves, then adds and changes, whose indices are thus those of `after`.
pub fn of_array<'a>(
    before: &[&'a Node],
    after: &[&'a Node],
    origins: &[Origin],
    room: &Room,
) -> Vec<Edit<'a>> {
    let mut outcomes = vec![Origin::New; before.len()];
    for &origin in origins {
        if let Some(from) = origin.index() {
            outcomes[from] = origin;
        }
    }
    let removed = (0..before.len()).rev().filter(|&from| outcomes[from] == Origin::New);
    let mut edits: Vec<_> = removed.map(|from| Edit::Remove(Token::Index(from))).collect();
    if origins.iter().any(|origin| matches!(origin, Origin::Moved(_))) {
        edits.extend(moves(&outcomes, origins));
    }

    let mut unplaced = origins.iter().filter_map(|origin| origin.index()).count();
    for (to, origin) in origins.iter().enumerate() {
        match origin.index() {
            // `-` appends, and is shorter than an index of two digits.
            None if unplaced == 0 && to >= 10 => edits.push(Edit::Add(Token::Name("-"), after[to])),
            None => edits.push(Edit::Add(Token::Index(to), after[to])),
            Some(from) => {
                unplaced -= 1;
                if !before[from].shallow_eq(after[to], room) {
                    edits.push(Edit::Change(Token::Index(to), before[from], after[to]));
                }
            }
        }
    }
    edits
}

/// Each move shifts the indices of later ones. So every place that an element leaves or reaches
/// gets a slot in one fixed order, and an index is the number of occupied slots before it.
fn moves<'a>(outcomes: &[Origin], origins: &[Origin]) -> Vec<Edit<'a>> {
    let mut occupied: FenwickTree<usize> = repeat_n(0, outcomes.len() + origins.len()).collect();
    let (mut leaves, mut reaches) = (vec![0; outcomes.len()], Vec::new());
    let (mut next_slot, mut unslotted) = (0, 0);
    for origin in origins.iter().copied().chain([Origin::Stayed(outcomes.len())]) {
        match origin {
            Origin::New => {}
            Origin::Moved(from) => {
                reaches.push((from, next_slot));
                next_slot += 1;
            }
            Origin::Stayed(from) => {
                let end = outcomes.len().min(from + 1);
                for survivor in (unslotted..end).filter(|&it| outcomes[it] != Origin::New) {
                    leaves[survivor] = next_slot;
                    occupied.add_at(next_slot, 1);
                    next_slot += 1;
                }
                unslotted = end;
            }
        }
    }
    let step = |(element, slot): (usize, usize)| {
        let from = occupied.prefix_sum(leaves[element], 0);
        occupied.sub_at(leaves[element], 1);
        occupied.add_at(slot, 1);
        let to = occupied.prefix_sum(slot, 0);
        (from != to).then_some(Edit::Move { from, to })
    };
    reaches.into_iter().filter_map(step).collect()
}
