use crate::support::{Workspace, plugin};

fn table_of(cells: &str) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("cells.txt", cells);
    workspace.runner(&["run", &plugin("mapper"), "--input", "cells.txt", "--output", "table:t"]).ok();
    workspace
}

const AWKWARD: &str = "\
=1+1\ta:x\t5\t@SUM(A1)
=1+1\tb:y\t5\t-1.5
\\xE5\\x8C\\x97\ta:x\t6\tsay \"a,b\"\\x0A\\x1B[2J
\\xFF\tb:y\t7\tC:\\x5Cdir\\x5Cx41
";

#[test]
fn the_table_format_aligns_and_sends_the_terminal_no_command() {
    let expected = r#"ROW   COLUMN  TIMESTAMP  VALUE
=1+1  a:x     5          @SUM(A1)
      b:y     5          -1.5
北    a:x     6          say "a,b"\x0A\x1B[2J
\xFF  b:y     7          C:\dir\x5Cx41
"#;
    assert_eq!(table_of(AWKWARD).runner(&["scan", "t"]).ok(), expected);
}

#[test]
fn csv_has_a_field_for_each_column_and_no_formula() {
    let expected = r#"row,a:x,b:y
"'=1+1","'@SUM(A1)",-1.5
北,"say ""a,b""
\x1B[2J",
\xFF,,C:\dir\x5Cx41
"#;
    assert_eq!(table_of(AWKWARD).runner(&["scan", "t", "--format", "csv"]).ok(), expected);
}

#[test]
fn jsonl_has_an_object_for_each_row() {
    let printed = table_of(AWKWARD).runner(&["scan", "t", "--format", "jsonl", "--limit", "2"]).ok();
    let rows: Vec<serde_json::Value> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((rows.len(), rows[0]["cells"].as_array().unwrap().len()), (2, 2));
    let cell = serde_json::json!({ "column": "a:x", "timestamp": 6, "value": "say \"a,b\"\n\\x1B[2J" });
    assert_eq!(rows[1], serde_json::json!({ "row": "北", "cells": [cell] }));
}

#[test]
fn a_row_of_many_batches_counts_once() {
    let workspace = Workspace::new();
    workspace.write("rows.txt", "r 100000\ns 2\n");
    workspace
        .runner(&["run", &plugin("mapper"), "--param", "mode=wide", "--input", "rows.txt", "--output", "table:t"])
        .ok();
    assert_eq!(workspace.runner(&["count", "t"]).ok(), "2\n");
    assert_eq!(workspace.runner(&["scan", "t", "--limit", "1", "--format", "cells"]).ok().lines().count(), 100_000);
    assert_eq!(workspace.runner(&["scan", "t", "--format", "jsonl"]).ok().lines().count(), 2);
    assert_eq!(workspace.runner(&["get", "t", "s", "--format", "cells"]).ok().lines().count(), 2);
    assert_eq!(workspace.runner(&["get", "t", "none"]).ok(), "");
}
