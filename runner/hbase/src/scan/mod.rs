//! A live table as a job's input.

mod cuts;
mod scanner;
mod selected;

use std::sync::Mutex;

use anyhow::{Result, bail};
use cells::{KeyRange, Schema, Selection, TableName};
use engine::{Position, Reader, Source, Split};
use tables::{RowReader, locate_row};

use self::cuts::Cuts;
pub(crate) use self::scanner::Scanner;
use self::selected::Selected;
use crate::Cluster;
use crate::regions::boundaries;
use crate::rpc::{lock, retry};

/// Each row is as it was when its range was reached. [`Cluster::read_consistently`] gives all rows of one moment.
pub struct LiveSource {
    cluster: Cluster,
    table: TableName,
    schema: Schema,
    selection: Selection,
    /// With the ranges that it has cut.
    cuts: Mutex<(Cuts, Vec<KeyRange>)>,
}

impl Cluster {
    pub fn source(&self, table: &TableName, selection: Selection) -> Result<LiveSource> {
        let descriptor = self.existing(table)?;
        descriptor.schema.check_selection(&self.url(table), &selection)?;
        for (family, features) in descriptor.families() {
            if selection.raw && features.new_version_behavior && selection.wants_family(family.name.as_bytes()) {
                bail!(
                    "family {} of {} has NEW_VERSION_BEHAVIOR, so its delete markers would hide other cells elsewhere",
                    family.name,
                    self.url(table)
                );
            }
        }
        retry(|| self.enabled_since(table))?;
        let regions = self.regions(table)?;
        let cuts = Mutex::new((Cuts::new(self, table, &regions, &selection.rows), Vec::new()));
        let schema = Schema { splits: boundaries(&regions), ..descriptor.schema };
        Ok(LiveSource { cluster: self.clone(), table: table.clone(), schema, selection, cuts })
    }
}

impl LiveSource {
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    fn reader(&self, rows: KeyRange, part: u32) -> RowReader<Selected<'_>> {
        RowReader::new(Selected::new(self, Selection { rows, ..self.selection.clone() }), &self.name(), part)
    }
}

impl Source for LiveSource {
    fn name(&self) -> String {
        self.cluster.url(&self.table)
    }

    fn size(&self) -> Option<u64> {
        lock(&self.cuts).0.total_bytes
    }

    fn next_split(&self, bytes: u64) -> Result<Option<Split>> {
        let (cuts, ranges) = &mut *lock(&self.cuts);
        let Some(stretch) = cuts.next(bytes) else { return Ok(None) };
        let start = Position { part: ranges.len().try_into()?, record: 0 };
        let spec = serde_json::to_value(&stretch.rows)?;
        ranges.push(stretch.rows);
        Ok(Some(Split { start, size: stretch.bytes, spec, ..Split::default() }))
    }

    fn open<'a>(&'a self, split: &'a Split) -> Result<Box<dyn Reader + 'a>> {
        Ok(Box::new(self.reader(serde_json::from_value(split.spec.clone())?, split.start.part)))
    }

    fn locate(&self, position: Position) -> String {
        let rows = lock(&self.cuts).1.get(position.part as usize).cloned();
        locate_row(&self.name(), rows.map(|rows| self.reader(rows, position.part)), position)
    }
}
