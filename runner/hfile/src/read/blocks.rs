//! Reads blocks one after another, and checks their checksums.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use cells::Compression;
use storage::ReadAt;

use crate::block::{BlockKind, HEADER_SIZE, Header, Place};
use crate::buffer::Buffer;
use crate::codec::Decompressor;

/// The part of a file that holds blocks.
#[derive(Clone)]
pub struct BlockFile {
    pub file: Arc<dyn ReadAt>,
    pub compression: Compression,
    pub end: u64,
}

impl BlockFile {
    pub fn damage(&self, offset: u64, what: impl Display) -> Error {
        anyhow!("{}: damaged at offset {offset}: {what:#}", self.file.name())
    }

    /// Reads from `start.offset` on, and asks for `start.size` bytes at first.
    pub fn blocks(&self, start: Place) -> Blocks {
        Blocks {
            source: self.clone(),
            decompressor: Decompressor::new(self.compression),
            next: start.offset,
            window: Buffer::default(),
            window_offset: 0,
            read_size: start.size,
            unpacked: Buffer::default(),
        }
    }
}

pub struct Block {
    pub offset: u64,
    pub header: Header,
}

pub struct Blocks {
    pub source: BlockFile,
    decompressor: Decompressor,
    next: u64,
    /// Bytes of the file, from `window_offset` on.
    window: Buffer,
    window_offset: u64,
    /// It doubles with each read, so a get reads little and a scan reads in large pieces.
    read_size: usize,
    unpacked: Buffer,
}

impl Blocks {
    pub fn jump(&mut self, to: Place) {
        (self.next, self.read_size) = (to.offset, to.size);
    }

    pub fn next(&mut self) -> Result<Option<Block>> {
        let offset = self.next;
        if offset == self.source.end {
            return Ok(None);
        }
        let range = self.fill(offset, HEADER_SIZE)?;
        let header = Header::parse(&self.window[range]).map_err(|error| self.source.damage(offset, error))?;
        let range = self.fill(offset, header.size)?;
        header.check(&self.window[range]).map_err(|error| self.source.damage(offset, error))?;
        self.next += header.size as u64;
        Ok(Some(Block { offset, header }))
    }

    /// Parses the next block, which must be of this kind.
    pub fn parse<T>(&mut self, kind: BlockKind, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        let offset = self.next;
        let block = self.next()?.filter(|block| block.header.kind == kind);
        let block = block.ok_or_else(|| self.source.damage(offset, format_args!("no {kind:?} block starts there")))?;
        self.parse_latest(&block, parse)
    }

    /// Parses the block that [`Self::next`] gave last.
    pub fn parse_latest<T>(&mut self, block: &Block, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        let (payload, kind) = (self.unpack(block)?, block.header.kind);
        let parsed = parse(&self.bytes()[payload]);
        parsed.ok_or_else(|| self.source.damage(block.offset, format_args!("the {kind:?} block is malformed")))
    }

    /// Gives the place in [`Self::bytes`] of the payload of the block that [`Self::next`] gave last.
    pub fn unpack(&mut self, Block { offset, header }: &Block) -> Result<Range<usize>> {
        let start = (offset - self.window_offset) as usize;
        let stored = start + HEADER_SIZE..start + header.payload_end;
        let compression = self.source.compression;
        if compression == Compression::None {
            if stored.len() != header.plain_size {
                return Err(self.source.damage(*offset, "the block is compressed, but the trailer names no codec"));
            }
            return Ok(stored);
        }
        let result = self.decompressor.decompress(&self.window[stored], header.plain_size, &mut self.unpacked);
        result
            .map_err(|error| self.source.damage(*offset, error.context(format!("the block is not {compression}"))))?;
        Ok(0..header.plain_size)
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        if self.source.compression == Compression::None { &self.window } else { &self.unpacked }
    }

    /// Brings these bytes of the file into the window, and gives their place there.
    fn fill(&mut self, offset: u64, size: usize) -> Result<Range<usize>> {
        let left = self.source.end.saturating_sub(offset);
        if left < size as u64 {
            return Err(self.source.damage(offset, "the block runs past the end of its section"));
        }
        let start = offset.checked_sub(self.window_offset).map_or(usize::MAX, |start| start as usize);
        if start.saturating_add(size) <= self.window.len() {
            return Ok(start..start + size);
        }
        self.window.remove_start(start.min(self.window.len()));
        self.window_offset = offset;
        let kept = self.window.len();
        let read_size = self.read_size.min(self.source.file.read_ahead());
        let wanted = left.min(read_size.max(size) as u64) as usize - kept;
        self.source.file.read_at(offset + kept as u64, &mut self.window.spare(wanted)[..wanted])?;
        self.window.keep(wanted);
        self.read_size = 2 * read_size.max(size);
        Ok(0..size)
    }
}
