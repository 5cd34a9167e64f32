//! Builds a bloom filter. It gathers hashes and sets bits only when a chunk ends, so a small file gets a small chunk
//! without clearing and folding a large one.

use anyhow::Result;

use super::blocks::BlockWriter;
use crate::block::BlockKind;
use crate::bloom::{BloomMeta, Hashes, MURMUR};

pub struct BloomWriter {
    meta: BloomMeta,
    bits_per_key: usize,
    keys_per_chunk: usize,
    first_key: Vec<u8>,
    hashes: Vec<Hashes>,
    bits: Vec<u8>,
}

impl BloomWriter {
    pub fn new(has_cell_keys: bool, chunk_size: usize) -> Self {
        // Under HBase's default of 1% false answers. A get asks a ROWCOL filter twice, so that needs half as many.
        let (bits_per_key, probes) = if has_cell_keys { (12, 8) } else { (10, 7) };
        Self {
            meta: BloomMeta { probes, hash_type: MURMUR, has_cell_keys, ..BloomMeta::default() },
            bits_per_key,
            keys_per_chunk: (8 * chunk_size / bits_per_key).max(1),
            first_key: Vec::new(),
            hashes: Vec::new(),
            bits: Vec::new(),
        }
    }

    /// Keys come in order, each once.
    #[inline]
    pub fn add(&mut self, key: &[u8], blocks: &mut BlockWriter) -> Result<()> {
        if self.hashes.len() == self.keys_per_chunk {
            self.end_chunk(blocks)?;
        }
        if self.hashes.is_empty() {
            key.clone_into(&mut self.first_key);
        }
        self.hashes.push(Hashes::of(key));
        Ok(())
    }

    pub fn end_chunk(&mut self, blocks: &mut BlockWriter) -> Result<()> {
        if self.hashes.is_empty() {
            return Ok(());
        }
        // A power of two turns the modulo into a mask.
        let bit_count = (self.hashes.len() * self.bits_per_key).next_power_of_two();
        self.bits.clear();
        self.bits.resize(bit_count / 8, 0);
        self.meta.keys += self.hashes.len() as u64;
        let bits = self.bits.as_mut_slice();
        for hashes in self.hashes.drain(..) {
            for probe in hashes.probes(self.meta.probes) {
                bits[(probe & (bit_count - 1)) / 8] |= 1 << (probe % 8);
            }
        }
        self.meta.bytes += self.bits.len() as u64;
        self.meta.capacity += (bit_count / self.bits_per_key) as u64;
        self.meta.chunks.push(blocks.add(BlockKind::BloomChunk, &self.bits)?, &self.first_key);
        Ok(())
    }

    /// The description of the chunks that have ended, if there are any.
    pub fn meta(&self) -> Option<Vec<u8>> {
        (self.meta.keys > 0).then(|| self.meta.to_vec())
    }
}
