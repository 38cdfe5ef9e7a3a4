//! Finds the end of plain text within a string, 16 bytes a step.

use wide::u8x16;

/// The offset of the first quote, backslash or control character from `start` on, or else the
/// length of `text`.
#[inline(always)]
pub fn plain_end(text: &[u8], start: usize) -> usize {
    let (lanes, tail) = text[start..].as_chunks::<16>();
    for (index, &lane) in lanes.iter().enumerate() {
        let stops = stops(u8x16::from(lane)).to_bitmask();
        if stops != 0 {
            return start + 16 * index + stops.trailing_zeros() as usize;
        }
    }
    let plain = tail.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' '));
    text.len() - tail.len() + plain.count()
}

/// The content of the string that opens at `start`, if it is short and ASCII, with no escape or
/// control character. Most are, and this spares them a scanner, a decoder and a check of UTF-8.
#[inline(always)]
pub fn plain_string(text: &[u8], start: usize) -> Option<&str> {
    let rest = text.get(start + 1..)?;
    for (index, &lane) in rest.as_chunks::<16>().0.iter().take(6).enumerate() {
        let bytes = u8x16::from(lane);
        let stops = (stops(bytes) | (bytes.max(u8x16::splat(0x80)).simd_eq(bytes))).to_bitmask();
        if stops != 0 {
            let (content, after) = rest.split_at(16 * index + stops.trailing_zeros() as usize);
            debug_assert!(content.is_ascii());
            // SAFETY: `content` ends at the first stop, and every byte that is not ASCII is one.
            #[allow(unsafe_code)]
            return (after[0] == b'"').then(|| unsafe { str::from_utf8_unchecked(content) });
        }
    }
    None
}

#[inline(always)]
fn stops(bytes: u8x16) -> u8x16 {
    let is = |byte| bytes.simd_eq(u8x16::splat(byte));
    is(b'"') | is(b'\\') | bytes.min(u8x16::splat(0x1f)).simd_eq(bytes)
}
