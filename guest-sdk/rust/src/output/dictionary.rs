//! Column names to their numbers in a batch. Rows mostly repeat the same columns in the same order, so each column
//! remembers the one that followed it, and a name is hashed only when that guess is wrong.

use std::collections::HashMap;
use std::hash::BuildHasher;

use crate::batches::CellBatch;
use crate::bytes::Fingerprint;

/// What a column takes beside its name: an entry, a place in the hash table and two offsets, with room to grow.
const COLUMN_OVERHEAD: usize = 128;

#[derive(Default)]
pub struct Dictionary {
    entries: Vec<Entry>,
    /// Both this and the guesses may be out of date, so every hit is checked.
    by_hash: HashMap<u64, u32>,
    previous: u32,
    guess: u32,
    /// The memory that the columns take. Kept here because every cell asks.
    pub size: usize,
}

struct Entry {
    family: Fingerprint,
    qualifier: Fingerprint,
    follower: u32,
}

impl Dictionary {
    #[inline(always)]
    pub fn number(&mut self, batch: &mut CellBatch, family: &[u8], qualifier: &[u8]) -> u32 {
        let prints = (Fingerprint::of(family), Fingerprint::of(qualifier));
        match self.entries.get(self.guess as usize) {
            Some(entry)
                if (entry.family, entry.qualifier) == prints
                    && (prints.0.is_exact() && prints.1.is_exact()
                        || is_named(batch, self.guess, family, qualifier)) =>
            {
                (self.previous, self.guess) = (self.guess, entry.follower);
            }
            _ => self.look_up(batch, family, qualifier),
        }
        self.previous
    }

    #[inline(never)]
    fn look_up(&mut self, batch: &mut CellBatch, family: &[u8], qualifier: &[u8]) {
        let hash = self.by_hash.hasher().hash_one((family, qualifier));
        let number = self.by_hash.entry(hash).or_insert(u32::MAX);
        if *number as usize >= self.entries.len() || !is_named(batch, *number, family, qualifier) {
            *number = batch.add_name(family, qualifier);
            let (family, qualifier) = (Fingerprint::of(family), Fingerprint::of(qualifier));
            self.entries.push(Entry { family, qualifier, follower: 0 });
        }
        if let Some(previous) = self.entries.get_mut(self.previous as usize) {
            previous.follower = *number;
        }
        (self.previous, self.guess) = (*number, self.entries[*number as usize].follower);
        self.measure(batch);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    fn measure(&mut self, batch: &CellBatch) {
        self.size = batch.names.len() + COLUMN_OVERHEAD * self.entries.len();
    }

    pub fn truncate(&mut self, batch: &mut CellBatch, columns: usize) {
        self.entries.truncate(columns);
        batch.name_ends.truncate(2 * columns);
        batch.names.truncate(batch.name_ends.last().map_or(0, |&end| end as usize));
        self.measure(batch);
        if columns == 0 {
            self.by_hash.clear();
        }
    }
}

#[inline(never)]
fn is_named(batch: &CellBatch, column: u32, family: &[u8], qualifier: &[u8]) -> bool {
    batch.name(column) == (family, qualifier)
}
