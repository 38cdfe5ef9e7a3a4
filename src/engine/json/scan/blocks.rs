//! The scan itself, on bit masks. Each instruction set only has to supply the masks.
//!
//! The bit tricks for escapes and strings are those of Langdale and Lemire's simdjson.

pub const BLOCK: usize = 64;

/// Setting this bit turns `[` into `{` and `]` into `}`, so one comparison finds both.
pub const BRACKET_BIT: u8 = 0x20;

/// Bit `i` of each mask describes byte `i` of a block.
pub struct Masks {
    pub quotes: u64,
    pub backslashes: u64,
    pub opens: u64,
    pub closes: u64,
}

/// Always inlined, so that it is compiled with the caller's instruction set.
#[inline(always)]
pub fn value_end(
    text: &[u8],
    start: usize,
    classify: impl Fn(&[u8; BLOCK]) -> Masks,
    prefix_xor: impl Fn(u64) -> u64,
) -> Option<usize> {
    let (&opening, rest) = text.get(start..)?.split_first()?;
    let mut escapes = Escapes::default();
    let closing = match opening {
        b'"' => find(rest, classify, |masks| {
            lowest(escapes.real_quotes(masks.quotes, masks.backslashes))
        }),
        b'{' | b'[' => {
            let mut nesting = Nesting { depth: 1, strings: Strings::default() };
            find(rest, classify, |masks| {
                nesting.closing(
                    &masks,
                    prefix_xor(escapes.real_quotes(masks.quotes, masks.backslashes)),
                )
            })
        }
        _ => None,
    }?;
    Some(start + 1 + closing + 1)
}

#[inline(always)]
fn find(
    text: &[u8],
    classify: impl Fn(&[u8; BLOCK]) -> Masks,
    mut search: impl FnMut(Masks) -> Option<usize>,
) -> Option<usize> {
    let (mut blocks, mut tail) = text.as_chunks::<BLOCK>();
    let mut offset = 0;
    let mut padded;
    // The tail goes round the same loop: with one call of each closure, both stay inlined.
    loop {
        for block in blocks {
            if let Some(position) = search(classify(block)) {
                return Some(offset + position);
            }
            offset += BLOCK;
        }
        if tail.is_empty() {
            return None;
        }
        padded = [[b' '; BLOCK]];
        padded[0][..tail.len()].copy_from_slice(tail);
        (blocks, tail) = (&padded, &[]);
    }
}

#[derive(Default)]
pub struct Escapes {
    /// 1 if the previous block ended in a backslash that escapes this block's first byte.
    carry: u64,
}

impl Escapes {
    /// The quotes that no odd run of backslashes precedes.
    #[inline(always)]
    pub fn real_quotes(&mut self, quotes: u64, backslashes: u64) -> u64 {
        const ODD_BITS: u64 = 0xAAAA_AAAA_AAAA_AAAA;
        let runs = backslashes & !self.carry;
        // The borrow ripples through each run, leaving its parity on the byte that follows it.
        let parity = ((runs << 1) | ODD_BITS).wrapping_sub(runs) ^ ODD_BITS;
        let escaped = parity ^ (backslashes | self.carry);
        self.carry = (parity & backslashes) >> 63;
        quotes & !escaped
    }
}

#[derive(Default)]
pub struct Strings {
    /// All ones if the previous block ended inside a string.
    carry: u64,
}

impl Strings {
    /// The bytes from each opening quote up to its closing one.
    #[inline(always)]
    pub fn mask(&mut self, quote_parity: u64) -> u64 {
        let strings = quote_parity ^ self.carry;
        self.carry = (strings.cast_signed() >> 63).cast_unsigned();
        strings
    }
}

struct Nesting {
    depth: usize,
    strings: Strings,
}

impl Nesting {
    /// The position of the bracket that brings the depth to zero, if this block has it.
    #[inline(always)]
    fn closing(&mut self, masks: &Masks, quote_parity: u64) -> Option<usize> {
        let strings = self.strings.mask(quote_parity);
        let (opens, closes) = (masks.opens & !strings, masks.closes & !strings);

        // The depth can only reach zero at the depth-th closing bracket or a later one.
        if count(closes) >= self.depth {
            let (mut remaining, mut closed) = (closes, 0);
            while let Some(position) = lowest(remaining) {
                closed += 1;
                if closed == self.depth + count(opens & ((1 << position) - 1)) {
                    return Some(position);
                }
                remaining &= remaining - 1;
            }
        }
        self.depth = self.depth + count(opens) - count(closes);
        None
    }
}

#[inline(always)]
fn count(mask: u64) -> usize {
    mask.count_ones() as usize
}

#[inline(always)]
fn lowest(mask: u64) -> Option<usize> {
    (mask != 0).then(|| mask.trailing_zeros() as usize)
}
