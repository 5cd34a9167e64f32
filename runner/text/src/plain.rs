//! The fast way through plain records: those that the batch can hold exactly as the file has them.

use cells::limits::BATCH_TARGET_BYTES;
use engine::TextBatch;
use wide::u8x32;

use crate::layout::{Kind, Layout};
use crate::lines::{MARK, after_line_end};

const BLOCK: usize = 64;

/// About how many bytes a batch takes, with its lists of numbers.
#[inline]
pub(crate) fn batch_size(text: usize, bounds: usize) -> usize {
    text + 5 * bounds
}

pub(crate) struct Plain<'a> {
    separator: u8,
    /// A line feed where quotes mean nothing.
    quote: u8,
    columns: Option<usize>,
    header: Option<&'a [u8]>,
    kind: Kind,
}

impl<'a> Plain<'a> {
    /// None where no record of this layout is plain.
    pub fn new(layout: &'a Layout) -> Option<Self> {
        let &[separator] = layout.dialect.separator.as_bytes() else { return None };
        (layout.order.is_none() && layout.padding == 0 && !layout.dialect.spaced).then(|| Self {
            separator,
            quote: if layout.dialect.quotes { b'"' } else { b'\n' },
            columns: layout.columns,
            header: layout.header.as_deref().map(str::as_bytes),
            kind: layout.kind,
        })
    }

    /// Adds the records from `text[first..]` to `batch`, and their offsets to `starts`, until it is full or one needs
    /// a closer look. Each is one line. Gives where it stopped.
    pub fn take(&self, text: &[u8], first: usize, batch: &mut TextBatch, starts: &mut Vec<usize>) -> usize {
        // An offset in `text` plus this is one in the batch.
        let shift = batch.text.len().wrapping_sub(first);
        let window = &text[..text.len().min(first + BATCH_TARGET_BYTES)];
        // As a local, its length stays in a register.
        let mut bounds = std::mem::take(&mut batch.bounds);
        let mut start = first;
        while batch_size(start.wrapping_add(shift), bounds.len()) < BATCH_TARGET_BYTES {
            let earlier = bounds.len();
            let end = self.find_fields(window, start, shift, &mut bounds);
            let Some(end) = end.filter(|&end| self.is_plain(&text[start..=end], bounds.len() - earlier - 1)) else {
                bounds.truncate(earlier);
                break;
            };
            batch.record_ends.push(bounds.len() as u32);
            starts.push(start);
            start = after_line_end(text, end);
        }
        batch.bounds = bounds;
        batch.text.extend_from_slice(&text[first..start]);
        start
    }

    /// Adds the bounds of the fields from `start` up to the next line end or quote, and gives where that is.
    #[inline(always)]
    fn find_fields(&self, text: &[u8], start: usize, shift: usize, bounds: &mut Vec<u32>) -> Option<usize> {
        bounds.push(start.wrapping_add(shift) as u32);
        let mut at = start;
        loop {
            let (separators, stops) = self.masks(text.get(at..)?.first_chunk()?);
            let after = (at.wrapping_add(shift) + 1) as u32;
            let mut separators = separators & !stops & stops.wrapping_sub(1);
            while separators != 0 {
                bounds.push(after + separators.trailing_zeros());
                separators &= separators - 1;
            }
            if stops != 0 {
                bounds.push(after + stops.trailing_zeros());
                return Some(at + stops.trailing_zeros() as usize);
            }
            at += BLOCK;
        }
    }

    /// A bit for each separator, and a bit for each line end or quote.
    #[inline(always)]
    fn masks(&self, block: &[u8; BLOCK]) -> (u64, u64) {
        let (mut separators, mut stops) = (0, 0);
        for (half, &bytes) in block.as_chunks().0.iter().enumerate() {
            let is = |byte: u8| u8x32::from_array(bytes).simd_eq(u8x32::splat(byte));
            separators |= u64::from(is(self.separator).to_bitmask()) << (32 * half);
            stops |= u64::from((is(b'\n') | is(b'\r') | is(self.quote)).to_bitmask()) << (32 * half);
        }
        (separators, stops)
    }

    /// `line` ends with the byte that stopped the search.
    #[inline(always)]
    fn is_plain(&self, line: &[u8], fields: usize) -> bool {
        let [content @ .., stop] = line else { return false };
        let is_record = match self.kind {
            Kind::Lines => true,
            Kind::Verbatim => !content.is_empty(),
            Kind::Fields => {
                content.iter().any(|&byte| byte > b' ' && byte != self.separator)
                    && !content.starts_with(MARK)
                    && self.header != Some(content)
            }
        };
        is_record && *stop != b'"' && self.columns.is_none_or(|columns| columns == fields)
    }
}
