//! All of a job's processes together stay within `--memory` and a quarter.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::bills;
use crate::support::{Workspace, plugin};

const MEMORY_MIB: u64 = 64;

fn kibibytes(file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}

/// A process counts with its peak so far, so nothing is missed between looks. Its workers share its code with it.
fn footprint(process: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let workers: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let own = workers.split_whitespace().map(|worker| kibibytes(&format!("/proc/{worker}/status"), "RssAnon:"));
    own.sum::<u64>() + kibibytes(&format!("/proc/{process}/status"), "VmHWM:")
}

/// Runs a job under the usual limit on open files, and gives its report.
#[track_caller]
fn run_within_budget(workspace: &Workspace, guest: &str, options: &[&str]) -> serde_json::Value {
    let (guest, memory) = (plugin(guest), format!("{MEMORY_MIB}M"));
    // Compiling comes before the job, and has a limit of its own.
    workspace.runner(&["inspect", &guest]).ok();
    let common = ["run", &guest, "--memory", &memory, "--scratch", ".", "--report", "report.json"];
    let (runner, mut shell) = (workspace.command(&[&common, options].concat()), Command::new("/bin/sh"));
    shell.args(["-c", r#"ulimit -n 1024 && exec "$0" "$@""#]).arg(runner.get_program()).args(runner.get_args());
    shell.env_clear().envs(runner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut job = shell.current_dir(workspace.path("")).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    while job.try_wait().unwrap().is_none() {
        peak = footprint(job.id()).max(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    let report = workspace.json("report.json");
    assert_eq!(report["status"], "succeeded", "{report}");
    assert!((1..=MEMORY_MIB * 1280).contains(&peak), "the peak was {peak} KiB");
    report
}

#[test]
fn input_of_twenty_times_the_budget() {
    let workspace = Workspace::new();
    let (mut file, block, mut rows) = (File::create(workspace.path("bill.txt")).unwrap(), bills(1000..10_000, "1"), 0);
    // Each copy of the block adds four digits of its own to the line numbers.
    let block = block.split_inclusive('\n').flat_map(|line| [&line[..4], "NNNN", &line[4..]]).collect::<String>();
    let places: Vec<_> = block.match_indices("NNNN").map(|(at, _)| at..at + 4).collect();
    let mut block = block.into_bytes();
    for number in 1000..=1000 + 20 * (MEMORY_MIB << 20) / block.len() as u64 {
        let digits = number.to_string();
        places.iter().for_each(|place| block[place.clone()].copy_from_slice(digits.as_bytes()));
        file.write_all(&block).unwrap();
        rows += 9000;
    }
    let report =
        run_within_budget(&workspace, "bill", &["--input", "bill.txt", "--threads", "2", "--plugin-memory", "8M"]);
    assert_eq!(report["rows"], rows);
    assert_eq!(workspace.runner(&["count", "bill"]).ok(), format!("{rows}\n"));
}

#[test]
fn one_key_with_fifty_million_values() {
    let workspace = Workspace::new();
    workspace.write("in.txt", "key 50000000\n");
    run_within_budget(&workspace, "reducer", &["--input", "in.txt", "--output", "out"]);
    assert_eq!(workspace.read("out/part-00000"), "key\t50000000\n");
}

#[test]
fn one_row_with_ten_million_columns() {
    let workspace = Workspace::new();
    workspace.write("in.txt", "row 10000000\n");
    let report =
        run_within_budget(&workspace, "mapper", &["--param", "mode=wide", "--input", "in.txt", "--output", "table:t"]);
    assert_eq!((&report["rows"], &report["cells"]["written"]), (&1.into(), &10_000_000.into()));
    let cell = workspace.runner(&["get", "t", "row", "--column", "a:9999999", "--format", "cells"]).ok();
    assert!(cell.ends_with("\t9999999\n"), "{cell}");
}

#[test]
fn a_hundred_thousand_small_files() {
    let workspace = Workspace::new();
    // Links are much quicker to make and remove than files.
    for number in 0..100_000 {
        let name = format!("bills/call-{number}.txt");
        if number < 1000 {
            workspace.write(&name, bills([number], "1"));
        } else {
            fs::hard_link(workspace.path(&format!("bills/call-{}.txt", number % 1000)), workspace.path(&name)).unwrap();
        }
    }
    let report = run_within_budget(&workspace, "bill", &["--input", "bills", "--on-duplicate", "last"]);
    assert_eq!((&report["records"]["accepted"], &report["rows"]), (&100_000.into(), &1000.into()));
}

#[test]
fn a_thousand_regions() {
    let workspace = Workspace::new();
    workspace.write("bill.txt", bills(1_000_000..1_500_000, "1"));
    let splits: Vec<_> = (1..1000).map(|region| format!("--split=20140401{}", 1_000_000 + 500 * region)).collect();
    let options =
        ["--input", "bill.txt", "--param", "date=20140401"].into_iter().chain(splits.iter().map(String::as_str));
    let report = run_within_budget(&workspace, "bill", &options.collect::<Vec<_>>());
    assert!(report["files"].as_u64().unwrap() >= 1000 && report["rows"] == 500_000, "{report}");
}
