use super::{bills, run_bill};
use crate::support::Workspace;

#[test]
fn a_dry_run_foretells_the_job_and_writes_nothing() {
    let workspace = Workspace::new();
    workspace.write("bill.txt", bills(100_000..300_000, "1"));
    for output in ["table:bill", "out"] {
        let shown = run_bill(&workspace, &["--input", "bill.txt", "--output", output, "--dry-run"]).ok();
        for words in ["a sample from", "20140401100000\tinfo:01_day\t", "%  keys that start with 20140401"] {
            assert!(shown.contains(words), "{shown}");
        }
        let rows = shown.split_once(" cells in ").unwrap().1.split(' ').next().unwrap().replace(',', "");
        assert!((195_000..205_000).contains(&rows.parse().unwrap()), "{shown}");
    }
    assert_eq!(std::fs::read_dir(workspace.path("")).unwrap().count(), 1);
}

#[test]
fn a_dry_run_shows_rejects_and_regions_and_fails_where_the_job_would() {
    let workspace = Workspace::new();
    workspace.write("bill.txt", bills(1..=4, "1") + &bills(5..=5, "free"));
    workspace.runner(&["table", "create", "bill", "--family", "info", "--split", "201404014"]).ok();
    let outcome = run_bill(&workspace, &["--input", "bill.txt", "--dry-run"]);
    for words in ["all of the input", "bill.txt line 5: ", "75.0%  the region before 201404014", "48 cells in 4 rows"] {
        assert!(outcome.stdout.contains(words), "{}", outcome.stdout);
    }
    outcome.fails(&["would fail", "1 bad record"]);
    run_bill(&workspace, &["--input", "bill.txt", "--dry-run", "--max-rejects", "1", "--rejects", "bad"]).ok();
    assert!(!workspace.path("bad").exists());
    assert_eq!(workspace.cells("bill"), "");
}

#[test]
fn a_load_has_a_dry_run_too() {
    let workspace = Workspace::new();
    workspace.write("bill.txt", bills(1..=4, "1"));
    run_bill(&workspace, &["--input", "bill.txt", "--output", "out"]).ok();
    assert!(workspace.runner(&["load", "out", "bill", "--dry-run"]).ok().contains("48 cells in 4 rows"));
    assert!(!workspace.path("store").exists());
}
