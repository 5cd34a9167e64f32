//! A few stretches of a source, spread over as much of it as can be reached quickly.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use engine::{PassedOver, Position, Reader, Records, Source, Split};

const STRETCH_BYTES: u64 = 128 << 10;
const MOST_STRETCHES: usize = 32;
/// A cluster's splits can be far larger than was asked for.
const MOST_BATCHES_A_STRETCH: usize = 2;

pub(super) struct Sample<'a> {
    source: &'a dyn Source,
    splits: Mutex<std::vec::IntoIter<Split>>,
    /// The share of the source's size that the stretches are spread over.
    pub reached: u64,
    pub has_reached_end: bool,
    /// The share of the source's size that was read.
    pub read: AtomicU64,
}

impl<'a> Sample<'a> {
    pub fn take(source: &'a dyn Source, patience: Duration) -> Result<Self> {
        let (start, mut kept, mut stride, mut reached) = (Instant::now(), Vec::new(), 1, 0);
        let mut has_reached_end = false;
        for number in (0..).take_while(|&number| number == 0 || start.elapsed() < patience) {
            let Some(split) = source.next_split(STRETCH_BYTES)? else {
                has_reached_end = true;
                break;
            };
            reached += split.size;
            if number % stride == 0 {
                kept.push(split);
            }
            if kept.len() > MOST_STRETCHES {
                kept = kept.into_iter().step_by(2).collect();
                stride *= 2;
            }
        }
        let read = kept.iter().map(|split| split.size).sum::<u64>().into();
        Ok(Self { source, splits: Mutex::new(kept.into_iter()), reached, has_reached_end, read })
    }
}

impl Source for Sample<'_> {
    fn name(&self) -> String {
        self.source.name()
    }

    fn size(&self) -> Option<u64> {
        Some(self.read.load(Relaxed))
    }

    fn next_split(&self, _bytes: u64) -> Result<Option<Split>> {
        Ok(self.splits.lock().unwrap_or_else(PoisonError::into_inner).next())
    }

    fn open<'b>(&'b self, split: &'b Split) -> Result<Box<dyn Reader + 'b>> {
        Ok(Box::new(Stretch { reader: self.source.open(split)?, read: &self.read, unread: split.size, batches: 0 }))
    }

    fn locate(&self, position: Position) -> String {
        self.source.locate(position)
    }

    fn finish(&self) -> Result<()> {
        if self.has_reached_end { self.source.finish() } else { Ok(()) }
    }
}

/// The start of a split.
struct Stretch<'a> {
    reader: Box<dyn Reader + 'a>,
    read: &'a AtomicU64,
    unread: u64,
    /// Only those of rows: text comes in splits of the size that was asked for.
    batches: usize,
}

impl Reader for Stretch<'_> {
    fn read(&mut self, records: &mut Records, passed: &mut PassedOver) -> Result<bool> {
        let is_in_row = records.continues;
        if !self.reader.read(records, passed)? {
            return Ok(false);
        }
        if self.batches >= MOST_BATCHES_A_STRETCH && !is_in_row {
            let _ = self.read.try_update(Relaxed, Relaxed, |read| read.checked_sub(self.unread));
            return Ok(false);
        }
        self.batches += usize::from(records.rows.row_count() > 0);
        self.unread = self.unread.saturating_sub(records.rows.size() as u64);
        Ok(true)
    }

    fn original(&self, record: usize) -> Option<Vec<u8>> {
        self.reader.original(record)
    }
}
