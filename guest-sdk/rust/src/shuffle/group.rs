//! Reading groups, which may go on over any number of batches.

use std::marker::PhantomData;

use crate::batches::{InputBatch, PairBatch, Records};
use crate::driver::{Emitter, Progress};
use crate::{Result, Value, host};

/// The values of one key, as an iterator. They are read as you go, so there may be more than fit in memory.
pub struct Group<V> {
    batch: PairBatch,
    continues: bool,
    /// The places in the batch of the next key, value and byte.
    next_key: usize,
    next_value: usize,
    next_byte: usize,
    /// How many of the group's values are left in this batch.
    left: u32,
    progress: Progress,
    value: PhantomData<V>,
}

impl<V: Value> Group<V> {
    /// Calls `take` with each group of the task.
    #[inline]
    pub(crate) fn for_each_of_task<E: Emitter>(
        progress: &Progress,
        emitter: &mut E,
        mut take: impl FnMut(&[u8], &mut Self, &mut E) -> Result,
    ) -> Result {
        let mut group = Self {
            batch: PairBatch::default(),
            continues: false,
            next_key: 0,
            next_value: 0,
            next_byte: 0,
            left: 0,
            progress: progress.clone(),
            value: PhantomData,
        };
        let mut key = Vec::new();
        loop {
            if group.is_at_last_key() {
                emitter.push();
                if !group.pull() {
                    return Ok(());
                }
            }
            let place = group.next_key as u32;
            key.clear();
            crate::Buffer::append(&mut key, Default::default(), group.open());
            progress.start(place, group.goes_on(), emitter);
            let outcome = take(&key, &mut group, emitter);
            while group.next_bytes().is_some() {}
            progress.settle(outcome, emitter)?;
        }
    }

    fn pull(&mut self) -> bool {
        self.batch = PairBatch::default();
        (self.next_key, self.next_value, self.next_byte, self.continues) = (0, 0, 0, false);
        let Some(InputBatch { records: Records::Groups(batch), continues, .. }) = host::pull() else { return false };
        (self.batch, self.continues) = (batch, continues);
        true
    }

    fn is_at_last_key(&self) -> bool {
        self.next_key == self.batch.key_lengths.len()
    }

    fn goes_on(&self) -> bool {
        self.continues && self.is_at_last_key()
    }

    /// Moves to the next key of the batch.
    #[inline]
    fn open(&mut self) -> &[u8] {
        self.left = self.batch.value_counts[self.next_key];
        self.next_key += 1;
        self.advance(self.batch.key_lengths[self.next_key - 1])
    }

    #[inline]
    fn advance(&mut self, length: u32) -> &[u8] {
        let start = self.next_byte;
        self.next_byte += length as usize;
        &self.batch.bytes[start..self.next_byte]
    }

    #[inline]
    fn next_bytes(&mut self) -> Option<&[u8]> {
        while self.left == 0 {
            if !self.goes_on() || !self.pull() {
                return None;
            }
            self.progress.moved_to_next_batch();
            self.open();
        }
        let place = self.next_value;
        (self.left, self.next_value) = (self.left - 1, place + 1);
        self.next_byte += self.batch.order_lengths.get(place).map_or(0, |&length| length as usize);
        Some(self.advance(self.batch.value_lengths[place]))
    }
}

impl<V: Value> Iterator for Group<V> {
    type Item = V;

    #[inline]
    fn next(&mut self) -> Option<V> {
        let mut bytes = self.next_bytes()?;
        let value = V::decode(&mut bytes).filter(|_| bytes.is_empty());
        Some(value.expect("`Value::decode` must read exactly what `Value::encode` wrote"))
    }
}
