//! Re-keys orders by user and date, so that a user's history is one short scan.

use std::collections::HashSet;

use runner_sdk::prelude::*;

const FAMILY: &str = "order";
const ORDER_ID: &[u8] = b"order_id";

#[derive(Default)]
struct OrderHistory;

impl Map for OrderHistory {
    fn describe() -> Description {
        let history = Table::new([FAMILY]).default_table("orders:history_orders88").unique_keys();
        Description::new("order-history", Input::rows().default_table("ns1:orders"), history)
            .about("Re-keys orders by reversed user id, date and order id")
    }

    fn map_row(&mut self, order: &Row, out: &mut Output) -> Result {
        if order.has_several_families() {
            check_qualifiers_differ(order)?;
        }
        let (mut user, mut date, mut newest) = (None, None, i64::MIN);
        for cell in order.cells() {
            if cell.qualifier == b"user_id" {
                user.get_or_insert(cell);
            } else if cell.qualifier == b"date" {
                date.get_or_insert(cell);
            }
            newest = newest.max(cell.timestamp);
        }
        let user = user.filter(|cell| !cell.value.is_empty()).or_reject("user_id is missing or empty")?;
        let date = date.filter(|cell| !cell.value.is_empty()).or_reject("date is missing or empty")?;

        let mut row = out.row((hbase::reversed(user.text()?), '_', date.value, '_', order.key()));
        // The id goes before the first qualifier that sorts after it, as `user_id` does: cells in order need no sort.
        let mut id = Some(order.key());
        for cell in order.newest_cells().filter(|cell| cell.qualifier != ORDER_ID) {
            if let Some(id) = id.take_if(|_| cell.qualifier > ORDER_ID) {
                row.put(FAMILY, ORDER_ID, id).at(newest);
            }
            row.put(FAMILY, cell.qualifier, cell.value).at(cell.timestamp);
        }
        Ok(())
    }
}

/// All families become one, where two columns with one qualifier would overwrite each other.
fn check_qualifiers_differ(order: &Row) -> Result {
    let mut seen = HashSet::new();
    match order.newest_cells().find(|cell| !seen.insert(cell.qualifier)) {
        Some(cell) => reject!("the qualifier {} is in two families", cell.qualifier.escape_ascii()),
        None => Ok(()),
    }
}

export!(OrderHistory);

#[cfg(test)]
mod tests {
    use runner_sdk::testing::Outcome;

    use super::*;

    fn run(cells: &[(&str, i64, &str)]) -> Outcome {
        OrderHistory::test().row("1001", cells).run().unwrap()
    }

    #[test]
    fn copies_the_newest_cells_under_the_new_key() {
        let outcome = run(&[
            ("info:user_id", 5, "用户12"),
            ("info:date", 6, "2015-03-01"),
            ("info:date", 2, "2015-01-01"),
            ("info:order_id", 3, "stale"),
            ("pay:amount", 9, "12.50"),
        ]);
        let expected = [
            "21户用_2015-03-01_1001 order:date@6 = 2015-03-01",
            "21户用_2015-03-01_1001 order:order_id@9 = 1001",
            "21户用_2015-03-01_1001 order:user_id@5 = 用户12",
            "21户用_2015-03-01_1001 order:amount@9 = 12.50",
        ];
        assert_eq!(outcome.cells, expected);
    }

    #[test]
    fn rejects_an_order_without_a_user_or_a_date() {
        assert_eq!(run(&[("info:date", 1, "2015-03-01")]).rejects, ["user_id is missing or empty"]);
        assert_eq!(run(&[("info:user_id", 1, "7"), ("info:date", 1, "")]).rejects, ["date is missing or empty"]);
    }

    #[test]
    fn rejects_one_qualifier_in_two_families() {
        let outcome = run(&[("a:date", 1, "2015-03-01"), ("a:user_id", 1, "7"), ("b:date", 1, "2015-03-02")]);
        assert_eq!(outcome.rejects, ["the qualifier date is in two families"]);
        assert!(outcome.cells.is_empty());
    }
}
