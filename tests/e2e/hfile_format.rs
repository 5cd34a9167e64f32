//! The HFile format against HBase's own reader and writer, a real cluster, and files that others wrote.

#[path = "../../runner/hfile/src/tests/sample.rs"]
mod sample;

use std::path::{Path, PathBuf};

use cells::{Bloom, Compression, Cursor, Encoding, Escaped, Family, Kind, Schema, Selection};
use fastrand::Rng;
use hfile::{Options, Reader, Writer};
use storage::Place;
use tables::{FileSet, StoreFile};

use self::sample::{FAMILY, Sample, assert_holds, families, samples, tiny_blocks, write};
use crate::support::{Workspace, assert_same_lines, unique};

fn open(path: &Path) -> Reader {
    Reader::open(Place::local(path).open().unwrap()).unwrap()
}

/// The test cluster has no codec for ZSTD.
fn hbase_families() -> Vec<Family> {
    families().into_iter().filter(|family| family.compression != Compression::Zstd).collect()
}

/// Runs `Formats.java` on these cells and the folder `files`.
fn formats(workspace: &Workspace, verb: &str, samples: &[Sample], settings: &[String]) -> String {
    let line = |Sample { row, qualifier, timestamp, kind, ttl, value }: &Sample| {
        let [row, qualifier, value] = [row, qualifier, value].map(|bytes| Escaped(bytes));
        format!("{row}\t{qualifier}\t{timestamp}\t{}\t{}\t{value}\n", *kind as u8, ttl.unwrap_or(0))
    };
    workspace.write("cells", samples.iter().map(line).collect::<String>());
    let arguments = ["java", "Formats", verb, "cells", "files"].into_iter().chain(settings.iter().map(String::as_str));
    workspace.peer(&arguments.collect::<Vec<_>>())
}

#[test]
fn hbase_reads_and_seeks_in_all_that_we_write() {
    let workspace = Workspace::new();
    let mut random = Rng::with_seed(1);
    let mut samples = samples(&mut random, 250);
    // More than Hadoop's decompressors take at once.
    samples.iter_mut().rfind(|sample| sample.kind == Kind::Put).unwrap().value =
        (0..300_000).map(|_| random.u8(..)).collect();
    let mut written = Vec::new();
    for (number, family) in hbase_families().into_iter().enumerate() {
        // Three sizes against four blooms and five encodings, so that each meets all of those.
        let (block_size, levels) = [(200, 3), (2000, 2), (20_000, 1)][number % 3];
        let family = Family { block_size, ..family };
        workspace.write(&format!("files/{number:032x}"), write(&family, tiny_blocks(), &samples));
        written.push((family, levels));
    }
    let report = formats(&workspace, "check", &samples, &[]);
    assert_eq!(report.lines().count(), written.len());
    for (line, (family, levels)) in report.lines().zip(written) {
        let words: Vec<&str> = line.split(' ').collect();
        let [found_levels, turned_away, before_middle] = [2, 3, 4].map(|at| words[at].parse::<u32>().unwrap());
        assert_eq!((words[1], found_levels), (family.bloom.name(), levels), "{family:?}");
        assert_eq!(turned_away > 90, family.bloom != Bloom::None, "{line}");
        assert!((30..70).contains(&before_middle), "{line}");
    }
}

#[test]
fn we_read_and_seek_in_all_that_hbase_writes() {
    const LAYOUTS: [&str; 6] = ["v2", "mvcc", "mvcc,v2", "tags", "tags,mvcc", "tags,compressed,mvcc"];
    const REFUSED: [(&str, &str); 3] = [("tag1", "access list"), ("tag2", "visibility label"), ("tag5", "MOB file")];
    let workspace = Workspace::new();
    let mut random = Rng::with_seed(2);
    let samples = samples(&mut random, 250);
    let untagged: Vec<Sample> = samples.iter().map(|sample| Sample { ttl: None, ..sample.clone() }).collect();
    let mut written = Vec::new();
    for family in hbase_families().into_iter().filter(|family| family.bloom == Bloom::None) {
        for layout in LAYOUTS {
            let Family { compression, encoding, .. } = family;
            let bloom = Bloom::ALL[random.usize(..Bloom::ALL.len())];
            let checksum = ["CRC32C", "CRC32", "NULL"][random.usize(..3)];
            // Only a large block overflows the dictionary of compressed tags.
            let block_size = if compression == Compression::None { 65536 } else { [100, 1000][random.usize(..2)] };
            let name = format!("{compression},{encoding},{bloom},{checksum},{block_size},{layout}");
            written.push((name, (compression, encoding, bloom)));
        }
    }
    let refused = |tag| format!("NONE,FAST_DIFF,ROW,CRC32C,1000,tags,compressed,{tag}");
    let names = written.iter().map(|file| file.0.clone()).chain(REFUSED.map(|(tag, _)| refused(tag)));
    formats(&workspace, "write", &samples, &names.collect::<Vec<_>>());

    for (name, settings) in written {
        println!("{name}");
        let reader = open(&workspace.path("files").join(&name));
        let info = reader.info();
        assert_eq!(((info.compression, info.encoding, info.bloom), info.sequence_id), (settings, Some(42)));
        assert_eq!(reader.describe().contains("HFile 2.3"), name.contains("v2"));
        assert_holds(&reader, if name.contains("tags") { &samples } else { &untagged }, &mut random);
        let mut scanner = reader.scanner();
        for number in 0..samples.len() as u64 {
            assert!(scanner.advance().unwrap());
            assert_eq!(scanner.sequence(), if name.contains("mvcc") { number.pow(3) } else { 0 });
        }
    }
    for (tag, words) in REFUSED {
        let mut scanner = open(&workspace.path("files").join(refused(tag))).scanner();
        let error = (0..samples.len()).find_map(|_| scanner.advance().err()).unwrap();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_bulk_load_hides_only_the_earlier_writes_of_a_flushed_file() {
    let workspace = Workspace::new();
    let rows = |value: &str| -> Vec<Sample> {
        (b'a'..=b'f').map(|row| Sample { row: vec![row], value: value.into(), ..Sample::default() }).collect()
    };
    // Its cells have the sequence ids 0, 1, 8, 27, 64 and 125, and the file has 42.
    let flushed = "NONE,NONE,ROW,CRC32C,1000,mvcc";
    formats(&workspace, "write", &rows("flushed"), &[flushed.to_owned()]);
    let family = Family::new(FAMILY).unwrap();
    workspace.write("files/loaded", write(&family, tiny_blocks(), &rows("loaded")));
    let file = |name: &str, sequence| {
        let place = Place::local(&workspace.path("files").join(name));
        StoreFile { sequence, ..StoreFile::at(place, FAMILY, b"a", b"f", 0) }
    };
    let files = vec![file(flushed, None), file("loaded", Some(10))];
    let table = FileSet::new("t", Schema::new(vec![family], Vec::new()).unwrap(), files, 0);
    let mut cells = table.cursor(&Selection::default());
    for value in ["loaded", "loaded", "loaded", "flushed", "flushed", "flushed"] {
        assert!(cells.advance().unwrap());
        assert_eq!(cells.cell().value, value.as_bytes());
    }
}

#[test]
fn a_cluster_loads_our_files_and_obeys_their_markers_and_ttls() {
    const CENTURY: i64 = 100 * 365 * 86_400_000;
    // For every sixth row: a cell of the second file, and which of a@20, a@10 and b@20 in the first it leaves.
    let cases = [
        ("a", 20, Kind::Delete, None, [false, true, true]),
        ("a", 25, Kind::DeleteColumn, None, [false, false, true]),
        ("", 15, Kind::DeleteFamily, None, [true, false, true]),
        ("", 20, Kind::DeleteFamilyVersion, None, [false, true, false]),
        ("c", 30, Kind::Put, Some(1000), [true; 3]),
        ("c", 30, Kind::Put, Some(CENTURY), [true; 3]),
    ];
    let (mut first, mut second, mut rows, mut expected) = (Vec::new(), Vec::new(), String::new(), String::new());
    for (number, (qualifier, timestamp, kind, ttl, left)) in cases.into_iter().cycle().take(900).enumerate() {
        let row = format!("{number:03}北").into_bytes();
        let put = |qualifier: &str, timestamp| Sample {
            row: row.clone(),
            qualifier: qualifier.into(),
            timestamp,
            value: format!("{number}@{timestamp}").into(),
            ..Sample::default()
        };
        let puts = [put("a", 20), put("a", 10), put("b", 20)];
        let later = Sample { kind, ttl, value: Vec::new(), ..put(qualifier, timestamp) };
        for (sample, _) in puts.iter().zip(left).chain([(&later, ttl == Some(CENTURY))]).filter(|cell| cell.1) {
            expected += &format!("{}\n", sample.cell());
        }
        rows += &format!("{}\n", Escaped(&row));
        first.extend(puts);
        second.push(later);
    }
    let workspace = Workspace::new();
    let files = [(first, Compression::Lz4, Encoding::RowIndexV1), (second, Compression::Snappy, Encoding::FastDiff)];
    for (number, (samples, compression, encoding)) in files.into_iter().enumerate() {
        let family = Family { compression, encoding, block_size: 300, ..Family::new(FAMILY).unwrap() };
        workspace.write(&format!("files/{FAMILY}/{number:032x}"), write(&family, tiny_blocks(), &samples));
    }
    workspace.write("rows", rows);
    let folder = format!("file://{}", workspace.path("files").display());
    let found = workspace.peer(&["java", "Formats", "load", &unique("format"), &folder, "rows"]);
    assert_same_lines(&found, &expected.repeat(3));
}

/// Public test data of Apache Hudi and of Bigtable's HBase client, which the project does not hold.
mod samples {
    use super::*;

    fn folder() -> PathBuf {
        std::env::var_os("RUNNER_SAMPLE_HFILES").expect("RUNNER_SAMPLE_HFILES must name the folder of samples").into()
    }

    #[test]
    #[ignore = "needs the folder in RUNNER_SAMPLE_HFILES"]
    fn files_of_hbase_2_4() {
        let long_prefix = format!("hudi-key-{}-", "a".repeat(100));
        for (name, cells, levels, prefix, suffix) in [
            ("2_4_9_16KB_NONE_5000", 5000, 1, "hudi-key-", ""),
            ("2_4_9_64KB_NONE_5000", 5000, 1, "hudi-key-", ""),
            ("2_4_9_16KB_GZ_20000", 20_000, 1, "hudi-key-", ""),
            ("2_4_9_512KB_GZ_20000", 20_000, 1, "hudi-key-", ""),
            ("2_4_13_16KB_GZ_20000_fake_first_key", 20_000, 1, "hudi-key-", "-abcdefghij"),
            ("2_4_13_1KB_GZ_20000_large_keys", 20_000, 2, &long_prefix, ""),
            ("2_4_9_no_entry", 0, 1, "", ""),
        ] {
            let reader = open(&folder().join(format!("hudi/hudi_1_0_hbase_{name}.hfile")));
            reader.verify().unwrap();
            assert!(reader.describe().contains(&format!("index levels    {levels}\n")));
            let row = |number: usize| format!("{prefix}{number:09}{suffix}");
            let line = |number: usize| format!("{}\t:\t{}\thudi-value-{number:09}", row(number), i64::MAX);
            let mut scanner = reader.scanner();
            for number in 0..cells {
                assert!(scanner.advance().unwrap());
                assert_eq!(scanner.cell().to_string(), line(number));
            }
            assert!(!scanner.advance().unwrap());
            for number in (0..cells).rev().step_by(97) {
                scanner.seek(row(number).as_bytes()).unwrap();
                assert!(scanner.advance().unwrap());
                assert_eq!(scanner.cell().to_string(), line(number));
            }
        }
    }

    #[test]
    #[ignore = "needs the folder in RUNNER_SAMPLE_HFILES"]
    fn exported_snapshots() {
        let expected: String =
            (0..100).map(|number| format!("{number:02}\tcf:a\t1617828990\tvalue{number}\n")).collect();
        for name in ["test-snapshot", "test-snappy-snapshot"] {
            let location = format!("snapshot:{}#{name}", folder().join("snapshot-2022").display());
            assert_same_lines(&Workspace::new().cells(&location), &expected);
        }
    }
}
