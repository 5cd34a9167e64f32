//! Hands a split's records to a plugin, without those that are excluded.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;

use crate::{PassedOver, Position, Reader, Records, Reject};

/// Records that the plugin must not see again, with the reason.
pub(super) type Excluded = BTreeMap<Position, Exclusion>;

pub(super) struct Exclusion {
    /// A live table may change between attempts: then another row is at that position.
    key: Option<Vec<u8>>,
    reason: String,
}

pub(super) struct Feed<'a> {
    reader: Box<dyn Reader + 'a>,
    input: u32,
    pub excluded: &'a mut Excluded,
    /// The batch that was read last.
    batch: Rc<Records>,
    /// Its first record began in an earlier batch.
    resumes: bool,
    /// Its stretches that are still to be handed out.
    pub queue: VecDeque<Range<usize>>,
    /// The stretch that the plugin has. None before the first and after the last.
    pub in_hand: Option<Range<usize>>,
    /// In a search: where to begin. Rows that span batches are then handed out alone.
    pub search_from: Option<Position>,
    pub read: u64,
    /// What never reached the plugin. The caller takes the rejects.
    pub passed: PassedOver,
}

impl<'a> Feed<'a> {
    pub fn new(reader: Box<dyn Reader + 'a>, input: u32, excluded: &'a mut Excluded) -> Self {
        let (batch, queue, passed) = Default::default();
        Self {
            reader,
            input,
            excluded,
            batch,
            resumes: false,
            queue,
            in_hand: None,
            search_from: None,
            read: 0,
            passed,
        }
    }

    /// Reads one more batch into the queue, which may stay empty. False at the end.
    pub fn refill(&mut self) -> Result<bool> {
        self.in_hand = None;
        let batch = Rc::make_mut(&mut self.batch);
        self.resumes = if batch.is_empty() { self.resumes } else { batch.continues };
        let (rejected, skipped) = (self.passed.rejects.len(), self.passed.skipped);
        let has_more = self.reader.read(batch, &mut self.passed)?;
        self.read += (self.passed.rejects.len() - rejected) as u64 + (self.passed.skipped - skipped);
        self.passed.rejects[rejected..].iter_mut().for_each(|reject| reject.input = self.input);
        if has_more && !batch.is_empty() {
            batch.input = self.input;
            self.read += (batch.len() - usize::from(self.resumes)) as u64;
            self.fill_queue();
        }
        Ok(has_more)
    }

    fn fill_queue(&mut self) {
        let count = self.batch.len();
        if self.search_from.is_none()
            && self.excluded.range(self.position(0)..=self.position(count - 1)).next().is_none()
        {
            return self.queue.push_back(0..count);
        }
        for record in 0..count {
            let position = self.position(record);
            if self.search_from.is_some_and(|from| position < from) {
                continue;
            }
            let exclusion = self.excluded.get(&position).filter(|known| known.key.as_deref() == self.batch.key(record));
            if let Some(exclusion) = exclusion {
                if !self.is_resumed(record) {
                    self.passed.rejects.push(self.reject(record, &exclusion.reason));
                }
                continue;
            }
            let stands_apart =
                self.search_from.is_some() && (self.spans_batches(record) || record == 1 && self.resumes);
            match self.queue.back_mut() {
                Some(stretch) if stretch.end == record && !stands_apart => stretch.end += 1,
                _ => self.queue.push_back(record..record + 1),
            }
        }
    }

    /// The next stretch in the queue.
    pub fn hand_out(&mut self) -> Option<Rc<Records>> {
        let stretch = self.in_hand.insert(self.queue.pop_front()?).clone();
        Some(if stretch.len() == self.batch.len() { self.batch.clone() } else { Rc::new(self.batch.slice(stretch)) })
    }

    #[inline]
    pub fn position(&self, record: usize) -> Position {
        Position { part: self.batch.part, record: self.batch.numbers[record] }
    }

    pub fn is_resumed(&self, record: usize) -> bool {
        record == 0 && self.resumes
    }

    pub fn spans_batches(&self, record: usize) -> bool {
        self.is_resumed(record) || record + 1 == self.batch.len() && self.batch.continues
    }

    pub fn reject(&self, record: usize, reason: &str) -> Reject {
        Reject {
            input: self.input,
            source: self.batch.source.clone(),
            position: self.position(record),
            key: self.batch.key(record).map(<[u8]>::to_vec),
            reason: reason.to_owned(),
            original: self.reader.original(record),
        }
    }

    pub fn exclusion(&self, record: usize, reason: String) -> (Position, Exclusion) {
        (self.position(record), Exclusion { key: self.batch.key(record).map(<[u8]>::to_vec), reason })
    }
}
