//! The batches that a plugin is given. The WIT's `batches` interface explains each list.

use std::ops::Range;

use anyhow::{Result, ensure};
use cells::{Batch, BatchBuilder, total};

/// Which list of [`Records`] is filled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Text,
    Rows,
    Groups,
}

/// Consecutive records of one file or table.
#[derive(Clone, Debug, Default)]
pub struct Records {
    /// Which of the plugin's declared inputs they belong to. The engine sets it.
    pub input: u32,
    /// The name of their file or table.
    pub source: String,
    /// The [`Position::part`](crate::Position) of all of them.
    pub part: u32,
    /// The [`Position::record`](crate::Position) of each. A row that continues has the same one in each batch.
    pub numbers: Vec<u64>,
    pub form: Form,
    pub text: TextBatch,
    pub rows: Batch,
    pub groups: PairBatch,
    /// The last row or group goes on as the first of the next batch.
    pub continues: bool,
}

impl Records {
    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    /// A copy of some of the records.
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        let mut slice = Self {
            source: self.source.clone(),
            numbers: self.numbers[range.clone()].to_vec(),
            continues: self.continues && range.end == self.len(),
            text: TextBatch::default(),
            rows: Batch::default(),
            groups: PairBatch::default(),
            ..*self
        };
        match self.form {
            Form::Text => range.for_each(|record| slice.text.push(self.text.fields(record))),
            Form::Rows => {
                let mut builder = BatchBuilder::default();
                for row in self.rows.rows().take(range.end).skip(range.start) {
                    builder.start_row(&mut slice.rows, row.key);
                    row.iter().for_each(|cell| builder.add_cell(&mut slice.rows, &cell));
                }
            }
            Form::Groups => {
                for (key, values) in self.groups.groups().take(range.end).skip(range.start) {
                    slice.groups.start_key(key);
                    values.for_each(|(order, value)| slice.groups.add_value(order, value));
                }
            }
        }
        slice
    }

    /// The key of a row or group.
    pub(crate) fn key(&self, record: usize) -> Option<&[u8]> {
        match self.form {
            Form::Text => None,
            Form::Rows => self.rows.rows().nth(record).map(|row| row.key),
            Form::Groups => self.groups.groups().nth(record).map(|(key, _)| key),
        }
    }
}

/// The WIT's `text-batch`, whose `lines` are [`Records::numbers`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextBatch {
    pub text: Vec<u8>,
    pub bounds: Vec<u32>,
    pub record_ends: Vec<u32>,
}

impl TextBatch {
    pub fn clear(&mut self) {
        self.text.clear();
        self.bounds.clear();
        self.record_ends.clear();
    }

    #[inline]
    pub fn fields(&self, record: usize) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        let first = record.checked_sub(1).map_or(0, |previous| self.record_ends[previous] as usize);
        let bounds = &self.bounds[first..self.record_ends[record] as usize];
        bounds.windows(2).map(|field| &self.text[field[0] as usize..field[1] as usize - 1])
    }

    /// Adds a record by copying its fields.
    pub fn push<'a>(&mut self, fields: impl IntoIterator<Item = &'a [u8]>) {
        self.bounds.push(self.text.len() as u32);
        for field in fields {
            self.text.extend_from_slice(field);
            self.text.push(b'\t');
            self.bounds.push(self.text.len() as u32);
        }
        self.record_ends.push(self.bounds.len() as u32);
    }
}

/// The WIT's `pair-batch`. The accessors expect a batch that passes [`PairBatch::check`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PairBatch {
    pub bytes: Vec<u8>,
    pub key_lengths: Vec<u32>,
    pub value_counts: Vec<u32>,
    pub order_lengths: Vec<u32>,
    pub value_lengths: Vec<u32>,
}

impl PairBatch {
    pub fn clear(&mut self) {
        self.bytes.clear();
        [&mut self.key_lengths, &mut self.value_counts, &mut self.order_lengths, &mut self.value_lengths]
            .into_iter()
            .for_each(Vec::clear);
    }

    /// About how many bytes the lists hold.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len() + 8 * (self.key_lengths.len() + self.value_lengths.len())
    }

    /// Checks that the lists agree with each other, as those from a plugin may not.
    pub fn check(&self) -> Result<()> {
        let values = self.value_lengths.len();
        ensure!(self.value_counts.len() == self.key_lengths.len(), "its keys have unequal lists");
        ensure!(
            total(&self.value_counts) == values && [0, values].contains(&self.order_lengths.len()),
            "its values have unequal lists"
        );
        ensure!(
            total(&self.key_lengths) + total(&self.order_lengths) + total(&self.value_lengths) == self.bytes.len(),
            "its lengths do not add up to its bytes"
        );
        Ok(())
    }

    #[inline]
    pub fn start_key(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.key_lengths.push(key.len() as u32);
        self.value_counts.push(0);
    }

    /// Adds a value to the key that was started last.
    #[inline]
    pub fn add_value(&mut self, order: &[u8], value: &[u8]) {
        if !(order.is_empty() && self.order_lengths.is_empty()) {
            self.order_lengths.resize(self.value_lengths.len(), 0);
            self.order_lengths.push(order.len() as u32);
            self.bytes.extend_from_slice(order);
        }
        self.value_lengths.push(value.len() as u32);
        self.bytes.extend_from_slice(value);
        if let Some(count) = self.value_counts.last_mut() {
            *count += 1;
        }
    }

    /// Each key, with the order part and value of each of its pairs.
    #[inline]
    pub fn groups(&self) -> impl Iterator<Item = (&[u8], impl Iterator<Item = (&[u8], &[u8])>)> {
        let (mut bytes, mut first) = (self.bytes.as_slice(), 0);
        self.key_lengths.iter().zip(&self.value_counts).map(move |(&key_length, &count)| {
            let pairs = first..first + count as usize;
            let orders = self.order_lengths.get(pairs.clone()).unwrap_or_default();
            let lengths = &self.value_lengths[pairs.clone()];
            let (key, rest) = bytes.split_at(key_length as usize);
            let (mut group, rest) = rest.split_at(total(orders) + total(lengths));
            (bytes, first) = (rest, pairs.end);
            let values = lengths.iter().enumerate().map(move |(pair, &length)| {
                let (order, rest) = group.split_at(orders.get(pair).map_or(0, |&length| length as usize));
                let value;
                (value, group) = rest.split_at(length as usize);
                (order, value)
            });
            (key, values)
        })
    }
}
