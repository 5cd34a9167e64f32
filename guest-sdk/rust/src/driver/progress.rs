//! Which record a task is at, and what becomes of its output.

use std::cell::Cell;
use std::rc::Rc;

use crate::batches::NO_RECORD;
use crate::{Error, Result, host};

/// Holds what records emit until it is pushed to the host.
pub(crate) trait Emitter {
    /// Keeps what the current record emitted.
    fn accept(&mut self);

    /// Drops what the current record emitted. The host sees to any part that has been pushed.
    fn take_back(&mut self);

    fn push(&mut self);
}

/// Shared by a task's reader and its emitter.
#[derive(Clone, Default)]
pub(crate) struct Progress(Rc<State>);

#[derive(Default)]
struct State {
    /// The record's place in the batch that was pulled last.
    record: Cell<u32>,
    /// The record goes on over several batches. The emitter then holds no other record's output.
    spans_batches: Cell<bool>,
}

impl Progress {
    #[inline(always)]
    pub fn start(&self, record: u32, spans_batches: bool, emitter: &mut impl Emitter) {
        if spans_batches {
            emitter.push();
        }
        self.0.record.set(record);
        self.0.spans_batches.set(spans_batches);
    }

    /// Runs a hook whose output belongs to no record.
    pub fn finish<E: Emitter>(&self, emitter: &mut E, hook: impl FnOnce(&mut E) -> Result) -> Result {
        self.start(NO_RECORD, false, emitter);
        hook(emitter)?;
        emitter.accept();
        emitter.push();
        Ok(())
    }

    #[inline(always)]
    pub fn record(&self) -> u32 {
        self.0.record.get()
    }

    pub fn moved_to_next_batch(&self) {
        self.0.record.set(0);
    }

    /// Brings record numbers up to date for a push: a record that spans batches changes its place.
    pub fn renumber(&self, records: &mut [u32]) {
        if self.0.spans_batches.get() {
            records.iter_mut().filter(|record| **record != NO_RECORD).for_each(|record| *record = self.record());
        }
    }

    /// Ends the record. An error fails the job.
    #[inline(always)]
    pub fn settle(&self, outcome: Result, emitter: &mut impl Emitter) -> Result {
        match outcome {
            Ok(()) => emitter.accept(),
            Err(error) => self.reject(error, emitter)?,
        }
        if self.0.spans_batches.get() {
            emitter.push();
        }
        Ok(())
    }

    #[cold]
    fn reject(&self, error: Error, emitter: &mut dyn Emitter) -> Result {
        if error.fails_job() {
            return Err(error);
        }
        emitter.take_back();
        host::reject(self.record(), error.message());
        Ok(())
    }
}
