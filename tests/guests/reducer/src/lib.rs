//! The line `KEY N` sends N values to the group `KEY`. Reduce fails unless they come in order, and emits the line
//! `KEY<tab>COUNT`. It panics on the key `panic`, and rejects the key `reject`.
//!
//! The parameter `order` says which order: that of the `input` (one file), or one `chosen` with order parts while the
//! values are emitted scrambled.

use runner_sdk::prelude::*;

#[derive(Default)]
struct Reducer {
    chooses_order: bool,
}

impl MapReduce for Reducer {
    /// Its place in its group.
    type Value = (u64, u64);

    fn describe() -> Description {
        let order = Parameter::choice("order", "The order of a group's values", ["input", "chosen"]).default("input");
        Description::new("reducer", Input::lines(), Lines).parameter(order)
    }

    fn setup(&mut self, job: &Job) -> Result {
        self.chooses_order = job.parameter::<String>("order")? == "chosen";
        Ok(())
    }

    fn map(&mut self, record: &Record, out: &mut Pairs<Self>) -> Result {
        const PRIME: u64 = 2_147_483_647;
        let (key, count) = record.line().split_once(' ').or_reject("it is not KEY N")?;
        let count: u64 = count.parse()?;
        for index in 0..count {
            if self.chooses_order {
                let place = index * PRIME % count;
                out.emit_ordered(key, place.to_be_bytes(), (place, record.line_number()));
            } else {
                out.emit(key, (record.line_number(), index));
            }
        }
        Ok(())
    }

    fn reduce(&mut self, key: &[u8], places: &mut Group<Self::Value>, out: &mut Output) -> Result {
        assert!(key != b"panic", "told to panic in reduce");
        if key == b"reject" {
            reject!("told to reject in reduce");
        }
        let (mut count, mut previous) = (0u64, None);
        for place in places {
            if previous >= Some(place) {
                fail!("{place:?} came after {previous:?}");
            }
            (count, previous) = (count + 1, Some(place));
        }
        out.line((key, format_args!("\t{count}")))
    }
}

export!(Reducer);
