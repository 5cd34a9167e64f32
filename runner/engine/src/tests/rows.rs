use std::cmp::Reverse;
use std::collections::BTreeMap;

use cells::{Batch, BatchBuilder, Cell, Kind, LATEST};
use proptest::prelude::*;

use super::rig::*;
use crate::*;

#[derive(Clone, Debug)]
struct Emitted {
    row: Vec<u8>,
    family: usize,
    qualifier: Vec<u8>,
    timestamp: i64,
    kind: Kind,
    ttl: Option<i64>,
    value: Vec<u8>,
}

impl Emitted {
    fn put(row: &str, qualifier: &str, value: &str) -> Self {
        let (row, qualifier, value) = (row.into(), qualifier.into(), value.into());
        Self { row, family: 0, qualifier, timestamp: LATEST, kind: Kind::Put, ttl: None, value }
    }

    fn cell(&self) -> Cell<'_> {
        let Self { row, family, qualifier, timestamp, kind, ttl, value } = self;
        Cell {
            row,
            family: FAMILIES[*family].as_bytes(),
            qualifier,
            timestamp: *timestamp,
            kind: *kind,
            value,
            ttl: *ttl,
        }
    }
}

/// What one record emits: a few rows of a few cells.
fn emissions() -> impl Strategy<Value = Vec<Emitted>> {
    let qualifier =
        prop_oneof![5 => (0..6u8).prop_map(|byte| vec![byte]), 1 => Just(vec![]), 1 => Just(vec![b'q'; 200])];
    let timestamp = prop_oneof![3 => Just(LATEST), 1 => Just(JOB_TIMESTAMP), 1 => 0..3i64];
    let value = (any::<u8>(), prop_oneof![60 => 0..20usize, 1 => Just(40_000)]);
    let cell = (0..2usize, qualifier, timestamp, 0..12u8, value);
    let row = (keys(), prop::collection::vec(cell, 1..5)).prop_map(|(row, cells)| {
        let emitted = cells.into_iter().map(|(family, qualifier, timestamp, variety, (byte, length))| {
            let (kind, length) = if variety == 0 { (Kind::DeleteColumn, 0) } else { (Kind::Put, length) };
            let (row, ttl, value) = (row.clone(), (variety == 1).then_some(7), vec![b'a' + byte % 26; length]);
            Emitted { row, family, qualifier, timestamp, kind, ttl, value }
        });
        emitted.collect::<Vec<_>>()
    });
    prop::collection::vec(row, 0..3).prop_map(|rows| rows.concat())
}

fn emit(records: &[Vec<Emitted>], unique_keys: bool, settings: &Settings) -> Result<Done, String> {
    let description = describe(OutputShape::Cells(TableOutput { unique_keys, ..TableOutput::default() }));
    let plugin = Native(description, |_, task: &mut dyn Task| {
        for_each_row(task, |task, place, number| {
            let (mut builder, mut batch) = (BatchBuilder::default(), Batch::default());
            records[number].iter().for_each(|emitted| builder.push(&mut batch, &emitted.cell()));
            task.push_cells(&batch, &vec![place; batch.row_count()])
        })
    });
    run_job(vec![1; records.len()], &plugin, settings)
}

fn later_wins(records: &[Vec<Emitted>], unique_keys: bool) -> String {
    let mut rows: BTreeMap<&[u8], BTreeMap<_, String>> = BTreeMap::new();
    for record in records {
        record.iter().filter(|_| unique_keys).for_each(|emitted| drop(rows.remove(&emitted.row[..])));
        for mut cell in record.iter().map(Emitted::cell) {
            cell.timestamp = if cell.timestamp == LATEST { JOB_TIMESTAMP } else { cell.timestamp };
            let key = (cell.family, cell.qualifier, Reverse((cell.timestamp, cell.kind)));
            rows.entry(cell.row).or_default().insert(key, show(&cell));
        }
    }
    rows.into_values().flat_map(BTreeMap::into_values).collect()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_settings_give_the_cells_of_the_model(
        records in prop::collection::vec(emissions(), 0..120), unique_keys: bool, settings in settings()
    ) {
        let expected = later_wins(&records, unique_keys);
        let done = emit(&records, unique_keys, &Settings { on_duplicate: OnDuplicate::Last, ..settings.clone() }).unwrap();
        prop_assert!(done.output == expected);
        let (emitted, written) = (records.concat().len() as u64, expected.lines().count() as u64);
        prop_assert_eq!(done.outcome.provenance.counts.cells, CellCounts { emitted, written, overwritten: emitted - written });
        prop_assert_eq!(emit(&records, unique_keys, &settings).is_ok(), emitted == written);
    }
}

#[test]
fn a_large_job_spills_and_is_cut_into_ranges() {
    let row = |number: usize| format!("shared-{}", number * 7919 % 30_000);
    let records: Vec<_> = (0..30_000).map(|number| vec![Emitted::put(&row(number), "q", &"v".repeat(150))]).collect();
    for (memory, is_merged_twice) in [(1 << 20, true), (12 << 20, false)] {
        let done = emit(&records, true, &Settings { memory, ..PLAIN }).unwrap();
        assert!(done.output == later_wins(&records, true));
        assert_eq!(done.outcome.files, 4);
        assert!(done.outcome.spilled_bytes > 4 << 20);
        assert_eq!(done.outcome.stages.iter().any(|&(stage, _)| stage == Stage::Merge), is_merged_twice);
    }
}

#[test]
fn a_row_with_more_columns_than_a_dictionary_comes_out_in_order() {
    let record = |first: usize| (0..2000).map(|at| Emitted::put("r", &(first + 5 * at).to_string(), "v")).collect();
    let records: Vec<Vec<_>> = (0..5).map(record).collect();
    let done = emit(&records, false, &Settings { memory: 1 << 20, split: 2, ..PLAIN }).unwrap();
    assert!(done.output == later_wins(&records, false));
    assert_eq!(done.outcome.provenance.counts.rows, 1);
}

#[test]
fn a_duplicate_names_both_records() {
    let records = ["p", "q", "p"].map(|qualifier| vec![Emitted::put("r", qualifier, "v")]);
    let message = emit(&records, false, &PLAIN).unwrap_err();
    assert!(message.starts_with("numbers row 2: duplicate cell a:p of row r, which numbers row 0 also"), "{message}");
    let message = emit(&records[..2], true, &PLAIN).unwrap_err();
    assert!(message.starts_with("numbers row 1: duplicate row key r, which numbers row 0 also"), "{message}");
}

#[test]
fn a_cell_that_hbase_would_refuse_rejects_its_whole_record() {
    let good = Emitted::put("r", "q", "v");
    let faults = [
        (Emitted { row: Vec::new(), ..good.clone() }, "empty"),
        (Emitted { row: vec![0; 32768], ..good.clone() }, "32767"),
        (Emitted { timestamp: -1, row: b"s".into(), ..good.clone() }, "negative"),
        (Emitted { kind: Kind::Delete, row: b"s".into(), ..good.clone() }, "marker with a value"),
        (Emitted { value: vec![0; 16 << 20], row: b"s".into(), ..good.clone() }, "16 MiB"),
    ];
    for (bad, reason) in faults {
        let records = [vec![good.clone(), bad], vec![Emitted::put("t", "q", "v")]];
        let done = emit(&records, false, &Settings { max_rejects: 1, ..PLAIN }).unwrap();
        assert_eq!(done.output, later_wins(&records[1..], false));
        assert!(done.rejects[0].reason.contains(reason), "{:?}", done.rejects);
    }
}
