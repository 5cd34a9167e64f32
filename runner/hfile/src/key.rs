//! A cell's key: `u16 row length, row, u8 family length, family, qualifier, i64 timestamp, u8 type`.

use std::cmp::Reverse;
use std::fmt;

use cells::{Escaped, LATEST};

use crate::input::Input;

/// The bytes of the row's length.
pub const ROW_START: usize = 2;
/// The bytes of the timestamp and the type.
pub const TAIL: usize = 9;

/// Also the keys that no cell has, as indexes and bloom filters use them. They compare in HBase's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key<'a> {
    pub row: &'a [u8],
    pub family: &'a [u8],
    pub qualifier: &'a [u8],
    pub timestamp: Reverse<i64>,
    pub code: Reverse<u8>,
}

impl<'a> Key<'a> {
    pub fn new(row: &'a [u8], family: &'a [u8], qualifier: &'a [u8], timestamp: i64, code: u8) -> Self {
        Self { row, family, qualifier, timestamp: Reverse(timestamp), code: Reverse(code) }
    }

    /// The key that comes before every cell of a column.
    pub fn before(row: &'a [u8], family: &'a [u8], qualifier: &'a [u8]) -> Self {
        Self::new(row, family, qualifier, LATEST, u8::MAX)
    }

    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut input = Input(bytes);
        let row = input.u16().and_then(|length| input.bytes(length))?;
        let family = input.u8().and_then(|length| input.bytes(length.into()))?;
        let qualifier = input.bytes(input.0.len().checked_sub(TAIL)?)?;
        Some(Self::new(row, family, qualifier, input.i64()?, input.u8()?))
    }

    /// Replaces the content of `bytes` with the key.
    pub fn store_in(&self, bytes: &mut Vec<u8>) {
        bytes.clear();
        bytes.extend_from_slice(&(self.row.len() as u16).to_be_bytes());
        bytes.extend_from_slice(self.row);
        bytes.push(self.family.len() as u8);
        bytes.extend_from_slice(self.family);
        bytes.extend_from_slice(self.qualifier);
        bytes.extend_from_slice(&self.timestamp.0.to_be_bytes());
        bytes.push(self.code.0);
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.store_in(&mut bytes);
        bytes
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [row, family, qualifier] = [self.row, self.family, self.qualifier].map(Escaped);
        write!(out, "row {row:.200}, column {family}:{qualifier:.200}, timestamp {}", self.timestamp.0)
    }
}
