//! Numbers that a function only echoed.
//!
//! JavaScript reads every number as a double, so a function that changes nothing answers
//! `{"id":9007199254740993,"ratio":1.0}` with `{"id":9007199254740992,"ratio":1}`. Neither is an edit.

use super::align::pair_elements;
use super::diff::MAX_DEPTH;
use crate::engine::json::{Children, Malformed, Node, Reader, Room, TreeError};

/// Whether JavaScript would print any number in this JSON otherwise. In most objects it would not.
pub fn has_fragile_numbers(text: &[u8]) -> Result<bool, Malformed> {
    let mut reader = Reader::new(text, 0);
    while let Some(byte) = reader.peek() {
        match byte {
            b'-' | b'0'..=b'9' => {
                let number = reader.raw()?;
                // A double holds every integer of 15 digits.
                if number.len() <= 15 && number.iter().all(u8::is_ascii_digit) {
                    continue;
                }
                if as_javascript_prints(number).is_some_and(|printed| printed.as_bytes() != number)
                {
                    return Ok(true);
                }
            }
            b'"' => _ = reader.skip()?,
            _ => reader.seek(reader.position() + 1),
        }
    }
    Ok(false)
}

/// Gives each number in `answer` that only echoes its counterpart in `shown` that one's text.
pub fn undo_rounding(shown: &Node, answer: &mut Node, room: &Room) -> Result<(), TreeError> {
    undo_at(shown, answer, 0, room)
}

fn undo_at(shown: &Node, answer: &mut Node, depth: usize, room: &Room) -> Result<(), TreeError> {
    if depth > MAX_DEPTH || shown.kind() != answer.kind() || shown.shallow_eq(answer, room) {
        return Ok(());
    }
    match (shown.children(room)?, answer.children_mut(room)?) {
        (Some(Children::Object(before)), Some(Children::Object(after))) => {
            for (name, old) in before.iter() {
                if let Some(new) = after.get_mut(name) {
                    undo_at(old, new, depth + 1, room)?;
                }
            }
        }
        (Some(Children::Array(before)), Some(Children::Array(after))) => {
            let before = Vec::from_iter(before.iter());
            let origins = pair_elements(&before, &Vec::from_iter(after.iter()), 0, |_| true, room)?;
            for (new, origin) in after.iter_mut().zip(origins) {
                if let Some(from) = origin.index() {
                    undo_at(before[from], new, depth + 1, room)?;
                }
            }
        }
        _ => {
            let printed = shown.raw().and_then(as_javascript_prints);
            if printed.is_some_and(|printed| answer.raw() == Some(printed.as_bytes())) {
                *answer = shown.clone();
            }
        }
    }
    Ok(())
}

/// Rounded to a double, in its shortest form, as `Number::toString` of ECMA-262 has it. Rust chooses
/// the same digits. `None` for any other value.
fn as_javascript_prints(number: &[u8]) -> Option<String> {
    let number: f64 = str::from_utf8(number).ok()?.parse().ok()?;
    Some(if number == 0.0 {
        "0".to_owned()
    } else if number.abs() < 1e-6 {
        format!("{number:e}")
    } else if number.abs() < 1e21 {
        format!("{number}")
    } else {
        format!("{number:e}").replace('e', "e+")
    })
}
