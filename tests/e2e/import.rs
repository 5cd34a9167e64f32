//! `runner import`, and `runner importtsv` beside HBase's own.

use crate::support::{Outcome, TIMESTAMP, Workspace, assert_same_lines, unique};

fn import(workspace: &Workspace, columns: &str, input: &str, more: &[&str]) -> Outcome {
    let arguments = ["import", "--columns", columns, "--input", input, "--output", "table:t", "--timestamp", "7"];
    workspace.runner(&[&arguments, more].concat())
}

#[test]
fn columns_become_cells() {
    let workspace = Workspace::new();
    workspace.write("in.csv", "x,b,\"Lovelace, Ada\",London\r\nx,a,,北京\r\n");
    import(&workspace, "-,HBASE_ROW_KEY,info:name,city", "in.csv", &[]).ok();
    assert_eq!(
        workspace.cells("t"),
        "a\tcity:\t7\t\\xE5\\x8C\\x97\\xE4\\xBA\\xAC\na\tinfo:name\t7\t\nb\tcity:\t7\tLondon\nb\tinfo:name\t7\tLovelace, Ada\n"
    );
}

#[test]
fn a_header_orders_the_columns_and_is_not_stored() {
    let workspace = Workspace::new();
    workspace.write("named.csv", "Age;ID;Name\n36;a;Ada\n");
    import(&workspace, "HBASE_ROW_KEY,f:name,f:age", "named.csv", &[]).ok();
    assert_eq!(workspace.cells("t"), "a\tf:age\t7\t36\na\tf:name\t7\tAda\n");

    workspace.write("other.csv", "who,first,years\nb,Bob,41\n");
    import(&workspace, "HBASE_ROW_KEY,f:name,f:age", "other.csv", &[]).fails(&["other.csv line 1", "--header"]);
    import(&workspace, "HBASE_ROW_KEY,f:name,f:age", "other.csv", &["--header"]).ok();
    assert_eq!(workspace.runner(&["count", "t"]).ok().trim(), "2");
}

#[test]
fn timestamps_and_ttls_come_from_their_columns() {
    let workspace = Workspace::new();
    workspace.write("in.csv", "a,5,,kept\nb,6,99999999999999,lasting\nc,7,1000,expired\n");
    let columns = "HBASE_ROW_KEY,HBASE_TS_KEY,HBASE_CELL_TTL,f:q";
    import(&workspace, columns, "in.csv", &["--allow-hidden"]).ok();
    assert_eq!(workspace.cells("t"), "a\tf:q\t5\tkept\nb\tf:q\t6\tlasting\n");

    for (line, reason) in [(",5,,v", "key is empty"), ("a,-5,,v", "timestamp \"-5\""), ("a,5,1.5,v", "TTL \"1.5\"")] {
        workspace.write("bad.csv", format!("z,1,,v\n{line}\n"));
        import(&workspace, columns, "bad.csv", &[]).fails(&["bad.csv line 2", reason]);
    }
}

#[test]
fn what_passes_a_limit_is_rejected() {
    let workspace = Workspace::new();
    let (key, value) = ("k".repeat(32_767), "v".repeat((16 << 20) - 1));
    workspace.write("in.csv", format!("{key},1\n{key}k,2\nbig,{value}\nbigger,{value}v\n"));
    import(&workspace, "HBASE_ROW_KEY,f:q", "in.csv", &["--max-rejects", "2", "--rejects", "rejects"]).ok();
    assert_eq!(workspace.runner(&["count", "t"]).ok().trim(), "2");
    let rejects = workspace.read("rejects");
    assert!(rejects.contains("line 2: its row key has 32768 bytes") && rejects.contains("line 4: it has a cell of"));
}

#[test]
fn importtsv_gives_the_cells_of_hbases_own() {
    let workspace = Workspace::new();
    let lines: [&[u8]; 6] = [
        b"\xEF\xBB\xBFid\tname\tcity\tmore\n",
        b"quoted\t\"a\tb\"\t c \r\n",
        b"short\tonly\rempty\t\t\t\n",
        b"\nno separator\n\tno key\ntoo\tmany\tby\tone\t\n",
        b"\xFF\x00bytes\t\xB1\xB1\\x41\t\xE5\x8C\x97\n \t \n",
        b"last\tno,line;end",
    ];
    workspace.write("tabs/part-0", lines.concat());
    workspace.write("tabs/_SUCCESS", "marker\tleft out\n");
    workspace.write("times", "1|5|a|x\n2|+6|b|x|\n3||c|x\n4|1.5|d|x\n6|7|f\n7|8|a|x|newer\n|9|g|x\n");
    let runs: [&[&str]; 2] = [
        &["-Dimporttsv.columns=HBASE_ROW_KEY,d:a,d:b:c,e", "tabs"],
        &[
            "-Dimporttsv.columns=d:a,HBASE_TS_KEY,HBASE_ROW_KEY,HBASE_ATTRIBUTES_KEY,d:b",
            "-Dimporttsv.separator=|",
            "-Dimporttsv.skip.empty.columns=true",
            "times",
        ],
    ];
    let (table, timestamp) = (unique("importtsv"), format!("-Dimporttsv.timestamp={TIMESTAMP}"));
    let runs = runs.map(|run| {
        let (input, settings) = run.split_last().unwrap();
        [settings, &["-D", "importtsv.skip.bad.lines=true", &timestamp, &table, input]].concat()
    });
    let theirs = workspace.peer(&[&["java", "ImportRuns"][..], &runs.join(&"--"), &["--"]].concat());

    let sorted = |cells: &str| {
        let mut lines: Vec<_> = cells.lines().collect();
        lines.sort();
        lines.join("\n")
    };
    let theirs: Vec<_> = theirs.split_terminator("--\n").collect();
    assert_eq!(theirs.iter().map(|cells| cells.lines().count()).collect::<Vec<_>>(), [14, 4]);
    for (number, (run, theirs)) in runs.iter().zip(theirs).enumerate() {
        let output = format!("-Dimporttsv.bulk.output=ours-{number}");
        workspace.runner(&[&["importtsv", &output], run.as_slice()].concat()).ok();
        let ours =
            workspace.runner(&["scan", &format!("hfiles:ours-{number}"), "--format", "cells", "--versions", "9"]);
        assert_same_lines(&sorted(&ours.ok()), &sorted(theirs));
    }
}

#[test]
fn importtsv_keeps_the_last_of_a_key_and_fails_on_a_bad_line() {
    let workspace = Workspace::new();
    let importtsv = |more: &[&str]| {
        workspace.runner(
            &[&["importtsv", "-Dimporttsv.columns=HBASE_ROW_KEY,d:a", "-Dimporttsv.timestamp=7"], more].concat(),
        )
    };
    workspace.write("in", "k\tfirst\nbad\nk\tlast\n");
    importtsv(&["t", "in"]).fails(&["in line 2", "no separator"]);
    importtsv(&["-Dimporttsv.skip.bad.lines=true", "-Dimporttsv.dry.run=true", "t", "in"]).ok();
    importtsv(&["-Dcreate.table=no", "t", "in"]).fails(&["table:t does not exist"]);

    importtsv(&["-Dimporttsv.skip.bad.lines=true", "t", "in", "--rejects", "rejects", "--report", "report"]).ok();
    assert_eq!(workspace.cells("t"), "k\td:a\t7\tlast\n");
    let report = workspace.json("report");
    assert_eq!([&report["records"]["rejected"], &report["cells"]["overwritten"]], [1, 1]);

    workspace.write("repaired", workspace.read("rejects").replace("\nbad\n", "\nbad\tno more\n"));
    importtsv(&["t", "repaired"]).ok();
    assert_eq!(workspace.cells("t"), "bad\td:a\t7\tno more\nk\td:a\t7\tlast\n");
}

#[test]
fn bulk_output_follows_its_table_and_loads_nothing() {
    let workspace = Workspace::new();
    workspace.write("in", "a\t1\nz\t2\n");
    workspace.runner(&["table", "create", "t", "--family", "d,COMPRESSION=GZ", "--split", "m"]).ok();
    let importtsv = |columns| workspace.runner(&["importtsv", "-D", columns, "-Dimporttsv.bulk.output=out", "t", "in"]);
    importtsv("importtsv.columns=HBASE_ROW_KEY,e:a").fails(&["no family e"]);
    importtsv("importtsv.columns=HBASE_ROW_KEY,d:a").ok();
    assert_eq!(workspace.cells("t"), "");
    let files: Vec<_> = workspace.path("out/d").read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 2);
    assert!(workspace.runner(&["inspect", files[0].to_str().unwrap()]).ok().contains("GZ"));
}

#[test]
fn importtsv_refuses_what_it_cannot_honour() {
    let workspace = Workspace::new();
    workspace.write("in", "k\tv\n");
    let command =
        |setting| workspace.command(&["importtsv", "-Dimporttsv.columns=HBASE_ROW_KEY,d:a", setting, "t", "in"]);
    let refusal = |command: &mut std::process::Command, words: &str| {
        let outcome = Outcome::of(command);
        assert!(outcome.code == Some(2) && outcome.stderr.contains(words), "{}", outcome.stderr);
    };
    refusal(&mut command("-Dimporttsv.seperator=,"), "importtsv.seperator is not supported");
    refusal(&mut command("-Dimporttsv.mapper.class=com.example.Mine"), "runner new");
    refusal(&mut command("-Dimporttsv.skip.bad.lines=yes"), "true or false");
    refusal(&mut command("-Dhbase.zookeeper.quorum=127.0.0.1"), "hbase+zk://");
    refusal(command("-Dmapreduce.job.name=nightly").env("HBASE_CONF_DIR", workspace.path("conf")), "hbase:///t");
    Outcome::of(&mut command("-Dmapreduce.job.name=nightly")).ok();
}
