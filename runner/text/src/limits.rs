//! The largest things that text may hold.

/// A record, with all its lines. Twice the largest cell.
pub const RECORD_BYTES: usize = 2 * cells::limits::CELL_BYTES;

/// The fields of one record.
pub const FIELDS: usize = 1_000_000;

pub(crate) fn too_long(file: &str, line: u64) -> String {
    format!("{file} line {line} is longer than the limit of {} MiB: is this a file of lines?", RECORD_BYTES >> 20)
}
