//! What the last phase of a job emits: cells or lines.

mod cells;
mod dictionary;

pub use cells::{CellWriter, RowWriter};

use crate::batches::HELD_BYTES;
use crate::bytes::Window;
use crate::driver::{Emitter, Progress};
use crate::{Buffer, Bytes, Result, host, reject};
use cells::Cells;

/// Takes the cells or the lines of a record. If the record is rejected, they are taken back.
pub struct Output<'a> {
    pending: &'a mut PendingOutput,
    input: Window<'a>,
}

impl Output<'_> {
    /// Starts a row. Rows may come in any order, and the same row more than once.
    #[inline(always)]
    pub fn row(&mut self, key: impl Bytes) -> RowWriter<'_> {
        self.pending.cells.row(key, self.input, &self.pending.progress)
    }

    /// Emits a line. A line feed inside it rejects the record, since it would make two lines.
    pub fn line(&mut self, line: impl Bytes) -> Result {
        let PendingOutput { lines, progress, .. } = &mut *self.pending;
        if lines.text.len() >= HELD_BYTES {
            lines.push(progress);
        }
        let start = lines.text.len();
        Buffer::append(&mut lines.text, self.input, line);
        if lines.text[start..].contains(&b'\n') {
            lines.text.truncate(start);
            reject!("an output line has a line feed in it");
        }
        lines.text.push(b'\n');
        if start == 0 {
            lines.first_record = progress.record();
        }
        lines.last_record = progress.record();
        Ok(())
    }
}

#[derive(Default)]
struct Lines {
    text: Vec<u8>,
    first_record: u32,
    last_record: u32,
    /// The length of the text, and its last record, before the current record.
    accepted: (usize, u32),
}

impl Lines {
    fn push(&mut self, progress: &Progress) {
        if !self.text.is_empty() {
            let mut records = [self.first_record, self.last_record];
            progress.renumber(&mut records);
            host::push_lines(&self.text, records[0], records[1]);
        }
        self.text.clear();
        self.accepted = (0, 0);
    }
}

/// Output that has not been pushed yet.
pub(crate) struct PendingOutput {
    cells: Cells,
    lines: Lines,
    progress: Progress,
}

impl PendingOutput {
    pub fn new(progress: &Progress) -> Self {
        Self { cells: Cells::default(), lines: Lines::default(), progress: progress.clone() }
    }

    #[inline(always)]
    pub fn output<'a>(&'a mut self, input: Window<'a>) -> Output<'a> {
        Output { pending: self, input }
    }
}

impl Emitter for PendingOutput {
    #[inline(always)]
    fn accept(&mut self) {
        self.cells.accept(&self.progress);
        self.lines.accepted = (self.lines.text.len(), self.lines.last_record);
        if self.cells.size() + self.lines.text.len() >= crate::batches::TARGET_BYTES {
            self.push();
        }
    }

    fn take_back(&mut self) {
        self.cells.take_back();
        self.lines.text.truncate(self.lines.accepted.0);
        self.lines.last_record = self.lines.accepted.1;
    }

    fn push(&mut self) {
        self.cells.push(&self.progress);
        self.lines.push(&self.progress);
    }
}
