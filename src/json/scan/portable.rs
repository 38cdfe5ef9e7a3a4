//! Masks from 128-bit vectors: NEON on arm64, SSE2 on older x86.

use wide::u8x16;

use super::blocks::{self, BLOCK, BRACKET_BIT, Masks};

pub fn value_end(text: &[u8], start: usize) -> Option<usize> {
    blocks::value_end(text, start, classify, prefix_xor)
}

#[inline(always)]
fn classify(block: &[u8; BLOCK]) -> Masks {
    let mut masks = Masks { quotes: 0, backslashes: 0, opens: 0, closes: 0 };
    for (index, &lane) in block.as_chunks::<16>().0.iter().enumerate() {
        let bytes = u8x16::new(lane);
        let folded = bytes | u8x16::splat(BRACKET_BIT);
        let equal = |vector: u8x16, byte: u8| {
            u64::from(vector.simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * index)
        };
        masks.quotes |= equal(bytes, b'"');
        masks.backslashes |= equal(bytes, b'\\');
        masks.opens |= equal(folded, b'{');
        masks.closes |= equal(folded, b'}');
    }
    masks
}

#[inline(always)]
fn prefix_xor(mask: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(mask, |mask, shift| mask ^ (mask << shift))
}
