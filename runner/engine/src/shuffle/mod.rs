//! Sorting within a memory budget: rows are packed into a buffer, sorted into runs, and merged by ranges of keys.

mod buffer;
mod groups;
mod merge;
mod order;
mod pack;
mod packed;
mod ranges;
mod run;
mod scratch;

pub(crate) use buffer::SortBuffer;
pub(crate) use groups::Groups;
pub(crate) use merge::{Merge, merge_groups, merge_into_one};
pub(crate) use order::RowOrder;
pub(crate) use pack::CellPacker;
pub(crate) use packed::{HeldCell, Origin, Piece};
pub use packed::{PackedCell, PackedCells};
pub(crate) use ranges::cut_ranges;
pub(crate) use run::Run;
pub(crate) use scratch::{Scratch, Spill};
