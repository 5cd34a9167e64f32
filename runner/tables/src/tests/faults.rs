//! Fails each storage call of each operation in turn, alone and together with all later ones.

use storage::Faults;

use super::*;
use crate::{FolderSink, Replace, list_hfiles, read_hfiles};

/// Four commits, so that the next one is followed by a compaction, and a folder to load.
fn prepared() -> Fixture {
    let fixture = Fixture::new();
    fixture.store.create(&table(), schema(&[], &["m"])).unwrap();
    for number in 1..=4 {
        fixture.write(&[put("a", number, "old"), put(&format!("b{number}"), number, "old")]);
    }
    write_files(&Output::new(fixture.place("in"), schema(&[], &[]), hfile::Options::new(0)), &new_cells()).unwrap();
    fixture
}

fn new_cells() -> Vec<Owned> {
    vec![put("b", 9, "new"), Owned { family: "g".into(), ..put("c", 9, "new") }, put("x", 9, "new")]
}

/// The operation takes effect exactly if it succeeds, and the next job clears what it left.
fn survives_every_fault(prepare: fn() -> Fixture, operation: impl Fn(&Store, &Fixture) -> Result<()>) {
    let clean = prepare();
    let before = clean.contents();
    operation(&clean.store, &clean).unwrap();
    let after = clean.contents();
    for make_faults in [Faults::at, Faults::from] {
        for call in 0.. {
            let (fixture, faults) = (prepare(), make_faults(call));
            let outcome = operation(&store_at(faults.wrap(&fixture.place("store")), &fixture.clock), &fixture);
            assert_eq!(&fixture.contents(), if outcome.is_ok() { &after } else { &before }, "call {call}: {outcome:?}");
            if !faults.struck() {
                assert!(outcome.is_ok() && call > 5);
                break;
            }
            if outcome.is_err() {
                assert_fails(outcome, &["injected fault"]);
            }
            fixture.write(&[put("z", 1, "next")]);
            fixture.store.purge(&table()).unwrap();
            let listed = fixture.store.describe(&table()).unwrap().files;
            assert_eq!(fixture.files_on_disk(), listed, "call {call}");
            assert_eq!(walk(fixture.place("store/staging").path()), BTreeSet::new(), "call {call}");
        }
    }
}

#[test]
fn the_first_job_of_a_store() {
    survives_every_fault(Fixture::new, |store, _| write(store, &new_cells(), WriteOptions::default()));
}

#[test]
fn a_job_with_new_rows_and_its_compaction() {
    let options = WriteOptions { new_rows: true, ..WriteOptions::default() };
    survives_every_fault(prepared, |store, _| write(store, &new_cells(), options.clone()));
}

#[test]
fn a_load_that_replaces() {
    let options = WriteOptions { replace: Replace::Prefix("b".into()), ..WriteOptions::default() };
    survives_every_fault(prepared, |store, fixture| {
        store.load(&fixture.place("in"), &table(), options.clone(), NEVER_CANCELLED).map(drop)
    });
}

#[test]
fn a_compaction() {
    survives_every_fault(prepared, |store, _| store.compact(&table(), NEVER_CANCELLED));
}

#[test]
fn an_undo_and_a_drop() {
    survives_every_fault(prepared, |store, _| store.undo(&table(), None).map(drop));
    survives_every_fault(prepared, |store, _| store.drop_table(&table()).map(drop));
}

#[test]
fn a_killed_commit_is_cleared_by_a_job_on_another_table() {
    for call in 0.. {
        let (fixture, faults) = (Fixture::new(), Faults::from(call));
        let store = store_at(faults.wrap(&fixture.place("store")), &fixture.clock);
        if write(&store, &new_cells(), WriteOptions::default()).is_ok() {
            break;
        }
        fixture.store.create(&"other".parse().unwrap(), schema(&[], &[])).unwrap();
        assert_eq!(fixture.files_on_disk(), 0, "call {call}");
    }
}

#[test]
fn a_folder_appears_whole_or_not_at_all() {
    for call in 0.. {
        let (fixture, faults) = (Fixture::new(), Faults::at(call));
        let target = fixture.place("out");
        let outcome =
            FolderSink::create(&faults.wrap(&target), schema(&[], &[]), hfile::Options::new(0)).and_then(|sink| {
                write_files(&sink.output, &[put("lost", 1, "another attempt")])?;
                sink.commit(&write_files(&sink.output, &new_cells())?, &Provenance::default(), NEVER_CANCELLED)
            });
        match outcome {
            Ok(()) => assert_eq!(visible(&read_hfiles("", &list_hfiles(&target).unwrap(), 0).unwrap()), new_cells()),
            Err(_) => assert_eq!(walk(fixture.folder.path()), BTreeSet::new(), "call {call}"),
        }
        if !faults.struck() {
            break;
        }
    }
}
