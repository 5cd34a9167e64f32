//! The folder in which a job's files wait to be loaded. A file leaves it once it is in the table, so the folder always
//! says what is left to do.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use cells::{Family, Rules, Schema};
use engine::OutputFile;
use storage::{Claim, Entry, Place};
use tables::{CheckIn, FileSet, Keep, ListedFile, Output, StoreFile};
use uuid::Uuid;

use crate::Cluster;

/// The limit of HBase's own loader, for one region and family.
const MOST_FILES: usize = 32;
/// Lists the load's files, which tells a folder whose files are all loaded from one that somebody emptied.
const WITNESS: &str = "_LOADING";
const WITNESS_BYTES: u64 = 1 << 30;
/// No family's name starts with a dot.
const REWRITING: &str = ".rewriting";

/// Dropping it removes the folder, unless a load from it is pending.
pub(super) struct Staging {
    pub folder: Place,
    claim: Option<Claim>,
    is_pending: AtomicBool,
}

impl Staging {
    /// Makes a folder in `parent`, for its owner only: HBase reads it in the owner's name.
    pub fn create(cluster: &Cluster, parent: &Place) -> Result<Self> {
        let prefix = format!("runner-load-{}-", cluster.id()?);
        parent.create_folder()?;
        // A leftover may belong to another user, and must not stop this job.
        let _ = clear_leftovers(cluster, parent, &prefix);
        let folder = parent.join(format!("{prefix}{}", Uuid::new_v4().simple()));
        folder.create_private_folder()?;
        let mut staging = Self { folder, claim: None, is_pending: AtomicBool::new(false) };
        staging.claim = Some(Claim::take(&staging.folder)?);
        Ok(staging)
    }

    /// The folder of a pending load.
    pub fn reopen(folder: Place) -> Result<Self> {
        ensure!(
            folder.join(WITNESS).stat()?.is_some(),
            "its files were in {folder}, and are gone or on another machine"
        );
        Ok(Self { folder, claim: None, is_pending: AtomicBool::new(true) })
    }

    pub fn set_pending(&self, is_pending: bool) {
        self.is_pending.store(is_pending, Ordering::Relaxed);
    }

    /// Leaves exactly `files` in the folder, safely stored.
    pub fn seal(&self, files: &[OutputFile]) -> Result<()> {
        let mut wanted: HashSet<_> = files.iter().map(|file| file.path.as_str()).collect();
        for (path, entry) in list_paths(&self.folder)? {
            if wanted.remove(path.as_str()) { entry.place.sync()? } else { entry.place.remove_all()? }
        }
        ensure!(wanted.is_empty(), "staged files have vanished from {}", self.folder);
        self.folder.join(WITNESS).write(&serde_json::to_vec(files)?)?;
        self.folder.list()?.iter().try_for_each(|entry| entry.place.sync())?;
        self.folder.sync()
    }

    /// The files that were here when the load began.
    pub fn sealed(&self) -> Result<Vec<OutputFile>> {
        let witness = self.folder.join(WITNESS);
        serde_json::from_slice(&witness.read(WITNESS_BYTES)?).with_context(|| format!("{witness} is damaged"))
    }

    /// The files that are here now.
    pub fn list(&self) -> Result<Vec<OutputFile>> {
        let mut files = Vec::new();
        for (path, entry) in list_paths(&self.folder)? {
            match ListedFile::open(entry.place) {
                Ok(ListedFile { family, info: hfile::Info { bytes, first_row, last_row, cells, .. }, .. }) => {
                    files.push(OutputFile { path, bytes, family, first_row, last_row, cells });
                }
                // A server is still at work on an earlier call.
                Err(error) if storage::is_kind(&error, ErrorKind::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(files)
    }

    pub fn remove(&self, files: &[OutputFile]) -> Result<()> {
        files.iter().try_for_each(|file| self.folder.join(&file.path).remove_all())
    }

    /// Reads `files` as a table from which no version and no TTL removes anything.
    pub fn read(&self, files: &[OutputFile]) -> Result<FileSet> {
        let names: HashSet<_> = files.iter().map(|file| &file.family).collect();
        let families = names.into_iter().map(|name| Ok(Family { versions: Rules::ALL_VERSIONS, ..Family::new(name)? }));
        let stored = |file: &OutputFile| {
            StoreFile::at(self.folder.join(&file.path), &file.family, &file.first_row, &file.last_row, file.bytes)
        };
        let schema = Schema::new(families.collect::<Result<_>>()?, Vec::new())?;
        Ok(FileSet::new(&self.folder.to_string(), schema, files.iter().map(stored).collect(), 0))
    }

    /// Rewrites the files that straddle regions of `schema`, and those of which a region has too many.
    pub fn fit(
        &self,
        files: Vec<OutputFile>,
        schema: &Schema,
        options: hfile::Options,
        check_in: CheckIn,
    ) -> Result<Vec<OutputFile>> {
        let output = Output::new(self.folder.join(REWRITING), schema.clone(), options);
        let mut stores: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for file in files {
            let fits = schema.region(&file.first_row) == schema.region(&file.last_row);
            for file in if fits { vec![file] } else { self.rewrite(&[file], &output, check_in)? } {
                stores.entry((schema.region(&file.first_row), file.family.clone())).or_default().push(file);
            }
        }
        let mut fitted = Vec::new();
        for files in stores.into_values() {
            let files = if files.len() > MOST_FILES { self.rewrite(&files, &output, check_in)? } else { files };
            ensure!(
                files.len() <= MOST_FILES,
                "one region would get {} full files: split the table first",
                files.len()
            );
            fitted.extend(files);
        }
        Ok(fitted)
    }

    /// If this is cut short, some cells are here twice, which does no harm.
    fn rewrite(&self, old: &[OutputFile], output: &Output, check_in: CheckIn) -> Result<Vec<OutputFile>> {
        let new = tables::rewrite(&self.read(old)?, Keep::Hidden, output, 1, check_in)?;
        for file in &new {
            let written = output.folder().join(&file.path);
            written.sync()?;
            written.rename_to(&self.folder.join(&file.path))?;
        }
        self.remove(old)?;
        Ok(new)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.claim = None;
        if !*self.is_pending.get_mut() {
            // What cannot be removed now, the next job clears.
            let _ = self.folder.remove_all();
        }
    }
}

/// Each `FAMILY/FILE` in `folder`.
pub(super) fn list_paths(folder: &Place) -> Result<Vec<(String, Entry)>> {
    let mut paths = Vec::new();
    for family in folder.list()?.iter().filter(|entry| entry.is_folder && !entry.place.name().starts_with('.')) {
        let files = family.place.list()?.into_iter().filter(|file| !file.place.name().starts_with('.'));
        paths.extend(files.map(|file| (format!("{}/{}", family.place.name(), file.place.name()), file)));
    }
    Ok(paths)
}

/// Removes the folders of killed jobs that left no pending load.
fn clear_leftovers(cluster: &Cluster, parent: &Place, prefix: &str) -> Result<()> {
    let mut folders = parent.list()?;
    folders.retain(|entry| entry.place.name().starts_with(prefix) && storage::is_abandoned(entry).unwrap_or(false));
    // The journal is read second: a job that has ended can no longer add its folder to it.
    let pending = if folders.is_empty() { Vec::new() } else { cluster.pending_folders()? };
    for Entry { place, .. } in folders {
        if !pending.iter().any(|folder| folder.ends_with(&*place.name())) {
            place.remove_all().context("cannot clear a killed job's files")?;
        }
    }
    Ok(())
}
