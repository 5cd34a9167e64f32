//! A table after one commit or compaction.

use std::collections::BTreeMap;

use cells::{KeyRange, Schema};
use serde::{Deserialize, Serialize};
use storage::Place;

use crate::StoreFile;
use crate::files::Contents;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Version {
    pub schema: Schema,
    pub files: Vec<TableFile>,
    /// The inputs whose rows it holds.
    pub loads: Vec<Load>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct TableFile {
    /// `FAMILY/FILE`
    pub path: String,
    pub family: String,
    /// The rows that count: all of the file's, unless some have been replaced.
    pub rows: KeyRange,
    pub bytes: u64,
    pub cells: u64,
    /// The time of its commit, or of the last commit that was merged into it. No two commits of a table share a time.
    pub arrival: i64,
    pub contents: Contents,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Load {
    pub commit: u64,
    pub fingerprint: String,
    pub parameters: BTreeMap<String, String>,
    pub rows: KeyRange,
}

impl Version {
    pub fn empty(schema: Schema) -> Self {
        Self { schema, files: Vec::new(), loads: Vec::new() }
    }

    /// Removes all cells and markers of these rows. No file is rewritten: one that is cut in two is listed twice.
    pub fn remove(&mut self, rows: &KeyRange) {
        let below = KeyRange { start: Vec::new(), stop: Some(rows.start.clone()) };
        let above = rows.stop.clone().map(|start| KeyRange { start, stop: None });
        let outside = |range: &KeyRange| -> Vec<KeyRange> {
            let parts = std::iter::once(&below).chain(&above).map(|side| side.intersect(range));
            parts.filter(|part| !part.is_empty()).collect()
        };
        let parts = |file: &TableFile| -> Vec<TableFile> {
            outside(&file.rows).into_iter().map(|rows| TableFile { rows, ..file.clone() }).collect()
        };
        self.files = self.files.iter().flat_map(parts).collect();
        self.loads.retain(|load| !outside(&load.rows).is_empty());
    }
}

impl TableFile {
    pub fn in_folder(&self, folder: &Place) -> StoreFile {
        StoreFile {
            rows: self.rows.clone(),
            sequence: Some(self.arrival as u64),
            arrival: Some(self.arrival),
            ..StoreFile::at(folder.join(&self.path), &self.family, &[], &[], self.bytes)
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.family == other.family
            && !self.rows.ends_before(&other.rows.start)
            && !other.rows.ends_before(&self.rows.start)
    }
}

/// The smallest range that holds both.
pub(super) fn hull(left: &KeyRange, right: &KeyRange) -> KeyRange {
    let stop = left.stop.as_ref().zip(right.stop.as_ref()).map(|(left, right)| left.max(right).clone());
    KeyRange { start: (&left.start).min(&right.start).clone(), stop }
}
