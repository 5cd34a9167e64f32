//! Merges a set of files into new ones.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use cells::{Cursor, Fate, KeyRange, Selection};
use engine::OutputFile;

use super::source::Cutter;
use super::{FileSet, Output};
use crate::{CELLS_PER_CHECK_IN, CheckIn};

/// Less than this is not worth a thread and a file of its own.
const LEAST_SHARE_BYTES: u64 = 16 << 20;
const CHECK_IN_EVERY: Duration = Duration::from_millis(50);

/// Which cells a rewrite keeps, besides the visible ones and the markers.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    NothingHidden,
    /// Those that a marker or a TTL hides.
    Hidden,
}

/// Writes the cells of `set` with the settings and regions of `output`. One thread makes the fewest files.
pub fn rewrite(
    set: &FileSet,
    keep: Keep,
    output: &Output,
    threads: usize,
    check_in: CheckIn,
) -> Result<Vec<OutputFile>> {
    let bytes: u64 = set.files.iter().map(|file| file.bytes).sum();
    let shares = (bytes / LEAST_SHARE_BYTES).min(threads as u64);
    if shares <= 1 {
        return rewrite_range(set, KeyRange::default(), keep, output, check_in);
    }
    let (mut cutter, mut ranges) = (Cutter::new(set, &Selection::default()), Vec::new());
    while let Some((rows, _)) = cutter.cut(bytes.div_ceil(shares))? {
        ranges.push(rows);
    }
    let is_cancelled = AtomicBool::new(false);
    let unless_cancelled = || {
        ensure!(!is_cancelled.load(Ordering::Relaxed), "cancelled");
        Ok(())
    };
    thread::scope(|scope| {
        let (running, all_done) = mpsc::channel::<()>();
        let start = |rows| {
            let running = running.clone();
            scope.spawn(move || {
                let _running = running;
                rewrite_range(set, rows, keep, output, &unless_cancelled)
            })
        };
        let workers: Vec<_> = ranges.into_iter().map(start).collect();
        drop(running);
        while all_done.recv_timeout(CHECK_IN_EVERY) == Err(RecvTimeoutError::Timeout) {
            check_in().inspect_err(|_| is_cancelled.store(true, Ordering::Relaxed))?;
        }
        let files = workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)));
        Ok(files.collect::<Result<Vec<_>>>()?.concat())
    })
}

fn rewrite_range(
    set: &FileSet,
    rows: KeyRange,
    keep: Keep,
    output: &Output,
    check_in: CheckIn,
) -> Result<Vec<OutputFile>> {
    let (mut scan, mut writer) = (set.cursor(&Selection { rows, ..Selection::default() }), output.writer());
    for count in 0u64.. {
        if count.is_multiple_of(CELLS_PER_CHECK_IN) {
            check_in()?;
        }
        match scan.next_stored()? {
            None => break,
            Some(Fate::Surplus) => {}
            Some(Fate::Deleted | Fate::Expired) if keep == Keep::NothingHidden => {}
            Some(_) => writer.append(&scan.cell())?,
        }
    }
    writer.close()
}
