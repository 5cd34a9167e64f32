//! Runs a job: map, sort, merge, reduce and commit. Knows no file format, no WebAssembly and no threads of its own.

mod description;
mod packed;
mod plugin;
mod records;
mod sink;
mod source;

pub use description::*;
pub use packed::{PackedCell, PackedCells};
pub use plugin::*;
pub use records::*;
pub use sink::*;
pub use source::*;
