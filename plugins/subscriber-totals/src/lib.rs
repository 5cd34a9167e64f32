//! Joins the table that `bill` loads to a table of subscribers, and sums each subscriber's costs exactly.

mod money;

use std::collections::HashMap;

use money::Money;
use runner_sdk::prelude::*;

const COSTS: [&str; 3] = ["08_basecost", "09_longdcost", "10_infocost"];

/// The order parts that bring a subscriber to `reduce` before the calls.
const SUBSCRIBER: [u8; 1] = [0];
const CALL: [u8; 1] = [1];

#[derive(Default)]
struct SubscriberTotals {
    monthly_fees: Option<HashMap<String, Money>>,
}

impl MapReduce for SubscriberTotals {
    /// A subscriber's name and plan's fee, or no name and a call's cost.
    type Value = (Option<String>, Money);

    fn describe() -> Description {
        let calls = Input::rows().named("calls").default_table("bill");
        Description::new("subscriber-totals", calls, Table::new(["total"]).default_table("subscriber_totals"))
            .about("Sums what each subscriber owes")
            .input(Input::rows().named("subscribers").default_table("subscribers"))
            .optional_side_input("tariff", "A line of PLAN,MONTHLY FEE for each plan")
    }

    fn setup(&mut self, job: &Job) -> Result {
        self.monthly_fees = job.side_text("tariff")?.as_deref().map(read_tariff).transpose()?;
        Ok(())
    }

    fn map_row(&mut self, row: &Row, out: &mut Pairs<Self>) -> Result {
        let text = |qualifier| row.get("info", qualifier).or_reject(format_args!("{qualifier} is missing"))?.text();
        if row.input() == "subscribers" {
            let fee = match &self.monthly_fees {
                Some(fees) => *fees.get(text("plan")?).or_reject("the plan is not in the tariff")?,
                None => Money::default(),
            };
            out.emit_ordered(row.key(), SUBSCRIBER, (Some(text("name")?.to_owned()), fee));
        } else {
            let mut cost = Money::default();
            for qualifier in COSTS {
                cost += Money::parse(text(qualifier)?)?;
            }
            out.emit_ordered(text("00_selfnumber")?, CALL, (None, cost));
        }
        Ok(())
    }

    fn reduce(&mut self, number: &[u8], values: &mut Group<Self::Value>, out: &mut Output) -> Result {
        let mut values = values.peekable();
        let (name, mut owed) = values.next_if(|(name, _)| name.is_some()).unwrap_or_default();
        let mut calls = 0u64;
        for (second_name, cost) in values {
            if second_name.is_some() {
                fail!("the subscriber {} is in two inputs", number.escape_ascii());
            }
            calls += 1;
            owed += cost;
        }
        let mut row = out.row(number);
        row.put("total", "calls", format_args!("{calls}"));
        match name {
            Some(name) => _ = row.put("total", "name", name),
            // Their calls still count, so that the totals add up to the bills.
            None => count("numbers without a subscriber", 1),
        }
        row.put("total", "owed", format_args!("{owed}"));
        Ok(())
    }
}

fn read_tariff(text: &str) -> Result<HashMap<String, Money>> {
    let mut fees = HashMap::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let Some((plan, Ok(fee))) = line.split_once(',').map(|(plan, fee)| (plan, Money::parse(fee.trim()))) else {
            fail!("the tariff's line {line:?} is not PLAN,MONTHLY FEE")
        };
        if fees.insert(plan.trim().to_owned(), fee).is_some() {
            fail!("the tariff has the plan {plan:?} twice");
        }
    }
    Ok(fees)
}

export!(SubscriberTotals);

#[cfg(test)]
mod tests {
    use runner_sdk::testing::Test;

    use super::*;

    fn test(calls: &[(&str, [&str; 3])]) -> Test {
        let test = calls.iter().enumerate().fold(SubscriberTotals::test(), |test, (line, (number, costs))| {
            let columns = ["00_selfnumber"].iter().zip([number]).chain(COSTS.iter().zip(costs));
            let cells: Vec<_> = columns.map(|(qualifier, value)| (format!("info:{qualifier}"), 1, value)).collect();
            test.row(line.to_string(), &cells)
        });
        test.input("subscribers").row("135", &[("info:name", 1, "李"), ("info:plan", 1, "basic")])
    }

    #[test]
    fn sums_calls_and_the_fee_exactly() {
        let calls = [("135", ["0.10", "0.2", ""]), ("139", ["1", "0", "0"]), ("135", ["0.005", "0", "-0.10"])];
        let outcome = test(&calls).side_input("tariff", "basic, 18\r\n\r\n").run().unwrap();
        let expected = [
            "135 total:calls = 2",
            "135 total:name = 李",
            "135 total:owed = 18.205",
            "139 total:calls = 1",
            "139 total:owed = 1.00",
        ];
        assert_eq!(outcome.cells, expected);
        assert_eq!(outcome.counters["numbers without a subscriber"], 1);
    }

    #[test]
    fn bad_costs_and_plans_are_refused() {
        let outcome = test(&[("135", ["x", "0", "0"])]).side_input("tariff", "gold,58").run().unwrap();
        assert_eq!(outcome.rejects, ["\"x\" is no amount of up to 6 decimals", "the plan is not in the tariff"]);
        assert!(test(&[]).side_input("tariff", "basic;18").run().unwrap_err().contains("PLAN,MONTHLY FEE"));
    }
}
