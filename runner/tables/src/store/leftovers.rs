//! Removes the files that no version, reader or running job needs.
//!
//! Whatever tells of leftovers goes after them, so that a kill in the middle only leaves the rest to the next job.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use cells::TableName;
use storage::Place;
use uuid::Uuid;

use super::Store;
use super::catalog::{Catalog, TABLES_FOLDER};
use super::lock::Lock;
use super::staging::STAGING_FOLDER;

/// Removes the files of a table that no retained or pinned version lists. The caller holds the table's lock.
pub(super) fn clear_table(store: &Store, catalog: &Catalog, name: &TableName) -> Result<()> {
    let folder = store.table_folder(name);
    let (mut needed, mut free_pins, mut is_in_use) = (HashSet::new(), Vec::new(), false);
    for kept in catalog.versions(name)? {
        let pin = store.pin_folder(name, kept.id);
        if kept.is_retained || (Lock::try_take(&pin)?.is_none() && pin.stat()?.is_some()) {
            needed.extend(kept.version.files.into_iter().map(|file| folder.join(file.path).name().into_owned()));
            is_in_use = true;
        } else {
            free_pins.push(pin);
        }
    }
    for family in subfolders(&folder)?.iter().filter(|family| !family.name().starts_with('.')) {
        for file in family.list()?.iter().map(|entry| &entry.place).filter(|file| is_ours(file)) {
            if !needed.contains(&*file.name()) {
                file.remove_all()?;
            }
        }
    }
    if is_in_use { free_pins.iter().try_for_each(Place::remove_all) } else { folder.remove_all() }
}

/// Clears the tables with a version whose time for undo, or whose last reader, has gone.
pub(super) fn clear_other_tables(store: &Store, catalog: &Catalog) -> Result<()> {
    let names: BTreeSet<_> = catalog.released_versions()?.into_iter().map(|(name, _)| name).collect();
    names.iter().try_for_each(|name| clear_unless_locked(store, catalog, name))
}

/// Removes from the catalog the versions that [`clear_table`] is done with.
pub(super) fn forget_cleared_versions(store: &Store, catalog: &Catalog) -> Result<()> {
    for (name, id) in catalog.released_versions()? {
        if store.pin_folder(&name, id).stat()?.is_none() {
            catalog.remove_version(id)?;
        }
    }
    Ok(())
}

/// Removes the staging folders that nobody has locked, and what their jobs had already moved into a table.
pub(super) fn clear_killed_jobs(store: &Store, catalog: &Catalog) -> Result<()> {
    for staging in subfolders(&store.root.join(STAGING_FOLDER))?.iter().filter(|folder| is_ours(folder)) {
        let Some(_lock) = Lock::try_take(staging)? else { continue };
        for namespace in subfolders(&store.root.join(TABLES_FOLDER))? {
            for table in subfolders(&namespace)? {
                if let Ok(name) = format!("{}:{}", namespace.name(), table.name()).parse() {
                    clear_unless_locked(store, catalog, &name)?;
                }
            }
        }
        staging.remove_all()?;
    }
    Ok(())
}

/// Whoever holds the lock clears the table before letting go.
fn clear_unless_locked(store: &Store, catalog: &Catalog, name: &TableName) -> Result<()> {
    Lock::try_take(&store.table_folder(name))?.map_or(Ok(()), |_lock| clear_table(store, catalog, name))
}

fn subfolders(folder: &Place) -> Result<Vec<Place>> {
    let entries = if folder.stat()?.is_some() { folder.list()? } else { Vec::new() };
    Ok(entries.into_iter().filter(|entry| entry.is_folder).map(|entry| entry.place).collect())
}

/// Whether the store could have given it its name.
fn is_ours(place: &Place) -> bool {
    place.name().len() == uuid::fmt::Simple::LENGTH && Uuid::try_parse(&place.name()).is_ok()
}
