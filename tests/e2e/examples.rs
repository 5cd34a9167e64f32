//! The example plugins: the Python ones give what the Rust ones give, and the join adds up.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::authoring::Desk;
use crate::support::{DATE, TIMESTAMP, assert_same_lines, plugin};

/// Starts a Python project from a template, which must pass its tests untouched, and gives the component.
fn python(desk: &Desk, template: &str) -> String {
    desk.shell(&format!("runner new py --language python --template {template}")).ok();
    assert_eq!(desk.shell("cd py; runner test").ok(), "ok       samples/basic\n");
    assert!(desk.shell("cd py; python3 -m unittest 2>&1").ok().contains("\nOK"));
    "py/py.wasm".to_owned()
}

/// The cells that a plugin writes, and how many records it rejects.
fn cells(desk: &Desk, plugin: &str, options: &str) -> (String, u64) {
    let settings =
        format!("--output out --timestamp {TIMESTAMP} --max-rejects 100000 --rejects rejects --report report");
    desk.shell(&format!("rm -rf out rejects report; runner run '{plugin}' {options} {settings}")).ok();
    let report: serde_json::Value = serde_json::from_str(&desk.shell("cat report").ok()).unwrap();
    (desk.shell("runner scan hfiles:out --format cells").ok(), report["records"]["rejected"].as_u64().unwrap())
}

#[track_caller]
fn assert_same_cells(desk: &Desk, template: &str, options: &str) -> (String, u64) {
    let (rust, rust_rejects) = cells(desk, &plugin(template), options);
    let (python, python_rejects) = cells(desk, &python(desk, template), options);
    assert_same_lines(&python, &rust);
    assert_eq!(python_rejects, rust_rejects);
    (rust, rust_rejects)
}

fn bill(line: usize, number: usize, costs: [&str; 3]) -> String {
    let costs = costs.map(|cost| if cost.contains(',') { format!("\"{cost}\"") } else { cost.to_owned() }).join(",");
    format!("{line},{number},2014-02-06,03:12:30,{},被叫,18023318475,,本地,{costs},无\n", line % 977)
}

#[test]
fn bill_is_the_same_in_python() {
    // Every string of up to five of these, and some longer ones.
    let mut costs = vec![String::new()];
    for place in 0..(1 + 5 + 25 + 125 + 625) {
        costs.extend(["0", "1", ".", ",", "-"].map(|character| costs[place].clone() + character));
    }
    costs.extend(
        ["1,234.50", "1.234,50", "+1,234,567", "1.234.567", "12,34.5", "1234,567", "١", "1;2"].map(String::from),
    );
    costs.extend(
        ["9.6E-01", "-1,250e+1", "+1.E3", "0.00E+00", "0.05e1", "0E2", "12e1", "1e-128", "1e128"].map(String::from),
    );
    let desk = Desk::new();
    let text: String = costs.iter().enumerate().map(|(line, cost)| bill(line, 135, ["0.96", cost, ""])).collect();
    let good = bill(9999, 135, ["1"; 3]);
    desk.write("bill.txt", text + &good.replace("9999", "²") + &good.replace("18023318475", "1.80233E+10"));
    let (cells, rejects) =
        assert_same_cells(&desk, "bill", &format!("--input bill.txt --param date={DATE} --param batch=b"));
    assert_eq!(cells.lines().count() as u64, 12 * (costs.len() as u64 + 2 - rejects));
    assert!((1000..3500).contains(&rejects), "{rejects}");
}

#[test]
fn order_history_is_the_same_in_python() {
    let desk = Desk::new();
    let mut orders = String::new();
    for id in 0..20_000 {
        let user = if id % 100 == 0 { String::new() } else { format!("用户{}", id % 700) };
        writeln!(orders, "{id},{user},2015-03-{:02},stale,{id}.50", id % 28 + 1).unwrap();
    }
    desk.write("orders.csv", orders);
    // One order is wider than several batches.
    desk.write("wide.csv", format!("7,{0},{0},{0}\n", "x".repeat(200_000)));
    desk.write("twice.csv", "9,2016-01-01\n");
    desk.shell("runner table create orders --family info,VERSIONS=3 --family pay").ok();
    for (timestamp, file, columns) in [
        (5, "orders.csv", "info:user_id,info:date,info:order_id,pay:amount"),
        (6, "twice.csv", "pay:date"),
        (7, "wide.csv", "info:order_id,info:wide,pay:wider"),
    ] {
        let import = format!("--columns HBASE_ROW_KEY,{columns} --input {file} --timestamp {timestamp}");
        desk.shell(&format!("runner import {import} --output table:orders")).ok();
    }
    let (cells, rejects) = assert_same_cells(&desk, "order-history", "--input table:orders --versions 3");
    assert_eq!((cells.lines().count(), rejects), (4 * 19_799 + 2, 201));
    assert!(cells.contains("7\\xE6\\x88\\xB7\\xE7\\x94\\xA8_2015-03-08_7\torder:order_id\t7\t7\n"));
}

#[test]
fn word_count_counts_in_both_languages() {
    let (mut text, mut counts) = (String::new(), BTreeMap::<_, u64>::new());
    for number in 0..200_000usize {
        let word = format!("{}{}", ["", "é\u{a0}", "a-word-of\x0bmany-bytes"][number % 3], number * number % 30_011);
        text.extend([&word, [" ", "\t", "  ", " \t", "\x0c", " ", " ", "\n"][number * 7 % 61 % 8]]);
        *counts.entry(word).or_default() += 1;
    }
    let expected: String = counts.iter().map(|(word, count)| format!("{word}\t{count}\n")).collect();
    let desk = Desk::new();
    desk.write("text", text);
    for plugin in [plugin("word-count"), python(&desk, "word-count")] {
        let lines = desk.shell(&format!("runner run '{plugin}' --input text --output - --split-size 500000")).ok();
        assert_same_lines(&lines, &expected);
    }
}

#[test]
fn subscriber_totals_joins_and_sums_exactly() {
    let desk = Desk::new();
    let project = "\"$CHECKOUT/plugins/subscriber-totals\"";
    assert!(desk.shell(&format!("runner test {project}")).ok().starts_with("ok "));

    // One number has more calls than fit a batch.
    let number = |line| [135, 135, 135, 139][line % 4];
    desk.write("bill.txt", (0..80_000).map(|line| bill(line, number(line), ["0.10", "0,2", ""])).collect::<String>());
    desk.write("subscribers.csv", "135,Shop,basic\n136,Depot,gold\n");
    desk.write("tariff.csv", "basic,18.01\r\ngold,58\r\n");
    desk.shell(&format!("runner run '{}' --input bill.txt", plugin("bill"))).ok();
    desk.shell(
        "runner import --columns HBASE_ROW_KEY,info:name,info:plan --input subscribers.csv --output table:subscribers",
    )
    .ok();
    desk.shell(&format!("runner run {project}/subscriber-totals.wasm --side tariff=tariff.csv --timestamp 1")).ok();
    let expected = [
        "135\ttotal:calls\t1\t60000",
        "135\ttotal:name\t1\tShop",
        "135\ttotal:owed\t1\t18018.01",
        "136\ttotal:calls\t1\t0",
        "136\ttotal:name\t1\tDepot",
        "136\ttotal:owed\t1\t58.00",
        "139\ttotal:calls\t1\t20000",
        "139\ttotal:owed\t1\t6000.00",
    ];
    assert_same_lines(&desk.shell("runner scan subscriber_totals --format cells").ok(), &expected.join("\n"));
}

#[test]
fn a_huge_record_that_is_rejected_late_leaves_no_count_in_either_language() {
    let desk = Desk::new();
    desk.shell("runner new late --template word-count; runner new late-py --template word-count --language python")
        .ok();
    desk.edit("late/src/lib.rs", "out.emit(word, 1);", "out.emit(word, 1); if word == \"bad\" { reject!(\"late\") }");
    let reject = "out.emit(word, 1)\n            if word == b'bad':\n                raise Reject('late')";
    desk.edit("late-py/plugin.py", "out.emit(word, 1)", reject);
    desk.edit("late-py/plugin.py", "Record, export", "Record, Reject, export");
    desk.write("text", format!("a b\n{}bad\nb c\n", "a x ".repeat(100_000)));
    for project in ["late", "late-py"] {
        let job = format!("runner run $(runner build {project}) --input text --output -");
        assert_eq!(desk.shell(&format!("{job} --max-rejects 1 --rejects {project}.bad")).ok(), "a\t1\nb\t2\nc\t1\n");
    }
}
