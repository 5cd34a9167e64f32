//! Merges a set of files into new ones.

use anyhow::Result;
use cells::{Cursor, Fate, KeyRange, Selection};
use engine::OutputFile;

use super::{FileSet, Output, in_shares};
use crate::{CELLS_PER_CHECK_IN, CheckIn};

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
    Ok(in_shares(set, threads, check_in, |rows, check_in| rewrite_range(set, rows, keep, output, check_in))?.concat())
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
