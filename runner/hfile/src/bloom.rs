//! A bloom filter: chunks of bare bits among the data blocks, and a block that describes and indexes them.
//!
//! That block is `u32 version, u64 bytes, u32 probes, u32 hash type, u64 keys, u64 capacity, u32 chunks`, the name of a
//! comparator, and a root index of each chunk's first key.

use crate::index::Entries;
use crate::input::{Input, push_sized_bytes};

const VERSION: u32 = 3;
pub const MURMUR: u32 = 1;

#[derive(Default)]
pub struct BloomMeta {
    pub bytes: u64,
    pub probes: u8,
    pub hash_type: u32,
    pub keys: u64,
    pub capacity: u64,
    /// Whether its keys are those of cells, in their order, as for ROWCOL. Otherwise they are rows or their prefixes.
    pub has_cell_keys: bool,
    pub chunks: Entries,
}

impl BloomMeta {
    pub fn to_vec(&self) -> Vec<u8> {
        let fields: [&[u8]; 7] = [
            &VERSION.to_be_bytes(),
            &self.bytes.to_be_bytes(),
            &u32::from(self.probes).to_be_bytes(),
            &self.hash_type.to_be_bytes(),
            &self.keys.to_be_bytes(),
            &self.capacity.to_be_bytes(),
            &(self.chunks.len() as u32).to_be_bytes(),
        ];
        let mut out = fields.concat();
        push_sized_bytes(
            &mut out,
            if self.has_cell_keys { b"org.apache.hadoop.hbase.CellComparatorImpl" } else { b"" },
        );
        self.chunks.push_as_root(&mut out);
        out
    }

    /// The comparator's name changed between versions of HBase, so the caller says what the keys are.
    pub fn parse(payload: &[u8], has_cell_keys: bool) -> Option<Self> {
        let mut input = Input(payload);
        input.u32().filter(|&version| version == VERSION as usize)?;
        let (bytes, probes, hash_type) = (input.u64()?, input.u32()?.try_into().ok()?, input.u32()? as u32);
        let (keys, capacity, count) = (input.u64()?, input.u64()?, input.u32()?);
        input.sized_bytes()?;
        let chunks = Entries::parse_root(&mut input, count)?;
        Some(Self { bytes, probes, hash_type, keys, capacity, has_cell_keys, chunks })
    }
}

/// The two hashes of a key, from which all its bits follow.
#[derive(Clone, Copy)]
pub struct Hashes(i32, i32);

impl Hashes {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        let first = murmur(key, 0);
        Self(first as i32, murmur(key, first) as i32)
    }

    /// Each of these, modulo the bits of a chunk, is a bit of the key.
    #[inline]
    pub fn probes(self, count: u8) -> impl Iterator<Item = usize> {
        (0..i32::from(count)).map(move |probe| self.0.wrapping_add(self.1.wrapping_mul(probe)).unsigned_abs() as usize)
    }
}

/// MurmurHash2, except that HBase sign-extends the bytes after the last whole word.
#[inline]
fn murmur(key: &[u8], seed: u32) -> u32 {
    const MULTIPLIER: u32 = 0x5BD1_E995;
    let (words, rest) = key.as_chunks();
    let mut hash = seed ^ key.len() as u32;
    for &word in words {
        let word = u32::from_le_bytes(word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (word ^ word >> 24).wrapping_mul(MULTIPLIER);
    }
    if !rest.is_empty() {
        let byte = |at: usize| rest.get(at).map_or(0, |&byte| (byte as i8 as u32) << (8 * at));
        hash = (hash ^ byte(0) ^ byte(1) ^ byte(2)).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MULTIPLIER);
    hash ^ hash >> 15
}
