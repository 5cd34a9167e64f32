//! Maps lines to cells of the families `a` and `b`, in the way that the parameter `mode` names.
//!
//! - `cells`: a line is a cell in the `cells` format. An empty timestamp is the job's. A sixth field is a time to live.
//! - `wide`: the line `KEY N` gives one row with the columns `a:0` to `a:N-1` in scrambled order, each its own value.
//!   The key `reject` is rejected after that.
//! - `obey`: a line gives the row `LINE` with `a:line`, then misbehaves if [`obey`] knows its first word.

use std::hint::black_box;

use runner_sdk::prelude::*;

#[derive(Default)]
struct Mapper {
    mode: String,
}

impl Map for Mapper {
    fn describe() -> Description {
        let mode = Parameter::choice("mode", "What to make of a line", ["cells", "wide", "obey"]).default("cells");
        Description::new("mapper", Input::lines(), Table::new(["a", "b"])).parameter(mode)
    }

    fn setup(&mut self, job: &Job) -> Result {
        self.mode = job.parameter("mode")?;
        Ok(())
    }

    fn map(&mut self, record: &Record, out: &mut Output) -> Result {
        match self.mode.as_str() {
            "cells" => cell(record.line(), out),
            "wide" => wide_row(record.line(), out),
            _ => obey(record.line(), out),
        }
    }
}

export!(Mapper);

fn cell(line: &str, out: &mut Output) -> Result {
    let fields: Vec<_> = line.split('\t').collect();
    let [key, column, timestamp, value, ref rest @ ..] = fields[..] else { reject!("it has fewer than 4 fields") };
    let (family, qualifier) = column.split_once(':').or_reject("its column has no colon")?;
    let qualifier = unescape(qualifier)?;
    let timestamp = if timestamp.is_empty() { i64::MAX } else { timestamp.parse()? };
    let mut row = out.row(unescape(key)?);
    match rest.first().copied().unwrap_or("Put") {
        "Put" => {
            let cell = row.put(family, qualifier, unescape(value)?).at(timestamp);
            if let Some(ttl) = rest.get(1) {
                cell.ttl(ttl.parse()?);
            }
        }
        "Delete" => row.delete_version(family, qualifier, timestamp),
        "DeleteColumn" => _ = row.delete_column(family, qualifier).at(timestamp),
        "DeleteFamily" => _ = row.delete_family(family).at(timestamp),
        "DeleteFamilyVersion" => row.delete_family_version(family, timestamp),
        other => reject!("{other} is no type of cell"),
    }
    Ok(())
}

fn unescape(text: &str) -> Result<Vec<u8>> {
    let mut pieces = text.split("\\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2).or_reject("an escape is cut short")?;
        bytes.push(u8::from_str_radix(digits, 16)?);
        bytes.extend(rest.bytes());
    }
    Ok(bytes)
}

fn wide_row(line: &str, out: &mut Output) -> Result {
    const PRIME: u64 = 2_147_483_647;
    let (key, count) = line.split_once(' ').or_reject("it is not KEY N")?;
    let count: u64 = count.parse()?;
    let mut row = out.row(key);
    for index in 0..count {
        let name = (index * PRIME % count).to_string();
        row.put("a", &name, &name);
    }
    if key == "reject" {
        reject!("told to reject a wide row");
    }
    Ok(())
}

#[inline(never)]
fn obey(line: &str, out: &mut Output) -> Result {
    out.row(line).put("a", "line", line);
    let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
    match word {
        "reject" => reject!("told to reject {rest}"),
        "fail" => fail!("told to fail {rest}"),
        "panic" => panic!("told to panic {rest}"),
        "trap" => std::process::abort(),
        "say" => say!("{}", String::from_utf8(unescape(rest)?)?),
        "count" => count(rest, 1),
        "allocate" => drop(black_box(vec![1u8; rest.parse::<usize>()? << 20])),
        "recurse" => _ = recurse::<0>(0),
        "recurse-with-arrays" => _ = recurse::<4096>(0),
        "loop" => loop {
            black_box(());
        },
        _ => {}
    }
    Ok(())
}

/// The array lies on the stack in linear memory, and the calls on wasmtime's.
#[inline(never)]
fn recurse<const BYTES: usize>(depth: u64) -> u64 {
    if BYTES > 0 {
        black_box(&mut [0u8; BYTES]);
    }
    if depth == u64::MAX { 0 } else { recurse::<BYTES>(depth + 1).rotate_left(1) ^ depth }
}
