//! Divides the rows of a set of files among threads.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use cells::{KeyRange, Selection};

use super::FileSet;
use super::source::Cutter;
use crate::CheckIn;

/// Less than this is not worth a thread, or a file of its own.
const LEAST_SHARE_BYTES: u64 = 16 << 20;
const CHECK_IN_EVERY: Duration = Duration::from_millis(50);

/// Calls `work` on ranges that have about equal shares of `set`, and together hold all keys.
///
/// The results are in key order. The error is that of the first range that has one, as it would be on one thread.
pub(crate) fn in_shares<T: Send>(
    set: &FileSet,
    threads: usize,
    check_in: CheckIn,
    work: impl Fn(KeyRange, CheckIn) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let bytes: u64 = set.files.iter().map(|file| file.bytes).sum();
    let shares = (bytes / LEAST_SHARE_BYTES).min(threads as u64);
    if shares <= 1 {
        return Ok(vec![work(KeyRange::default(), check_in)?]);
    }
    let (mut cutter, mut ranges) = (Cutter::new(set, &Selection::default()), Vec::new());
    while let Some((rows, _)) = cutter.cut(bytes.div_ceil(shares))? {
        ranges.push(rows);
    }
    let first_cancelled = AtomicUsize::new(usize::MAX);
    let do_share = &|number: usize, rows| {
        let unless_cancelled = || {
            ensure!(number < first_cancelled.load(Relaxed), "cancelled");
            Ok(())
        };
        work(rows, &unless_cancelled).inspect_err(|_| _ = first_cancelled.fetch_min(number, Relaxed))
    };
    thread::scope(|scope| {
        let (running, all_done) = mpsc::channel::<()>();
        let start = |(number, rows)| {
            let running = running.clone();
            scope.spawn(move || {
                let _running = running;
                do_share(number, rows)
            })
        };
        let workers: Vec<_> = ranges.into_iter().enumerate().map(start).collect();
        drop(running);
        while all_done.recv_timeout(CHECK_IN_EVERY) == Err(RecvTimeoutError::Timeout) {
            check_in().inspect_err(|_| first_cancelled.store(0, Relaxed))?;
        }
        workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}
