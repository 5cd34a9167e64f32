//! Carries one call of a plugin between its worker and the engine's task.

use std::collections::HashMap;

use anyhow::Result;
use cells::Batch;
use cells::limits::BATCH_BYTES;
use engine::{Form, PairBatch, Records, Task};

use super::process::Process;
use super::untrusted::{printable, printable_lines};
use crate::protocol::{BatchForm, BatchHead, LINE_BYTES, Outcome, Report, cut};
use crate::shared::Shared;

/// The host's own copy of what a worker pushes. Only a copy can be checked: the worker could change the original.
#[derive(Default)]
pub struct Buffers {
    cells: Batch,
    pairs: PairBatch,
    text: Vec<u8>,
    records: Vec<u32>,
}

pub struct Call<'a> {
    process: &'a mut Process,
    buffers: &'a mut Buffers,
    task: &'a mut dyn Task,
    input_ended: bool,
    /// How far each side input has been read. Reading it again is no progress.
    side_ends: HashMap<String, usize>,
}

impl<'a> Call<'a> {
    /// The worker must have its order.
    pub fn new(process: &'a mut Process, buffers: &'a mut Buffers, task: &'a mut dyn Task) -> Self {
        Self { process, buffers, task, input_ended: false, side_ends: HashMap::new() }
    }

    pub fn serve(mut self) -> Result<Outcome> {
        loop {
            self.process.await_turn(&mut || self.task.check_in())?;
            if let Some(outcome) = self.answer_turn()? {
                return Ok(outcome);
            }
            self.task.check_in()?;
            self.process.pass_turn()?;
        }
    }

    /// Passes on the worker's reports, and writes the answer to the last one unless that ends the call.
    fn answer_turn(&mut self) -> Result<Option<Outcome>> {
        loop {
            let Buffers { cells, pairs, text, records } = &mut *self.buffers;
            let shared = &mut self.process.shared;
            let mut has_output = false;
            match shared.read_head()? {
                Report::Cells => {
                    read_cells(shared, cells)?;
                    shared.read_list(records)?;
                    self.task.push_cells(cells, records)?;
                    has_output = !cells.columns.is_empty();
                }
                Report::Pairs => {
                    read_pairs(shared, pairs)?;
                    shared.read_list(records)?;
                    self.task.push_pairs(pairs, records)?;
                    has_output = !pairs.value_lengths.is_empty();
                }
                Report::Lines { first, last } => {
                    shared.read_list(text)?;
                    self.task.push_lines(text, first, last)?;
                    has_output = !text.is_empty();
                }
                Report::Reject { record, reason } => self.task.reject(record, &printable(&reason))?,
                Report::Count { name, amount } => self.task.count(&printable(&name), amount)?,
                Report::Log { level, message } => {
                    // Line by line, so that each is marked as the plugin's.
                    printable_lines(&cut(&message, LINE_BYTES)).lines().for_each(|line| self.task.log(level, line));
                }
                Report::Pause => {
                    shared.start_writing();
                    return Ok(None);
                }
                Report::Pull => return self.answer_pull().map(|()| None),
                Report::ReadSide { name, offset, length } => {
                    return self.answer_side(name, offset, length).map(|()| None);
                }
                Report::Done(outcome) => return Ok(Some(outcome)),
            }
            if has_output {
                self.process.note_progress();
            }
        }
    }

    fn answer_pull(&mut self) -> Result<()> {
        let mut records = None;
        if !self.input_ended {
            records = self.task.pull()?;
            self.input_ended = records.is_none();
            self.process.note_progress();
        }
        let shared = &mut self.process.shared;
        shared.start_writing();
        match records {
            Some(records) => write_records(shared, &records),
            None => shared.write_head(&None::<BatchHead>),
        }
    }

    fn answer_side(&mut self, name: String, offset: u64, length: u32) -> Result<()> {
        let side = self.task.side_input(&name);
        let bytes = side.unwrap_or_default();
        let start = offset.min(bytes.len() as u64) as usize;
        let end = bytes.len().min(start + BATCH_BYTES.min(length as usize));
        if end > self.side_ends.get(&name).copied().unwrap_or(0) {
            self.side_ends.insert(name, end);
            self.process.note_progress();
        }
        let shared = &mut self.process.shared;
        shared.start_writing();
        shared.write_head(&side.is_some())?;
        shared.write_list(&bytes[start..end])
    }
}

fn write_records(shared: &mut Shared, records: &Records) -> Result<()> {
    let Records { input, source, part, numbers, form, text, rows, groups, continues } = records;
    let head = |form| BatchHead {
        form,
        input: *input,
        source: source.clone(),
        continues: *continues,
        position: (*part, numbers.first().copied().unwrap_or(0)),
    };
    match form {
        Form::Text => {
            shared.write_head(&Some(head(BatchForm::Text)))?;
            shared.write_list(&text.text)?;
            shared.write_list(&text.bounds)?;
            shared.write_list(&text.record_ends)?;
            shared.write_list(numbers)
        }
        Form::Rows => {
            shared.write_head(&Some(head(BatchForm::Rows)))?;
            shared.write_list(&rows.names)?;
            shared.write_list(&rows.name_ends)?;
            shared.write_list(&rows.bytes)?;
            let lists = [&rows.key_lengths, &rows.cell_counts, &rows.columns, &rows.value_lengths];
            lists.into_iter().try_for_each(|list| shared.write_list(list))?;
            shared.write_list(&rows.timestamps)?;
            shared.write_list(&rows.kinds)?;
            shared.write_list(&rows.ttls)
        }
        Form::Groups => {
            shared.write_head(&Some(head(BatchForm::Groups)))?;
            shared.write_list(&groups.bytes)?;
            let lists = [&groups.key_lengths, &groups.value_counts, &groups.order_lengths, &groups.value_lengths];
            lists.into_iter().try_for_each(|list| shared.write_list(list))
        }
    }
}

fn read_cells(shared: &mut Shared, cells: &mut Batch) -> Result<()> {
    shared.read_list(&mut cells.names)?;
    shared.read_list(&mut cells.name_ends)?;
    shared.read_list(&mut cells.bytes)?;
    let lists = [&mut cells.key_lengths, &mut cells.cell_counts, &mut cells.columns, &mut cells.value_lengths];
    lists.into_iter().try_for_each(|list| shared.read_list(list))?;
    shared.read_list(&mut cells.timestamps)?;
    shared.read_list(&mut cells.kinds)?;
    shared.read_list(&mut cells.ttls)
}

fn read_pairs(shared: &mut Shared, pairs: &mut PairBatch) -> Result<()> {
    shared.read_list(&mut pairs.bytes)?;
    let lists = [&mut pairs.key_lengths, &mut pairs.value_counts, &mut pairs.order_lengths, &mut pairs.value_lengths];
    lists.into_iter().try_for_each(|list| shared.read_list(list))
}
