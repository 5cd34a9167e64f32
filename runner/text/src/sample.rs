//! The first lines of a file, as rows of cells.

use crate::dialect::{Dialect, Quoting, is_blank};
use crate::lines::count_lines;

pub(crate) struct Sample<'a> {
    pub text: &'a [u8],
    pub first_line: u64,
}

impl Sample<'_> {
    pub fn line_at(&self, offset: usize) -> u64 {
        self.first_line + count_lines(&self.text[..offset])
    }

    /// The option that passes over all lines before `offset`.
    pub fn skip_to(&self, offset: usize) -> String {
        format!("--skip-lines {}", self.line_at(offset) - 1)
    }
}

/// A sample as one separator divides it.
pub(crate) struct Reading<'a> {
    pub dialect: Dialect,
    /// Those that are not blank.
    pub rows: Vec<Row<'a>>,
}

impl<'a> Reading<'a> {
    /// Reads `text` from `start` on.
    pub fn new(text: &'a [u8], mut start: usize, dialect: Dialect) -> Self {
        let (mut rows, mut fields) = (Vec::new(), Vec::new());
        while start < text.len() {
            let (mut length, quoting) = dialect.scan(&text[start..], &mut fields);
            let has_open_quote = matches!(quoting, Quoting::Broken | Quoting::Open);
            if has_open_quote {
                (length, _) = Dialect { quotes: false, ..dialect.clone() }.scan(&text[start..], &mut fields);
            }
            let record = &text[start..start + length];
            let filled = fields.iter().skip(1).filter(|field| field.start < field.end);
            let follows_space = |start: usize| record[..start].ends_with(b" ") || record[..start].ends_with(b" \"");
            let spaced = filled.clone().filter(|field| follows_space(field.start)).count();
            let row = Row {
                start,
                end: start + length,
                lines: count_lines(record) as usize,
                cells: fields.iter().map(|field| field.of(record)).collect(),
                has_open_quote,
                spaced,
                unspaced: filled.count() - spaced,
            };
            rows.extend((row.used() > 0).then_some(row));
            start += length;
        }
        Self { dialect, rows }
    }
}

pub(crate) struct Row<'a> {
    pub start: usize,
    pub end: usize,
    pub lines: usize,
    pub cells: Vec<&'a [u8]>,
    /// It may be the start of a record that ends after the sample.
    has_open_quote: bool,
    /// How many cells after the first are filled and follow a space, and how many are filled and do not.
    pub spaced: usize,
    pub unspaced: usize,
}

impl Row<'_> {
    /// How many cells it has up to the last that is filled.
    pub fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1)
    }

    /// Whether it has too little in it to be a record, as a title or a line of export details.
    pub fn is_title(&self, columns: usize) -> bool {
        let filled = self.cells.iter().filter(|cell| !is_blank(cell)).count();
        !self.has_open_quote && (3 * filled <= columns || filled <= 2 && self.cells.len() < columns)
    }
}

/// How many lines are in `rows` that have these columns, and how many empty fields follow the columns there.
pub(crate) fn fit(rows: &[Row], columns: usize) -> (usize, usize) {
    let lines = |width: usize| -> usize {
        rows.iter().filter(|row| row.cells.len() == width && row.used() <= columns).map(|row| row.lines).sum()
    };
    let exact = lines(columns);
    let wider = rows.iter().map(|row| row.cells.len()).filter(|&width| width > columns);
    // A few such rows among others are more likely to have a stray separator.
    let padded = wider.map(|width| (lines(width), width - columns)).max().filter(|&(lines, _)| lines > 3 * exact);
    padded.unwrap_or((exact, 0))
}
