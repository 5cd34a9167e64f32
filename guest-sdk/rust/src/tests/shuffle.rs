use std::collections::BTreeMap;

use super::random;
use crate::prelude::*;

/// Lists the lines of each word. Joining is associative but not commutative, so any change of order shows.
#[derive(Default)]
struct Index<const COMBINES: bool>;

impl<const COMBINES: bool> MapReduce for Index<COMBINES> {
    type Value = Vec<u64>;

    const COMBINE: Combine<Vec<u64>> = if COMBINES { Some(|lines, more| lines.extend(more)) } else { None };

    fn describe() -> Description {
        Description::new("index", Input::lines(), Lines)
    }

    fn map(&mut self, record: &Record, out: &mut Pairs<Self>) -> Result {
        for word in record.line().split(' ') {
            if word == "reject" {
                reject!("as asked");
            }
            out.emit(word, vec![record.line_number()]);
        }
        Ok(())
    }

    fn reduce(&mut self, word: &[u8], lines: &mut Group<Vec<u64>>, out: &mut Output) -> Result {
        out.line((word, format_args!(" {:?}", lines.flatten().collect::<Vec<_>>())))
    }
}

#[test]
fn the_result_is_the_same_at_any_memory_and_batch_size_with_or_without_combining() {
    let mut random = random(2);
    let mut word = || match random(40) {
        0 => "reject".to_owned(),
        1 => "\0".repeat(random(18)),
        _ => format!("{}{}", "x".repeat([0, 11, 12, 13, 30][random(5)]), random(1500)),
    };
    let lines: Vec<_> = (0..3000).map(|_| [(); 8].map(|()| word()).join(" ")).collect();
    let mut model = BTreeMap::<_, Vec<u64>>::new();
    for (line, number) in lines.iter().zip(1..).filter(|(line, _)| !line.contains("reject")) {
        line.split(' ').for_each(|word| model.entry(word).or_default().push(number));
    }
    let expected: Vec<_> = model.iter().map(|(word, lines)| format!("{word} {lines:?}")).collect();
    for (memory, size) in [(1 << 10, 1), (300 << 10, 7), (64 << 20, 1000)] {
        for test in [Index::<true>::test(), Index::<false>::test()] {
            assert_eq!(test.memory(memory).batch_size(size).lines(&lines).run().unwrap().lines, expected);
        }
    }
}

#[test]
fn a_huge_record_is_combined_as_it_goes() {
    let line = "a b ".repeat(120_000);
    for test in [Index::<true>::test, Index::<false>::test] {
        let lines = test().lines([line.trim_end()]).run().unwrap().lines;
        assert_eq!(lines, ["a", "b"].map(|word| format!("{word} {:?}", vec![1; 120_000])));
        assert!(test().lines([format!("{line}reject")]).run().unwrap_err().contains("too much for a unit test"));
    }
}

/// The two best scores of each player.
#[derive(Default)]
struct Best;

impl MapReduce for Best {
    type Value = i64;

    fn describe() -> Description {
        Description::new("best", Input::fields(["player", "score"]), Table::new(["f"]))
    }

    fn map(&mut self, record: &Record, out: &mut Pairs<Self>) -> Result {
        let score: i64 = record.parse("score")?;
        out.emit_ordered(record.field("player"), hbase::ascending(-score), score);
        Ok(())
    }

    fn finish_map(&mut self, out: &mut Pairs<Self>) -> Result {
        out.emit("bo", 0);
        Ok(())
    }

    fn reduce(&mut self, player: &[u8], scores: &mut Group<i64>, out: &mut Output) -> Result {
        let mut row = out.row(player);
        for (place, score) in ["1st", "2nd"].into_iter().zip(scores) {
            row.put("f", place, score.to_string());
        }
        Ok(())
    }

    fn finish_reduce(&mut self, out: &mut Output) -> Result {
        out.row("end").put("f", "", "");
        Ok(())
    }
}

#[test]
fn values_come_in_their_order_and_unread_ones_are_passed_over() {
    for size in 1..=7 {
        let scores = [["al", "-3"], ["bo", "1"], ["al", "7"], ["al", "-9"], ["al", "-4"], ["bo", "2"]];
        let outcome = scores.into_iter().fold(Best::test().batch_size(size), |test, score| test.fields(score)).run();
        assert_eq!(
            outcome.unwrap().cells,
            ["al f:1st = 7", "al f:2nd = -3", "bo f:1st = 0", "bo f:2nd = 2", "end f: = "]
        );
    }
}

#[test]
fn values_decode_to_what_was_encoded() {
    let value = ((u64::MAX, i64::MIN, -0.5f64), Some("é".to_owned()), vec![(true, 200u8)], None::<i32>, i128::MIN);
    let mut encoded = Vec::new();
    value.encode(&mut encoded);
    let mut bytes = encoded.as_slice();
    assert_eq!(Value::decode(&mut bytes), Some(value));
    assert!(bytes.is_empty());
    assert_eq!(String::decode(&mut [5, b'a'].as_slice()), None);
}
