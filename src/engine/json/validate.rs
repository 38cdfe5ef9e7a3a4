//! Checks JSON's grammar, at any depth. Like Go, it lets bad UTF-8 and lone surrogates pass.
//!
//! The same pass tells where the brackets are and whether there is whitespace, each of which
//! would otherwise take a pass of its own. With serde_json those three passes take 1.6 to 2 times as
//! long, and they are most of a diff's time. serde_json is the oracle in the tests.

use smallvec::SmallVec;

use super::{Malformed, scan};

/// A valid value.
pub struct Valid {
    pub end: usize,
    /// It has no whitespace outside its strings.
    pub is_compact: bool,
}

/// Checks that `text` is one value.
pub fn validate(text: &[u8]) -> Result<(), Malformed> {
    validate_with(text, |_, _| {}).map(drop)
}

/// As [`validate`]. `on_bracket` gets the offset of each bracket, and whether it opens.
pub fn validate_with(text: &[u8], on_bracket: impl FnMut(usize, bool)) -> Result<Valid, Malformed> {
    let mut cursor = Cursor { text, at: 0, is_compact: true };
    let valid = cursor.value(on_bracket)?;
    match cursor.peek() {
        Ok(_) => Err(Malformed),
        Err(Malformed) => Ok(Valid { is_compact: cursor.is_compact, ..valid }),
    }
}

/// Checks the value at `start`, and nothing after it.
pub fn validate_at(text: &[u8], start: usize) -> Result<Valid, Malformed> {
    Cursor { text, at: start, is_compact: true }.value(|_, _| {})
}

struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
    is_compact: bool,
}

impl Cursor<'_> {
    fn value(&mut self, mut on_bracket: impl FnMut(usize, bool)) -> Result<Valid, Malformed> {
        let mut closers = SmallVec::<[u8; 64]>::new();
        loop {
            match self.peek()? {
                b'"' => self.string()?,
                opener @ (b'{' | b'[') => {
                    let closer = if opener == b'{' { b'}' } else { b']' };
                    on_bracket(self.at, true);
                    closers.push(closer);
                    self.at += 1;
                    if self.peek()? != closer {
                        self.key_if(closer == b'}')?;
                        continue;
                    }
                }
                b't' => self.word(b"true")?,
                b'f' => self.word(b"false")?,
                b'n' => self.word(b"null")?,
                _ => self.number()?,
            }
            // Closes all that ends here, up to the comma before the next value.
            loop {
                let Some(&closer) = closers.last() else {
                    return Ok(Valid { end: self.at, is_compact: self.is_compact });
                };
                if self.peek()? != closer {
                    self.word(b",")?;
                    break self.key_if(closer == b'}')?;
                }
                on_bracket(self.at, false);
                closers.pop();
                self.at += 1;
            }
        }
    }

    /// Passes over whitespace and shows the byte after it.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8, Malformed> {
        loop {
            match *self.text.get(self.at).ok_or(Malformed)? {
                b' ' | b'\n' | b'\r' | b'\t' => (self.at, self.is_compact) = (self.at + 1, false),
                byte => return Ok(byte),
            }
        }
    }

    #[inline(always)]
    fn key_if(&mut self, in_object: bool) -> Result<(), Malformed> {
        if !in_object {
            return Ok(());
        }
        if self.peek()? != b'"' {
            return Err(Malformed);
        }
        self.string()?;
        self.peek()?;
        self.word(b":")
    }

    #[inline(always)]
    fn string(&mut self) -> Result<(), Malformed> {
        self.at += 1;
        loop {
            self.at = scan::plain_end(self.text, self.at);
            self.at += match &self.text[self.at..] {
                [b'"', ..] => return self.word(b"\""),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..]
                    if [a, b, c, d].iter().all(|it| it.is_ascii_hexdigit()) =>
                {
                    6
                }
                _ => return Err(Malformed),
            };
        }
    }

    fn number(&mut self) -> Result<(), Malformed> {
        self.take(b"-");
        if !self.take(b"0") {
            self.digits()?;
        }
        if self.take(b".") {
            self.digits()?;
        }
        if self.take(b"eE") {
            self.take(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), Malformed> {
        let count = self.text[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(Malformed) } else { Ok(()) }
    }

    /// Passes over the next byte if it is one of these.
    #[inline(always)]
    fn take(&mut self, any_of: &[u8]) -> bool {
        let found = self.text.get(self.at).is_some_and(|byte| any_of.contains(byte));
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn word<const N: usize>(&mut self, word: &[u8; N]) -> Result<(), Malformed> {
        if self.text[self.at..].first_chunk() != Some(word) {
            return Err(Malformed);
        }
        self.at += N;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;
    use crate::engine::json::compact;

    fn assert_agrees_with_serde_json(text: &[u8]) {
        let valid = validate_with(text, |_, _| {});
        let expected = serde_json::from_slice::<IgnoredAny>(text).is_ok();
        assert_eq!(valid.is_ok(), expected, "{}", text.escape_ascii());
        if let Ok(valid) = valid {
            let is_compact = compact(text.to_vec().into()).len() == text.len();
            assert_eq!(valid.is_compact, is_compact, "{}", text.escape_ascii());
        }
    }

    #[test]
    fn every_change_of_one_byte_is_judged_as_serde_json_does() {
        let text =
            br#"{"a":[-0.5e+10,120,true,false,null,{},[[]]],"a longer name\u00eF\n":{"":"\\"}}"#;
        for place in 0..text.len() {
            let (head, tail) = text.split_at(place);
            assert_agrees_with_serde_json(head);
            assert_agrees_with_serde_json(&[head, &tail[1..]].concat());
            for byte in 0..=u8::MAX {
                assert_agrees_with_serde_json(&[head, &[byte], tail].concat());
                assert_agrees_with_serde_json(&[head, &[byte], &tail[1..]].concat());
            }
        }
    }

    #[test]
    fn every_short_text_is_judged_as_serde_json_does() {
        const ALPHABET: &[u8] = b"{}[],:\"\\ 01-.e";
        for length in 0..=5 {
            for number in 0..ALPHABET.len().pow(length) {
                let letter = |place| ALPHABET[number / ALPHABET.len().pow(place) % ALPHABET.len()];
                assert_agrees_with_serde_json(&Vec::from_iter((0..length).map(letter)));
            }
        }
    }
}
