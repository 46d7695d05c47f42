//! Finds where a string or a container ends, which is most of the work of skimming a request.

use wide::u8x16;

const BLOCK: usize = 64;

/// The position after the bracket that closes the one at `at`.
///
/// Tool schemas are dense with short strings, so this takes a block at a time as bit masks.
#[inline(never)]
pub fn container_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0_usize;
    // Each block starts outside a string.
    while at < bytes.len() {
        let block = Block::at(bytes, at);
        // A byte is inside a string if an odd number of quotes come before it.
        let inside = [1, 2, 4, 8, 16, 32].into_iter().fold(block.quotes, |bits, shift| bits ^ bits << shift);
        for bit in bits((block.opens | block.closes) & !inside) {
            if block.opens >> bit & 1 == 1 {
                depth += 1;
            } else if depth <= 1 {
                return Some(at + bit + 1);
            } else {
                depth -= 1;
            }
        }
        at += BLOCK;
        if inside >> (BLOCK - 1) == 1 {
            at = string_end(bytes, at)? + 1;
        }
    }
    None
}

/// One bit for each byte of a block.
#[derive(Default)]
struct Block {
    /// Those that are not escaped.
    quotes: u64,
    opens: u64,
    closes: u64,
}

impl Block {
    fn at(bytes: &[u8], at: usize) -> Self {
        let padded = || {
            let mut padded = [0; BLOCK];
            padded[..bytes.len() - at].copy_from_slice(&bytes[at..]);
            padded
        };
        let lanes: [u8; BLOCK] = bytes[at..].first_chunk().copied().unwrap_or_else(padded);
        let (mut block, mut backslashes) = (Self::default(), 0);
        for (number, lane) in lanes.as_chunks().0.iter().map(|lane| u8x16::from_array(*lane)).enumerate() {
            let mask = |lane, byte| matching(lane, byte) << (16 * number);
            // Square and curly brackets differ in this one bit.
            let folded = lane | u8x16::splat(0x20);
            block.quotes |= mask(lane, b'"');
            block.opens |= mask(folded, b'{');
            block.closes |= mask(folded, b'}');
            backslashes |= mask(lane, b'\\');
        }
        for bit in bits(block.quotes & backslashes << 1).filter(|bit| is_escaped(bytes, at + bit)) {
            block.quotes ^= 1 << bit;
        }
        block
    }
}

/// The positions of the set bits, lowest first.
fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(bit)
    })
}

/// The position of the quote that closes a string whose text starts at `at`.
#[inline]
pub fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = next_quote(bytes, at)?;
        if !is_escaped(bytes, at) {
            return Some(at);
        }
        at += 1;
    }
}

/// Most strings are short keys, for which one comparison beats setting up a search.
#[inline]
fn next_quote(bytes: &[u8], at: usize) -> Option<usize> {
    let rest = bytes.get(at..)?;
    let near = rest.first_chunk().map_or(0, |lane| matching(u8x16::from_array(*lane), b'"'));
    Some(at + bits(near).next().or_else(|| memchr::memchr(b'"', rest))?)
}

/// A bit for each byte of `lane` that is `byte`.
#[inline]
fn matching(lane: u8x16, byte: u8) -> u64 {
    lane.simd_eq(u8x16::splat(byte)).to_bitmask().into()
}

#[inline]
pub fn is_escaped(bytes: &[u8], at: usize) -> bool {
    bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}
