//! Builds the index of the data blocks: leaves as they fill, and the levels above them at the end.

use std::mem::take;

use anyhow::Result;

use super::blocks::BlockWriter;
use crate::block::{BlockKind, Place};
use crate::index::Entries;
use crate::trailer::Trailer;

/// However long the keys are, so that each level is much smaller than the one below it.
const LEAST_ENTRIES: usize = 16;

#[derive(Default)]
pub struct IndexWriter {
    block_size: usize,
    leaf: Entries,
    leaves: Entries,
    /// The number of the first data block of each leaf.
    leaf_starts: Vec<usize>,
    data_blocks: usize,
    first_and_last: Option<(u64, u64)>,
    plain_size: usize,
}

impl IndexWriter {
    pub fn new(block_size: usize) -> Self {
        Self { block_size, ..Self::default() }
    }

    pub fn add(&mut self, data: Place, key: &[u8], blocks: &mut BlockWriter) -> Result<()> {
        self.leaf.push(data, key);
        self.data_blocks += 1;
        self.first_and_last.get_or_insert((data.offset, 0)).1 = data.offset;
        if self.is_full(&self.leaf) {
            self.end_leaf(blocks)?;
        }
        Ok(())
    }

    fn is_full(&self, entries: &Entries) -> bool {
        entries.len() >= LEAST_ENTRIES && entries.size() >= self.block_size
    }

    fn end_leaf(&mut self, blocks: &mut BlockWriter) -> Result<()> {
        let (leaf, mut leaves) = (take(&mut self.leaf), take(&mut self.leaves));
        self.leaf_starts.push(self.data_blocks - leaf.len());
        self.write_inner(BlockKind::LeafIndex, &leaf, &mut leaves, blocks)?;
        self.leaves = leaves;
        Ok(())
    }

    /// Writes `entries`, if there are any, as a block below `parent`.
    fn write_inner(
        &mut self,
        kind: BlockKind,
        entries: &Entries,
        parent: &mut Entries,
        blocks: &mut BlockWriter,
    ) -> Result<()> {
        if let Some((_, first_key)) = entries.get(0) {
            let payload = entries.to_inner();
            self.plain_size += payload.len();
            parent.push(blocks.add(kind, &payload)?, first_key);
        }
        Ok(())
    }

    /// Writes the rest, with the root last, and describes the index in the trailer.
    pub fn finish(mut self, blocks: &mut BlockWriter, trailer: &mut Trailer) -> Result<()> {
        let mut middle = Vec::new();
        let mut root;
        if self.leaves.is_empty() {
            (root, trailer.index_levels) = (take(&mut self.leaf), 1);
        } else {
            self.end_leaf(blocks)?;
            self.push_middle(&mut middle);
            (root, trailer.index_levels) = (take(&mut self.leaves), 2);
        }
        while self.is_full(&root) {
            root = self.write_level(&root, blocks)?;
            trailer.index_levels += 1;
        }
        let mut payload = Vec::new();
        root.push_as_root(&mut payload);
        payload.append(&mut middle);
        trailer.root_offset = blocks.add(BlockKind::RootIndex, &payload)?.offset;
        trailer.root_entries = root.len() as u32;
        trailer.plain_index_size = (self.plain_size + payload.len()) as u64;
        (trailer.first_data_offset, trailer.last_data_offset) = self.first_and_last.unwrap_or((u64::MAX, u64::MAX));
        Ok(())
    }

    /// HBase splits a region at the key of the middle data block.
    fn push_middle(&self, out: &mut Vec<u8>) {
        let middle = (self.data_blocks - 1) / 2;
        let leaves = self.leaves.iter().zip(&self.leaf_starts);
        if let Some(((leaf, _), start)) = leaves.take_while(|&(_, &start)| start <= middle).last() {
            leaf.push_to(out);
            out.extend_from_slice(&((middle - start) as u32).to_be_bytes());
        }
    }

    /// Writes `level` as intermediate blocks, and gives the level above it.
    fn write_level(&mut self, level: &Entries, blocks: &mut BlockWriter) -> Result<Entries> {
        let (mut part, mut parent) = (Entries::default(), Entries::default());
        for (place, key) in level.iter() {
            if self.is_full(&part) {
                self.write_inner(BlockKind::IntermediateIndex, &take(&mut part), &mut parent, blocks)?;
            }
            part.push(place, key);
        }
        self.write_inner(BlockKind::IntermediateIndex, &part, &mut parent, blocks)?;
        Ok(parent)
    }
}
