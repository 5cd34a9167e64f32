//! The traits that authors implement. Each task starts from `Default`, calls `setup`, then sees its share of the
//! records. A task may run more than once, so state that one record leaves must not change the output of another.

use crate::{Description, Group, Job, Output, Pairs, Record, Result, Row, Value, fail};

/// A job without a shuffle: each record gives cells or lines.
#[expect(unused_variables, reason = "the names document the hooks")]
pub trait Map: Default {
    fn describe() -> Description;

    /// Runs before a task's first record.
    fn setup(&mut self, job: &Job) -> Result {
        Ok(())
    }

    /// Takes a record of an input of lines or fields.
    fn map(&mut self, record: &Record, out: &mut Output) -> Result {
        missing("text", "map")
    }

    /// Takes a record of an input of rows.
    fn map_row(&mut self, row: &Row, out: &mut Output) -> Result {
        missing("rows", "map_row")
    }

    /// Runs after a task's last record.
    fn finish(&mut self, out: &mut Output) -> Result {
        Ok(())
    }
}

/// Folds a later value of a key into an earlier one. It must be associative.
pub type Combine<V> = Option<fn(&mut V, V)>;

/// A job with a shuffle: each record gives pairs, and the values of each key give cells or lines.
#[expect(unused_variables, reason = "the names document the hooks")]
pub trait MapReduce: Default {
    type Value: Value;

    /// Shrinks the shuffle. It runs on any stretch of a key's values, or never.
    const COMBINE: Combine<Self::Value> = None;

    fn describe() -> Description;

    /// Runs before the first record of a map task, and before the first group of a reduce task.
    fn setup(&mut self, job: &Job) -> Result {
        Ok(())
    }

    /// Takes a record of an input of lines or fields.
    fn map(&mut self, record: &Record, out: &mut Pairs<Self>) -> Result {
        missing("text", "map")
    }

    /// Takes a record of an input of rows.
    fn map_row(&mut self, row: &Row, out: &mut Pairs<Self>) -> Result {
        missing("rows", "map_row")
    }

    /// Runs after a map task's last record.
    fn finish_map(&mut self, out: &mut Pairs<Self>) -> Result {
        Ok(())
    }

    /// Takes a key and its values. Keys come in byte order.
    fn reduce(&mut self, key: &[u8], values: &mut Group<Self::Value>, out: &mut Output) -> Result;

    /// Runs after a reduce task's last group.
    fn finish_reduce(&mut self, out: &mut Output) -> Result {
        Ok(())
    }
}

fn missing(input: &str, hook: &str) -> Result {
    fail!("the plugin describes an input of {input}, but does not implement `{hook}`")
}
