use std::io::{self, Write};

use cells::limits::{CELL_BYTES, KEY_BYTES};
use cells::{Cell, Cursor, Family, Kind, LATEST};
use fastrand::Rng;

use super::sample::{Sample, assert_holds, tiny_blocks, write};
use super::{assert_fails, family, numbered, open};
use crate::{Options, Summary, Writer};

fn writer() -> Writer<Vec<u8>> {
    Writer::new(Vec::new(), &family(), Options::new(50)).unwrap()
}

#[test]
fn a_cell_that_hbase_could_not_take_is_refused_and_leaves_no_trace() {
    let sample = Sample { row: b"mm".into(), qualifier: b"qq".into(), timestamp: 5, ..Sample::default() };
    let (cell, large) = (sample.cell(), vec![b'z'; CELL_BYTES]);
    let mut writer = writer();
    assert_fails(writer.append(b"q", 1, Kind::Put, None, b""), "in no row");
    writer.append_cell(&cell).unwrap();
    for (refused, words) in [
        (Cell { row: b"ma", ..cell }, "rows are out of order: ma comes after mm"),
        (Cell { row: b"m", ..cell }, "rows are out of order"),
        (Cell { qualifier: b"qa", ..cell }, "row mm, column info:qa, timestamp 5 is out of order"),
        (Cell { qualifier: b"q", ..cell }, "out of order"),
        (Cell { timestamp: 6, ..cell }, "out of order"),
        (Cell { kind: Kind::Delete, ..cell }, "out of order"),
        (Cell { row: b"n", timestamp: -1, ..cell }, "row n, column info:qq, timestamp -1 has a negative"),
        (Cell { row: b"", ..cell }, "a row key has 0 bytes"),
        (Cell { row: &large[..=KEY_BYTES], ..cell }, "a row key has 32768 bytes"),
        (Cell { row: b"n", value: &large, ..cell }, "is larger than"),
        (Cell { family: b"other", ..cell }, "got a cell of other"),
    ] {
        assert_fails(writer.append_cell(&refused), words);
    }
    assert_eq!(writer.finish().unwrap().0, write(&family(), Options::new(50), &[sample]));
}

#[test]
fn the_summary_and_the_info_describe_the_cells() {
    let mut writer = writer();
    for (row, timestamp) in [(b"a", None), (b"b", Some(LATEST)), (b"c", None), (b"d", Some(20)), (b"e", None)] {
        writer.start_row(row).unwrap();
        timestamp.into_iter().for_each(|time| writer.append(b"q", time, Kind::Put, None, b"v").unwrap());
    }
    let (file, summary) = writer.finish().unwrap();
    let (first_row, last_row, time_range) = (b"b".to_vec(), b"d".to_vec(), Some((20, 50)));
    let bytes = file.len() as u64;
    assert_eq!(summary, Summary { cells: 2, rows: 2, bytes, first_row, last_row, time_range, ..Summary::default() });
    let reader = open(file);
    let info = reader.info();
    assert_eq!((info.time_range, info.family_markers, info.may_have_tags), (time_range, Some(0), false));
    let mut scanner = reader.scanner();
    assert!(scanner.advance().unwrap() && scanner.cell().timestamp == 50);
}

#[test]
fn markers_for_all_that_is_older_widen_the_time_range() {
    let markers = [(Kind::Delete, 9), (Kind::DeleteFamilyVersion, 9), (Kind::DeleteColumn, 0), (Kind::DeleteFamily, 0)];
    for (kind, earliest) in markers {
        let mut writer = writer();
        writer.start_row(b"a").unwrap();
        writer.append(b"", 9, kind, None, b"").unwrap();
        writer.append(b"q", 12, Kind::Put, Some(1), b"").unwrap();
        let summary = writer.finish().unwrap().1;
        assert_eq!((summary.time_range, summary.has_markers, summary.has_ttls), (Some((earliest, 12)), true, true));
    }
}

#[test]
fn equal_keys_keep_their_order_and_share_a_block() {
    let twice = |sample: Sample| [Sample { value: b"first".into(), ..sample.clone() }, sample];
    let samples: Vec<Sample> = numbered(20).into_iter().flat_map(twice).collect();
    let reader = open(write(&Family { block_size: 1, ..family() }, tiny_blocks(), &samples));
    assert_holds(&reader, &samples, &mut Rng::with_seed(1));
    assert_eq!(reader.split_points(0).unwrap().len(), 20);
}

/// Notes the size of each write, and takes only so many.
struct Disk(Vec<usize>, usize);

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(bytes.len());
        if self.0.len() > self.1 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_wide_row(disk: Disk) -> anyhow::Result<Disk> {
    let mut writer = Writer::new(disk, &family(), Options::new(0))?;
    writer.start_row(b"wide")?;
    (0..2000u32).try_for_each(|number| writer.append(&number.to_be_bytes(), 1, Kind::Put, None, &[0; 1000]))?;
    assert!(writer.size() > 1_900_000);
    Ok(writer.finish()?.0)
}

#[test]
fn one_wide_row_goes_out_in_large_pieces_and_any_failed_write_is_reported() {
    let writes = write_wide_row(Disk(Vec::new(), usize::MAX)).unwrap().0;
    assert!((5..10).contains(&writes.len()) && writes.iter().all(|&size| size < 400_000), "{writes:?}");
    for taken in 0..writes.len() {
        assert_fails(write_wide_row(Disk(Vec::new(), taken)), "no storage space");
    }
}
