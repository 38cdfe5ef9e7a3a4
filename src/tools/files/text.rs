//! From bytes to text, and changes to text.

use std::io::Read;
use std::ops::Range;

use flate2::read::MultiGzDecoder;

use super::error::Error;

/// Reads all of `reader`, refusing more than `limit` bytes before or after gzip is undone.
///
/// The text is UTF-8 unless a byte order mark says that it is UTF-16.
pub fn read(reader: impl Read, limit: usize) -> Result<String, Error> {
    let mut bytes = read_at_most(reader, limit).map_err(Error::new)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes = read_at_most(MultiGzDecoder::new(bytes.as_slice()), limit)
            .map_err(|cause| Error::new(format_args!("cannot unpack gzip data: {cause}")))?;
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    // Neither JSON nor YAML allows a NUL. It is the sign of UTF-16 without a byte order mark.
    let (bad, cause) = match malformed {
        true => (char::REPLACEMENT_CHARACTER, format!("not valid {}", encoding.name())),
        false => ('\0', "holds a NUL byte".to_owned()),
    };
    match text.find(bad) {
        Some(at) => {
            Err(Error::at(count_lines(&text[..at]) + 1, cause + "; save the file as UTF-8"))
        }
        None => Ok(text.into_owned()),
    }
}

/// `text` with some ranges replaced, which come in rising order and do not overlap.
pub fn replace(text: &str, edits: impl IntoIterator<Item = (Range<usize>, String)>) -> String {
    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for (range, replacement) in edits {
        out.extend([&text[copied..range.start], &replacement]);
        copied = range.end;
    }
    out + &text[copied..]
}

pub fn count_lines(text: impl AsRef<[u8]>) -> usize {
    memchr::memchr_iter(b'\n', text.as_ref()).count()
}

/// Gives the lines of offsets that come in rising order, counting each line once.
pub struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    /// Starts at an offset whose line is known.
    pub fn new(text: &'a str, offset: usize, line: usize) -> Self {
        Self { text, offset, line }
    }

    pub fn line_at(&mut self, offset: usize) -> usize {
        self.line += count_lines(&self.text[self.offset..offset]);
        self.offset = offset;
        self.line
    }
}

fn read_at_most(reader: impl Read, limit: usize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() > limit {
        return Err(format!("larger than the limit of {} MiB", limit >> 20));
    }
    Ok(bytes)
}
