//! How one file holds its records, and the stretches into which it is cut.

use std::ops::Range;
use std::sync::Arc;

use engine::InputShape;
use serde::{Deserialize, Serialize};

use crate::dialect::Dialect;
use crate::options::check_separator;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// Every line is a record of one field.
    Lines,
    /// Rows in which every field is blank are passed over.
    Fields,
    /// Any bytes. Only empty lines are passed over.
    Verbatim,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub kind: Kind,
    #[serde(flatten)]
    pub dialect: Dialect,
    /// How many columns a record must have, where the plugin declares its fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<usize>,
    /// How many empty fields follow the columns.
    pub padding: usize,
    /// The column of each declared field. None if the columns are exactly those fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Vec<usize>>,
    /// Joined files repeat it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
}

impl Layout {
    pub fn new(kind: Kind, dialect: Dialect) -> Self {
        Self { kind, dialect, columns: None, padding: 0, order: None, header: None }
    }

    /// Where a separator or quote means nothing more than it says.
    pub fn unquoted(kind: Kind, separator: &str) -> Self {
        Self::new(kind, Dialect { separator: separator.to_owned(), quotes: false, spaced: false })
    }

    pub fn lines() -> Self {
        Self::unquoted(Kind::Lines, "\n")
    }

    /// Whether later lines could still bring a header.
    pub fn is_provisional(&self) -> bool {
        self.kind == Kind::Fields && self.header.is_none()
    }

    /// Whether it gives records of this shape, as one from an edited rejects file may not.
    pub fn gives(&self, shape: &InputShape, verbatim: bool) -> bool {
        let InputShape::Fields(names) = shape else { return *self == Self::lines() };
        let fields = self.order.as_ref().map(Vec::len).or(self.columns);
        self.kind == if verbatim { Kind::Verbatim } else { Kind::Fields }
            && check_separator(&self.dialect.separator, self.dialect.quotes).is_ok()
            && (names.is_empty() || fields == Some(names.len()))
            && self.order.iter().flatten().all(|&column| Some(column) < self.columns)
            && self.columns.unwrap_or(0).max(self.padding) <= crate::limits::FIELDS
    }
}

/// Whole records of one file, within a split's bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub file: String,
    pub part: u32,
    /// The number of its first line.
    pub line: u64,
    pub range: Range<usize>,
    /// Where its file has it, if it was left there. `range` then starts at 0.
    pub offset: Option<u64>,
    pub layout: Arc<Layout>,
    /// What it was transcoded from, if not UTF-8.
    pub encoding: Option<String>,
    /// How many lines before it were passed over.
    pub skipped: u64,
    /// Why its first record is refused: it may be a header or a title.
    pub doubt: Option<String>,
}

impl Piece {
    /// Whether it has anything but blank rows.
    pub fn has_record(&self, bytes: &[u8]) -> bool {
        let is_filler =
            |byte: &u8| b"\n\r\" \t\x1A".contains(byte) || self.layout.dialect.separator.as_bytes().contains(byte);
        bytes[self.range.clone()].iter().any(|byte| self.layout.kind == Kind::Lines || !is_filler(byte))
    }
}
