//! Masks from AVX2 and AVX-512, chosen at run time.

use std::arch::x86_64::*;

use super::Scanner;
use super::blocks::{self, BLOCK, BRACKET_BIT, Masks};

/// The scanners that this CPU can run, the fastest first.
pub fn supported() -> Vec<(&'static str, Scanner)> {
    let mut scanners = Vec::<(_, Scanner)>::new();
    let bit_tricks = is_x86_feature_detected!("pclmulqdq")
        && is_x86_feature_detected!("popcnt")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2");
    // VBMI2 is not used. It marks the CPUs that run 512-bit code without lowering their clock.
    if bit_tricks && is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2")
    {
        // SAFETY: every feature that the function enables was detected above.
        scanners.push(("avx512", |text, start| unsafe { avx512_value_end(text, start) }));
    }
    if bit_tricks && is_x86_feature_detected!("avx2") {
        // SAFETY: every feature that the function enables was detected above.
        scanners.push(("avx2", |text, start| unsafe { avx2_value_end(text, start) }));
    }
    scanners
}

#[target_feature(enable = "avx512bw,pclmulqdq,popcnt,bmi1,bmi2")]
fn avx512_value_end(text: &[u8], start: usize) -> Option<usize> {
    let classify = |block: &[u8; BLOCK]| {
        // SAFETY: the block has the 64 bytes that the load reads, at any alignment.
        let bytes = unsafe { _mm512_loadu_si512(block.as_ptr().cast()) };
        let splat = |byte: u8| _mm512_set1_epi8(byte.cast_signed());
        let folded = _mm512_or_si512(bytes, splat(BRACKET_BIT));
        Masks {
            quotes: _mm512_cmpeq_epi8_mask(bytes, splat(b'"')),
            backslashes: _mm512_cmpeq_epi8_mask(bytes, splat(b'\\')),
            opens: _mm512_cmpeq_epi8_mask(folded, splat(b'{')),
            closes: _mm512_cmpeq_epi8_mask(folded, splat(b'}')),
        }
    };
    blocks::value_end(text, start, classify, |mask| prefix_xor(mask))
}

#[target_feature(enable = "avx2,pclmulqdq,popcnt,bmi1,bmi2")]
fn avx2_value_end(text: &[u8], start: usize) -> Option<usize> {
    let classify = |block: &[u8; BLOCK]| {
        // SAFETY: each load reads 32 of the block's 64 bytes, at any alignment.
        let bytes = unsafe {
            let halves = block.as_ptr().cast::<__m256i>();
            [_mm256_loadu_si256(halves), _mm256_loadu_si256(halves.add(1))]
        };
        let splat = |byte: u8| _mm256_set1_epi8(byte.cast_signed());
        let fold = |half| _mm256_or_si256(half, splat(BRACKET_BIT));
        let folded = [fold(bytes[0]), fold(bytes[1])];
        let equal = |[low, high]: [__m256i; 2], byte: u8| {
            let bits = |half| _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, splat(byte)));
            u64::from(bits(low).cast_unsigned()) | u64::from(bits(high).cast_unsigned()) << 32
        };
        Masks {
            quotes: equal(bytes, b'"'),
            backslashes: equal(bytes, b'\\'),
            opens: equal(folded, b'{'),
            closes: equal(folded, b'}'),
        }
    };
    blocks::value_end(text, start, classify, |mask| prefix_xor(mask))
}

/// Bit `i` of the result is the XOR of bits 0 to `i`: a carry-less product with all ones.
#[inline]
#[target_feature(enable = "pclmulqdq")]
fn prefix_xor(mask: u64) -> u64 {
    let product = _mm_clmulepi64_si128(_mm_set_epi64x(0, mask.cast_signed()), _mm_set1_epi8(-1), 0);
    _mm_cvtsi128_si64(product).cast_unsigned()
}
