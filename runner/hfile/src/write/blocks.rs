//! Turns payloads into blocks, one after another.

use std::io::{self, Write};

use anyhow::{Result, ensure};

use crate::block::{self, BlockKind, HEADER_SIZE, Header, Place};
use crate::buffer::Buffer;
use crate::codec::Compressor;

pub struct BlockWriter {
    compressor: Compressor,
    /// What has yet to be written out.
    pub pending: Buffer,
    written: u64,
    /// The offset of the latest block of each kind.
    latest: [Option<u64>; BlockKind::MAGICS.len()],
    /// Of all blocks so far, with their headers but without compression.
    pub plain_size: u64,
}

impl BlockWriter {
    pub fn new(compressor: Compressor) -> Self {
        Self { compressor, pending: Buffer::default(), written: 0, latest: Default::default(), plain_size: 0 }
    }

    /// Where the next block will start.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.written + self.pending.len() as u64
    }

    pub fn add(&mut self, kind: BlockKind, payload: &[u8]) -> Result<Place> {
        let (offset, start) = (self.offset(), self.pending.len());
        self.pending.push(&[0; HEADER_SIZE]);
        self.compressor.compress(payload, &mut self.pending)?;
        let stored_size = self.pending.len() - start - HEADER_SIZE;
        let header = Header::new(kind, payload.len(), stored_size, self.latest[kind as usize].replace(offset));
        ensure!(header.size.max(payload.len()) <= block::MAX_SIZE, "a block is larger than {} bytes", block::MAX_SIZE);
        header.seal(&mut self.pending, start);
        self.plain_size += (HEADER_SIZE + payload.len()) as u64;
        Ok(Place { offset, size: header.size })
    }

    pub fn write_to(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.pending)?;
        self.written = self.offset();
        self.pending.truncate(0);
        Ok(())
    }
}
