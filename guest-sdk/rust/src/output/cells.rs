//! Writing rows into a batch.

use std::ops::Range;

use super::dictionary::Dictionary;
use crate::batches::{CellBatch, HELD_BYTES, JOB_TIMESTAMP, kind};
use crate::bytes::Window;
use crate::driver::Progress;
use crate::{Buffer, Bytes, host};

/// What a cell takes in a batch's lists, beside its bytes.
const CELL_OVERHEAD: usize = 16;

#[derive(Default)]
pub struct Cells {
    batch: CellBatch,
    records: Vec<u32>,
    dictionary: Dictionary,
    /// Where the key of the row being written is. The row enters the batch's lists when it is closed.
    open_key: Range<usize>,
    closed_cells: usize,
    accepted: Mark,
}

/// The lengths of a batch's lists.
#[derive(Clone, Copy, Default)]
struct Mark {
    bytes: usize,
    rows: usize,
    cells: usize,
    columns: usize,
}

impl Cells {
    #[inline(always)]
    pub(super) fn row<'a>(&'a mut self, key: impl Bytes, input: Window<'a>, progress: &'a Progress) -> RowWriter<'a> {
        self.close_row(progress);
        Buffer::append(&mut self.batch.bytes, input, key);
        self.open_key.end = self.batch.bytes.len();
        RowWriter { cells: self, input, progress }
    }

    #[inline(always)]
    fn close_row(&mut self, progress: &Progress) {
        let cells = self.batch.columns.len() - self.closed_cells;
        if cells == 0 {
            self.batch.bytes.truncate(self.open_key.start);
        } else {
            self.batch.key_lengths.push((self.open_key.end - self.open_key.start) as u32);
            self.batch.cell_counts.push(cells as u32);
            self.records.push(progress.record());
            self.closed_cells += cells;
        }
        self.open_key.start = self.batch.bytes.len();
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.batch.bytes.len() + self.dictionary.size + CELL_OVERHEAD * self.batch.columns.len()
    }

    #[inline(always)]
    pub(super) fn accept(&mut self, progress: &Progress) {
        self.close_row(progress);
        let (bytes, rows) = (self.batch.bytes.len(), self.records.len());
        self.accepted = Mark { bytes, rows, cells: self.closed_cells, columns: self.dictionary.len() };
    }

    pub fn take_back(&mut self) {
        let (Mark { bytes, rows, cells, columns }, batch) = (self.accepted, &mut self.batch);
        self.dictionary.truncate(batch, columns);
        batch.bytes.truncate(bytes);
        batch.key_lengths.truncate(rows);
        batch.cell_counts.truncate(rows);
        batch.columns.truncate(cells);
        batch.value_lengths.truncate(cells);
        batch.timestamps.truncate(cells);
        batch.kinds.truncate(cells);
        batch.ttls.truncate(cells);
        self.records.truncate(rows);
        self.open_key = bytes..bytes;
        self.closed_cells = cells;
    }

    pub(super) fn push(&mut self, progress: &Progress) {
        self.close_row(progress);
        if !self.records.is_empty() {
            complete(&mut self.batch.timestamps, self.closed_cells, JOB_TIMESTAMP);
            complete(&mut self.batch.kinds, self.closed_cells, kind::PUT);
            complete(&mut self.batch.ttls, self.closed_cells, 0);
            progress.renumber(&mut self.records);
            host::push_cells(&self.batch, &self.records);
        }
        self.accepted = Mark::default();
        self.take_back();
    }

    /// Pushes the open row as far as it has come, and goes on with it in a new batch.
    #[cold]
    fn push_part(&mut self, progress: &Progress) {
        let key = self.batch.bytes[self.open_key.clone()].to_vec();
        self.push(progress);
        self.row(key, Window::default(), progress);
    }
}

/// Gives an optional list an entry for each cell, if it has any.
fn complete<T: Copy>(list: &mut Vec<T>, cells: usize, default: T) {
    if !list.is_empty() {
        list.resize(cells, default);
    }
}

/// Sets the last cell's entry in an optional list.
#[inline(always)]
fn set_last<T: Copy>(list: &mut Vec<T>, cells: usize, default: T, value: T) {
    if list.len() != cells - 1 {
        list.resize(cells - 1, default);
    }
    list.push(value);
}

/// Takes the cells of one row, in any order. The job is fastest if they come by family, then qualifier.
pub struct RowWriter<'a> {
    cells: &'a mut Cells,
    input: Window<'a>,
    progress: &'a Progress,
}

impl RowWriter<'_> {
    #[inline(always)]
    pub fn put(&mut self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, value: impl Bytes) -> CellWriter<'_> {
        if self.cells.size() >= HELD_BYTES {
            self.cells.push_part(self.progress);
        }
        let Cells { batch, dictionary, .. } = &mut *self.cells;
        let column = dictionary.number(batch, family.as_ref(), qualifier.as_ref());
        let length = Buffer::append(&mut batch.bytes, self.input, value);
        batch.columns.push(column);
        batch.value_lengths.push(length);
        CellWriter(batch)
    }

    /// Deletes every version of a column up to the marker's timestamp.
    pub fn delete_column(&mut self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> CellWriter<'_> {
        self.marker(family.as_ref(), qualifier.as_ref(), kind::DELETE_COLUMN)
    }

    /// Deletes every cell of a family up to the marker's timestamp.
    pub fn delete_family(&mut self, family: impl AsRef<[u8]>) -> CellWriter<'_> {
        self.marker(family.as_ref(), b"", kind::DELETE_FAMILY)
    }

    /// Deletes the version of a column that has exactly this timestamp.
    pub fn delete_version(&mut self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, timestamp: i64) {
        self.marker(family.as_ref(), qualifier.as_ref(), kind::DELETE).at(timestamp);
    }

    /// Deletes the cells of a family that have exactly this timestamp.
    pub fn delete_family_version(&mut self, family: impl AsRef<[u8]>, timestamp: i64) {
        self.marker(family.as_ref(), b"", kind::DELETE_FAMILY_VERSION).at(timestamp);
    }

    fn marker(&mut self, family: &[u8], qualifier: &[u8], code: u8) -> CellWriter<'_> {
        let CellWriter(batch) = self.put(family, qualifier, []);
        set_last(&mut batch.kinds, batch.columns.len(), kind::PUT, code);
        CellWriter(batch)
    }
}

/// The cell that was just emitted. It has the job's timestamp and no time to live of its own, unless told otherwise.
pub struct CellWriter<'a>(&'a mut CellBatch);

impl CellWriter<'_> {
    /// Sets its timestamp, in milliseconds since 1970.
    #[inline(always)]
    pub fn at(self, timestamp: i64) -> Self {
        set_last(&mut self.0.timestamps, self.0.columns.len(), JOB_TIMESTAMP, timestamp);
        self
    }

    /// Makes it expire this many milliseconds after its timestamp.
    pub fn ttl(self, milliseconds: i64) -> Self {
        assert!(milliseconds > 0, "a time to live must be positive, not {milliseconds}");
        set_last(&mut self.0.ttls, self.0.columns.len(), 0, milliseconds);
        self
    }
}
