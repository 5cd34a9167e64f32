//! Reading and writing sets of HFiles, wherever they lie.

mod folder;
mod merge;
mod new_rows;
mod output;
mod rewrite;
mod rows;
mod scan;
mod set;
mod shares;
mod source;

pub use folder::{FolderSink, ListedFile, list_hfiles, read_hfiles, sequence_in_name};
pub use new_rows::check_new_rows;
pub(crate) use output::Contents;
pub use output::{FileWriter, Output};
pub use rewrite::{Keep, rewrite};
pub use rows::{RowReader, locate_row};
pub use scan::Scan;
pub(crate) use set::key_span;
pub use set::{FileSet, Opener, StoreFile};
pub(crate) use shares::in_shares;
pub use source::FileSource;
