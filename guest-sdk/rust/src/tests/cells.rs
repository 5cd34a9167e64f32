use std::io::BufRead;

use super::random;
use crate::prelude::*;

/// Each record's fields are commands.
#[derive(Default)]
struct Script;

impl Map for Script {
    fn describe() -> Description {
        Description::new("script", Input::unnamed_fields(), Table::new(["f"]))
    }

    fn map(&mut self, record: &Record, out: &mut Output) -> Result {
        let mut row = out.row(&record[0]);
        for command in record.fields().skip(1) {
            match command.split_once(' ').unwrap_or((command, "")) {
                ("put", name) => _ = row.put("f", name, name),
                ("at", time) => _ = row.put("f", "t", "").at(time.parse()?),
                ("ttl", time) => _ = row.put("f", "t", "").ttl(time.parse()?),
                ("wide", cells) => (0..cells.parse()?).for_each(|n: u32| _ = row.put("f", n.to_string(), [7; 100])),
                ("delete", _) => {
                    row.delete_column("f", "a");
                    row.delete_family("g").at(3);
                    row.delete_version("f", "b", 4);
                    row.delete_family_version("g", 5);
                }
                ("fail", _) => fail!("stop at line {}", record.line_number()),
                _ => reject!("unknown command"),
            }
        }
        Ok(())
    }
}

#[test]
fn cells_keep_their_own_timestamps_kinds_and_ttls() {
    let test = Script::test().fields(["a", "put x", "at 9"]).fields(["empty"]);
    let outcome = test.fields(["b", "delete", "ttl 60", "put y"]).run().unwrap();
    let expected = [
        "a f:x = x",
        "a f:t@9 = ",
        "b f:a DeleteColumn",
        "b g:@3 DeleteFamily",
        "b f:b@4 Delete",
        "b g:@5 DeleteFamilyVersion",
        "b f:t ttl 60 = ",
        "b f:y = y",
    ];
    assert_eq!(outcome.cells, expected);
}

#[test]
fn an_ordinary_error_rejects_and_a_failure_ends_the_job() {
    let outcome = Script::test().fields(["a", "delete", "ttl 1", "at noon"]).fields(["b", "put x"]).run().unwrap();
    assert_eq!(outcome.cells, ["b f:x = x"]);
    assert_eq!(outcome.rejects, ["invalid digit found in string"]);
    assert_eq!(Script::test().fields(["a"]).fields(["b", "fail"]).run().unwrap_err(), "stop at line 2");
}

#[test]
fn similar_names_and_rejects_never_mix_up_columns() {
    let mut random = random(1);
    let (mut test, mut expected) = (Script::test().batch_size(50), Vec::new());
    for row in 0..3000 {
        let names: Vec<_> = (0..random(4))
            .map(|_| {
                let mut name = "a".repeat([0, 2, 6, 15, 16, 40][random(6)]);
                name.insert_str(random(name.len() + 1), ["", "b"][random(2)]);
                name
            })
            .collect();
        let rejected = random(4) == 0;
        let commands = names.iter().map(|name| format!("put {name}")).chain(rejected.then(|| "?".to_owned()));
        test = test.fields([row.to_string()].into_iter().chain(commands));
        expected.extend(names.iter().filter(|_| !rejected).map(|name| format!("{row} f:{name} = {name}")));
    }
    assert_eq!(test.run().unwrap().cells.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);
}

#[test]
fn a_huge_row_goes_out_in_pieces() {
    let cells = Script::test().fields(["a", "at 1"]).fields(["b", "wide 50000"]).run().unwrap().cells;
    assert_eq!(cells.len(), 50_001);
    assert!(cells[1..].iter().zip(0..).all(|(cell, n)| cell.row == b"b" && cell.qualifier == n.to_string().as_bytes()));
    assert!(Script::test().fields(["b", "wide 50000", "?"]).run().unwrap_err().contains("too much for a unit test"));
    assert!(Script::test().fields(["b", "wide 10000", "?"]).run().unwrap().cells.is_empty());
}

/// Prints the newest values of each call.
#[derive(Default)]
struct Print<const IN_PIECES: bool>;

impl<const IN_PIECES: bool> Map for Print<IN_PIECES> {
    fn describe() -> Description {
        Description::new("print", if IN_PIECES { Input::rows().in_pieces() } else { Input::rows() }, Lines)
    }

    fn map_row(&mut self, row: &Row, out: &mut Output) -> Result {
        let values: String = row.newest_cells().map(|cell| cell.text()).collect::<Result<_>>()?;
        let (open, close) = (if row.is_first_piece() { "[" } else { "" }, if row.is_last_piece() { "]" } else { "" });
        out.line((row.key(), open, values, close))
    }
}

fn rows(test: crate::testing::Test) -> crate::testing::Test {
    test.row("a", &[("f:p", 1, "1")])
        .row("b", &[("f:p", 1, "2"), ("f:q", 2, "3"), ("f:q", 1, "old"), ("g:q", 1, "4")])
        .row("c", &[("f:p", 1, "5"), ("f:q", 1, "6"), ("f:r", 1, "two\nlines"), ("f:s", 1, "7")])
        .row("d", &[("f:p", 1, "8")])
}

#[test]
fn rows_are_gathered_across_batches() {
    for size in 1..=11 {
        let outcome = rows(Print::<false>::test().batch_size(size)).run().unwrap();
        assert_eq!(outcome.lines, ["a[1]", "b[234]", "d[8]"]);
        assert_eq!(outcome.rejects, ["an output line has a line feed in it"]);
    }
}

#[test]
fn a_reject_takes_back_the_output_of_earlier_pieces() {
    let outcome = rows(Print::<true>::test().batch_size(2)).run().unwrap();
    assert_eq!(outcome.lines, ["a[1]", "b[2", "b3", "b4]", "d[8]"]);
    assert_eq!(outcome.rejects.len(), 1);
}

#[derive(Default)]
struct Hooks(Vec<String>);

impl Map for Hooks {
    fn describe() -> Description {
        Description::new("hooks", Input::fields(["id", "size"]), Lines)
            .parameter(Parameter::integer("limit", "").default(5))
            .parameter(Parameter::date("day", "").default_today())
            .side_input("names", "")
            .optional_side_input("more", "")
    }

    fn setup(&mut self, job: &Job) -> Result {
        self.0 = vec![job.parameter("limit")?, job.parameter("day")?, job.side_text("names")?.unwrap()];
        self.0.extend(job.side_input("more").map(|more| more.lines().count().to_string()));
        Ok(())
    }

    fn map(&mut self, record: &Record, _: &mut Output) -> Result {
        count("bytes", record.parse("size")?);
        say!("{} is in {}", record.field("id"), record.source());
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        out.line(self.0.join(" "))
    }
}

#[test]
fn hooks_see_parameters_and_side_inputs_and_report() {
    let test = Hooks::test().side_input("names", "\u{feff}ann").side_input("more", "line\n".repeat(100_000));
    let outcome = test.fields(["a", "3"]).fields(["b", "big"]).fields(["c", "4"]).run().unwrap();
    assert_eq!(outcome.lines, ["5 20140401 ann 100000"]);
    assert_eq!(outcome.rejects, ["size is \"big\": invalid digit found in string"]);
    assert_eq!(outcome.counters["bytes"], 7);
    assert_eq!(outcome.log[1], (Level::Info, "c is in input".to_owned()));
    assert_eq!(Hooks::test().run().unwrap_err(), "the side input `names` is required");
}

#[test]
fn a_row_in_pieces_names_its_place_in_the_last_batch() {
    let wide = [("f:p", 1, "3"), ("f:q", 1, "4"), ("f:r", 1, "5")];
    let test = Print::<true>::test().batch_size(4).row("a", &wide[..1]).row("b", &wide[..1]).row("c", &wide);
    assert_eq!(test.row("d", &wide[..1]).run().unwrap().lines, ["a[3]", "b[3]", "c[34", "c5]", "d[3]"]);
}
