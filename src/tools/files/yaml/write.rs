//! YAML in kubectl's layout. A string goes without quotes only where no common reader takes it for anything else.

use std::fmt::Write;

use super::scalar;
use crate::tools::files::value::Value;

/// Parsers look 1,024 characters ahead for the colon after a key.
const MAX_INLINE_KEY: usize = 1000;

impl Value {
    /// Block-style YAML in kubectl's layout, ending in a line feed.
    pub fn to_yaml(&self) -> String {
        self.to_yaml_indented(0)
    }

    pub(in crate::tools::files) fn to_yaml_indented(&self, indent: usize) -> String {
        let mut out = " ".repeat(indent);
        node(&mut out, self, indent);
        out
    }
}

/// Writes a value from where `out` ends, through the end of its last line. Further lines get `indent`.
fn node(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (index, (key, value)) in fields.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                field(out, key, value, indent);
            }
        }
        Value::Array(elements) if !elements.is_empty() => {
            for (index, element) in elements.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                node(out, element, indent + 2);
            }
        }
        Value::String(text) if fits_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                pad(out, if line.is_empty() { 0 } else { indent.max(2) });
                out.extend([line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&inline(text), "\n"]),
        _ => out.extend([&value.to_json(), "\n"]),
    }
}

fn field(out: &mut String, key: &str, value: &Value, indent: usize) {
    let key = inline(key);
    if key.len() > MAX_INLINE_KEY {
        out.extend(["? ", &key, "\n"]);
        pad(out, indent);
    } else {
        out.push_str(&key);
    }
    let (own_line, indent) = match value {
        Value::Object(fields) => (!fields.is_empty(), indent + 2),
        Value::Array(elements) => (!elements.is_empty(), indent),
        _ => (false, indent + 2),
    };
    out.push_str(if own_line { ":\n" } else { ": " });
    pad(out, if own_line { indent } else { 0 });
    node(out, value, indent);
}

fn inline(text: &str) -> String {
    if fits_plain(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(c.escape_default()),
            _ if is_printable(c) => quoted.push(c),
            _ => write!(quoted, "\\u{:04X}", u32::from(c)).expect("a string takes any write"),
        }
    }
    quoted + "\""
}

fn fits_plain(text: &str) -> bool {
    let starts_like_syntax = text.starts_with(|c| " ?:,[]{}#&*!|>'\"%@`".contains(c))
        || ["- ", "---", "..."].iter().any(|start| text.starts_with(start));
    scalar::is_string(text)
        && !starts_like_syntax
        && !matches!(text, "-" | "<<" | "=")
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !is_typed_elsewhere(text)
        && text.chars().all(is_printable)
}

/// Dates, base 60 and numbers out of Go's range are strings to kubectl, but not to other YAML readers.
fn is_typed_elsewhere(text: &str) -> bool {
    let unsigned = text.trim_start_matches(['+', '-']);
    match unsigned.as_bytes() {
        [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', b'0'..=b'9', ..] => true,
        [b'0', b'x' | b'o' | b'b', digits @ ..] => {
            digits.iter().all(|&b| b.is_ascii_hexdigit() || b == b'_')
        }
        [b'0'..=b'9', ..] | [b'.', _, ..] => {
            unsigned.replace([':', '_'], "0").parse::<f64>().is_ok()
        }
        _ => false,
    }
}

/// Whether a `|` block holds `text` with no indentation hint, and with no white space that an editor would strip.
fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\t', '\n'])
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| {
            !line.ends_with([' ', '\t']) && line.chars().all(|c| c == '\t' || is_printable(c))
        })
}

fn is_printable(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn pad(out: &mut String, width: usize) {
    out.extend(std::iter::repeat_n(' ', width));
}
