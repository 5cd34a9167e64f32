//! Splitting text at white space, 64 bytes at a time.

/// The pieces of `text` between ASCII white space: space, tab, line feed, form feed and carriage return. These are
/// the ones of `str::split_ascii_whitespace`, and of the `StringTokenizer` in Hadoop's word count.
#[inline]
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    Words { text, next_block: 0, edges: 0, in_word: false }
}

struct Words<'a> {
    text: &'a str,
    next_block: usize,
    /// A bit for each place in the current block where a word starts or ends, and which has not been taken yet.
    edges: u64,
    /// Whether the current block ends inside a word.
    in_word: bool,
}

impl Words<'_> {
    #[inline(always)]
    fn next_edge(&mut self) -> Option<usize> {
        while self.edges == 0 {
            let rest = self.text.as_bytes().get(self.next_block..)?;
            let letters = !spaces_in_block(self.text.as_bytes(), rest);
            self.edges = letters ^ (letters << 1 | u64::from(self.in_word));
            self.in_word = letters >> 63 == 1;
            self.next_block += 64;
        }
        let edge = self.next_block - 64 + self.edges.trailing_zeros() as usize;
        self.edges &= self.edges - 1;
        Some(edge)
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    #[inline(always)]
    fn next(&mut self) -> Option<&'a str> {
        let (start, end) = (self.next_edge()?, self.next_edge()?);
        // SAFETY: edges are in order, and each is at an end of the text or next to an ASCII character.
        Some(unsafe { self.text.get_unchecked(start..end) })
    }
}

/// A bit for each of the first 64 bytes of `rest`, a tail of `text`, that is white space or past the end.
#[inline]
fn spaces_in_block(text: &[u8], rest: &[u8]) -> u64 {
    let whole = rest.as_chunks().0.iter().take(4);
    let spaces = whole.enumerate().fold(0, |spaces, (place, bytes)| spaces | spaces_in(bytes) << (16 * place));
    if rest.len() >= 64 {
        return spaces;
    }
    let left = rest.len() % 16;
    let tail = match text.last_chunk() {
        Some(last) => spaces_in(last) >> (16 - left),
        None => spaces_one_by_one(rest),
    };
    spaces | tail << (rest.len() - left) | u64::MAX << rest.len()
}

#[inline(always)]
fn spaces_in(bytes: &[u8; 16]) -> u64 {
    #[cfg(target_feature = "simd128")]
    {
        use std::arch::wasm32::*;
        // SAFETY: the array has the 16 bytes that this reads, at any alignment.
        let bytes = unsafe { v128_load(bytes.as_ptr().cast()) };
        let controls = u8x16_le(u8x16_sub(bytes, u8x16_splat(b'\t')), u8x16_splat(b'\r' - b'\t'));
        let controls = v128_andnot(controls, u8x16_eq(bytes, u8x16_splat(b'\x0b')));
        u8x16_bitmask(v128_or(controls, u8x16_eq(bytes, u8x16_splat(b' ')))).into()
    }
    #[cfg(not(target_feature = "simd128"))]
    spaces_one_by_one(bytes)
}

fn spaces_one_by_one(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |spaces, byte| spaces << 1 | u64::from(byte.is_ascii_whitespace()))
}
