//! HBase's store-file format. Knows nothing of tables, jobs or where files live.
//!
//! A [`Writer`] takes the cells of one family in order. A [`Reader`] opens a file and gives [`Scanner`]s over it.
//! The modules at this level hold the layouts that both sides share; `docs/hfile.md` shows how they fit together.

mod block;
mod bloom;
mod buffer;
mod codec;
mod encoding;
mod file_info;
mod index;
mod input;
mod key;
mod read;
#[cfg(test)]
mod tests;
mod trailer;
mod write;

pub use codec::ZstdFraming;
pub use read::{Info, Reader, Scanner, SplitPoint};
pub use trailer::is_hfile;
pub use write::{Options, Summary, Writer};
