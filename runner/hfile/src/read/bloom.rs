//! Asks a bloom filter, and reads its chunks as they are needed.

use anyhow::Result;

use super::blocks::BlockFile;
use super::cache::Cache;
use crate::block::BlockKind;
use crate::bloom::{BloomMeta, Hashes, MURMUR};
use crate::key::Key;

pub struct BloomReader {
    pub meta: BloomMeta,
    chunks: Cache<Vec<u8>>,
}

impl BloomReader {
    pub fn new(meta: BloomMeta) -> Self {
        Self { meta, chunks: Cache::new() }
    }

    pub fn may_contain(&self, source: &BlockFile, key: &[u8]) -> Result<bool> {
        // A filter only saves work, so one with another of HBase's hash functions can go unused.
        if self.meta.hash_type != MURMUR {
            return Ok(true);
        }
        let number = if self.meta.has_cell_keys {
            let key = Key::parse(key);
            self.meta.chunks.find(|first| Key::parse(first) <= key)
        } else {
            self.meta.chunks.find(|first| first <= key)
        };
        let Some((place, _)) = number.and_then(|number| self.meta.chunks.get(number)) else { return Ok(false) };
        let parse = |bits: &[u8]| (!bits.is_empty()).then(|| bits.to_vec());
        let bits = self.chunks.get(place.offset, || source.blocks(place).parse(BlockKind::BloomChunk, parse))?;
        Ok(Hashes::of(key).probes(self.meta.probes).all(|probe| bits[probe / 8 % bits.len()] & 1 << (probe % 8) != 0))
    }
}
