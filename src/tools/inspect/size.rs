//! How many bytes a value takes once Kubernetes has encoded it.

use crate::tools::files::Value;

/// The length of the compact JSON that Go writes.
pub fn json_size(value: &Value) -> usize {
    let enclosed = |count: usize, content: usize| 2 + content + count.saturating_sub(1);
    match value {
        Value::Null | Value::Bool(true) => 4,
        Value::Bool(false) => 5,
        Value::Number(text) => number_size(text),
        Value::String(text) => string_size(text),
        Value::Array(elements) => enclosed(elements.len(), elements.iter().map(json_size).sum()),
        Value::Object(fields) => {
            enclosed(fields.len(), fields.iter().map(|(key, value)| field_size(key, value)).sum())
        }
    }
}

/// The length of `"key":value`.
pub fn field_size(key: &str, value: &Value) -> usize {
    string_size(key) + 1 + json_size(value)
}

/// Roughly the length of a built-in object as protobuf, which has no field names, escapes or base64.
pub fn protobuf_size(value: &Value) -> usize {
    const TAG_AND_LENGTH: usize = 2;
    let field = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        ("fieldsV1", _) => json_size(value),
        ("labels" | "annotations" | "data" | "binaryData", Value::Object(entries)) => entries
            .iter()
            .map(|(key, value)| 2 * TAG_AND_LENGTH + key.len() + protobuf_size(value))
            .sum(),
        _ => protobuf_size(value),
    };
    match value {
        Value::Null => 0,
        Value::Bool(_) | Value::Number(_) => TAG_AND_LENGTH,
        Value::String(text) => TAG_AND_LENGTH + text.len(),
        Value::Array(elements) => elements.iter().map(protobuf_size).sum(),
        Value::Object(fields) => TAG_AND_LENGTH + fields.iter().map(field).sum::<usize>(),
    }
}

/// The number of bytes that base64 text stands for.
pub fn decoded_size(base64: &str) -> usize {
    base64.bytes().filter(|byte| !matches!(byte, b'=' | b'\n' | b'\r')).count() * 3 / 4
}

fn string_size(text: &str) -> usize {
    let sizes = text.chars().map(|c| match c {
        '"' | '\\' | '\u{8}' | '\u{c}' | '\n' | '\r' | '\t' => 2,
        '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => r"\u0000".len(),
        _ => c.len_utf8(),
    });
    2 + sizes.sum::<usize>()
}

/// Kubernetes holds a number as an `int64` if it can, and as a `float64` otherwise.
fn number_size(text: &str) -> usize {
    match (text.parse::<i64>(), text.parse::<f64>()) {
        (Ok(integer), _) => integer.to_string().len(),
        (_, Ok(float)) if float.abs() >= 1e21 => format!("{float:e}").len() + "+".len(),
        (_, Ok(float)) if float != 0.0 && float.abs() < 1e-6 => format!("{float:e}").len(),
        (_, Ok(float)) => float.to_string().len(),
        _ => text.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::files::Stream;

    #[test]
    fn sizes_are_those_of_go() {
        let written = r#"{ "<": ["\u2028é\n\u0001\/", 1.50, 1E3, 1e21, 0.0000001, -0, null, false], "b": {} }"#;
        let by_go = r#"{"\u003c":["\u2028é\n\u0001/",1.5,1000,1e+21,1e-7,0,null,false],"b":{}}"#;
        assert_eq!(
            json_size(&Stream::parse("in", written.as_bytes()).unwrap().documents[0].value),
            by_go.len()
        );
    }
}
