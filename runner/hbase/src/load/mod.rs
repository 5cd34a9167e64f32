//! A live table as a job's output.
//!
//! The job writes HFiles into a [`staging`] folder. Only once it has succeeded is the load noted in the [`journal`],
//! and the files go to the table in [`bulk`] or as [`puts`]. A load that stops half way stays [`pending`].

mod bulk;
mod journal;
mod pending;
mod puts;
mod sink;
mod staging;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
pub use pending::Pending;
pub use sink::{LiveSink, Route, SinkOptions};
use tables::CheckIn;

use crate::rpc::lock;

/// How many calls a load has under way. Its threads mostly wait.
const CALLS_AT_ONCE: usize = 8;

/// Does `work` on each item, and gives the failures. That of `check_in` comes first, and stops the work.
fn side_by_side<T: Sync>(
    items: &[T],
    check_in: CheckIn,
    work: impl Fn(&T, CheckIn) -> Result<()> + Sync,
) -> Vec<Error> {
    let (queue, is_cancelled) = (Mutex::new(items.iter()), AtomicBool::new(false));
    let take = || lock(&queue).next();
    let unless_cancelled = || {
        ensure!(!is_cancelled.load(Ordering::Relaxed), "cancelled");
        Ok(())
    };
    thread::scope(|scope| {
        let (report, outcomes) = mpsc::channel();
        for report in vec![report; items.len().min(CALLS_AT_ONCE)] {
            let (take, work, unless_cancelled) = (&take, &work, &unless_cancelled);
            scope
                .spawn(move || std::iter::from_fn(take).try_for_each(|item| report.send(work(item, unless_cancelled))));
        }
        let mut failures = Vec::new();
        loop {
            match outcomes.recv_timeout(Duration::from_millis(50)) {
                Ok(outcome) => failures.extend(outcome.err()),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return failures,
            }
            if !is_cancelled.load(Ordering::Relaxed)
                && let Err(error) = check_in()
            {
                is_cancelled.store(true, Ordering::Relaxed);
                failures.insert(0, error);
            }
        }
    })
}
