//! The store among many processes, kills, a full disk, many regions and many loads.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use super::{bill, files_listed, files_on_disk, run};
use crate::support::{Outcome, Workspace, plugin};

const IMPORT: &str = "import --columns HBASE_ROW_KEY,f:v --separator , --output table:t";

/// Writes a file for [`IMPORT`].
fn write_rows(workspace: &Workspace, name: &str, keys: impl Iterator<Item = u32>, value: &str) {
    workspace.write(name, keys.map(|key| format!("{key:07},{value}\n")).collect::<String>());
    // So long ago that no job waits to see whether it grows.
    File::open(workspace.path(name)).unwrap().set_modified(UNIX_EPOCH).unwrap();
}

fn import(workspace: &Workspace, options: &str) -> Outcome {
    run(workspace, &format!("{IMPORT} {options}"))
}

fn command(workspace: &Workspace, line: &str) -> Command {
    workspace.command(&line.split_whitespace().collect::<Vec<_>>())
}

fn start(mut command: Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn count(workspace: &Workspace) -> usize {
    run(workspace, "count t").ok().trim().parse().unwrap()
}

/// The one value that all cells of the table have, and their number.
#[track_caller]
fn only_value(workspace: &Workspace) -> (String, usize) {
    let cells = workspace.cells("t");
    let mut values = cells.lines().map(|line| line.rsplit('\t').next().unwrap());
    let value = values.next().unwrap();
    assert!(values.all(|other| other == value), "the table mixes two commits");
    (value.to_owned(), cells.lines().count())
}

/// Runs a command line under the shell's `ulimit`.
fn run_limited(workspace: &Workspace, limit: &str, line: &str) -> Outcome {
    let runner = command(workspace, line);
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", &format!("ulimit {limit} && exec \"$@\""), "sh"])
        .arg(runner.get_program())
        .args(runner.get_args());
    shell.env_clear().envs(runner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Outcome::of(shell.current_dir(workspace.path("")))
}

#[test]
fn processes_write_compact_and_read_at_once() {
    let workspace = &Workspace::new();
    let (writers, loads, rows) = (4, 6, 100);
    thread::scope(|scope| {
        let write = |writer: u32| {
            for load in (0..loads).map(|round| round * writers + writer) {
                write_rows(workspace, &load.to_string(), (0..rows).map(|row| row * 1000 + load), "v");
                import(workspace, &format!("--input {load}")).ok();
            }
        };
        let running: Vec<_> = (0..writers).map(|writer| scope.spawn(move || write(writer))).collect();
        let mut seen = 0;
        while running.iter().any(|writer| !writer.is_finished()) {
            if run(workspace, "table list").ok() == "t\n" {
                run(workspace, "table compact t").ok();
                let now = count(workspace);
                assert!(now >= seen && now.is_multiple_of(rows as usize), "{now} rows after {seen}");
                seen = now;
            }
        }
    });
    assert_eq!(count(workspace), (writers * loads * rows) as usize);
}

#[test]
fn of_jobs_that_bring_the_same_new_row_only_one_commits() {
    let workspace = Workspace::new();
    let arguments = ["run", &plugin("bill"), "--input", "-", "--param", "date=20140401"];
    let mut jobs = [0; 4].map(|_| start(workspace.command(&arguments)));
    for (cost, job) in jobs.iter_mut().enumerate() {
        job.stdin.take().unwrap().write_all(bill(1, &cost.to_string()).as_bytes()).unwrap();
    }
    let succeeded = jobs.map(|job| job.wait_with_output().unwrap().status.success());
    let winners: Vec<_> = (0..succeeded.len()).filter(|&cost| succeeded[cost]).collect();
    assert_eq!(winners.len(), 1);
    assert!(
        run(&workspace, "scan bill --column info:08_basecost --format cells")
            .ok()
            .ends_with(&format!("\t{}\n", winners[0]))
    );
}

#[test]
fn a_scan_keeps_its_commit_while_the_table_is_replaced_and_purged() {
    let workspace = Workspace::new();
    write_rows(&workspace, "old", 0..60_000, "old");
    write_rows(&workspace, "new", 0..1, "new");
    import(&workspace, "--input old --split 0040000 --split 0050000").ok();
    // It waits for its pipe before it has opened the later regions' files.
    let mut scan = start(command(&workspace, "scan t --format cells"));
    let mut lines = BufReader::new(scan.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    import(&workspace, "--input new --replace").ok();
    run(&workspace, "table compact t --purge").ok();
    assert_eq!(lines.filter(|line| line.as_ref().unwrap().ends_with("old")).count(), 59_999);
    assert!(scan.wait().unwrap().success());
    run(&workspace, "table create other --family f").ok();
    assert_eq!(files_on_disk(&workspace), 1);
}

#[test]
fn a_replace_fails_if_the_table_changed_under_it() {
    let workspace = Workspace::new();
    write_rows(&workspace, "rows", 0..100_000, "v");
    let mut replace = start(command(&workspace, &format!("{IMPORT} --input - --replace --split-size 64K")));
    // More than the pipe holds, so the job has begun when this returns.
    replace.stdin.as_mut().unwrap().write_all(workspace.read("rows").as_bytes()).unwrap();
    write_rows(&workspace, "one", 0..1, "meanwhile");
    import(&workspace, "--input one").ok();
    let output = replace.wait_with_output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("changed while the job ran"));
    assert_eq!(only_value(&workspace), ("meanwhile".to_owned(), 1));
}

/// Each job overwrites all rows, and so is followed by a compaction. The signal comes ever later, until one is too late.
fn survives_signals(signal: &str, check_exit: impl Fn(&Workspace, bool, Option<i32>)) {
    let (workspace, rows) = (Workspace::new(), 30_000);
    write_rows(&workspace, "rows", 0..rows, "first");
    import(&workspace, "--input rows --compression none --block-encoding none --split 0010000").ok();
    let mut value = "first".to_owned();
    for round in 0.. {
        write_rows(&workspace, "rows", 0..rows, &round.to_string());
        let mut job = start(command(&workspace, &format!("{IMPORT} --input rows")));
        thread::sleep(Duration::from_millis(1).mul_f64(1.25f64.powi(round)));
        let was_over = job.try_wait().unwrap().is_some();
        if !was_over {
            Outcome::of(Command::new("/bin/sh").args(["-c", &format!("kill -{signal} {}", job.id())])).ok();
        }
        let code = job.wait().unwrap().code();
        let (now, cells) = only_value(&workspace);
        assert!(cells == rows as usize && (now == value || now == round.to_string()));
        check_exit(&workspace, now != value, code);
        value = now;
        if was_over {
            break;
        }
    }
    run(&workspace, "table compact t --purge").ok();
    assert_eq!(files_on_disk(&workspace), files_listed(&workspace));
}

#[test]
fn a_kill_at_any_moment_leaves_a_whole_table() {
    survives_signals("KILL", |_, has_committed, code| assert!(code.is_none() || (code == Some(0) && has_committed)));
}

#[test]
fn ctrl_c_at_any_moment_cleans_up_and_tells_the_truth() {
    survives_signals("INT", |workspace, has_committed, code| {
        assert_eq!(has_committed, code == Some(0));
        assert_eq!(workspace.path("store/staging").read_dir().unwrap().count(), 0);
    });
}

#[test]
fn a_full_disk_leaves_the_table_as_it_was() {
    let workspace = Workspace::new();
    write_rows(&workspace, "small", 0..1, "old");
    write_rows(&workspace, "other", 0..1, "new");
    write_rows(&workspace, "large", 0..50_000, "new");
    import(&workspace, "--input small --compression none").ok();
    // In blocks of 512 bytes. The first limit stops the HFile, and the second only the catalog.
    for (limit, input, culprit) in [("-f 400", "large", "staging"), ("-f 20", "other", "catalog.db")] {
        run_limited(&workspace, limit, &format!("{IMPORT} --replace --input {input}")).fails(&[culprit]);
        assert_eq!(only_value(&workspace), ("old".to_owned(), 1));
    }
    run(&workspace, "table compact t --purge").ok();
    assert_eq!(files_on_disk(&workspace), 1);
}

#[test]
fn a_thousand_regions_need_few_open_files() {
    let workspace = Workspace::new();
    let splits: String = (1..1000).map(|region| format!(" --split {:07}", 2 * region)).collect();
    run(&workspace, &format!("table create t --family f --family g{splits}")).ok();
    workspace.write("rows", (0..2000).map(|key| format!("{key:07},v,w\n")).collect::<String>());
    let limited = |line: &str| run_limited(&workspace, "-n 1024", line).ok();
    limited("import --columns HBASE_ROW_KEY,f:v,g:w --separator , --input rows --output table:t");
    assert_eq!(files_listed(&workspace), 2000);
    limited("copy table:t hfiles:out");
    limited("load out t");
    limited("table compact t");
    assert_eq!((limited("count t"), files_listed(&workspace)), ("2000\n".to_owned(), 2000));
    assert_eq!(limited("scan t --format cells"), limited("scan hfiles:out --format cells"));
}

#[test]
fn a_year_of_nightly_loads_stays_in_few_files() {
    let workspace = Workspace::new();
    run(&workspace, "table create t --family f,COMPRESSION=NONE,DATA_BLOCK_ENCODING=NONE").ok();
    for night in 0..365 {
        // The first half of the year spreads over all keys, and the second appends.
        let key = |row| if night < 180 { row * 1000 + night } else { night * 1000 + row };
        let mut job = start(command(&workspace, &format!("{IMPORT} --input -")));
        let rows: String = (0..100).map(|row| format!("{:07},v\n", key(row))).collect();
        job.stdin.take().unwrap().write_all(rows.as_bytes()).unwrap();
        assert!(job.wait_with_output().unwrap().status.success());
        assert!(night % 7 != 0 || (files_listed(&workspace) <= 8 && files_on_disk(&workspace) <= 20), "night {night}");
    }
    let cells = workspace.cells("t");
    assert_eq!(cells.lines().count(), 36_500);
    run(&workspace, "table compact t --purge").ok();
    assert_eq!((workspace.cells("t") == cells, files_on_disk(&workspace)), (true, 1));
}
