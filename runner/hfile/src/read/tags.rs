//! What a cell's tags mean, and their compressed form.

use crate::encoding::tag;
use crate::input::Input;

/// HBase's limit on the tags of a cell.
const MOST_BYTES: usize = u16::MAX as usize;

#[derive(Clone, Copy, Default)]
pub struct Tags {
    pub are_present: bool,
    pub ttl: Option<i64>,
    /// It has a visibility label or an access list.
    pub is_protected: bool,
    /// Its value is the name of the file that holds the real one.
    pub is_mob_reference: bool,
}

impl Tags {
    /// Reads tags that take `size` bytes when not compressed. Other types than those above mean nothing to a reader.
    pub fn parse(input: &mut Input, size: usize, mut dictionary: Option<&mut Dictionary>) -> Option<Self> {
        let mut tags = Self { are_present: size > 0, ..Self::default() };
        let mut left = Some(size).filter(|&size| size <= MOST_BYTES)?;
        while left > 0 {
            let tag = match &mut dictionary {
                Some(dictionary) => dictionary.read(input)?,
                None => input.u16().and_then(|size| input.bytes(size))?,
            };
            left = left.checked_sub(size_of::<u16>() + tag.len())?;
            match tag.split_first()? {
                (&tag::TTL, body) => tags.ttl = tags.ttl.or(Some(i64::from_be_bytes(body.try_into().ok()?))),
                (&(tag::ACL | tag::VISIBILITY | tag::VISIBILITY_TEXT), _) => tags.is_protected = true,
                (&tag::MOB_REFERENCE, _) => tags.is_mob_reference = true,
                _ => {}
            }
        }
        Some(tags)
    }
}

/// A compressed tag is `0xFF, varint length, bytes`, or the `u16` number of one that the block has had before.
#[derive(Default)]
pub struct Dictionary {
    /// Each with the time of its latest use. Those from `count` on are only kept for their memory.
    entries: Vec<(u64, Vec<u8>)>,
    count: usize,
    time: u64,
}

impl Dictionary {
    const CAPACITY: usize = 127;
    const NEW: u8 = 0xFF;

    pub fn clear(&mut self) {
        self.count = 0;
    }

    fn read(&mut self, input: &mut Input) -> Option<&[u8]> {
        let number = match input.u8()? {
            Self::NEW => self.add(input.varint().and_then(|size| input.bytes(size))?)?,
            high => usize::from(u16::from_be_bytes([high, input.u8()?])),
        };
        self.time += 1;
        let (used, tag) = self.entries[..self.count].get_mut(number)?;
        *used = self.time;
        Some(tag)
    }

    /// Once the dictionary is full, a new tag takes the number of the one that has gone unused for longest.
    fn add(&mut self, tag: &[u8]) -> Option<usize> {
        let number = if self.count < Self::CAPACITY {
            self.count += 1;
            self.entries.resize_with(self.entries.len().max(self.count), Default::default);
            self.count - 1
        } else {
            (0..self.count).min_by_key(|&number| self.entries[number].0)?
        };
        tag.clone_into(&mut self.entries[number].1);
        Some(number)
    }
}
