//! Loads a day's file of phone calls into the table `bill`.

mod cost;

use runner_sdk::prelude::*;

/// After the line number, each field becomes the column of its name.
const FIELDS: [&str; 13] = [
    "line",
    "00_selfnumber",
    "01_day",
    "02_hour",
    "03_duration",
    "04_calltype",
    "05_targetnumber",
    "06_address",
    "07_longdtype",
    "08_basecost",
    "09_longdcost",
    "10_infocost",
    "11_privilege",
];
const PHONE_NUMBERS: [usize; 2] = [1, 6];

#[derive(Default)]
struct Bill {
    date: String,
    suffix: String,
}

impl Map for Bill {
    fn describe() -> Description {
        let table = Table::new(["info"]).default_table("bill").unique_keys().new_rows();
        Description::new("bill", Input::fields(FIELDS), table)
            .about("Loads phone calls, keyed by date and line number")
            .parameter(Parameter::date("date", "The day that starts each row key").default_today())
            .parameter(Parameter::text("batch", "Ends each row key, for a second file of one day").optional())
    }

    fn setup(&mut self, job: &Job) -> Result {
        self.date = job.parameter("date")?;
        if let Some(batch) = job.optional_parameter::<String>("batch")? {
            if batch.is_empty() {
                fail!("the parameter `batch` is empty: give it a value, or leave it out");
            }
            self.suffix = format!("_{batch}");
        }
        Ok(())
    }

    fn map(&mut self, call: &Record, out: &mut Output) -> Result {
        let line = &call[0];
        if line.is_empty() || !line.bytes().all(|byte| byte.is_ascii_digit()) {
            reject!("the line number {line:?} is not digits");
        }
        for place in PHONE_NUMBERS {
            // As in 1.35332E+10.
            if let [.., b'E' | b'e', b'+', b'0'..=b'9', b'0'..=b'9'] = call[place].as_bytes() {
                reject!("{}: a spreadsheet has rounded {:?}; save the column as text", FIELDS[place], &call[place]);
            }
        }
        let mut row = out.row((&self.date, line, &self.suffix));
        for place in 1..9 {
            row.put("info", FIELDS[place], &call[place]);
        }
        for place in 9..12 {
            row.put("info", FIELDS[place], cost::normalise(&call[place]).or_reject(FIELDS[place])?);
        }
        row.put("info", FIELDS[12], &call[12]);
        Ok(())
    }
}

export!(Bill);

#[cfg(test)]
mod tests {
    use runner_sdk::testing::Test;

    use super::*;

    const CALL: &str = "7;13533214259;2014-02-06;03:12:30;1541;被叫;18023318475;成都;本地;0,96;;1.50;无";

    fn test(call: &str) -> Test {
        Bill::test().parameter("date", "20140401").fields(call.split(';'))
    }

    #[test]
    fn stores_twelve_cells_under_the_date_and_line() {
        let cells = test(CALL).run().unwrap().cells;
        assert_eq!(cells.len(), 12);
        assert_eq!(cells[0], "201404017 info:00_selfnumber = 13533214259");
        assert_eq!(cells[8], "201404017 info:08_basecost = 0.96");
        assert_eq!(cells[9], "201404017 info:09_longdcost = ");
        assert_eq!(cells[11], "201404017 info:11_privilege = 无");
    }

    #[test]
    fn a_batch_ends_the_key() {
        assert_eq!(test(CALL).parameter("batch", "b").run().unwrap().cells[0].row, b"201404017_b");
        assert!(test(CALL).parameter("batch", "").run().unwrap_err().contains("empty"));
    }

    #[test]
    fn a_bad_field_rejects_the_whole_call() {
        for (good, bad, reason) in [
            ("7;", "7a;", "the line number \"7a\" is not digits"),
            ("7;", ";", "the line number \"\" is not digits"),
            ("13533214259", "1.4E+10", "00_selfnumber: a spreadsheet has rounded \"1.4E+10\"; save the column as text"),
            ("1.50", "free", "10_infocost: \"free\" is not a number"),
        ] {
            let outcome = test(&CALL.replacen(good, bad, 1)).run().unwrap();
            assert_eq!(outcome.rejects, [reason]);
            assert!(outcome.cells.is_empty());
        }
    }
}
