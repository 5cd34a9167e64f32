//! Writing pairs into a batch.

use super::combiner::Combiner;
use crate::batches::{HELD_BYTES, NO_RECORD, PairBatch, TARGET_BYTES};
use crate::bytes::Window;
use crate::driver::{Emitter, Progress};
use crate::{Buffer, Bytes, MapReduce, Value, host};

/// Takes the pairs of a record. If the record is rejected, they are taken back.
pub struct Pairs<'a, P: MapReduce> {
    pending: &'a mut PendingPairs<P>,
    input: Window<'a>,
}

impl<P: MapReduce> Pairs<'_, P> {
    /// Sends a value to the group of `key`. A group has its values in the order of the job's input.
    #[inline(always)]
    pub fn emit(&mut self, key: impl AsRef<[u8]>, value: P::Value) {
        if P::COMBINE.is_none() {
            return self.emit_ordered(key, [], value);
        }
        let PendingPairs { combiner, writer } = &mut *self.pending;
        combiner.stage(key.as_ref(), self.input, value, writer);
    }

    /// Like `emit`, but a group has its values in the byte order of `order`. Not for a plugin that combines.
    #[inline]
    pub fn emit_ordered(&mut self, key: impl AsRef<[u8]>, order: impl Bytes, value: P::Value) {
        assert!(P::COMBINE.is_none(), "a plugin that combines cannot order its values");
        self.pending.writer.emit(key.as_ref(), order, &value, self.input);
    }
}

/// The pairs of a map task that have not been pushed yet.
pub(crate) struct PendingPairs<P: MapReduce> {
    combiner: Combiner<P>,
    writer: PairWriter,
}

impl<P: MapReduce> PendingPairs<P> {
    pub fn new(progress: &Progress, memory: u64) -> Self {
        Self { combiner: Combiner::new(memory), writer: PairWriter::new(progress) }
    }

    #[inline(always)]
    pub fn pairs<'a>(&'a mut self, input: Window<'a>) -> Pairs<'a, P> {
        Pairs { pending: self, input }
    }

    pub fn finish(&mut self) {
        self.combiner.finish(&mut self.writer);
        self.writer.push();
    }
}

impl<P: MapReduce> Emitter for PendingPairs<P> {
    #[inline(always)]
    fn accept(&mut self) {
        if P::COMBINE.is_some() { self.combiner.accept(&mut self.writer) } else { self.writer.accept() }
    }

    fn take_back(&mut self) {
        self.combiner.take_back();
        self.writer.take_back();
    }

    fn push(&mut self) {
        self.writer.push();
    }
}

pub(crate) struct PairWriter {
    batch: PairBatch,
    records: Vec<u32>,
    /// The bytes and the pairs from before the current record.
    accepted: (usize, usize),
    progress: Progress,
}

impl PairWriter {
    pub fn new(progress: &Progress) -> Self {
        Self { batch: PairBatch::default(), records: Vec::new(), accepted: (0, 0), progress: progress.clone() }
    }

    /// Adds a pair of the current record.
    #[inline]
    pub fn emit(&mut self, key: &[u8], order: impl Bytes, value: &impl Value, input: Window) {
        if self.size() >= HELD_BYTES {
            self.push();
        }
        self.write(key, order, value, input, self.progress.record());
    }

    /// Adds a pair that stands for many records.
    #[inline]
    pub fn emit_combined(&mut self, key: &[u8], value: &impl Value, input: Window) {
        self.write(key, [], value, input, NO_RECORD);
        self.accept();
    }

    /// Tells the host that combined pairs will hold something of the current record.
    #[cold]
    pub fn mark_emitted(&self) {
        let key_without_values = PairBatch { key_lengths: vec![0], value_counts: vec![0], ..PairBatch::default() };
        host::push_pairs(&key_without_values, &[self.progress.record()]);
    }

    #[inline(always)]
    fn write(&mut self, key: &[u8], order: impl Bytes, value: &impl Value, input: Window, record: u32) {
        let batch = &mut self.batch;
        batch.key_lengths.push(Buffer::append(&mut batch.bytes, input, key));
        let order_length = Buffer::append(&mut batch.bytes, input, order);
        if order_length > 0 {
            batch.order_lengths.resize(self.records.len(), 0);
            batch.order_lengths.push(order_length);
        }
        let start = batch.bytes.len();
        value.encode(&mut batch.bytes);
        batch.value_lengths.push((batch.bytes.len() - start) as u32);
        self.records.push(record);
    }

    #[inline(always)]
    fn size(&self) -> usize {
        self.batch.bytes.len() + 16 * self.records.len()
    }
}

impl Emitter for PairWriter {
    #[inline(always)]
    fn accept(&mut self) {
        self.accepted = (self.batch.bytes.len(), self.records.len());
        if self.size() >= TARGET_BYTES {
            self.push();
        }
    }

    fn take_back(&mut self) {
        let (bytes, pairs) = self.accepted;
        self.batch.bytes.truncate(bytes);
        self.batch.key_lengths.truncate(pairs);
        self.batch.order_lengths.truncate(pairs);
        self.batch.value_lengths.truncate(pairs);
        self.records.truncate(pairs);
    }

    fn push(&mut self) {
        let pairs = self.records.len();
        if pairs > 0 {
            self.batch.value_counts.resize(pairs, 1);
            if !self.batch.order_lengths.is_empty() {
                self.batch.order_lengths.resize(pairs, 0);
            }
            self.progress.renumber(&mut self.records);
            host::push_pairs(&self.batch, &self.records);
        }
        self.accepted = (0, 0);
        self.take_back();
    }
}
