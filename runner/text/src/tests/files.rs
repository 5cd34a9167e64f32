//! Folders, patterns and compressed files.

use std::fs;
use std::io::{Read, Write};
use std::sync::Mutex;

use engine::Source;
use storage::Place;
use tempfile::TempDir;

use super::{Outcome, assert_has, fields, lines, read_from, stream};
use crate::{Origin, TextOptions, TextSource};

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    }
    folder
}

fn at(folder: &TempDir, location: &str) -> Origin {
    Origin::Place(Place::local(&folder.path().join(location)))
}

fn read_at(folder: &TempDir, location: &str) -> Result<Outcome, String> {
    read_from(|| at(folder, location), &lines(), &TextOptions::default())
}

fn compressed(extension: &str, text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    match extension {
        "gz" => flate2::read::GzEncoder::new(text, Default::default()).read_to_end(&mut bytes).unwrap(),
        "bz2" => bzip2::read::BzEncoder::new(text, bzip2::Compression::fast()).read_to_end(&mut bytes).unwrap(),
        _ => return zstd::encode_all(text, 1).unwrap(),
    };
    bytes
}

#[test]
fn folders_and_patterns_pass_over_hidden_files() {
    let names = ["in/b", "in/a", "in/day=1/c", "in/_SUCCESS", "in/.a.crc", "in/_temporary/c", "in/~$a", "_named"];
    let folder = folder(&names.map(|name| (name, name.as_bytes())));
    fs::write(folder.path().join("in/empty"), "").unwrap();
    for location in ["in", "in/*", "i?"] {
        let outcome = read_at(&folder, location).unwrap();
        assert_eq!(outcome.rows(), ["in/a", "in/b", "in/day=1/c"]);
        assert_has(&outcome.notes[0], &["hidden"]);
    }
    assert_eq!(read_at(&folder, "in/*/c").unwrap().rows(), ["in/day=1/c"]);
    assert_eq!(read_at(&folder, "_named").unwrap().rows(), ["_named"]);
    assert_has(&read_at(&folder, "in/*.csv").unwrap_err(), &["does not exist"]);
    assert_has(&read_at(&folder, "in/*S").unwrap_err(), &["has no record"]);
}

#[test]
fn each_file_has_a_layout_of_its_own() {
    let folder = folder(&[("a", b"1,x"), ("b", b"value;key\r\ny;2\r\n"), ("c", b"key\tvalue\n"), ("d", b"\n3|z")]);
    let outcome = read_from(|| at(&folder, ""), &fields("key,value"), &TextOptions::default()).unwrap();
    assert_eq!(outcome.rows(), ["1/x", "2/y", "3/z"]);
    assert_eq!(outcome.records.iter().map(|record| record.1).collect::<Vec<_>>(), [1, 2, 2]);
    assert_eq!(outcome.skipped, 3);
}

#[test]
fn the_fingerprint_is_of_content_alone() {
    let fingerprint = |files: &[(&str, &[u8])]| read_at(&folder(files), "").unwrap().fingerprint;
    let first = fingerprint(&[("a", b"1\n"), ("b", b"2\n")]);
    assert_eq!(fingerprint(&[("y", b"2\n"), ("z.gz", &compressed("gz", b"1\n"))]), first);
    assert_ne!(fingerprint(&[("a", b"1\n"), ("b", b"3\n")]), first);
}

#[test]
fn compressed_files_are_read_whole_or_not_at_all() {
    for extension in ["gz", "bz2", "zst"] {
        let members = [compressed(extension, b"one\ntw"), compressed(extension, b"o\n")].concat();
        let name = format!("in.{}", extension.to_uppercase());
        let read = |name: &str, bytes: &[u8]| read_from(|| stream(name, bytes), &lines(), &TextOptions::default());
        assert_eq!(read(&name, &members).unwrap().rows(), ["one", "two"]);
        for missing in [1, 9, members.len()] {
            assert_has(&read(&name, &members[..members.len() - missing]).unwrap_err(), &[&name, "cut short"]);
        }
        assert_has(&read(&name, b"plain text, in fact\n").unwrap_err(), &[&name, "does not decompress"]);
        assert_has(&read("in.txt", &members).unwrap_err(), &["in.txt", "is compressed"]);
    }
}

#[test]
fn a_file_that_is_being_written_fails() {
    let folder = folder(&[("in/a.txt", b"1\n"), ("in/b.txt._COPYING_", b"2\n")]);
    for location in ["in", "in/*.txt", "in/b.txt"] {
        assert_has(&read_at(&folder, location).unwrap_err(), &["b.txt._COPYING_", "still being copied"]);
    }
    let source = TextSource::new(at(&folder, "in/a.txt"), &lines(), &TextOptions::default()).unwrap();
    while source.next_split(100).unwrap().is_some() {}
    fs::File::options().append(true).open(folder.path().join("in/a.txt")).unwrap().write_all(b"2\n").unwrap();
    assert_has(&source.finish().unwrap_err().to_string(), &["a.txt changed"]);
}

#[test]
fn a_link_to_its_own_folder_fails() {
    let folder = folder(&[("in/a", b"1\n")]);
    std::os::unix::fs::symlink(".", folder.path().join("in/again")).unwrap();
    assert_has(&read_at(&folder, "in").unwrap_err(), &["link"]);
}

#[test]
fn threads_cut_files_side_by_side() {
    let content = |file: usize| (0..file % 7 * 40).map(|line| format!("{file}.{line}\n")).collect::<String>();
    let folder = folder(&[]);
    for file in 0..60 {
        fs::write(folder.path().join(format!("{file:02}.gz")), compressed("gz", content(file).as_bytes())).unwrap();
    }
    let source = TextSource::new(at(&folder, ""), &lines(), &TextOptions::default()).unwrap();
    let splits = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while let Some(split) = source.next_split(600).unwrap() {
                    splits.lock().unwrap().push(split);
                }
            });
        }
    });
    let (mut splits, mut outcome) = (splits.into_inner().unwrap(), Outcome::default());
    splits.sort_by_key(|split| split.start);
    splits.iter().for_each(|split| outcome.add(&source, split).unwrap());
    assert_eq!(outcome.rows(), (0..60).map(content).collect::<String>().lines().collect::<Vec<_>>());
    assert_eq!(Some(splits.iter().map(|split| split.size).sum()), source.size());
    assert!(source.locate(outcome.originals[41].position).ends_with("/02.gz line 2"));
}

#[test]
fn long_splits_give_the_same_records_and_hold_little() {
    let text: String = (0..60_000).map(|line| format!("{line:090}\r\n")).collect();
    let (marked, packed) = (format!("\u{FEFF}{}", text.trim_end()), compressed("gz", &text.as_bytes()[..92 * 20_000]));
    let folder =
        folder(&[("in/a", marked.as_bytes()), ("in/b.gz", &packed), ("in/c", b"short"), ("in/d", text.as_bytes())]);
    let open = || TextSource::new(at(&folder, "in"), &lines(), &TextOptions::default()).unwrap();
    let (source, mut splits, mut outcome) = (open(), Vec::new(), Outcome::default());
    while let Some(split) = source.next_long_split(4 << 20, 3 << 19).unwrap() {
        assert!(split.bytes.len() <= 3 << 19);
        splits.push(split);
    }
    assert!(splits.iter().any(|split| split.size >= 4 << 20));
    splits.iter().for_each(|split| outcome.add(&source, split).unwrap());
    let expected = super::drain(&open(), 1 << 20).unwrap();
    assert!(outcome.rows() == expected.rows() && outcome.originals == expected.originals);
    assert_eq!(source.fingerprint(), expected.fingerprint);
}
