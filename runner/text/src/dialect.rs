//! The grammar of delimited text: where fields and records end.
//!
//! A quote opens a field only at its start, and must close right before a separator or a line end. Inside, two quotes
//! stand for one. A quote that does not close like that spoils its own line and no other.
//!
//! All text here is whole lines.

use cells::Escaped;
use memchr::{memchr3, memmem, memrchr, memrchr2};
use serde::{Deserialize, Serialize};

use crate::limits::{FIELDS, RECORD_BYTES};
use crate::lines::{MARK, after_line_end, first_line, is_line_end, lines, whole_lines, without_line_end};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dialect {
    /// Never empty. A line feed where each line is one field.
    pub separator: String,
    pub quotes: bool,
    /// A space after a separator belongs to no field.
    pub spaced: bool,
}

/// A field's place in its record, without the quotes around it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    pub start: usize,
    pub end: usize,
    pub has_doubled_quotes: bool,
}

impl Field {
    #[inline]
    pub fn of(self, record: &[u8]) -> &[u8] {
        &record[self.start..self.end]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Quoting {
    OneLine,
    SeveralLines,
    /// A quote opens a field, and the next one is in the middle of a field or too far away.
    Broken,
    /// A quote opens a field, and the text ends.
    Open,
}

impl Dialect {
    /// Reads the first record of `text` into `fields`, of which it keeps at most one more than the limit.
    /// Gives its length, with the line end.
    pub fn scan(&self, text: &[u8], fields: &mut Vec<Field>) -> (usize, Quoting) {
        let separator = self.separator.as_bytes();
        let (mut at, mut quoting) = (0, Quoting::OneLine);
        fields.clear();
        if self.quotes && text.starts_with(MARK) {
            at = MARK.len();
        }
        loop {
            let mut field = Field { start: at, end: at, has_doubled_quotes: false };
            if self.quotes && text[at] == b'"' {
                field.start += 1;
                if let Err(fault) = self.close_quote(text, &mut field, &mut quoting) {
                    return (at + first_line(&text[at..]), fault);
                }
                at = field.end + 1;
            } else {
                loop {
                    at += memchr3(separator[0], b'\n', b'\r', &text[at..]).expect("text ends with a line end");
                    if self.ends_field(&text[at..]) {
                        break;
                    }
                    at += 1;
                }
                field.end = at;
            }
            if fields.len() <= FIELDS {
                fields.push(field);
            }
            if is_line_end(text[at]) {
                return (after_line_end(text, at), quoting);
            }
            at += separator.len();
            at += usize::from(self.spaced && text[at] == b' ');
        }
    }

    #[inline]
    fn ends_field(&self, text: &[u8]) -> bool {
        match self.separator.as_bytes() {
            &[separator] => text[0] == separator || is_line_end(text[0]),
            separator => is_line_end(text[0]) || text.starts_with(separator),
        }
    }

    /// Moves the end of `field` to its closing quote.
    #[inline]
    fn close_quote(&self, record: &[u8], field: &mut Field, quoting: &mut Quoting) -> Result<(), Quoting> {
        let within_limit = &record[..record.len().min(RECORD_BYTES)];
        let mut at = field.start;
        while let Some(distance) = within_limit.get(at..).and_then(|rest| memchr3(b'"', b'\n', b'\r', rest)) {
            at += distance + 1;
            if record[at - 1] != b'"' {
                *quoting = Quoting::SeveralLines;
            } else if record[at] == b'"' {
                field.has_doubled_quotes = true;
                at += 1;
            } else {
                field.end = at - 1;
                return if self.ends_field(&record[at..]) { Ok(()) } else { Err(Quoting::Broken) };
            }
        }
        Err(if record.len() < RECORD_BYTES { Quoting::Open } else { Quoting::Broken })
    }

    /// Whether the quotes around one of `fields` look like two stray ones in the same column, which would make one
    /// record of all the lines between them.
    pub fn may_join_records(&self, record: &[u8], fields: &[Field]) -> bool {
        // A short text, such as an address, can have its commas in just these places.
        const BEYOND_CHANCE: usize = 4;
        let (separator, whole) = (self.separator.as_bytes(), fields.len() - 1);
        let count = |text: &[u8]| memmem::find_iter(text, separator).count();
        fields.iter().enumerate().filter(|(_, field)| !field.has_doubled_quotes).any(|(column, field)| {
            let text = field.of(record);
            let Some(last_end) = memrchr2(b'\n', b'\r', text) else { return false };
            let (first, middle) = text[..=last_end].split_at(first_line(text));
            let middle = lines(middle).filter(|line| !is_blank(without_line_end(line)));
            let majority: isize = middle.map(|line| if count(line) == whole { 1 } else { -1 }).sum();
            let is_ditto = self.ends_field(text) && (text.ends_with(separator) || last_end + 1 == text.len());
            whole > 0
                && (count(first), count(&text[last_end..])) == (whole - column, column)
                && majority >= 0
                && (is_ditto || count(text) >= BEYOND_CHANCE)
        })
    }

    /// The length of some records at the start of `text` that are whole whatever follows: nearly all of them, or 0.
    pub fn whole_records(&self, text: &[u8]) -> usize {
        let mut end = text.len();
        while let Some(quote) = self.last_possible_opening(&text[..end]) {
            end = whole_lines(&text[..=quote]);
        }
        if end > text.len() / 2 {
            return end;
        }
        // Looking back proved little, so walk the records.
        let mut fields = Vec::new();
        while end < text.len() {
            match self.scan(&text[end..], &mut fields) {
                (_, Quoting::Open) => break,
                (length, _) => end += length,
            }
        }
        end
    }

    /// A quote that may still be open at the end of `text`. This looks back only a little, so that one thread can cut
    /// for many: quotes inside a field come in pairs, so the last odd run of them must be the one that opens it.
    fn last_possible_opening(&self, mut text: &[u8]) -> Option<usize> {
        if !self.quotes {
            return None;
        }
        loop {
            let last = memrchr(b'"', text)?;
            let run = text[..=last].iter().rev().take_while(|&&byte| byte == b'"').count();
            text = &text[..last + 1 - run];
            if run % 2 == 1 {
                let before = [b"\n", b"\r", MARK, self.separator.as_bytes()];
                let starts_field = before.iter().any(|before| text.ends_with(before));
                return (starts_field || text.is_empty() || self.spaced && text.ends_with(b" ")).then_some(text.len());
            }
        }
    }
}

/// Whether a field holds nothing that one can see. DOS tools end a file with Ctrl-Z.
#[inline]
pub(crate) fn is_blank(field: &[u8]) -> bool {
    field.iter().all(|byte| b" \t\x1A".contains(byte))
}

/// A separator as one types it after `--separator`.
pub(crate) fn shown(separator: &str) -> String {
    let parts: Vec<_> = separator.split('\t').map(|part| Escaped(part.as_bytes()).to_string()).collect();
    format!("'{}'", parts.join(r"\t"))
}
