//! Turns batches of text and rows into calls of one record each.

use super::{Emitter, Progress};
use crate::batches::{CellBatch, InputBatch, Records, TextBatch};
use crate::bytes::Window;
use crate::manifest::InputShape;
use crate::record::Origin;
use crate::row::Rows;
use crate::{Description, Job, Record, Result, Row, fail, host};

/// A plugin together with where its records' output goes.
pub(super) trait Mapper {
    fn emitter(&mut self) -> &mut impl Emitter;

    fn map(&mut self, record: &Record, input: Window) -> Result;

    fn map_row(&mut self, row: &Row, input: Window) -> Result;
}

pub(super) struct MapTask<'a, M> {
    mapper: &'a mut M,
    progress: &'a Progress,
    job_timestamp: i64,
    /// The pieces so far of a row that spans batches.
    gathered: CellBatch,
    /// How the row has fared that goes on in the next batch.
    unfinished: Option<Result>,
}

impl<'a, M: Mapper> MapTask<'a, M> {
    pub fn run(mapper: &'a mut M, description: &Description, job: &Job, progress: &'a Progress) -> Result {
        let gathered = CellBatch::default();
        let mut task = Self { mapper, progress, job_timestamp: job.timestamp, gathered, unfinished: None };
        while let Some(InputBatch { input, source, records, continues }) = host::pull() {
            let in_pieces = description.in_pieces[input as usize];
            let input = &description.manifest.inputs[input as usize];
            let field_names = if let InputShape::Fields(names) = &input.shape { names.as_slice() } else { &[] };
            let origin = Origin { input: &input.name, source: &source, field_names };
            match &records {
                Records::Text(batch) => task.map_text(&origin, batch)?,
                Records::Rows(batch) => task.map_rows(&origin, batch, continues, in_pieces)?,
                Records::Groups(_) => fail!("a map task was given groups"),
            }
            if task.unfinished.is_none() {
                task.mapper.emitter().push();
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn map_text(&mut self, origin: &Origin, batch: &TextBatch) -> Result {
        // SAFETY: the WIT promises valid UTF-8, which the host has checked.
        let text = unsafe { str::from_utf8_unchecked(&batch.text) };
        let mut start = 0;
        for (place, (&end, &line_number)) in batch.record_ends.iter().zip(&batch.lines).enumerate() {
            let record = Record { origin, text, bounds: &batch.bounds[start..end as usize], line_number };
            start = end as usize;
            self.progress.start(place as u32, false, self.mapper.emitter());
            let outcome = self.mapper.map(&record, Window(&batch.text));
            self.progress.settle(outcome, self.mapper.emitter())?;
        }
        Ok(())
    }

    #[inline(never)]
    fn map_rows(&mut self, origin: &Origin, batch: &CellBatch, continues: bool, in_pieces: bool) -> Result {
        let rows = Rows::new(origin, batch, self.job_timestamp);
        for (place, mut row) in rows.iter().enumerate() {
            row.is_first = self.unfinished.is_none();
            row.is_last = !continues || place + 1 < batch.key_lengths.len();
            if row.is_first && row.is_last {
                self.progress.start(place as u32, false, self.mapper.emitter());
                let outcome = self.mapper.map_row(&row, Window(&batch.bytes));
                self.progress.settle(outcome, self.mapper.emitter())?;
            } else {
                self.map_piece(origin, &row, place as u32, in_pieces)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn map_piece(&mut self, origin: &Origin, piece: &Row, place: u32, in_pieces: bool) -> Result {
        if piece.is_first {
            self.progress.start(place, true, self.mapper.emitter());
        } else {
            self.progress.moved_to_next_batch();
        }
        let mut outcome = self.unfinished.take().unwrap_or(Ok(()));
        if in_pieces {
            outcome = outcome.and_then(|()| self.mapper.map_row(piece, Window::default()));
        } else {
            piece.gather_into(&mut self.gathered);
            if piece.is_last {
                let whole = std::mem::take(&mut self.gathered);
                let rows = Rows::new(origin, &whole, self.job_timestamp);
                outcome = rows.iter().try_for_each(|row| self.mapper.map_row(&row, Window(&whole.bytes)));
            }
        }
        if piece.is_last {
            return self.progress.settle(outcome, self.mapper.emitter());
        }
        self.unfinished = Some(outcome);
        Ok(())
    }
}
