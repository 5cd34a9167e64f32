//! What the tests share: cells that own their bytes, and a store with a clock that they set.

mod faults;
mod files;
mod model;
mod store;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::Result;
use cells::{Cell, Cursor, Family, Kind, Schema, Selection, TableName};
use engine::{CellSink, OutputFile, PassedOver, Provenance, Records, Source};
use storage::Place;
use tempfile::TempDir;

use crate::{CheckIn, FileSet, Output, Store, TableSink, WriteOptions};

const NEVER_CANCELLED: CheckIn = &|| Ok(());
const START: i64 = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
struct Owned {
    row: String,
    family: String,
    qualifier: String,
    timestamp: i64,
    kind: Kind,
    value: Vec<u8>,
    ttl: Option<i64>,
}

impl Owned {
    fn of(cell: Cell) -> Self {
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let Cell { timestamp, kind, ttl, .. } = cell;
        let (row, family, qualifier) = (text(cell.row), text(cell.family), text(cell.qualifier));
        Self { row, family, qualifier, timestamp, kind, value: cell.value.to_vec(), ttl }
    }

    fn cell(&self) -> Cell<'_> {
        let (row, family, qualifier) = (self.row.as_bytes(), self.family.as_bytes(), self.qualifier.as_bytes());
        Cell { row, family, qualifier, timestamp: self.timestamp, kind: self.kind, value: &self.value, ttl: self.ttl }
    }
}

/// A cell of the column `f:q`.
fn put(row: &str, timestamp: i64, value: &str) -> Owned {
    Owned {
        row: row.into(),
        family: "f".into(),
        qualifier: "q".into(),
        timestamp,
        value: value.into(),
        ..Owned::default()
    }
}

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), next).map(|state| (state >> 56) as u8).take(length).collect()
}

/// The families `f` and `g`, both with these attributes.
fn schema(attributes: &[(&str, &str)], splits: &[&str]) -> Schema {
    let family = |name| {
        let mut family = Store::default_family(name).unwrap();
        attributes.iter().for_each(|(attribute, value)| family.set(attribute, value).unwrap());
        family
    };
    let families: Vec<Family> = ["f", "g"].map(family).into();
    Schema::new(families, splits.iter().map(|&key| key.into()).collect()).unwrap()
}

fn table() -> TableName {
    "space:t".parse().unwrap()
}

fn in_order(mut cells: Vec<Owned>) -> Vec<Owned> {
    cells.sort_by(|left, right| left.cell().order(&right.cell()));
    cells.dedup_by(|left, right| left.cell().order(&right.cell()).is_eq());
    cells
}

fn write_files(output: &Output, cells: &[Owned]) -> Result<Vec<OutputFile>> {
    let mut writer = output.writer();
    in_order(cells.to_vec()).iter().try_for_each(|cell| writer.append(&cell.cell()))?;
    writer.close()
}

fn commit(sink: &TableSink, cells: &[Owned], provenance: &Provenance) -> Result<()> {
    sink.commit(&write_files(sink.output()?, cells)?, provenance, NEVER_CANCELLED)
}

/// Runs a job on the tests' table.
fn write(store: &Store, cells: &[Owned], options: WriteOptions) -> Result<()> {
    commit(&store.sink(&table(), schema(&[], &[]), options)?, cells, &Provenance::default())
}

fn drain(mut cursor: impl Cursor) -> Vec<Owned> {
    std::iter::from_fn(|| cursor.advance().unwrap().then(|| Owned::of(cursor.cell()))).collect()
}

fn visible(set: &FileSet) -> Vec<Owned> {
    drain(set.cursor(&Selection { versions: u32::MAX, ..Selection::default() }))
}

/// Every batch of every split.
fn batches(source: &dyn Source, split_bytes: u64) -> Vec<Records> {
    let (mut all, mut records) = (Vec::new(), Records::default());
    while let Some(split) = source.next_split(split_bytes).unwrap() {
        let mut reader = source.open(&split).unwrap();
        while reader.read(&mut records, &mut PassedOver::default()).unwrap() {
            records.rows.check().unwrap();
            all.push(records.clone());
        }
    }
    all
}

fn cells_in(batches: &[Records]) -> Vec<Owned> {
    batches.iter().flat_map(|records| records.rows.cells().map(Owned::of)).collect()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, words: &[&str]) {
    let Err(error) = outcome else { panic!("it should have failed with {words:?}") };
    let message = format!("{error:#}");
    assert!(words.iter().all(|word| message.contains(word)), "not all of {words:?} are in: {message}");
}

/// The files and folders under `path`.
fn walk(path: &Path) -> BTreeSet<PathBuf> {
    let entries = path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| walk(&path).into_iter().chain([path])).collect()
}

/// In memory where that is possible: these tests sync thousands of times.
fn temporary_folder() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}

struct Fixture {
    folder: TempDir,
    clock: Arc<AtomicI64>,
    store: Store,
}

impl Fixture {
    fn new() -> Self {
        let (folder, clock) = (temporary_folder(), Arc::new(AtomicI64::new(START)));
        let store = store_at(Place::local(&folder.path().join("store")), &clock);
        Self { folder, clock, store }
    }

    fn place(&self, name: &str) -> Place {
        Place::local(&self.folder.path().join(name))
    }

    /// Gives the new time.
    fn wait(&self, milliseconds: i64) -> i64 {
        self.clock.fetch_add(milliseconds, Ordering::SeqCst) + milliseconds
    }

    #[track_caller]
    fn write(&self, cells: &[Owned]) {
        write(&self.store, cells, WriteOptions::default()).unwrap();
    }

    /// None if there is no table.
    fn contents(&self) -> Option<Vec<Owned>> {
        self.store.schema(&table()).unwrap().map(|_| visible(&self.store.read(&table()).unwrap()))
    }

    #[track_caller]
    fn assert_holds(&self, cells: &[Owned]) {
        assert_eq!(self.contents().as_deref(), Some(cells));
    }

    /// How many HFiles lie in the store, listed or not.
    fn files_on_disk(&self) -> usize {
        let is_hfile = |path: &&PathBuf| path.is_file() && !path.to_string_lossy().contains("catalog.db");
        walk(self.place("store").path()).iter().filter(is_hfile).count()
    }
}

fn store_at(root: Place, clock: &Arc<AtomicI64>) -> Store {
    let clock = clock.clone();
    Store::at(root).with_clock(move || clock.load(Ordering::SeqCst))
}
