//! Counts the words of a text.

use runner_sdk::prelude::*;

#[derive(Default)]
struct WordCount;

impl MapReduce for WordCount {
    type Value = u64;

    const COMBINE: Combine<u64> = Some(|total, count| *total += count);

    fn describe() -> Description {
        Description::new("word-count", Input::lines(), Lines).about("Counts words, and lists them in byte order")
    }

    fn map(&mut self, record: &Record, out: &mut Pairs<Self>) -> Result {
        for word in words(record.line()) {
            out.emit(word, 1);
        }
        Ok(())
    }

    fn reduce(&mut self, word: &[u8], counts: &mut Group<u64>, out: &mut Output) -> Result {
        out.line((word, format_args!("\t{}", counts.sum::<u64>())))
    }
}

export!(WordCount);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_words_in_byte_order() {
        let outcome = WordCount::test().lines(["to be  or\tnot", "To be 成都\u{a0}市"]).run().unwrap();
        assert_eq!(outcome.lines, ["To\t1", "be\t2", "not\t1", "or\t1", "to\t1", "成都\u{a0}市\t1"]);
    }
}
