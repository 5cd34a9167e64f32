//! Cuts a test's records into batches, as the host would.

use std::cmp::Reverse;

use super::host::Pair;
use crate::batches::{CellBatch, InputBatch, PairBatch, Records, TextBatch};

pub struct GivenCell {
    pub row: Vec<u8>,
    pub family: Vec<u8>,
    pub qualifier: Vec<u8>,
    pub timestamp: i64,
    pub value: Vec<u8>,
}

/// The records of one input.
#[derive(Default)]
pub struct Given {
    pub text: Vec<Vec<String>>,
    pub cells: Vec<GivenCell>,
}

impl Given {
    pub fn batches(mut self, input: u32, source: &str, size: usize) -> Vec<InputBatch> {
        let order =
            |cell: &GivenCell| (cell.row.clone(), cell.family.clone(), cell.qualifier.clone(), Reverse(cell.timestamp));
        self.cells.sort_by_cached_key(order);
        let text = self.text.chunks(size).zip((1..).step_by(size)).map(|(text, line)| (text_batch(text, line), false));
        let rows = cut(&self.cells, size, |cell| &cell.row, row_batch);
        let batch = |(records, continues)| InputBatch { input, source: source.to_owned(), records, continues };
        text.chain(rows).map(batch).collect()
    }
}

/// The shuffle.
pub fn groups(mut pairs: Vec<Pair>, size: usize) -> Vec<InputBatch> {
    pairs.sort_by(|one, other| (&one.key, &one.order).cmp(&(&other.key, &other.order)));
    let batch = |(records, continues)| InputBatch { input: 0, source: String::new(), records, continues };
    cut(&pairs, size, |pair| &pair.key, group_batch).map(batch).collect()
}

/// Batches of `size` items, and whether each one's last key goes on in the next.
fn cut<T>(
    items: &[T],
    size: usize,
    key: fn(&T) -> &[u8],
    batch: fn(&[T]) -> Records,
) -> impl Iterator<Item = (Records, bool)> {
    items.chunks(size).enumerate().map(move |(number, chunk)| {
        (batch(chunk), items.get(number * size + chunk.len()).map(key) == chunk.last().map(key))
    })
}

fn text_batch(records: &[Vec<String>], first_line: u64) -> Records {
    let mut batch = TextBatch::default();
    for (fields, line) in records.iter().zip(first_line..) {
        batch.bounds.push(batch.text.len() as u32);
        for field in fields {
            batch.text.extend(field.bytes().chain([b'\n']));
            batch.bounds.push(batch.text.len() as u32);
        }
        batch.record_ends.push(batch.bounds.len() as u32);
        batch.lines.push(line);
    }
    Records::Text(batch)
}

fn row_batch(cells: &[GivenCell]) -> Records {
    let mut batch = CellBatch::default();
    for row in cells.chunk_by(|one, other| one.row == other.row) {
        batch.bytes.extend(&row[0].row);
        batch.key_lengths.push(row[0].row.len() as u32);
        batch.cell_counts.push(row.len() as u32);
        for cell in row {
            let column = batch.add_name(&cell.family, &cell.qualifier);
            batch.columns.push(column);
            batch.bytes.extend(&cell.value);
            batch.value_lengths.push(cell.value.len() as u32);
            batch.timestamps.push(cell.timestamp);
        }
    }
    Records::Rows(batch)
}

fn group_batch(pairs: &[Pair]) -> Records {
    let mut batch = PairBatch::default();
    for group in pairs.chunk_by(|one, other| one.key == other.key) {
        batch.bytes.extend(&group[0].key);
        batch.key_lengths.push(group[0].key.len() as u32);
        batch.value_counts.push(group.len() as u32);
        for Pair { order, value, .. } in group {
            batch.bytes.extend(order.iter().chain(value));
            batch.order_lengths.push(order.len() as u32);
            batch.value_lengths.push(value.len() as u32);
        }
    }
    Records::Groups(batch)
}
