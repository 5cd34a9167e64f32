//! Lines into a folder, and onto a stream.

use std::fs::{self, File};

use engine::{LineSink, OutputFile};
use storage::Place;
use tempfile::TempDir;

use crate::{FolderSink, PrintSink};

/// Writes the second task first, and one attempt that loses. Gives the winners' files and their lines.
fn write_tasks(sink: &dyn LineSink) -> (Vec<OutputFile>, String) {
    let task = |lines: &str, times: usize| {
        let mut writer = sink.writer().unwrap();
        (0..times).for_each(|_| writer.write(lines.as_bytes()).unwrap());
        writer.finish().unwrap()
    };
    let long = "one\n".repeat(100_000);
    let (second, _, empty, first) = (task("two\n", 1), task("lost\n", 1), task("", 1), task(&long, 4));
    ([first, empty, second].concat(), long.repeat(4) + "two\n")
}

#[test]
fn a_folder_appears_with_its_parts_in_order() {
    let scratch = TempDir::new().unwrap();
    let place = Place::local(&scratch.path().join("out"));
    write_tasks(&FolderSink::create(&place).unwrap());
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);

    let sink = FolderSink::create(&place).unwrap();
    let (files, lines) = write_tasks(&sink);
    assert!(!place.path().exists());
    sink.commit(&files).and_then(|()| sink.commit(&files)).unwrap();
    let parts = place.list().unwrap();
    assert_eq!(parts.iter().map(|part| part.place.name()).collect::<Vec<_>>(), ["part-00000", "part-00001"]);
    assert!(parts.iter().map(|part| fs::read_to_string(part.place.path()).unwrap()).collect::<String>() == lines);
    assert!(FolderSink::create(&place).is_err());
}

#[test]
fn lines_are_printed_once_at_the_commit() {
    let scratch = TempDir::new().unwrap();
    let printed = scratch.path().join("printed");
    let sink = PrintSink::new(scratch.path(), Box::new(File::create(&printed).unwrap())).unwrap();
    let (files, lines) = write_tasks(&sink);
    assert_eq!(fs::read_to_string(&printed).unwrap(), "");
    sink.commit(&files).and_then(|()| sink.commit(&files)).unwrap();
    assert!(fs::read_to_string(&printed).unwrap() == lines);
}
