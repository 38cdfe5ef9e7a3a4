//! Finds where a string, object or array ends, 64 bytes a step, with one bit for each byte.
//!
//! ```text
//! text          {"a\"}":[1]},
//! real quotes   .1....1......   those that no backslash escapes
//! in a string   .11111.......   the running XOR of that
//! opens         1.......1....   outside strings
//! closes        ..........11.   the second brings the depth to zero
//! ```
//!
//! The scanner does not validate what it passes over.

mod blocks;
mod portable;
mod strings;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use portable::{for_each_bracket, for_each_gap};
pub use strings::{plain_end, plain_string};

/// The offset just past the string, object or array that opens at `start`, if it closes.
#[inline]
pub fn value_end(text: &[u8], start: usize) -> Option<usize> {
    static FASTEST: LazyLock<Scanner> = LazyLock::new(|| scanners()[0].1);
    FASTEST(text, start)
}

/// One implementation of [`value_end`].
pub type Scanner = fn(&[u8], usize) -> Option<usize>;

/// Every scanner that this CPU can run, by name, the fastest first.
pub fn scanners() -> Vec<(&'static str, Scanner)> {
    #[cfg(target_arch = "x86_64")]
    let mut scanners = x86::supported();
    #[cfg(not(target_arch = "x86_64"))]
    let mut scanners = Vec::new();
    scanners.extend([("portable", portable::value_end as Scanner)]);
    scanners
}

/// `value_end` a byte at a time: the definition that the vector scanners are tested against.
pub fn scalar_value_end(text: &[u8], start: usize) -> Option<usize> {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    if !matches!(text.get(start)?, b'"' | b'{' | b'[') {
        return None;
    }
    for (at, &byte) in text.iter().enumerate().skip(start) {
        match byte {
            b'"' if !escaped => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
        escaped = byte == b'\\' && !escaped;
        if depth == 0 && !in_string {
            return Some(at + 1);
        }
    }
    None
}
