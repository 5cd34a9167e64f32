//! Saves rejects, and reads them back.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use engine::Reject;
use storage::Place;
use tempfile::TempDir;

use super::{assert_has, fields, lines, read, read_from, stream};
use crate::{FirstRun, Origin, RejectsFile, TextOptions, TextSource};

fn run() -> FirstRun {
    let parameters = [("date".to_owned(), "2014\n0401".to_owned())].into();
    FirstRun { job: "bill".to_owned(), parameters, timestamp: 7, inputs: vec!["input".to_owned(), "other".to_owned()] }
}

fn save(place: &Place, rejects: &[Reject]) -> RejectsFile {
    let mut file = RejectsFile::create(place, &run()).unwrap();
    rejects.iter().for_each(|reject| file.add(reject).unwrap());
    file.finish().unwrap();
    file
}

fn saved(rejects: &[Reject]) -> String {
    let folder = TempDir::new().unwrap();
    save(&Place::local(&folder.path().join("rejects")), rejects).keep();
    fs::read_to_string(folder.path().join("rejects")).unwrap()
}

#[test]
fn repaired_records_keep_their_layout_file_and_line() {
    let input = fields("line,city,cost");
    let options = TextOptions { encoding: Some("gbk".to_owned()), skip_lines: 1, ..TextOptions::default() };
    let reordered = encoding_rs::GBK.encode("title\ncost;city;line\r\n1;a;1\r\n北京;2\r\n3;\"b;3\r\n").0;
    let mut rejects = read(reordered, &input, &options).unwrap().rejects;
    rejects
        .extend(read_from(|| stream("b \"1\".txt", "#4,c\n5,d,5\n"), &input, &TextOptions::default()).unwrap().rejects);
    let text = saved(&rejects);
    assert_has(&text, &["\n# \"in.txt\" line 4: it has 2 fields", "\n北京;2\n"]);

    let again = read(&text, &input, &options).unwrap();
    assert_eq!((again.records.len(), again.rejects.len()), (0, 3));

    let repaired = text.replace("北京;2", "0.5;北京;2").replace("\"b;3", "b;3").replace("#4,c", "#4,c,9");
    for edited in [repaired.clone(), format!("\u{FEFF}{}", repaired.replace('\n', "\r\n"))] {
        let outcome = read(edited, &input, &options).unwrap();
        assert_eq!(outcome.rows(), ["2/北京/0.5", "3/b/3", "#4/c/9"]);
        let places: Vec<_> = outcome.records.iter().map(|(file, line, _)| (file.as_str(), *line)).collect();
        assert_eq!(places, [("in.txt", 4), ("in.txt", 5), ("b \"1\".txt", 1)]);
        assert_eq!((outcome.skipped, outcome.rejects.len()), (0, 0));
    }
    assert_has(&read(text, &fields("a,b"), &options).unwrap_err(), &["layout"]);
}

#[test]
fn any_record_that_a_plugin_refuses_comes_back_the_same() {
    let text = "a,b\n# input: \"other\",c\n\n#,#\r##,\"x\n# \"\"f\"\" line 1: y\r\n\n#\"\n \n";
    for input in [lines(), fields("one,two"), fields("")] {
        let first = read(text, &input, &TextOptions::default()).unwrap();
        assert_eq!(read(saved(&first.originals), &input, &TextOptions::default()).unwrap().records, first.records);
    }
}

#[test]
fn rows_and_other_inputs_are_saved_but_not_read() {
    let mut rejects = read("a\nb\n", &lines(), &TextOptions::default()).unwrap().originals;
    rejects[0].input = 1;
    let (source, reason) = ("ns1:orders".to_owned(), "no\ndate".to_owned());
    rejects.push(Reject { source, key: Some(b"k\n".to_vec()), reason, ..Reject::default() });
    let text = saved(&rejects);
    assert!(text.ends_with("# \"ns1:orders\" key k\\x0A: no date\n"));
    let outcome = read(text, &lines(), &TextOptions::default()).unwrap();
    assert_eq!((outcome.rows(), outcome.skipped, outcome.notes.len()), (vec!["b".to_owned()], 1, 1));
}

#[test]
fn the_file_is_new_private_and_gone_unless_kept() {
    let folder = TempDir::new().unwrap();
    let place = Place::local(&folder.path().join("rejects"));
    drop(save(&place, &[]));
    assert!(!place.path().exists());

    save(&place, &[]).keep();
    assert_eq!(place.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&RejectsFile::create(&place, &run()).err().unwrap().to_string(), &["already exists"]);
    let source = TextSource::new(Origin::Place(place), &lines(), &TextOptions::default()).unwrap();
    assert_eq!(source.first_run(), Some(&run()));

    fs::write(folder.path().join("bills"), "1\n").unwrap();
    let mixed = read_from(|| Origin::Place(Place::local(folder.path())), &lines(), &TextOptions::default());
    assert_has(&mixed.unwrap_err(), &["rejects of an earlier job"]);
}
