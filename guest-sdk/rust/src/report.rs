//! Counters and the log. A rejected record takes back neither.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;

use crate::host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

/// Writes to the job's log, which keeps a bounded amount.
pub fn log(level: Level, message: impl Display) {
    host::log(level, &message.to_string());
}

/// Like `println!`, but to the job's log. A plugin has no standard output, so `println!` prints nothing.
#[macro_export]
macro_rules! say {
    ($($format:tt)+) => { $crate::log($crate::Level::Info, format_args!($($format)+)) };
}

thread_local! {
    static COUNTERS: RefCell<BTreeMap<String, i64>> = const { RefCell::new(BTreeMap::new()) };
}

/// Adds to a counter of the job's report.
pub fn count(name: &str, amount: i64) {
    COUNTERS.with_borrow_mut(|counters| match counters.get_mut(name) {
        Some(total) => *total = total.saturating_add(amount),
        None => drop(counters.insert(name.to_owned(), amount)),
    });
}

pub(crate) fn push_counters() {
    for (name, amount) in COUNTERS.take() {
        host::count(&name, amount);
    }
}
