//! The content of an index block: the place and first key of each block below it.
//!
//! A root is `place, vlong key length, key` for each entry, and something else holds their count. A leaf or
//! intermediate block is `u32 count`, a `u32` offset for each entry and one for their end, and `place, key` for each.

use std::ops::Range;

use crate::block::Place;
use crate::input::{Input, push_sized_bytes};

/// What follows the entries of a root with levels below it: the leaf of the middle data block, and its entry there.
pub const MIDDLE_SIZE: usize = Place::STORED_SIZE + 4;

#[derive(Default)]
pub struct Entries {
    keys: Vec<u8>,
    entries: Vec<(Place, Range<usize>)>,
}

impl Entries {
    pub fn push(&mut self, place: Place, key: &[u8]) {
        self.entries.push((place, self.keys.len()..self.keys.len() + key.len()));
        self.keys.extend_from_slice(key);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// About how many bytes the entries take in a block.
    pub fn size(&self) -> usize {
        self.keys.len() + self.len() * (Place::STORED_SIZE + 4)
    }

    pub fn get(&self, number: usize) -> Option<(Place, &[u8])> {
        self.entries.get(number).map(|(place, key)| (*place, &self.keys[key.clone()]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Place, &[u8])> {
        (0..self.len()).filter_map(|number| self.get(number))
    }

    /// The number of the last entry whose key passes `is_not_after`, which holds for some first entries only.
    pub fn find(&self, is_not_after: impl Fn(&[u8]) -> bool) -> Option<usize> {
        self.entries.partition_point(|(_, key)| is_not_after(&self.keys[key.clone()])).checked_sub(1)
    }

    pub fn push_as_root(&self, out: &mut Vec<u8>) {
        for (place, key) in self.iter() {
            place.push_to(out);
            push_sized_bytes(out, key);
        }
    }

    pub fn parse_root(input: &mut Input, count: usize) -> Option<Self> {
        let mut entries = Self::default();
        for _ in 0..count {
            entries.push(Place::parse(input)?, input.sized_bytes()?);
        }
        Some(entries)
    }

    pub fn to_inner(&self) -> Vec<u8> {
        let ends = self.entries.iter().zip(1..).map(|((_, key), count)| key.end + count * Place::STORED_SIZE);
        let numbers = [self.len(), 0].into_iter().chain(ends);
        let mut out: Vec<u8> = numbers.flat_map(|number| (number as u32).to_be_bytes()).collect();
        for (place, key) in self.iter() {
            place.push_to(&mut out);
            out.extend_from_slice(key);
        }
        out
    }

    pub fn parse_inner(payload: &[u8]) -> Option<Self> {
        let mut input = Input(payload);
        let count = input.u32().filter(|&count| count > 0)?;
        let mut offsets = Input(input.bytes(4 * (count + 1))?);
        let mut start = offsets.u32()?;
        let mut entries = Self::default();
        while let Some(end) = offsets.u32() {
            let mut entry = Input(input.0.get(start..end)?);
            entries.push(Place::parse(&mut entry)?, entry.0);
            start = end;
        }
        Some(entries)
    }
}
