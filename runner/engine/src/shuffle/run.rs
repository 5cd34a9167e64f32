//! A run: sorted pieces in blocks, with the first key of each block.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use cells::KeyRange;

use super::packed::{self, Column};
use super::scratch::Extent;
use super::{Origin, RowOrder, Spill};

pub(super) const BLOCK_BYTES: usize = 32 << 10;
const WRITE_BYTES: usize = 256 << 10;
const INDEX_KEY_BYTES: usize = 512;

pub(crate) struct Run {
    extent: Extent,
    pub(super) blocks: Vec<Block>,
    /// Cut short like the blocks' keys.
    pub(super) last_key: Box<[u8]>,
    pub(super) columns: Arc<Vec<Column>>,
    pub(super) order: RowOrder,
    pub(super) job_timestamp: i64,
}

pub(super) struct Block {
    /// Cut short, so that the index stays small.
    pub first_key: Box<[u8]>,
    offset: u64,
    pub length: usize,
}

fn cut_short(key: &[u8]) -> &[u8] {
    &key[..key.len().min(INDEX_KEY_BYTES)]
}

impl Run {
    pub fn size(&self) -> u64 {
        self.extent.len()
    }

    /// The memory that a merge needs for reading it.
    pub(super) fn merge_memory(&self) -> usize {
        self.blocks.iter().map(|block| block.length).fold(1024, usize::max)
    }

    /// The blocks that may hold keys of `range`, and the first of them that may also hold later keys.
    pub(super) fn blocks_in(&self, range: &KeyRange) -> (Range<usize>, usize) {
        let last_before =
            |key: &[u8]| self.blocks.partition_point(|block| *block.first_key < *cut_short(key)).saturating_sub(1);
        let first =
            if *self.last_key < *cut_short(&range.start) { self.blocks.len() } else { last_before(&range.start) };
        let end = self.blocks.partition_point(|block| !range.ends_before(&block.first_key));
        (first..end, range.stop.as_deref().map_or(end, last_before))
    }

    pub(super) fn read_block(&self, number: usize, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.resize(self.blocks[number].length, 0);
        self.extent.read(self.blocks[number].offset, buffer)
    }
}

pub(super) struct RunWriter<'a> {
    spill: &'a mut Spill,
    run: Run,
    /// Whole blocks, then the open one.
    pending: &'a mut Vec<u8>,
    block_start: usize,
    piece_start: usize,
}

impl<'a> RunWriter<'a> {
    /// For a run of about `size` bytes. `pending` is lent memory.
    pub fn new(
        spill: &'a mut Spill,
        pending: &'a mut Vec<u8>,
        size: usize,
        order: RowOrder,
        job_timestamp: i64,
    ) -> Self {
        pending.clear();
        let (extent, blocks, last_key, columns) = (spill.start(size), Vec::new(), Box::default(), Arc::default());
        let run = Run { extent, blocks, last_key, columns, order, job_timestamp };
        Self { spill, run, pending, block_start: 0, piece_start: 0 }
    }

    /// Copies a packed piece.
    #[inline]
    pub fn copy(&mut self, piece: &[u8], ends_row: bool) -> Result<()> {
        self.make_room()?;
        self.pending.extend_from_slice(piece);
        self.end_piece(ends_row);
        Ok(())
    }

    /// Starts a piece, and gives the buffer to which its cells are appended.
    pub fn start_piece(&mut self, row: &[u8], origin: Origin, timestamp: i64) -> Result<&mut Vec<u8>> {
        self.make_room()?;
        packed::start_piece(self.pending, row, origin, Some(timestamp).filter(|&own| own != self.run.job_timestamp));
        Ok(self.pending)
    }

    #[inline]
    pub fn end_piece(&mut self, ends_row: bool) {
        packed::end_piece(self.pending, self.piece_start, ends_row);
    }

    #[inline]
    fn make_room(&mut self) -> Result<()> {
        if self.pending.len() - self.block_start >= BLOCK_BYTES {
            self.end_block(WRITE_BYTES)?;
        }
        self.piece_start = self.pending.len();
        Ok(())
    }

    fn end_block(&mut self, write_from: usize) -> Result<()> {
        let block = &self.pending[self.block_start..];
        let offset = self.run.extent.len() + self.block_start as u64;
        self.run.blocks.push(Block { first_key: cut_short(packed::key(block)).into(), offset, length: block.len() });
        if self.pending.len() >= write_from {
            self.spill.append(&mut self.run.extent, self.pending)?;
            self.pending.clear();
        }
        self.block_start = self.pending.len();
        Ok(())
    }

    /// Needs at least one piece.
    pub fn finish(mut self, columns: Arc<Vec<Column>>) -> Result<Run> {
        self.run.last_key = cut_short(packed::key(&self.pending[self.piece_start..])).into();
        self.end_block(0)?;
        self.run.columns = columns;
        Ok(self.run)
    }
}
