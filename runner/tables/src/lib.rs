//! The embedded store, and folders of HFiles. Knows nothing of clusters, plugins or text.
//!
//! A [`FileSet`] is a table at one moment: HFiles read under HBase's rules, as a cursor or as a job's source.
//! An [`Output`] writes HFiles. The [`Store`] keeps tables as such files, and a catalog that lists them.

mod files;
mod store;
#[cfg(test)]
mod tests;

pub use files::*;
pub use store::*;

/// Fails once the work is cancelled. Long loops call it now and then.
pub type CheckIn<'a> = &'a dyn Fn() -> anyhow::Result<()>;

/// Starts the names of the folders that readers lock, in the folder of a stored table.
const PIN_PREFIX: &str = ".version-";

/// How many cells a long loop handles between two check-ins.
const CELLS_PER_CHECK_IN: u64 = 1 << 14;
