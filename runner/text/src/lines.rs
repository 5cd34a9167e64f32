//! Line ends: LF, CRLF and a lone CR, in any mixture.

use memchr::{memchr, memchr_iter, memchr2, memrchr2};

/// The byte-order mark, which joined files have at the start of a line.
pub(crate) const MARK: &[u8] = "\u{FEFF}".as_bytes();

#[inline]
pub(crate) fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// Where the next line starts, given the line end at `at`.
#[inline]
pub(crate) fn after_line_end(text: &[u8], at: usize) -> usize {
    at + 1 + usize::from(text[at] == b'\r' && text.get(at + 1) == Some(&b'\n'))
}

/// The length of the first line, with its end.
pub(crate) fn first_line(text: &[u8]) -> usize {
    memchr2(b'\n', b'\r', text).map_or(text.len(), |end| after_line_end(text, end))
}

/// The length of the lines that are whole whatever follows `text`. A last CR may be half a line end.
pub(crate) fn whole_lines(text: &[u8]) -> usize {
    memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map_or(0, |end| end + 1)
}

pub(crate) fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Each line, with its end.
pub(crate) fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || text.split_off(..first_line(text)).filter(|line| !line.is_empty()))
}

pub(crate) fn count_lines(text: &[u8]) -> u64 {
    let mut count = memchr_iter(b'\n', text).count() as u64;
    if memchr(b'\r', text).is_some() {
        // Sums of single bytes compile to vector code.
        for (these, next) in text.chunks(128).zip(text[1..].chunks(128)) {
            let lone = these.iter().zip(next).map(|(&this, &next)| u8::from((this == b'\r') & (next != b'\n')));
            count += u64::from(lone.sum::<u8>());
        }
        count += u64::from(text.ends_with(b"\r"));
    }
    count
}
