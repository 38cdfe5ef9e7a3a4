//! A strict JSON reader that keeps the text of numbers and the order of keys.
//!
//! serde_json does that only with features that would change it for everyone who depends on this crate.

use std::ops::Range;

use super::{Document, Fault, Format, MAX_DEPTH, Map, Value, count_lines};

/// Reads the values that follow one another in `text[part]`, which starts on `line`.
pub(super) fn documents(
    text: &str,
    part: Range<usize>,
    line: usize,
) -> Result<Vec<Document>, Fault> {
    let mut reader = Reader { text: &text[..part.end], at: part.start, line, counted: part.start };
    let mut documents = Vec::new();
    while reader.peek().is_some() {
        if reader.eat("\u{feff}") {
            continue;
        }
        let (start, line) = (reader.at, reader.line());
        let value = reader.value(0)?;
        documents.push(Document { format: Format::Json, span: start..reader.at, line, value });
    }
    Ok(documents)
}

/// Reads the value that `text` starts with.
pub(super) fn value(text: &str) -> Result<Value, Fault> {
    Reader { text, at: 0, line: 1, counted: 0 }.value(0)
}

/// Where each of [`Value::objects`] stands in `source`, the text that `value` was read from.
pub(super) fn object_spans(source: &str, value: &Value) -> Result<Vec<Range<usize>>, Fault> {
    Reader { text: source, at: 0, line: 1, counted: 0 }.object_spans(value)
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    /// The line that the offset `counted` is on.
    line: usize,
    counted: usize,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Result<Value, Fault> {
        match self.peek() {
            Some(b'{' | b'[') if depth == MAX_DEPTH => Err(Fault::too_deep(self.line())),
            Some(b'{') => self.object(depth + 1),
            Some(b'[') => self.array(depth + 1),
            Some(b'"') => self.string().map(Value::String),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ if self.eat("true") => Ok(Value::Bool(true)),
            _ if self.eat("false") => Ok(Value::Bool(false)),
            _ if self.eat("null") => Ok(Value::Null),
            _ => Err(self.expected("a value")),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Value, Fault> {
        let mut fields = Map::new();
        self.at += 1;
        while !self.punctuation("}") {
            if !fields.is_empty() && !self.punctuation(",") {
                return Err(self.expected("`,` or `}`"));
            }
            if self.peek() != Some(b'"') {
                return Err(self.expected("a key in double quotes"));
            }
            let key = self.string()?;
            if !self.punctuation(":") {
                return Err(self.expected("`:`"));
            }
            fields.insert(key, self.value(depth)?);
        }
        Ok(Value::Object(fields))
    }

    fn array(&mut self, depth: usize) -> Result<Value, Fault> {
        let mut elements = Vec::new();
        self.at += 1;
        while !self.punctuation("]") {
            if !elements.is_empty() && !self.punctuation(",") {
                return Err(self.expected("`,` or `]`"));
            }
            elements.push(self.value(depth)?);
        }
        Ok(Value::Array(elements))
    }

    fn object_spans(&mut self, value: &Value) -> Result<Vec<Range<usize>>, Fault> {
        let mut spans = Vec::new();
        self.peek();
        let start = self.at;
        if let Some(items) = value.as_array() {
            self.eat("[");
            for item in items {
                spans.extend(self.object_spans(item)?);
                self.punctuation(",");
            }
            self.punctuation("]");
        } else if value.is_list() {
            // Of two fields called `items` the later counts, so first find that one.
            let mut items = start;
            while self.punctuation("{") || self.punctuation(",") {
                let key = self.value(0)?;
                self.punctuation(":");
                if key.as_str() == Some("items") {
                    items = self.at;
                }
                self.value(0)?;
            }
            self.punctuation("}");
            spans = Reader { at: items, counted: items, ..*self }.object_spans(&value["items"])?;
        } else {
            self.value(0)?;
            spans.push(start..self.at);
        }
        Ok(spans)
    }

    fn number(&mut self) -> Result<Value, Fault> {
        let start = self.at;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            let _signed = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        Ok(Value::Number(self.text[start..self.at].to_owned()))
    }

    fn digits(&mut self) -> Result<(), Fault> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.expected("a digit")) } else { Ok(()) }
    }

    fn string(&mut self) -> Result<String, Fault> {
        let mut string = String::new();
        self.at += 1;
        loop {
            let plain = self
                .rest()
                .iter()
                .take_while(|&&byte| !matches!(byte, b'"' | b'\\' | ..0x20))
                .count();
            string.push_str(&self.text[self.at..self.at + plain]);
            self.at += plain;
            match self.rest().first() {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(string);
                }
                Some(b'\\') => string.push(self.escape()?),
                None | Some(b'\n' | b'\r') => {
                    return Err(self.expected("the closing quote of a string"));
                }
                Some(_) => return Err(self.expected("an escape in place of a control character")),
            }
        }
    }

    fn escape(&mut self) -> Result<char, Fault> {
        if let Some(unit) = unicode_escape(self.rest()) {
            self.at += 6;
            let low = unicode_escape(self.rest());
            // Go, and so Kubernetes, reads half a surrogate pair as U+FFFD.
            let decoded =
                char::decode_utf16([unit].into_iter().chain(low)).next().and_then(Result::ok);
            let decoded = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
            self.at += 6 * (decoded.len_utf16() - 1);
            return Ok(decoded);
        }
        let decoded = match self.rest().get(1) {
            Some(&byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err(self.expected("a valid escape after `\\`")),
        };
        self.at += 2;
        Ok(decoded)
    }

    /// Skips white space and returns the byte after it.
    fn peek(&mut self) -> Option<u8> {
        self.at += self
            .rest()
            .iter()
            .take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'))
            .count();
        self.rest().first().copied()
    }

    fn punctuation(&mut self, token: &str) -> bool {
        self.peek();
        self.eat(token)
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token.as_bytes());
        if found {
            self.at += token.len();
        }
        found
    }

    fn rest(&self) -> &[u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn line(&mut self) -> usize {
        self.line += count_lines(&self.text.as_bytes()[self.counted..self.at]);
        self.counted = self.at;
        self.line
    }

    fn expected(&mut self, what: &str) -> Fault {
        let found = match self.rest() {
            [] => ", but the input ends",
            [b'/', b'/' | b'*', ..] => ", but found a comment, which JSON does not have",
            _ => "",
        };
        Fault::at(self.line(), format_args!("invalid JSON: expected {what}{found}"))
    }
}

fn unicode_escape(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits
        .iter()
        .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
