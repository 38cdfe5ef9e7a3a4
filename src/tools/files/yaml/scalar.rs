//! What an unquoted scalar means to kubectl.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::tools::files::value::Value;

/// The value of a scalar. `tag` is the name after `!!`, or empty for a tag of any other kind.
pub fn resolve(text: String, is_plain: bool, tag: Option<&str>) -> Result<Value, &'static str> {
    match tag {
        Some("binary") => {
            let bytes = STANDARD
                .decode(text.replace(['\r', '\n'], ""))
                .map_err(|_| "a !!binary value is not base64")?;
            // Go replaces each invalid byte, where `from_utf8_lossy` replaces runs of them.
            let mut decoded = String::new();
            for chunk in bytes.utf8_chunks() {
                decoded.extend([chunk.valid(), &"\u{fffd}".repeat(chunk.invalid().len())]);
            }
            Ok(Value::String(decoded))
        }
        Some(tag @ ("null" | "bool" | "int" | "float")) => match (tag, implicit(&text)?) {
            ("null", Some(value @ Value::Null))
            | ("bool", Some(value @ Value::Bool(_)))
            | ("float", Some(value @ Value::Number(_))) => Ok(value),
            ("int", Some(value)) if is_integer(&text) => Ok(value),
            _ => Err("a value does not have the type that its tag names"),
        },
        None if is_plain => Ok(implicit(&text)?.unwrap_or(Value::String(text))),
        _ => Ok(Value::String(text)),
    }
}

/// The JSON key that a scalar becomes, and its value for an alias of it.
pub fn resolve_key(
    text: String,
    is_plain: bool,
    tag: Option<&str>,
) -> Result<(String, Value), &'static str> {
    let is_float = tag == Some("float") || !is_integer(&text);
    let value = resolve(text, is_plain, tag)?;
    let key = match &value {
        Value::Number(number) if is_float => float_key(number),
        _ => key_text(&value)?,
    };
    Ok((key, value))
}

pub fn key_text(value: &Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) | Value::Number(text) => Ok(text.clone()),
        Value::Bool(value) => Ok(value.to_string()),
        Value::Null => Err("a key is empty or null; put it in quotes"),
        Value::Object(_) => {
            Err("a key is a mapping; if this is a `{{ }}` template, render it first")
        }
        Value::Array(_) => Err("a key is a list"),
    }
}

/// Whether `text` stays a string without quotes.
pub fn is_string(text: &str) -> bool {
    implicit(text) == Ok(None)
}

/// The value of an unquoted scalar, unless it is a string. Timestamps are strings.
fn implicit(text: &str) -> Result<Option<Value>, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(Value::Bool(true))
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(Value::Bool(false))
        }
        ".nan" | ".NaN" | ".NAN" => return Err("JSON has no NaN; put the value in quotes"),
        _ if matches!(split_sign(text).1, ".inf" | ".Inf" | ".INF") => {
            return Err("JSON has no infinity; put the value in quotes");
        }
        _ if text.starts_with('.') && underscores_join_digits(text) => {
            float(&text.replace('_', "")).map(Value::Number)
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let text = text.replace('_', "");
            integer(&text)
                .map(|number| number.to_string())
                .or_else(|| float(&text))
                .map(Value::Number)
        }
        _ => None,
    })
}

fn is_integer(text: &str) -> bool {
    integer(&text.replace('_', "")).is_some()
}

/// Go's integer literals, in the range of `int64` or, without a sign, `uint64`.
fn integer(text: &str) -> Option<i128> {
    if let Some(signed) = text.strip_prefix("0b").filter(|rest| rest.starts_with(['+', '-'])) {
        return i64::from_str_radix(signed, 2).ok().map(i128::from);
    }
    let (sign, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude =
        i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    let number = if sign == "-" { -magnitude } else { magnitude };
    (sign.is_empty() || i64::try_from(number).is_ok()).then_some(number)
}

/// A decimal number as JSON: spelled as kubectl spells it, unless that would lose digits.
fn float(text: &str) -> Option<String> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let (sign, unsigned) = split_sign(text);
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let shortest = format!("{number:e}");
    if significant_digits(mantissa) == significant_digits(shortest.split('e').next()?) {
        return Some(match number.abs() {
            1e21.. => shortest.replace('e', "e+"),
            size if size != 0.0 && size < 1e-6 => shortest,
            _ => number.to_string(),
        });
    }
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!(
        "{}{:0>1}{point}{fraction}{exponent}",
        sign.trim_matches('+'),
        whole.trim_start_matches('0')
    ))
}

/// kubectl writes a float key as Go's `%g` of a `float32`.
fn float_key(number: &str) -> String {
    let number = number.parse::<f64>().unwrap_or_default() as f32;
    let shortest = format!("{number:e}");
    let Some((digits, exponent)) = shortest.split_once('e') else {
        return shortest.replace("inf", ".inf");
    };
    match exponent.parse().unwrap_or(0) {
        -4..6 => number.to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    }
}

fn significant_digits(mantissa: &str) -> String {
    mantissa.replace(['.', '-'], "").trim_matches('0').to_owned()
}

fn underscores_join_digits(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    text.match_indices('_')
        .all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit))
}

fn split_sign(text: &str) -> (&str, &str) {
    text.split_at(usize::from(text.starts_with(['+', '-'])))
}
