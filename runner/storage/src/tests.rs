//! The local disk. `runner-remote` puts HDFS and S3 through the same paces.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::SystemTime;

use anyhow::Result;
use tempfile::TempDir;

use crate::claim::{MARKER, STALE_AFTER, is_abandoned};
use crate::{Faults, Place, StagedFolder, ensure_finished, has_ended, is_kind, this_process};

fn scratch() -> (TempDir, Place) {
    let folder = TempDir::new().unwrap();
    let place = Place::local(folder.path());
    (folder, place)
}

fn put(root: &Place, path: &str) -> Result<()> {
    let file = root.join(path);
    file.parent().unwrap().create_folder()?;
    file.write(path.as_bytes())
}

/// Every file and folder under `root`.
fn tree(root: &Place) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in root.list().unwrap() {
        let name = entry.place.name();
        paths.push(name.to_string());
        if entry.is_folder {
            paths.extend(tree(&entry.place).iter().map(|inner| format!("{name}/{inner}")));
        }
    }
    paths
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, words: &str) {
    let message = format!("{:#}", outcome.err().expect("it succeeded"));
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_file_reads_back_across_writeback_steps() {
    let (_guard, root) = scratch();
    let content = b"0123456789a".repeat(1 << 20);
    let mut file = root.join("big").create().unwrap();
    content.chunks(3_000_001).for_each(|piece| file.write_all(piece).unwrap());
    file.finish().unwrap();
    assert!(root.join("big").read(u64::MAX).unwrap() == content);
    assert_fails(root.join("big").read(10), "the limit is 10");
}

#[test]
fn reads_past_the_end_and_of_a_file_that_shrank_fail() {
    let (guard, root) = scratch();
    put(&root, "four").unwrap();
    let file = root.join("four").open().unwrap();
    assert_fails(file.read_at(2, &mut [0; 3]), "four: it has 4");
    assert_fails(file.read_at(u64::MAX, &mut [0; 3]), "four: it has 4");
    fs::write(guard.path().join("four"), "2.").unwrap();
    assert_fails(file.read_at(0, &mut [0; 4]), "shrank");
}

#[test]
fn nothing_is_overwritten() {
    let (_guard, root) = scratch();
    for path in ["a", "b", "folder/c"] {
        put(&root, path).unwrap();
    }
    root.join("empty").create_folder().unwrap();
    for outcome in [
        root.join("a").write(b"new"),
        root.join("b").rename_to(&root.join("a")),
        root.join("folder").rename_to(&root.join("empty")),
    ] {
        assert!(is_kind(&outcome.unwrap_err(), ErrorKind::AlreadyExists));
    }
    assert_eq!(root.join("a").read(9).unwrap(), b"a");
}

#[test]
fn links_are_followed_to_read_and_not_to_remove() {
    let (guard, root) = scratch();
    put(&root, "kept/file").unwrap();
    symlink("kept", guard.path().join("link")).unwrap();
    symlink("nowhere", guard.path().join("broken")).unwrap();
    let folders: Vec<_> = root.list().unwrap().iter().map(|entry| entry.is_folder).collect();
    assert_eq!(folders, [false, true, true]);
    assert_fails(root.join("broken").open(), "broken");
    root.join("link").remove_all().unwrap();
    assert_eq!(tree(&root), ["broken", "kept", "kept/file"]);
}

#[test]
fn a_device_does_not_pass_for_an_empty_file() {
    assert_fails(Place::local("/dev/null".as_ref()).open(), "a pipe or a device");
}

#[test]
fn a_private_folder_is_closed_to_others() {
    let (guard, root) = scratch();
    root.join("a/b").create_private_folder().unwrap();
    for path in ["a", "a/b"] {
        assert_eq!(fs::metadata(guard.path().join(path)).unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn patterns_match_as_in_a_shell() {
    let (_guard, root) = scratch();
    let root = root.join("odd[1]");
    for path in ["d1/a.txt", "d1/.b.txt", "d2/c.txt", "d2/c.csv", "d2/deep/e.txt", "d3", "x[1].txt", "x1.txt"] {
        put(&root, path).unwrap();
    }
    let found = |pattern| {
        let entries = root.join(pattern).glob().unwrap();
        entries.iter().map(|entry| entry.place.name()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(found("d?/*.txt"), "a.txt c.txt");
    assert_eq!(found("*/c.{txt,csv}"), "c.csv c.txt");
    assert_eq!(found("*/deep/e.txt"), "e.txt");
    assert_eq!(found("d1/.*"), ".b.txt");
    assert_eq!(found("x[1].txt"), "x[1].txt");
    assert_eq!(found("x[0-9].txt"), "x1.txt");
    assert_eq!(found("none/*"), "");
    assert_fails(root.join("**/e.txt").glob(), "** is not supported");
}

fn job(target: &Place) -> Result<()> {
    let staged = StagedFolder::create(target)?;
    for path in ["info/kept", "info/lost", "other/lost", "top"] {
        put(staged.place(), path)?;
    }
    staged.commit(&["info/kept", "top"])?;
    staged.commit(&["info/kept", "top"])
}

const OUTPUT: [&str; 4] = ["out", "out/info", "out/info/kept", "out/top"];

#[test]
fn a_commit_publishes_exactly_the_kept_files() {
    let (_guard, root) = scratch();
    job(&root.join("new/out")).unwrap();
    assert_eq!(tree(&root.join("new")), OUTPUT);
    ensure_finished(&root.join("new/out/info")).unwrap();
    assert_fails(job(&root.join("new/out")), "already exists");
    assert_fails(StagedFolder::check(&root.join("new/out/top")), "already exists");
}

#[test]
fn a_commit_fails_if_a_file_is_missing_or_the_target_has_appeared() {
    let (_guard, root) = scratch();
    let staged = StagedFolder::create(&root.join("out")).unwrap();
    assert_fails(staged.commit(&["missing"]), "has vanished");
    root.join("out").create_folder().unwrap();
    put(staged.place(), "file").unwrap();
    assert_fails(staged.commit(&["file"]), "exists");
    drop(staged);
    assert_eq!(tree(&root), ["out"]);
}

#[test]
fn a_running_job_is_spared_and_its_folder_is_not_read() {
    let (_guard, root) = scratch();
    let running = StagedFolder::create(&root.join("slow")).unwrap();
    put(running.place(), "info/file").unwrap();
    job(&root.join("out")).unwrap();
    assert_fails(ensure_finished(running.place()), "is unfinished");
    assert_fails(ensure_finished(&running.place().join("info/file")), "is unfinished");
    running.commit(&["info/file"]).unwrap();
}

#[test]
fn a_long_job_that_has_just_removed_its_marker_is_spared() {
    let (_guard, root) = scratch();
    let running = StagedFolder::create(&root.join("slow")).unwrap();
    fs::File::open(running.place().path()).unwrap().set_modified(SystemTime::now() - 2 * STALE_AFTER).unwrap();
    let listed = root.list().unwrap().remove(0);
    running.place().join(MARKER).remove_all().unwrap();
    assert!(!is_abandoned(&listed).unwrap());
}

#[test]
fn any_failed_call_leaves_the_output_whole_or_absent() {
    for call in 0.. {
        let (_guard, root) = scratch();
        let faults = Faults::at(call);
        match job(&faults.wrap(&root.join("out"))) {
            Ok(()) => assert_eq!(tree(&root), OUTPUT, "call {call}"),
            Err(_) => assert_eq!(tree(&root), [""; 0], "call {call}"),
        }
        if !faults.struck() {
            assert!(call > 20);
            break;
        }
    }
}

#[test]
fn the_next_job_clears_what_a_kill_at_any_call_left() {
    for call in 0.. {
        let (_guard, root) = scratch();
        let faults = Faults::from(call);
        let _ = job(&faults.wrap(&root.join("out")));
        for entry in root.list().unwrap() {
            // Killed between the marker's removal and the rename, it is known to be dead only by its age.
            if entry.place.join(MARKER).stat().unwrap().is_none() {
                let folder = fs::File::open(entry.place.path()).unwrap();
                folder.set_modified(SystemTime::now() - 2 * STALE_AFTER).unwrap();
            }
        }
        if root.join("out").stat().unwrap().is_none() {
            job(&root.join("out")).unwrap();
        }
        assert_eq!(tree(&root), OUTPUT, "call {call}");
        if !faults.struck() {
            break;
        }
    }
}

#[test]
fn only_a_process_of_this_machine_is_known_to_have_ended() {
    let running = this_process();
    let machine = running.split(' ').next().unwrap();
    let never_used = i32::MAX;
    assert!(!has_ended(&running));
    assert!(has_ended(&format!("{machine} {never_used}")));
    assert!(!has_ended(&format!("elsewhere {never_used}")));
    assert!(!has_ended(&format!("{machine} -1")) && !has_ended(""));
}
