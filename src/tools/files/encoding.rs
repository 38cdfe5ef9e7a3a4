//! From bytes to text: gzip, byte order marks and UTF-16.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

use super::{Fault, count_lines};

/// Reads all of `reader` as text, refusing more than `limit` bytes before or after gzip is undone.
pub(super) fn read_text(reader: impl Read, limit: usize) -> Result<String, Fault> {
    let mebibytes = limit >> 20;
    let mut bytes = read_at_most(reader, limit)
        .map_err(Fault::whole)?
        .ok_or_else(|| Fault::whole(format_args!("larger than the limit of {mebibytes} MiB")))?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes = read_at_most(MultiGzDecoder::new(bytes.as_slice()), limit)
            .map_err(|error| Fault::whole(format_args!("damaged gzip data: {error}")))?
            .ok_or_else(|| {
                Fault::whole(format_args!("gzip data expands past the limit of {mebibytes} MiB"))
            })?;
    }
    let mut text = decode(bytes)?;
    let marks = text.len() - text.trim_start_matches('\u{feff}').len();
    text.drain(..marks);
    Ok(text)
}

fn read_at_most(reader: impl Read, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// Without a byte order mark, the zero byte of an ASCII first character gives UTF-16 away.
fn decode(bytes: Vec<u8>) -> Result<String, Fault> {
    match bytes.as_slice() {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            Err(Fault::whole("this is UTF-32; save it as UTF-8"))
        }
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => decode_utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => decode_utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            Fault::at(count_lines(valid) + 1, "not valid UTF-8; save the file as UTF-8")
        }),
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Fault> {
    let invalid = |so_far: &str| Fault::at(count_lines(so_far.as_bytes()) + 1, "not valid UTF-16");
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| invalid(&text))?);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(invalid(&text)) }
}
