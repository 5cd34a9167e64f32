use std::collections::BTreeMap;

use anyhow::Result;
use cells::Escaped;
use proptest::prelude::*;

use super::rig::*;
use crate::*;

/// A key and an order part.
type Pair = (Vec<u8>, Vec<u8>);

/// Each value is its record's number. Combine and reduce join values, so any change of order shows.
fn join(records: &[Vec<Pair>], combines: bool, settings: &Settings) -> Done {
    let push = |task: &mut dyn Task, record: u32, key: &[u8], order: &[u8], value: &[u8]| {
        let mut pairs = PairBatch::default();
        pairs.start_key(key);
        pairs.add_value(order, value);
        task.push_pairs(&pairs, &[record])
    };
    let run = |phase, task: &mut dyn Task| -> Result<()> {
        if phase == Phase::Map {
            return for_each_row(task, |task, place, number| {
                let value = format!("{number},");
                records[number].iter().try_for_each(|(key, order)| push(task, place, key, order, value.as_bytes()))
            });
        }
        let mut joined = Vec::new();
        while let Some(batch) = task.pull()? {
            for ((key, values), place) in batch.groups.groups().zip(0..) {
                values.for_each(|(_, value)| joined.extend_from_slice(value));
                if batch.continues && place as usize + 1 == batch.len() {
                    break;
                }
                match phase {
                    Phase::Combine => push(task, place, key, &[], &joined)?,
                    _ => task.push_lines(line(key, &joined).as_bytes(), place, place)?,
                }
                joined.clear();
            }
        }
        Ok(())
    };
    let plugin = Native(Description { reduces: true, combines, ..describe(OutputShape::Lines) }, run);
    run_job(vec![1; records.len()], &plugin, settings).unwrap()
}

fn line(key: &[u8], values: &[u8]) -> String {
    format!("{} {}\n", Escaped(key), Escaped(values))
}

fn model(records: &[Vec<Pair>]) -> String {
    let mut groups: BTreeMap<&[u8], BTreeMap<&[u8], String>> = BTreeMap::new();
    for (number, record) in records.iter().enumerate() {
        for (key, order) in record {
            *groups.entry(key).or_default().entry(order).or_default() += &format!("{number},");
        }
    }
    groups.into_iter().map(|(key, values)| line(key, values.into_values().collect::<String>().as_bytes())).collect()
}

fn records(longest_order: usize) -> impl Strategy<Value = Vec<Vec<Pair>>> {
    let pair = (prop_oneof![9 => keys(), 1 => Just(Vec::new())], prop::collection::vec(0..3u8, 0..=longest_order));
    prop::collection::vec(prop::collection::vec(pair, 0..4), 0..150)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn values_come_by_order_part_then_in_input_order(records in records(2), settings in settings()) {
        prop_assert!(join(&records, false, &settings).output == model(&records));
    }

    #[test]
    fn combining_changes_no_result(records in records(0), settings in settings()) {
        prop_assert!(join(&records, true, &settings).output == model(&records));
    }
}

#[test]
fn a_group_may_outgrow_batches_and_memory() {
    let records: Vec<_> =
        (0..60_000).map(|number| vec![(vec![b'a' + u8::from(number % 1000 == 7)], Vec::new())]).collect();
    for combines in [false, true] {
        let done = join(&records, combines, &Settings { memory: 256 << 10, split: 5000, ..PLAIN });
        assert!(done.output == model(&records));
        assert_eq!(done.outcome.stages.iter().any(|&(stage, _)| stage == Stage::Combine), combines);
    }
}
