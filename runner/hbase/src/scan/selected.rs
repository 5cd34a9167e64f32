//! The cells that a selection asks for.
//!
//! The server picks them, except in a scan with delete markers. It cannot narrow that to columns, and sends the surplus
//! versions that no compaction has removed yet. So there the read rules are applied here, just as they are to files.

use anyhow::{Context, Result};
use cells::{Cell, Cursor, Filter, Rules, Schema, Selection};

use super::{LiveSource, Scanner};
use crate::cluster::now;

pub(super) struct Selected<'a> {
    scanner: Scanner,
    judge: Option<Judge<'a>>,
}

struct Judge<'a> {
    schema: &'a Schema,
    now: i64,
    rules: Rules,
    filter: Filter,
    /// Of the last cell.
    row: Vec<u8>,
    family: Vec<u8>,
}

impl<'a> Selected<'a> {
    pub fn new(source: &'a LiveSource, mut selection: Selection) -> Self {
        let judge = source.schema.as_ref().ok().filter(|_| selection.raw).map(|schema| {
            let (now, filter) = (now(), Filter::new(selection.clone()));
            selection.columns.iter_mut().for_each(|(_, qualifier)| *qualifier = None);
            (selection.versions, selection.time_range) = (Rules::ALL_VERSIONS, None);
            Judge { schema, now, rules: Rules::new(now), filter, row: Vec::new(), family: Vec::new() }
        });
        Self { scanner: Scanner::new(&source.cluster, &source.table, selection), judge }
    }
}

impl Judge<'_> {
    fn admits(&mut self, cell: &Cell) -> Result<bool> {
        if cell.row != self.row || cell.family != self.family {
            self.rules.start(self.schema.family(cell.family).context("the table gained a family while it was read")?);
            cell.row.clone_into(&mut self.row);
            cell.family.clone_into(&mut self.family);
        }
        let fate = self.rules.judge(cell, self.now);
        Ok(self.filter.admits(cell, fate, self.rules.began_column()))
    }
}

impl Cursor for Selected<'_> {
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        while self.scanner.advance()? {
            if self.judge.as_mut().map_or(Ok(true), |judge| judge.admits(&self.scanner.cell()))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn cell(&self) -> Cell<'_> {
        self.scanner.cell()
    }

    fn seek(&mut self, row: &[u8]) -> Result<()> {
        if let Some(judge) = &mut self.judge {
            judge.row.clear();
        }
        self.scanner.seek(row)
    }
}
