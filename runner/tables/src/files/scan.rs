//! The cells of a set of files that the read rules and a selection let through.

use anyhow::Result;
use cells::{Cell, Cursor, Fate, Filter, Rules, Selection};

use super::FileSet;
use super::merge::{Merge, Step};

/// A cursor over a [`FileSet`].
pub struct Scan {
    merge: Merge,
    rules: Rules,
    filter: Filter,
}

impl Scan {
    pub(super) fn new(set: &FileSet, selection: &Selection) -> Self {
        Self { merge: Merge::new(set, selection), rules: Rules::new(set.now), filter: Filter::new(selection.clone()) }
    }

    /// Moves to the next stored cell, whether or not it is seen or selected.
    pub(crate) fn next_stored(&mut self) -> Result<Option<Fate>> {
        Ok(self.step()?.then(|| self.rules.judge(&self.merge.cell(), self.merge.arrival())))
    }

    /// When the current cell arrived.
    pub(crate) fn arrival(&self) -> i64 {
        self.merge.arrival()
    }

    #[inline(always)]
    fn step(&mut self) -> Result<bool> {
        match self.merge.advance()? {
            Step::SameFamily => {}
            Step::NewFamily => self.rules.start(self.merge.family()),
            Step::End => return Ok(false),
        }
        Ok(true)
    }
}

impl Cursor for Scan {
    #[inline(always)]
    fn advance(&mut self) -> Result<bool> {
        while self.step()? {
            let cell = self.merge.cell();
            let fate = self.rules.judge(&cell, self.merge.arrival());
            if self.filter.admits(&cell, fate, self.rules.began_column()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn cell(&self) -> Cell<'_> {
        self.merge.cell()
    }

    fn seek(&mut self, row: &[u8]) -> Result<()> {
        self.merge.seek(row)
    }
}
