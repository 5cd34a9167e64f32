//! The cache of compiled code.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use crate::support::{Outcome, Workspace, plugin};

const FOLDER: &str = "cache/runner/compiled";

/// Runs a job with a cache of the workspace's own, checks its result, and gives the cache's files.
fn run(workspace: &Workspace) -> Vec<PathBuf> {
    workspace.write("in.txt", "key 3\n");
    let mut job = workspace.command(&["run", &plugin("reducer"), "--input", "in.txt", "--output", "-"]);
    assert_eq!(Outcome::of(job.env("XDG_CACHE_HOME", workspace.path("cache"))).ok(), "key\t3\n");
    fs::read_dir(workspace.path(FOLDER)).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn code_is_kept_for_its_owner_and_used_again() {
    let workspace = Workspace::new();
    let [entry] = &run(&workspace)[..] else { panic!("one entry was expected") };
    let first = fs::metadata(entry).unwrap();
    assert_eq!((fs::metadata(workspace.path(FOLDER)).unwrap().mode() & 0o777, first.mode() & 0o777), (0o700, 0o600));
    run(&workspace);
    assert_eq!(fs::metadata(entry).unwrap().ino(), first.ino());
}

#[test]
fn a_damaged_entry_is_replaced() {
    let workspace = Workspace::new();
    let entry = run(&workspace).remove(0);
    let whole = fs::read(&entry).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 4] ^= 1;
    for damaged in [&flipped, &whole[..whole.len() / 2], &[]] {
        fs::write(&entry, damaged).unwrap();
        run(&workspace);
        assert!(fs::read(&entry).unwrap() == whole);
    }
}

#[test]
fn a_folder_that_is_unusable_or_open_to_others_is_left_alone() {
    let workspace = Workspace::new();
    workspace.write("cache", "a file");
    run(&workspace);

    let workspace = Workspace::new();
    fs::create_dir_all(workspace.path(FOLDER)).unwrap();
    fs::set_permissions(workspace.path(FOLDER), Permissions::from_mode(0o777)).unwrap();
    assert!(run(&workspace).is_empty());
}

#[test]
fn the_entries_used_longest_ago_make_room() {
    let workspace = Workspace::new();
    fs::create_dir_all(workspace.path(FOLDER)).unwrap();
    fs::set_permissions(workspace.path(FOLDER), Permissions::from_mode(0o700)).unwrap();
    let add = |name: &str, used| {
        let path = workspace.path(FOLDER).join(name);
        let file = File::create(&path).unwrap();
        file.set_len(600 << 20).and_then(|()| file.set_modified(used)).unwrap();
        path
    };
    let (old, recent) = (add("old.code", SystemTime::UNIX_EPOCH), add("recent.code", SystemTime::now()));
    let foreign = add("notes.txt", SystemTime::UNIX_EPOCH);
    let entries = run(&workspace);
    assert!(entries.len() == 3 && !entries.contains(&old) && entries.contains(&recent) && entries.contains(&foreign));
}
