//! Random text, against a parser that looks at one character at a time.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{fields, lines, read};
use crate::TextOptions;

/// Its line, and its fields unless its quotes are broken.
type Record = (u64, Option<Vec<String>>);

/// The records that are not blank, and how many are.
fn model(text: &str, separator: &str, quotes: bool) -> (Vec<Record>, u64) {
    let line_end = |rest: &str| ["\r\n", "\n", "\r"].into_iter().find(|end| rest.starts_with(end)).map(str::len);
    let ends_field = |rest: &str| rest.is_empty() || line_end(rest).is_some() || rest.starts_with(separator);
    let (mut records, mut blank, mut rest) = (Vec::new(), 0, text);
    while !rest.is_empty() {
        let before = text[..text.len() - rest.len()].replace("\r\n", "\n");
        let line = 1 + before.matches(['\n', '\r']).count() as u64;
        let mut record = Some(Vec::new());
        loop {
            let mut field = String::new();
            if quotes && rest.starts_with('"') {
                let mut inside = &rest[1..];
                while inside.starts_with("\"\"") || !inside.is_empty() && !inside.starts_with('"') {
                    let letter = inside.chars().next().unwrap();
                    field.push(letter);
                    inside = &inside[if letter == '"' { 2 } else { letter.len_utf8() }..];
                }
                match inside.strip_prefix('"').filter(|after| ends_field(after)) {
                    Some(after) => rest = after,
                    None => (record, rest) = (None, &rest[rest.find(['\n', '\r']).unwrap_or(rest.len())..]),
                }
            }
            while !ends_field(rest) {
                let mut letters = rest.chars();
                field.extend(letters.next());
                rest = letters.as_str();
            }
            record.iter_mut().for_each(|fields| fields.push(field.clone()));
            let Some(after) = rest.strip_prefix(separator) else { break };
            rest = after;
        }
        rest = &rest[line_end(rest).unwrap_or(0)..];
        match record {
            Some(fields) if fields.concat().trim_matches([' ', '\t']).is_empty() => blank += 1,
            record => records.push((line, record)),
        }
    }
    (records, blank)
}

fn text() -> impl Strategy<Value = String> {
    let long = "a field that is long enough to reach into the next block of the fast path";
    let tokens = prop_oneof![
        6 => prop::sample::select(vec!["a", "bc", "北", " ", "|", "\t", long]),
        4 => prop::sample::select(vec![",", "||"]),
        3 => prop::sample::select(vec!["\n", "\n", "\r\n", "\r"]),
        2 => prop::sample::select(vec!["\"", "\"\"", ",\"", "\",", "\"\n", "\n\"", "\"||\""]),
    ];
    prop::collection::vec(tokens, 0..120).prop_map(|tokens| format!("first\n{}", tokens.concat()))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn fields_are_those_of_the_model(
        text in text(),
        separator in prop::sample::select(vec![",", ",", "||", "\t", "北"]),
        quotes in prop::bool::weighted(0.8),
    ) {
        let options =
            TextOptions { separator: Some(separator.to_owned()), no_quotes: !quotes, multiline: true, ..Default::default() };
        let outcome = read(&text, &fields(""), &options).unwrap();
        let mut found: Vec<_> = outcome.records.into_iter().map(|(_, line, fields)| (line, Some(fields))).collect();
        found.extend(outcome.rejects.iter().map(|reject| (reject.position.record, None)));
        found.sort();
        prop_assert_eq!((found, outcome.skipped), model(&text, separator, quotes));
    }

    #[test]
    fn every_line_is_a_record(text in text()) {
        let outcome = read(&text, &lines(), &TextOptions::default()).unwrap();
        let unix = text.replace("\r\n", "\n").replace('\r', "\n");
        let expected: Vec<_> = (1..).zip(unix.lines()).map(|(line, text)| ("in.txt".to_owned(), line, vec![text.to_owned()])).collect();
        prop_assert_eq!((outcome.records, outcome.skipped), (expected, 0));
    }

    #[test]
    fn detection_gives_the_declared_fields_or_a_message(text in text(), header in any::<Option<bool>>()) {
        let text = text.strip_prefix("first\n").unwrap();
        if let Ok(outcome) = read(text, &fields("a,bc,北"), &TextOptions { header, ..Default::default() }) {
            prop_assert!(outcome.records.iter().all(|(_, _, fields)| fields.len() == 3));
        }
    }
}

#[test]
fn records_keep_their_lines_across_batches() {
    let row = |line: u64| if line.is_multiple_of(1000) { format!("{line},\"x\"\r\n") } else { format!("{line},x\r\n") };
    let text: String = (1..=60_000).map(row).collect();
    let source = crate::TextSource::new(super::stream("in.txt", text), &fields("n,value"), &TextOptions::default());
    let outcome = super::drain(&source.unwrap(), 400_000).unwrap();
    assert_eq!(outcome.records.len(), 60_000);
    assert!(outcome.records.iter().all(|(_, line, fields)| *fields == [line.to_string(), "x".to_owned()]));
}
