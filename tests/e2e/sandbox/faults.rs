//! Crashes, limits and floods.

use super::{Raw, obey};
use crate::support::{Workspace, plugin};

/// Numbered lines, with `specials` in place of some.
fn lines_with(count: usize, specials: &[(usize, &str)]) -> String {
    let line = |number| {
        specials.iter().find(|(at, _)| *at == number).map_or(format!("row {number}"), |(_, line)| line.to_string())
    };
    (1..=count).map(|number| line(number) + "\n").collect()
}

#[test]
fn a_panic_shows_its_message_its_stack_and_its_record() {
    let workspace = Workspace::new();
    let lines = lines_with(40_000, &[(31_234, "panic now")]);
    let words = ["told to panic now", "src/lib.rs", "at mapper::obey\n", "in.txt line 31234:"];
    let message = obey(&workspace, &lines, &[]).fails(&words);
    assert!(!message.contains("panicking") && !message.contains("_ZN"), "{message}");
    assert!(!workspace.path("out").exists());
}

#[test]
fn a_bare_trap_shows_its_stack_and_its_record() {
    obey(&Workspace::new(), "fine\ntrap\nfine too\n", &[]).fails(&[
        "unreachable",
        "at mapper::obey\n",
        "in.txt line 2:",
    ]);
}

#[test]
fn a_panic_in_reduce_names_its_group() {
    let workspace = Workspace::new();
    workspace.write("in.txt", "a 1\npanic 2\nz 3\n");
    let job = ["run", &plugin("reducer"), "--input", "in.txt", "--output", "out"];
    workspace.runner(&job).fails(&["told to panic in reduce", "group panic"]);
}

#[test]
fn an_error_fails_the_job_whatever_may_be_rejected() {
    let message = obey(&Workspace::new(), "fine\nfail here\n", &["--max-rejects", "5"]).fails(&["told to fail here"]);
    assert!(!message.contains("crashed"), "{message}");
}

#[test]
fn records_that_crash_can_be_rejected_and_leave_nothing() {
    let workspace = Workspace::new();
    let lines =
        lines_with(40_000, &[(1, "panic first"), (20_000, "trap"), (20_001, "recurse"), (40_000, "panic last")]);
    obey(&workspace, &lines, &["--max-rejects", "4", "--rejects", "rejects", "--report", "report.json"]).ok();
    let records = &workspace.json("report.json")["records"];
    assert_eq!([&records["read"], &records["accepted"], &records["rejected"]], [40_000, 39_996, 4]);
    let rejects = workspace.read("rejects");
    for reason in ["told to panic first", "unreachable", "out of stack", "told to panic last"] {
        assert!(rejects.contains(reason), "{rejects}");
    }
    let cells = workspace.cells("hfiles:out");
    assert_eq!(cells.lines().count(), 39_996);
    assert!(cells.lines().all(|cell| cell.starts_with("row ")));
}

#[test]
fn a_record_that_is_rejected_after_it_has_emitted_much_leaves_nothing() {
    let workspace = Workspace::new();
    workspace.write("in.txt", "a 1\nreject 100000\nz 1\n");
    let job = ["run", &plugin("mapper"), "--param=mode=wide", "--input=in.txt", "--output=out", "--timestamp=1"];
    workspace.runner(&job).fails(&["in.txt line 2", "told to reject a wide row"]);
    workspace.runner(&[&job[..], &["--max-rejects=1", "--rejects=rejects"]].concat()).ok();
    assert_eq!(workspace.cells("hfiles:out"), "a\ta:0\t1\t0\nz\ta:0\t1\t0\n");
}

#[test]
fn an_endless_loop_times_out_after_its_log_is_shown() {
    let options = ["--plugin-timeout", "1", "--max-rejects", "5"];
    let words = ["about to loop", "no progress in 1 s", "--plugin-timeout"];
    obey(&Workspace::new(), "say about to loop\nloop\n", &options).fails(&words);
}

#[test]
fn busy_calls_are_no_progress() {
    let orders = ["log", "count", "pull", "push-nothing", "read-side", "print", "sleep"];
    std::thread::scope(|scope| {
        for order in orders {
            scope.spawn(move || {
                let raw = Raw::new("lines");
                let outcome = raw.run(&format!("{order}-forever"), &["--plugin-timeout", "1", "--side", "side=in.txt"]);
                assert!(outcome.fails(&["--plugin-timeout"]).len() < 1 << 20, "{order}");
            });
        }
    });
}

#[test]
fn memory_stops_at_its_limit_and_blames_no_record() {
    let options = ["--plugin-memory", "32M", "--max-rejects", "5"];
    obey(&Workspace::new(), "allocate 24\n", &options).ok();
    obey(&Workspace::new(), "allocate 33\n", &options).fails(&["32 MiB of memory", "--plugin-memory"]);
}

#[test]
fn both_stacks_run_out_with_a_message() {
    obey(&Workspace::new(), "recurse\n", &[]).fails(&["out of stack", "2 MiB", "at mapper::recurse\n"]);
    obey(&Workspace::new(), "recurse-with-arrays\n", &[]).fails(&["out of stack", "linked", "at mapper::recurse\n"]);
}

#[test]
fn a_flood_of_log_lines_is_cut_short() {
    let outcome = Raw::new("lines").run("logs 5000", &[]);
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("long long") && outcome.stderr.contains("dropped"));
    assert!(outcome.stderr.len() < 1 << 20);
}

#[test]
fn a_flood_of_counters_is_refused() {
    let raw = Raw::new("lines");
    raw.run("counters 3", &["--report", "report.json"]).ok();
    assert_eq!(raw.workspace.json("report.json")["counters"], serde_json::json!({"0": 1, "1": 1, "2": 1}));
    raw.run("counters 10000000", &[]).fails(&["counters"]);
}

#[test]
fn a_plugin_cannot_control_the_terminal() {
    for lines in ["say \\x1b[2J\n", "count \x1b[2J\n", "panic \x1b[2J\n", "fail \x1b[2J\n", "reject \x1b[2J\n"] {
        let stderr = obey(&Workspace::new(), lines, &[]).stderr;
        assert!(stderr.contains(r"\u{1b}[2J") && !stderr.contains('\x1b'), "{stderr:?}");
    }
}
