//! The folder in which one job or compaction writes its files.

use anyhow::Result;
use cells::Schema;
use engine::OutputFile;
use uuid::Uuid;

use super::catalog::Catalog;
use super::lock::Lock;
use super::version::TableFile;
use super::{Store, UNCANCELLABLE, leftovers};
use crate::files::key_span;
use crate::{CheckIn, Output};

pub(super) const STAGING_FOLDER: &str = "staging";

/// Dropping it removes the folder, with the files that no table has taken.
pub(super) struct Staging {
    pub output: Output,
    _lock: Lock,
}

impl Staging {
    pub fn create(store: &Store, schema: Schema) -> Result<Self> {
        // First, as the room that they take may be needed. What cannot be removed must not stop this job.
        let _ = leftovers::clear_killed_jobs(store, &Catalog::create(&store.root)?);
        let folder = store.root.join(STAGING_FOLDER).join(Uuid::new_v4().simple().to_string());
        let lock = Lock::take(&folder, UNCANCELLABLE)?;
        Ok(Self { output: Output::new(folder, schema, hfile::Options::new(store.now())), _lock: lock })
    }

    /// Puts finished files on the disk, and describes them for a table. Their arrival is still to be set.
    pub fn seal(&self, files: &[OutputFile], check_in: CheckIn) -> Result<Vec<TableFile>> {
        let seal = |file: &OutputFile| {
            check_in()?;
            let contents = self.output.contents_of(file)?;
            let place = self.output.folder().join(&file.path);
            place.set_mode(0o600)?;
            place.sync()?;
            let (path, family, rows) =
                (file.path.clone(), file.family.clone(), key_span(&file.first_row, &file.last_row));
            Ok(TableFile { path, family, rows, bytes: file.bytes, cells: file.cells, arrival: 0, contents })
        };
        files.iter().map(seal).collect()
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What cannot be removed now, the next job clears.
        let _ = self.output.folder().remove_all();
    }
}
