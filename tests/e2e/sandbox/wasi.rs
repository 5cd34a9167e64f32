//! Components that import WASI.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::time::{SystemTime, UNIX_EPOCH};

use super::Raw;

#[test]
fn every_capability_is_shut() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let found = Raw::new("lines").run(&format!("look-around {}", listener.local_addr().unwrap().port()), &[]).ok();
    let expected = [
        "environment []",
        "arguments []",
        "folders 0",
        "standard input None",
        "tcp access-denied",
        "udp access-denied",
        "names permanent-resolver-failure",
    ];
    assert_eq!(found.lines().collect::<Vec<_>>(), expected);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_clock_starts_with_the_job_and_a_sleep_only_moves_it() {
    let raw = Raw::new("lines");
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let (before, clock) = (now(), raw.run("clock", &[]).ok());
    assert!((before..=now()).contains(&clock.trim().parse().unwrap()), "{clock}");
    assert_eq!(raw.run("sleep", &[]).ok(), "slept 1 h\n");
}

#[test]
fn random_numbers_differ_between_draws_tasks_and_jobs() {
    let raw = Raw::new("lines");
    raw.workspace.write("other.txt", "random\n");
    let draws = raw.run("random", &["--input", "other.txt"]).ok() + &raw.run("random", &[]).ok();
    assert_eq!(draws.lines().collect::<std::collections::HashSet<_>>().len(), 6, "{draws}");
}

#[test]
fn prints_reach_the_log_and_not_the_output() {
    let outcome = Raw::new("lines").run("print", &[]);
    assert!(outcome.stderr.contains("one line\n") && outcome.stderr.contains("no ending\n"), "{}", outcome.stderr);
    assert_eq!(outcome.ok(), "printed\n");
}

#[test]
fn an_abrupt_end_is_explained() {
    let raw = Raw::new("lines");
    raw.run("complain-and-trap last words", &[]).fails(&["crashed: last words"]);
    raw.run("exit", &[]).fails(&["exited with status 1"]);
    raw.run("hoard-streams", &[]).fails(&["crashed", "in.txt line 1:"]);
}
