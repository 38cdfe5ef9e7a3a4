//! A cursor that steps through fields and elements, and skips the values it is not asked about.

use std::borrow::Cow;
use std::ops::Range;

use super::{Malformed, scan};

pub struct Reader<'a> {
    text: &'a [u8],
    at: usize,
}

/// A field's name, decoded, and the offset of its opening quote.
pub struct Key<'a> {
    pub name: Cow<'a, str>,
    pub start: usize,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a [u8], at: usize) -> Self {
        Self { text, at }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// Continues at `position`, for a caller that knows where the next value ends.
    pub fn seek(&mut self, position: usize) {
        self.at = position;
    }

    /// Passes over whitespace and shows the byte after it.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Passes over the next value and tells where it was.
    #[inline(always)]
    pub fn skip(&mut self) -> Result<Range<usize>, Malformed> {
        let first = self.peek().ok_or(Malformed)?;
        let start = self.at;
        self.at = match first {
            b'"' => scan::plain_string(self.text, start)
                .map(|content| start + content.len() + 2)
                .or_else(|| scan::value_end(self.text, start))
                .ok_or(Malformed)?,
            b'{' | b'[' => scan::value_end(self.text, start).ok_or(Malformed)?,
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' => {
                let in_literal = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                start + self.text[start..].iter().take_while(in_literal).count()
            }
            _ => return Err(Malformed),
        };
        Ok(start..self.at)
    }

    /// The text of the next value.
    pub fn raw(&mut self) -> Result<&'a [u8], Malformed> {
        Ok(&self.text[self.skip()?])
    }

    /// The next value if it is a string. Any other value is passed over.
    #[inline(always)]
    pub fn string(&mut self) -> Result<Option<Cow<'a, str>>, Malformed> {
        if self.peek() == Some(b'"')
            && let Some(content) = scan::plain_string(self.text, self.at)
        {
            self.at += content.len() + 2;
            return Ok(Some(content.into()));
        }
        self.decode_string()
    }

    #[inline(never)]
    fn decode_string(&mut self) -> Result<Option<Cow<'a, str>>, Malformed> {
        let raw = self.raw()?;
        if raw.starts_with(b"\"") { decode_string(raw).map(Some) } else { Ok(None) }
    }

    /// Reads an object. `visit` must consume exactly the field's value.
    #[inline(always)]
    pub fn fields(
        &mut self,
        visit: impl FnMut(&mut Self, Key<'a>) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.try_fields(visit)
    }

    /// As [`Reader::fields`], for a `visit` that can fail in other ways too.
    #[inline(always)]
    pub fn try_fields<E: From<Malformed>>(
        &mut self,
        mut visit: impl FnMut(&mut Self, Key<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.list(b'{', b'}', |reader| {
            let start = reader.at;
            let name = reader.string()?.ok_or(Malformed)?;
            reader.expect(b':')?;
            reader.peek();
            visit(reader, Key { name, start })
        })
    }

    /// Reads an array. `visit` must consume exactly one element.
    pub fn elements(
        &mut self,
        visit: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.list(b'[', b']', visit)
    }

    /// As [`Reader::elements`], for a `visit` that can fail in other ways too.
    pub fn try_elements<E: From<Malformed>>(
        &mut self,
        visit: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.list(b'[', b']', visit)
    }

    /// Checks that only whitespace is left.
    pub fn finish(&mut self) -> Result<(), Malformed> {
        self.peek().map_or(Ok(()), |_| Err(Malformed))
    }

    #[inline(always)]
    fn list<E: From<Malformed>>(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.expect(open)?;
        // One call of `item`, so that it is inlined.
        let mut has_next = self.peek() != Some(close);
        while has_next {
            item(self)?;
            has_next = self.peek() == Some(b',');
            if has_next {
                self.at += 1;
                self.peek();
            }
        }
        Ok(self.expect(close)?)
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<(), Malformed> {
        if self.peek() != Some(byte) {
            return Err(Malformed);
        }
        self.at += 1;
        Ok(())
    }
}

/// Decodes a string literal, quotes included. Bad grammar, bad UTF-8 and lone surrogates are errors.
#[inline]
pub fn decode_string(literal: &[u8]) -> Result<Cow<'_, str>, Malformed> {
    // With no early exit, this compiles to vector instructions.
    let is_plain =
        |text: &[u8]| text.iter().fold(true, |all, &it| all & (it >= b' ' && it != b'\\'));
    match literal {
        [b'"', content @ .., b'"'] if is_plain(content) => {
            str::from_utf8(content).map(Cow::Borrowed).map_err(|_| Malformed)
        }
        _ => serde_json::from_slice(literal).map(Cow::Owned).map_err(|_| Malformed),
    }
}
