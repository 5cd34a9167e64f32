//! The check that a job's rows are new.

use std::cmp::Ordering;

use anyhow::Result;
use cells::short::same;
use cells::{Cell, Cursor, Escaped};
use engine::RowError;

use crate::{CELLS_PER_CHECK_IN, CheckIn};

/// A seek costs about as much as reading this many cells.
const CELLS_PER_SEEK: u32 = 1024;

/// Fails with a [`RowError`] if `existing` has a row of `new`, and lacks one of its values. Timestamps do not count.
///
/// Both cursors give each column's newest cell. They leap over each other, so rows that lie apart cost nothing.
pub fn check_new_rows(table: &str, new: &mut impl Cursor, existing: &mut impl Cursor, check_in: CheckIn) -> Result<()> {
    if !new.advance()? {
        return Ok(());
    }
    existing.seek(new.cell().row)?;
    let mut has_existing = existing.advance()?;
    // The last row that both have.
    let mut shared: Option<Vec<u8>> = None;
    for count in 0u64.. {
        if count.is_multiple_of(CELLS_PER_CHECK_IN / 64) {
            check_in()?;
        }
        let cell = new.cell();
        if !shared.as_ref().is_some_and(|shared| same(shared, cell.row)) {
            match has_existing.then(|| existing.cell().row.cmp(cell.row)) {
                None => break,
                Some(Ordering::Less) => has_existing = catch_up(existing, cell.row)?,
                Some(Ordering::Equal) => cell.row.clone_into(shared.get_or_insert_default()),
                Some(Ordering::Greater) if catch_up(new, existing.cell().row)? => {}
                Some(Ordering::Greater) => break,
            }
            continue;
        }
        let old = has_existing.then(|| existing.cell());
        match old {
            Some(old) if is_same_column(&old, &cell) && same(old.value, cell.value) => {
                if !new.advance()? {
                    break;
                }
            }
            Some(old) if column(&old) < column(&cell) => {}
            _ => return Err(conflict(table, &cell, old.filter(|old| is_same_column(old, &cell))).into()),
        }
        has_existing = existing.advance()?;
    }
    Ok(())
}

fn column<'a>(cell: &Cell<'a>) -> (&'a [u8], &'a [u8], &'a [u8]) {
    (cell.row, cell.family, cell.qualifier)
}

#[inline(always)]
fn is_same_column(left: &Cell, right: &Cell) -> bool {
    same(left.qualifier, right.qualifier) && same(left.row, right.row) && same(left.family, right.family)
}

/// Moves to the first cell of `row` or later, and says whether there is one.
fn catch_up(cursor: &mut dyn Cursor, row: &[u8]) -> Result<bool> {
    for _ in 0..CELLS_PER_SEEK {
        let has_cell = cursor.advance()?;
        if !has_cell || cursor.cell().row >= row {
            return Ok(has_cell);
        }
    }
    cursor.seek(row)?;
    cursor.advance()
}

fn conflict(table: &str, new: &Cell, old: Option<Cell>) -> RowError {
    let message = format!(
        "row {:.200} is already in {table} with other values ({}:{:.80} is {} there, and \"{:.80}\" here): \
         give these rows keys of their own, or overwrite the old ones with --on-duplicate last",
        Escaped(new.row),
        Escaped(new.family),
        Escaped(new.qualifier),
        old.map_or("missing".to_owned(), |old| format!("\"{:.80}\"", Escaped(old.value))),
        Escaped(new.value),
    );
    RowError { row: new.row.to_vec(), message }
}
