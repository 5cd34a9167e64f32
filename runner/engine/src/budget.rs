//! Divides a job's memory.

use crate::Resources;

/// A larger buffer sorts no faster, and this one already makes few runs.
const LARGEST_SORT_BUFFER: usize = 32 << 20;
const SMALLEST_SORT_BUFFER: usize = 4 << 10;
const SMALLEST_SPLIT: u64 = 256 << 10;
const LONGEST_SPLIT: u64 = 256 << 20;
/// A slot's batches and its writers' blocks.
const SLOT_OVERHEAD: usize = 6 << 20;

pub(crate) struct Budget {
    slots: usize,
    /// For each slot.
    pub sort_buffer: usize,
    /// For each slot: a split in hand, or the blocks of a merge.
    pub reading: usize,
    /// For runs, before they go to the scratch folder.
    pub runs: usize,
}

impl Budget {
    pub fn new(&Resources { slots, memory, .. }: &Resources, combines: bool) -> Self {
        let sort_buffer = (memory / slots / 4).clamp(SMALLEST_SORT_BUFFER, LARGEST_SORT_BUFFER);
        // Packing adds a little to text, and a split should still make one run. But a combiner starts anew with each
        // split, so it gains from long ones.
        let reading = if combines { 2 * sort_buffer } else { sort_buffer / 2 };
        let runs = memory.saturating_sub(slots * (sort_buffer + reading + SLOT_OVERHEAD));
        Self { slots, sort_buffer, reading, runs }
    }

    /// Small enough that the slots end at about the same time.
    pub fn split_size(&self, input_bytes: Option<u64>) -> u64 {
        let even = input_bytes.map_or(u64::MAX, |bytes| bytes / (4 * self.slots as u64));
        even.max(SMALLEST_SPLIT).min(self.reading as u64)
    }

    /// For a combiner, which starts anew with each split. None where the splits are long enough as they are.
    pub fn long_split_size(&self, input_bytes: Option<u64>) -> Option<u64> {
        let even = input_bytes? / (2 * self.slots as u64);
        (even > self.reading as u64).then(|| even.div_ceil(even.div_ceil(LONGEST_SPLIT)))
    }

    /// How many ranges of keys a stage should have.
    pub fn ranges(&self) -> usize {
        if self.slots == 1 { 1 } else { 2 * self.slots }
    }
}
