//! Stands in for the host in native tests. It holds a task to the WIT's rules as the real one does.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use super::{EmittedCell, Outcome};
use crate::Level;
use crate::batches::{CellBatch, InputBatch, JOB_TIMESTAMP, NO_RECORD, PairBatch, Records, kind};

#[derive(Clone)]
pub struct Pair {
    pub key: Vec<u8>,
    pub order: Vec<u8>,
    pub value: Vec<u8>,
}

#[derive(Default)]
pub struct Host {
    pub batches: VecDeque<InputBatch>,
    pub records_in_batch: usize,
    /// Whether the batch's last record goes on in the next.
    pub continues: bool,
    /// The last record of the batch that output has named.
    pub emitted: Option<u32>,
    /// Why a record was rejected whose output had been pushed. The real host would run the task again without it.
    pub late_reject: Option<String>,
    pub side_inputs: BTreeMap<String, Vec<u8>>,
    pub pairs: Vec<Pair>,
    pub outcome: Outcome,
}

thread_local! {
    pub static HOST: RefCell<Host> = RefCell::default();
}

/// Calls `act` with the host, once `records` are known to be in the last batch, then notes them as having emitted.
fn about(records: &[u32], act: impl FnOnce(&mut Host)) {
    HOST.with_borrow_mut(|host| {
        let known = |&record: &u32| record == NO_RECORD || (record as usize) < host.records_in_batch;
        assert!(records.iter().all(known), "output names a record that is not in the last batch");
        act(host);
        host.emitted = records.iter().copied().rfind(|&record| record != NO_RECORD).or(host.emitted);
    });
}

fn take(bytes: &mut &[u8], length: u32) -> Vec<u8> {
    bytes.split_off(..length as usize).expect("a batch is too short").to_vec()
}

/// An entry of a list that is empty or complete.
fn optional<T: Copy>(list: &[T], place: usize, default: T) -> T {
    if list.is_empty() { default } else { list[place] }
}

pub fn pull() -> Option<InputBatch> {
    HOST.with_borrow_mut(|host| {
        let batch = host.batches.pop_front();
        let resumes = std::mem::replace(&mut host.continues, batch.as_ref().is_some_and(|batch| batch.continues));
        host.emitted = host.emitted.filter(|&last| resumes && last as usize + 1 == host.records_in_batch).map(|_| 0);
        host.records_in_batch = batch.as_ref().map_or(0, |batch| match &batch.records {
            Records::Text(text) => text.lines.len(),
            Records::Rows(rows) => rows.key_lengths.len(),
            Records::Groups(groups) => groups.key_lengths.len(),
        });
        batch
    })
}

pub fn push_cells(batch: &CellBatch, records: &[u32]) {
    about(records, |host| {
        let (mut bytes, mut places) = (batch.bytes.as_slice(), 0..batch.columns.len());
        for (&key_length, &cells) in batch.key_lengths.iter().zip(&batch.cell_counts) {
            let row = take(&mut bytes, key_length);
            for place in places.by_ref().take(cells as usize) {
                let (family, qualifier) = batch.name(batch.columns[place]);
                host.outcome.cells.push(EmittedCell {
                    row: row.clone(),
                    family: family.to_vec(),
                    qualifier: qualifier.to_vec(),
                    value: take(&mut bytes, batch.value_lengths[place]),
                    timestamp: Some(optional(&batch.timestamps, place, JOB_TIMESTAMP))
                        .filter(|&timestamp| timestamp != JOB_TIMESTAMP),
                    ttl: Some(optional(&batch.ttls, place, 0)).filter(|&ttl| ttl != 0),
                    marker: match optional(&batch.kinds, place, kind::PUT) {
                        kind::DELETE => Some("Delete"),
                        kind::DELETE_FAMILY_VERSION => Some("DeleteFamilyVersion"),
                        kind::DELETE_COLUMN => Some("DeleteColumn"),
                        kind::DELETE_FAMILY => Some("DeleteFamily"),
                        _ => None,
                    },
                });
            }
        }
        assert!(bytes.is_empty() && places.is_empty() && records.len() == batch.key_lengths.len(), "a malformed batch");
    });
}

pub fn push_pairs(batch: &PairBatch, records: &[u32]) {
    about(records, |host| {
        let (mut bytes, mut places) = (batch.bytes.as_slice(), 0..batch.value_lengths.len());
        for (&key_length, &values) in batch.key_lengths.iter().zip(&batch.value_counts) {
            let key = take(&mut bytes, key_length);
            for place in places.by_ref().take(values as usize) {
                let order = take(&mut bytes, optional(&batch.order_lengths, place, 0));
                host.pairs.push(Pair { key: key.clone(), order, value: take(&mut bytes, batch.value_lengths[place]) });
            }
        }
        assert!(bytes.is_empty() && places.is_empty() && records.len() == batch.key_lengths.len(), "a malformed batch");
    });
}

pub fn push_lines(text: &[u8], first: u32, last: u32) {
    let text = String::from_utf8_lossy(text);
    about(&[first, last], |host| host.outcome.lines.extend(text.split_terminator('\n').map(str::to_owned)));
}

pub fn reject(record: u32, reason: &str) {
    about(&[record], |host| {
        if host.emitted == Some(record) {
            host.late_reject = Some(reason.to_owned());
        }
        host.outcome.rejects.push(reason.to_owned());
    });
}

pub fn count(name: &str, amount: i64) {
    HOST.with_borrow_mut(|host| *host.outcome.counters.entry(name.to_owned()).or_default() += amount);
}

pub fn log(level: Level, message: &str) {
    println!("{level:?}: {message}");
    HOST.with_borrow_mut(|host| host.outcome.log.push((level, message.to_owned())));
}

pub fn read_side(name: &str, offset: u64, length: u32) -> Option<Vec<u8>> {
    HOST.with_borrow(|host| {
        let rest = host.side_inputs.get(name)?.get(offset as usize..).unwrap_or_default();
        Some(rest[..rest.len().min(length as usize)].to_vec())
    })
}
