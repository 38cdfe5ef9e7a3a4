//! Masks from 128-bit vectors: NEON on arm64, SSE2 on older x86.

use std::ops::Range;

use wide::u8x16;

use super::blocks::{self, BLOCK, BRACKET_BIT, Escapes, Masks, Strings};

pub fn value_end(text: &[u8], start: usize) -> Option<usize> {
    blocks::value_end(text, start, classify, prefix_xor)
}

/// Visits each run of whitespace outside strings, in order. A run may come in several pieces.
pub fn for_each_gap(text: &[u8], mut visit: impl FnMut(Range<usize>)) {
    for_each_block(text, |offset, block, strings| {
        // Valid JSON has no other byte this low.
        let mut gaps = mask(block, |bytes| bytes.min(u8x16::splat(b' ')).simd_eq(bytes)) & !strings;
        while gaps != 0 {
            let start = gaps.trailing_zeros();
            let end = start + (gaps >> start).trailing_ones();
            visit(offset + start as usize..offset + end as usize);
            gaps &= u64::MAX.unbounded_shl(end);
        }
    });
}

/// Visits the offset of each bracket outside strings, in order, with whether it opens.
pub fn for_each_bracket(text: &[u8], mut visit: impl FnMut(usize, bool)) {
    for_each_block(text, |offset, block, strings| {
        let Masks { opens, closes, .. } = classify(block);
        let mut brackets = (opens | closes) & !strings;
        while brackets != 0 {
            let position = brackets.trailing_zeros();
            visit(offset + position as usize, opens >> position & 1 == 1);
            brackets &= brackets - 1;
        }
    });
}

/// `visit` gets a block's offset, its bytes, and the mask of those within strings.
#[inline(always)]
fn for_each_block(text: &[u8], mut visit: impl FnMut(usize, &[u8; BLOCK], u64)) {
    let (blocks, tail) = text.as_chunks::<BLOCK>();
    let mut padded = [b'0'; BLOCK];
    padded[..tail.len()].copy_from_slice(tail);
    let (mut escapes, mut strings) = (Escapes::default(), Strings::default());
    for (index, block) in blocks.iter().chain([&padded]).enumerate() {
        let quotes = escapes.real_quotes(equal(block, 0, b'"'), equal(block, 0, b'\\'));
        visit(index * BLOCK, block, strings.mask(prefix_xor(quotes)));
    }
}

#[inline(always)]
fn classify(block: &[u8; BLOCK]) -> Masks {
    Masks {
        quotes: equal(block, 0, b'"'),
        backslashes: equal(block, 0, b'\\'),
        opens: equal(block, BRACKET_BIT, b'{'),
        closes: equal(block, BRACKET_BIT, b'}'),
    }
}

/// The bytes that equal `byte` once `bits` are set in them.
#[inline(always)]
fn equal(block: &[u8; BLOCK], bits: u8, byte: u8) -> u64 {
    mask(block, |bytes| (bytes | u8x16::splat(bits)).simd_eq(u8x16::splat(byte)))
}

#[inline(always)]
fn mask(block: &[u8; BLOCK], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let lanes = block.as_chunks::<16>().0.iter().enumerate();
    lanes.fold(0, |mask, (index, &lane)| {
        mask | u64::from(test(u8x16::from(lane)).to_bitmask()) << (16 * index)
    })
}

#[inline(always)]
fn prefix_xor(mask: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(mask, |mask, shift| mask ^ (mask << shift))
}
