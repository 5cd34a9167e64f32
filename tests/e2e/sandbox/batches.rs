//! What crosses the boundary, when it is malformed or large.

use super::Raw;

#[test]
fn a_malformed_batch_fails_the_job() {
    let raw = Raw::new("cells");
    for (damage, word) in [
        ("lengths", "do not add up"),
        ("column", "not in its names"),
        ("kind", "type code"),
        ("family", "family"),
        ("record", "record 1000000"),
        ("records", "name no record"),
        ("pairs", "emitted pairs"),
        ("lines", "emitted lines"),
    ] {
        raw.run(&format!("damage {damage}"), &[]).fails(&[word]);
    }
    raw.run("damage none", &[]).ok();
    assert_eq!(raw.workspace.cells("table:out"), "k1\ta:q\t5\tv1\nk2\ta:q\t5\tv2\n");
}

#[test]
fn random_batches_never_crash_the_host() {
    for variant in ["cells", "pairs", "lines"] {
        let raw = Raw::new(variant);
        let mut codes = Vec::new();
        for seed in 0..100 {
            let outcome = raw.run(&format!("fuzz {seed}"), &[]);
            let is_clean = !outcome.stderr.contains("panicked") && !outcome.stderr.contains("crashed");
            assert!(matches!(outcome.code, Some(0 | 1)) && is_clean, "{variant} {seed}: {}", outcome.stderr);
            codes.extend(outcome.code);
        }
        assert!(codes.contains(&0) && codes.contains(&1), "{variant} must try both sound and broken batches");
    }
}

#[test]
fn a_batch_may_reach_its_limit_and_no_more() {
    let (raw, limit) = (Raw::new("lines"), 64 << 20);
    let options = ["--plugin-memory", "80M"];
    assert_eq!(raw.run(&format!("line-feeds {limit}"), &options).ok().len(), limit);
    raw.run(&format!("line-feeds {}", limit + 1), &options).fails(&["limit of 64 MiB"]);
}

#[test]
fn a_plugin_must_pull_all_of_its_input() {
    Raw::new("lines").run("stop-early", &[]).fails(&["pulled all"]);
}

#[test]
fn a_side_input_is_read_within_its_bounds() {
    let raw = Raw::new("lines");
    raw.workspace.write("side.txt", "0123456");
    let answers = raw.run("side", &["--side", "side=side.txt"]).ok();
    assert_eq!(answers, "Some(\"234\")\nSome(\"456\")\nSome(\"\")\nNone\n");
    assert_eq!(raw.run("side", &[]).ok(), "None\n".repeat(4));
}
