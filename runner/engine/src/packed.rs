//! The compact form in which rows are sorted: the key once, and columns as numbers. It never outlives its job.
//!
//! ```text
//! record = key length (u16), body length (u32), key, body
//! body   = input, part, number of the record it came from (varints), timestamp (i64, if the input's low bit is set), cells
//! cell   = column << 2 | has details << 1 | has timestamp (varint),
//!          [family, qualifier length (varints), qualifier]   if the column is 0; others are in the run's dictionary
//!          [timestamp (i64)], [kind (u8), ttl (i64)], value length (varint), value
//! ```
//!
//! The cells of a record strictly ascend. Pairs are packed as cells too: key as row, order part as qualifier.

use std::cmp::Ordering;

use cells::Kind;
use serde::{Deserialize, Serialize};

use crate::Position;

const HEADER_BYTES: usize = 6;
const HAS_TIMESTAMP: u64 = 1;
const HAS_DETAILS: u64 = 2;

/// The record that something came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The number of its source in the stage.
    pub source: u32,
    pub position: Position,
}

/// A run's columns: a family's number and a qualifier. Column N is entry N - 1.
pub(crate) type Dictionary = [(u32, Box<[u8]>)];

/// A cell without its row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PackedCell<'a> {
    /// Its family's place in the sink's schema.
    pub family: usize,
    pub qualifier: &'a [u8],
    pub timestamp: i64,
    pub kind: Kind,
    pub ttl: Option<i64>,
    pub value: &'a [u8],
}

impl PackedCell<'_> {
    #[inline]
    pub(crate) fn order(&self, other: &PackedCell) -> Ordering {
        let column = self.family.cmp(&other.family).then_with(|| self.qualifier.cmp(other.qualifier));
        column.then((other.timestamp, other.kind).cmp(&(self.timestamp, self.kind)))
    }
}

/// Some cells of one row, in order.
#[derive(Clone, Copy)]
pub struct PackedCells<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) dictionary: &'a Dictionary,
    /// For those without their own.
    pub(crate) timestamp: i64,
}

impl<'a> Iterator for PackedCells<'a> {
    type Item = PackedCell<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<PackedCell<'a>> {
        if self.bytes.is_empty() {
            return None;
        }
        let bytes = &mut self.bytes;
        let head = take_varint(bytes);
        let (family, qualifier) = match (head >> 2) as usize {
            0 => (take_varint(bytes) as usize, take_sized(bytes)),
            column => (self.dictionary[column - 1].0 as usize, &*self.dictionary[column - 1].1),
        };
        let timestamp = if head & HAS_TIMESTAMP == 0 { self.timestamp } else { take_i64(bytes) };
        let (mut kind, mut ttl) = (Kind::Put, None);
        if head & HAS_DETAILS != 0 {
            kind = Kind::from_code(take_varint(bytes) as u8).unwrap_or_default();
            ttl = Some(take_i64(bytes)).filter(|&ttl| ttl != 0);
        }
        Some(PackedCell { family, qualifier, timestamp, kind, ttl, value: take_sized(bytes) })
    }
}

#[inline(always)]
fn take_varint(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    while let [byte, rest @ ..] = *bytes {
        *bytes = rest;
        number |= u64::from(byte & 0x7F) << shift;
        if *byte < 0x80 {
            break;
        }
        shift += 7;
    }
    number
}

#[inline(always)]
fn take_sized<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = take_varint(bytes) as usize;
    let taken;
    (taken, *bytes) = bytes.split_at(length);
    taken
}

#[inline(always)]
fn take_i64(bytes: &mut &[u8]) -> i64 {
    let (number, rest) = bytes.split_first_chunk().expect("the engine packed this record");
    *bytes = rest;
    i64::from_le_bytes(*number)
}
