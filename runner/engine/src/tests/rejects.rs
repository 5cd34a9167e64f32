use anyhow::{Result, bail};
use proptest::prelude::*;

use super::rig::*;
use crate::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Conduct {
    Emit,
    Reject,
    EmitThenReject,
    RejectThenEmit,
    EmitThenCrash,
}

fn crash(repeatable: bool) -> Fault {
    Fault { message: "crashed".to_owned(), stack: vec!["map".to_owned()], repeatable }
}

fn behave(records: &[(Conduct, usize)], settings: &Settings) -> Result<Done, String> {
    let plugin = Native(describe(OutputShape::Lines), |_, task: &mut dyn Task| {
        for_each_row(task, |task, place, number| {
            let conduct = records[number].0;
            if conduct == Conduct::RejectThenEmit {
                task.reject(place, "refused")?;
            }
            if conduct != Conduct::Reject {
                task.push_lines(format!("{number}\n").as_bytes(), place, place)?;
            }
            match conduct {
                Conduct::Emit => task.count("emitted", 1),
                Conduct::EmitThenCrash => bail!(crash(true)),
                _ => task.reject(place, "refused"),
            }
        })
    });
    run_job(records.iter().map(|&(_, width)| width).collect(), &plugin, settings)
}

fn records() -> impl Strategy<Value = Vec<(Conduct, usize)>> {
    use Conduct::*;
    let bad = prop::sample::select(&[Reject, EmitThenReject, RejectThenEmit, EmitThenCrash][..]);
    let conduct = prop_oneof![3 => Just(Emit), 1 => bad];
    prop::collection::vec((conduct, prop_oneof![5 => Just(1), 1 => 2..40usize]), 0..100)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn exactly_the_bad_records_are_set_aside(records in records(), settings in settings()) {
        let (good, bad): (Vec<_>, Vec<_>) = (0..records.len() as u64).partition(|&at| records[at as usize].0 == Conduct::Emit);
        let (read, accepted, rejected) = (records.len() as u64, good.len() as u64, bad.len() as u64);
        let done = behave(&records, &Settings { max_rejects: rejected, ..settings.clone() }).unwrap();
        prop_assert_eq!(done.output, good.iter().map(|number| format!("{number}\n")).collect::<String>());
        prop_assert_eq!(&done.rejects.iter().map(|reject| reject.position.record).collect::<Vec<_>>(), &bad);
        let counts = done.outcome.provenance.counts;
        prop_assert_eq!(counts.records, RecordCounts { read, accepted, rejected, skipped: 0 });
        prop_assert_eq!(counts.counters.get("emitted").map_or(0, |&count| count as u64), accepted);

        if let Some(first) = bad.first() {
            let message = behave(&records, &settings).unwrap_err();
            prop_assert!(message.starts_with(&format!("numbers row {first}: ")), "{}", message);
            let one_too_few = Settings { max_rejects: rejected - 1, ..settings };
            prop_assert!(behave(&records, &one_too_few).is_err());
        }
    }
}

#[test]
fn a_crash_that_no_one_record_causes_rejects_none() {
    for repeatable in [true, false] {
        let plugin = Native(describe(OutputShape::Lines), |_, task: &mut dyn Task| {
            let mut seen = 0;
            for_each_row(task, |_, _, _| {
                seen += 1;
                if seen == 150 { bail!(crash(repeatable)) } else { Ok(()) }
            })
        });
        let message = run_job(vec![1; 400], &plugin, &Settings { max_rejects: 400, ..PLAIN }).unwrap_err();
        assert_eq!(message, "between numbers row 100 and numbers row 199: crashed\n    at map");
    }
}

#[test]
fn a_plugin_cannot_drop_input_by_returning_early() {
    let plugin = Native(describe(OutputShape::Lines), |_, task: &mut dyn Task| task.pull().map(drop));
    assert!(run_job(vec![1; 400], &plugin, &PLAIN).unwrap_err().contains("before it had pulled all"));
}

#[test]
fn lines_must_name_records_of_the_batch() {
    let plugin = Native(describe(OutputShape::Lines), |_, task: &mut dyn Task| {
        for_each_row(task, |task, place, _| task.push_lines(b"line\n", place, 3))
    });
    assert!(run_job(vec![1; 3], &plugin, &PLAIN).unwrap_err().contains("record 3, which is not in the batch"));
}
