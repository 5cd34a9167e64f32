//! Bills as people save them, bad records and their repair, and lines as output.

use std::fs::File;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::{DATE, Outcome, TIMESTAMP, Workspace, assert_same_lines, plugin};

const HEADER: &str = "line,00_selfnumber,01_day,02_hour,03_duration,04_calltype,05_targetnumber,06_address,\
                      07_longdtype,08_basecost,09_longdcost,10_infocost,11_privilege\n";

fn bills(count: usize) -> String {
    let bill = |line| format!("{line},1353{line},2014-02-06,03:12:30,41,被叫,1802,成都,本地,0.96,{line}.50,0.00,\n");
    (1..=count).map(bill).collect()
}

fn bill_command(workspace: &Workspace, input: &str, more: &[&str]) -> Command {
    let mut command = workspace.command(&["run", &plugin("bill"), "--input", input, "--timestamp", TIMESTAMP]);
    command.args(["--param", &format!("date={DATE}")]).args(more);
    command
}

/// Prints the cells.
fn run_bill(workspace: &Workspace, input: &str, more: &[&str]) -> Outcome {
    Outcome::of(bill_command(workspace, input, more).args(["--output", "-"]))
}

fn shell(workspace: &Workspace, script: &str) {
    Outcome::of(Command::new("sh").args(["-ec", script]).current_dir(workspace.path(""))).ok();
}

#[test]
fn saved_forms_give_the_cells_of_the_clean_file() {
    let (workspace, clean) = (Workspace::new(), bills(300));
    workspace.write("clean.txt", &clean);
    let headed = format!("{}{clean}", HEADER.to_uppercase());
    workspace.write(
        "german.csv",
        format!("\u{FEFF}April;;\n\n{}", headed.replace(',', ";").replace('.', ",")).replace('\n', "\r\n"),
    );
    let unicode = format!("\u{FEFF}{}", headed.replace(',', "\t"));
    workspace.write("unicode.txt", unicode.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let reversed = |line: &str| format!("\"{}\"\n", line.rsplit(',').collect::<Vec<_>>().join("\",\""));
    workspace.write("reversed.csv", headed.lines().map(reversed).collect::<String>());
    shell(
        &workspace,
        "iconv -f utf-8 -t gbk clean.txt >gbk.txt; mkdir parts; split -l 70 clean.txt parts/; gzip parts/a[ac]",
    );
    workspace.write("parts/_SUCCESS", "");

    let expected = run_bill(&workspace, "clean.txt", &[]).ok();
    assert_eq!(expected.lines().count(), 300 * 12);
    for input in ["german.csv", "unicode.txt", "reversed.csv", "parts", "parts/*"] {
        assert_same_lines(&run_bill(&workspace, input, &["--split-size", "1000"]).ok(), &expected);
    }
    run_bill(&workspace, "gbk.txt", &[]).fails(&["gbk.txt line 1", "--encoding"]);
    assert_same_lines(&run_bill(&workspace, "gbk.txt", &["--encoding", "GBK"]).ok(), &expected);
    assert!(run_bill(&workspace, "german.csv", &[]).stderr.contains("header on line 3"));
}

#[test]
fn standard_input_and_named_pipes_are_read() {
    let workspace = Workspace::new();
    workspace.write("clean.txt", bills(2000));
    let expected = run_bill(&workspace, "clean.txt", &[]).ok();
    let mut piped = bill_command(&workspace, "-", &["--output", "-"]);
    assert_same_lines(&Outcome::of(piped.stdin(File::open(workspace.path("clean.txt")).unwrap())).ok(), &expected);

    shell(&workspace, "mkfifo pipe");
    let pipe = workspace.path("pipe");
    std::thread::spawn(move || File::create(pipe).unwrap().write_all(bills(2000).as_bytes()).unwrap());
    assert_same_lines(&run_bill(&workspace, "pipe", &[]).ok(), &expected);
}

#[test]
fn a_signal_ends_the_wait_for_a_silent_stream() {
    let workspace = Workspace::new();
    shell(&workspace, "mkfifo pipe");
    for input in ["-", "pipe"] {
        let mut command = bill_command(&workspace, input, &[]);
        let mut job = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (_held_open, id) = (job.stdin.take(), job.id());
        // SIGTERM's bit, once the job has a handler for it.
        let is_listening =
            format!("[ $((0x$(sed -n 's/^SigCgt:.*\\(....\\)$/\\1/p' /proc/{id}/status) & 0x4000)) != 0 ]");
        shell(&workspace, &format!("until {is_listening}; do sleep 0.05; done; sleep 0.2; kill {id}"));
        let output = job.wait_with_output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("interrupted"), "{output:?}");
    }
}

#[test]
fn input_that_is_not_whole_writes_nothing() {
    let workspace = Workspace::new();
    workspace.write("header.csv", HEADER);
    workspace.write("copying/a.txt", bills(3));
    workspace.write("copying/b.txt._COPYING_", "");
    workspace.write("whole.txt", bills(3000));
    shell(&workspace, "gzip <whole.txt | head -c -20 >cut.txt.gz");
    for (input, words) in [("header.csv", "no record"), ("copying", "_COPYING_"), ("cut.txt.gz", "cut short")] {
        Outcome::of(&mut bill_command(&workspace, input, &["--output", "out"])).fails(&[input, words]);
        assert!(!workspace.path("out").exists());
    }
}

#[test]
fn repaired_rejects_complete_the_first_run() {
    let (workspace, clean) = (Workspace::new(), format!("{HEADER}{}", bills(50)));
    workspace.write("clean.txt", &clean);
    let faults = [(",13537,", ",\"13537,"), (",20.50,", ",twenty,"), (",135333,", ",135333,,")];
    let spoilt = faults.iter().fold(clean, |text, (good, bad)| text.replace(good, bad));
    workspace.write("spoilt.csv", spoilt.replace(',', ";") + "\n");
    Outcome::of(&mut bill_command(&workspace, "spoilt.csv", &[])).fails(&["spoilt.csv line 8", "quote"]);
    Outcome::of(&mut bill_command(&workspace, "spoilt.csv", &["--max-rejects", "2", "--rejects", "rejects"]))
        .fails(&[]);
    assert!(!workspace.path("rejects").exists());

    let allowing = ["--max-rejects", "3", "--rejects", "rejects", "--report", "report", "--split-size", "500"];
    Outcome::of(&mut bill_command(&workspace, "spoilt.csv", &allowing)).ok();
    let counts = serde_json::json!({ "read": 52, "accepted": 47, "rejected": 3, "skipped": 2 });
    assert_eq!(workspace.json("report")["records"], counts);
    let rejects = workspace.read("rejects");
    Outcome::of(&mut bill_command(&workspace, "spoilt.csv", &allowing)).fails(&["rejects", "already exists"]);
    assert_eq!(workspace.read("rejects"), rejects);

    let repair =
        |text: String, (good, bad): &(&str, &str)| text.replace(&bad.replace(',', ";"), &good.replace(',', ";"));
    workspace.write("rejects", faults.iter().fold(rejects, repair));
    workspace.runner(&["run", &plugin("bill"), "--input", "rejects"]).ok();
    assert_same_lines(&workspace.cells("bill"), &run_bill(&workspace, "clean.txt", &[]).ok());
}

#[test]
fn a_repair_cannot_spoil_its_first_run_and_may_take_two_rounds() {
    let workspace = Workspace::new();
    let import = |columns, input, more: &[&str]| {
        workspace.runner(&[&["import", "--columns", columns, "--input", input, "--output", "table:t"], more].concat())
    };
    let columns = "HBASE_ROW_KEY,f:a,f:b";
    workspace.write("in.csv", "k1,1,1\nk2,2\nk3,3\n");
    import(columns, "in.csv", &["--replace", "--timestamp", "7", "--max-rejects", "2", "--rejects", "first"]).ok();
    workspace.write("first", workspace.read("first").replace("k2,2", "k2,2,2"));
    let mistakes: [(&str, &[&str], &str); 4] = [
        (columns, &["--replace"], "leave out --replace"),
        (columns, &["--replace-prefix", "k"], "leave out --replace"),
        (columns, &["--input", "in.csv"], "on their own"),
        ("HBASE_ROW_KEY,f:b,f:a", &[], "had columns=HBASE_ROW_KEY,f:a,f:b"),
    ];
    for (columns, more, advice) in mistakes {
        let outcome = import(columns, "first", &[more, &["--max-rejects", "9"]].concat());
        assert!(outcome.code == Some(2) && outcome.stderr.contains(advice), "{more:?}: {}", outcome.stderr);
    }

    import(columns, "first", &["--max-rejects", "1", "--rejects", "second"]).ok();
    assert!(workspace.read("second").contains("in.csv\" line 3: "));
    workspace.write("second", workspace.read("second").replace("k3,3", "k3,3,3"));
    import(columns, "second", &[]).ok();
    let row = |number| format!("k{number}\tf:a\t7\t{number}\nk{number}\tf:b\t7\t{number}\n");
    assert_eq!(workspace.cells("t"), (1..=3).map(row).collect::<String>());
}

#[test]
fn rejects_are_reduced_with_the_first_input() {
    let workspace = Workspace::new();
    workspace.write("in.txt", "a 2\na3\n");
    let totals = plugin("reducer");
    workspace.runner(&["run", &totals, "--input", "in.txt", "--max-rejects", "1", "--rejects", "bad"]).ok();
    workspace.write("bad", workspace.read("bad").replace("a3", "a 3"));
    let both = ["run", &totals, "--input", "in.txt", "--input", "bad", "--max-rejects", "1"];
    assert_eq!(workspace.runner(&both).ok(), "a\t5\n");
}

#[test]
fn lines_go_to_a_folder_or_are_printed() {
    let workspace = Workspace::new();
    workspace.write("words.txt", "b a\r\n\r\nc \"a\n".repeat(100));
    let count = |output| workspace.runner(&["run", &plugin("word-count"), "--input", "words.txt", "--output", output]);
    assert_eq!(count("-").ok(), "\"a\t100\na\t100\nb\t100\nc\t100\n");
    count("out").ok();
    shell(&workspace, "cat out/* >joined");
    assert_eq!(workspace.read("joined"), count("-").ok());
    count("out").fails(&["already exists"]);
}
