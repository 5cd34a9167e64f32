//! What a job read and wrote.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

const MOST_COUNTERS: usize = 1000;
const LONGEST_COUNTER_NAME: usize = 256;

/// What a job, or one task of it, read and wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub records: RecordCounts,
    pub cells: CellCounts,
    /// Rows or lines written.
    pub rows: u64,
    /// The plugin's own.
    pub counters: BTreeMap<String, i64>,
}

/// `read` is the sum of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordCounts {
    pub read: u64,
    pub accepted: u64,
    pub rejected: u64,
    pub skipped: u64,
}

/// `emitted` is the sum of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CellCounts {
    pub emitted: u64,
    pub written: u64,
    pub overwritten: u64,
}

impl Counts {
    pub(crate) fn add(&mut self, other: &Self) -> Result<()> {
        self.records.read += other.records.read;
        self.records.accepted += other.records.accepted;
        self.records.rejected += other.records.rejected;
        self.records.skipped += other.records.skipped;
        self.cells.emitted += other.cells.emitted;
        self.cells.written += other.cells.written;
        self.cells.overwritten += other.cells.overwritten;
        self.rows += other.rows;
        other.counters.iter().try_for_each(|(name, &amount)| self.count(name, amount))
    }

    pub(crate) fn count(&mut self, name: &str, amount: i64) -> Result<()> {
        if let Some(total) = self.counters.get_mut(name) {
            *total = total.saturating_add(amount);
            return Ok(());
        }
        ensure!(
            self.counters.len() < MOST_COUNTERS && name.len() <= LONGEST_COUNTER_NAME,
            "a plugin may have {MOST_COUNTERS} counters, with names of up to {LONGEST_COUNTER_NAME} bytes; \
             to count by data, emit pairs"
        );
        self.counters.insert(name.to_owned(), amount);
        Ok(())
    }
}
