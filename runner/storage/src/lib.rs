//! Files behind one interface, and the local disk. Knows nothing of what the files hold.

use std::io::Write;

use anyhow::Result;

/// An open file that many threads can read at once.
pub trait ReadAt: Send + Sync {
    /// Its path or URL, for messages.
    fn name(&self) -> &str;

    /// Its length when it was opened.
    fn size(&self) -> u64;

    /// Fills all of `buffer`, or fails.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

    /// How much to ask for at once when reading straight through: more where a request is dear.
    fn read_ahead(&self) -> usize;
}

/// A file being written.
pub trait NewFile: Write + Send {
    /// Ends the file. A local one is on its way to the disk, and there once it has been synced.
    fn finish(self: Box<Self>) -> Result<()>;
}
