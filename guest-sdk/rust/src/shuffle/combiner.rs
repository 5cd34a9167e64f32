//! Combines a map task's pairs in a hash table before they cross to the host.
//!
//! Pairs wait in a short list first. That lets a rejected record take its pairs back, and lets a few hundred look-ups
//! miss the cache together instead of one after another.

use std::hint::black_box;
use std::mem;

use super::PairWriter;
use crate::batches::HELD_BYTES;
use crate::bytes::Window;
use crate::{MapReduce, Value, host};

const STAGED_PAIRS: usize = 256;
const FIRST_SLOTS: usize = 1 << 10;

/// A key in 16 bytes, so that a look-up touches one cache line. All zeros is no key.
///
/// A short key is its bytes, zeros, and a last byte of its length plus 1. A long key is its hash, then the place and
/// the length of its bytes in a list beside, with the top bit set.
#[derive(Clone, Copy, Default, PartialEq)]
struct Key(u64, u64);

impl Key {
    const SHORT_BYTES: usize = 15;
    const LONG: u64 = 1 << 63;

    /// `padded` starts with the key.
    #[inline(always)]
    fn short(padded: &[u8; 16], length: usize) -> Self {
        static MASKS: [u128; 16] = {
            let (mut masks, mut length) = ([0; 16], 0);
            while length < 16 {
                masks[length] = (1 << (8 * length)) - 1;
                length += 1;
            }
            masks
        };
        let bytes = u128::from_le_bytes(*padded) & MASKS[length];
        Self(bytes as u64, (bytes >> 64) as u64 | (length as u64 + 1) << 56)
    }

    #[inline(never)]
    fn new(key: &[u8], long_keys: &mut Vec<u8>) -> Self {
        if key.len() <= Self::SHORT_BYTES {
            return Self::short(&std::array::from_fn(|place| key.get(place).copied().unwrap_or(0)), key.len());
        }
        let words = key.as_chunks().0.iter().chain(key.last_chunk());
        Self::long(words.fold(key.len() as u64, |hash, &word| mix(hash, u64::from_le_bytes(word))), key, long_keys)
    }

    fn long(hash: u64, key: &[u8], long_keys: &mut Vec<u8>) -> Self {
        let start = long_keys.len() as u64;
        crate::Buffer::append(long_keys, Window::default(), key);
        Self(hash, Self::LONG | (key.len() as u64) << 32 | start)
    }

    #[inline(always)]
    fn is_long(self) -> bool {
        self.1 & Self::LONG != 0
    }

    #[inline(always)]
    fn is_none(self) -> bool {
        self.1 == 0
    }

    fn long_bytes(self, long_keys: &[u8]) -> &[u8] {
        &long_keys[self.1 as u32 as usize..][..((self.1 & !Self::LONG) >> 32) as usize]
    }

    #[inline(always)]
    fn hash(self) -> u32 {
        (mix(self.0, if self.is_long() { 0 } else { self.1 }) >> 32) as u32
    }
}

#[inline(always)]
fn mix(first: u64, second: u64) -> u64 {
    (first.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(32) ^ second).wrapping_mul(0xD6E8_FEB8_6659_FD93)
}

struct Staged<V> {
    key: Key,
    hash: u32,
    value: V,
}

pub struct Combiner<P: MapReduce> {
    staged: Vec<Staged<P::Value>>,
    staged_long_keys: Vec<u8>,
    /// What staged pairs hold outside the list.
    staged_heap: usize,
    /// How many staged pairs are from before the current record.
    accepted: usize,
    table: Table<P>,
}

impl<P: MapReduce> Combiner<P> {
    pub fn new(memory: u64) -> Self {
        let memory = memory.min(2 << 30) as usize;
        // The smaller tables before the last leave holes of up to its size.
        let budget = memory / 5 * 2;
        let table =
            Table { slots: Vec::new(), used: 0, long_keys: Vec::new(), heap: 0, has_huge_value: false, budget, memory };
        Self { staged: Vec::new(), staged_long_keys: Vec::new(), staged_heap: 0, accepted: 0, table }
    }

    #[inline(always)]
    pub(super) fn stage(&mut self, key: &[u8], input: Window, value: P::Value, writer: &mut PairWriter) {
        self.staged_heap += value.heap_bytes();
        let key = match input.sixteen_from(key) {
            Some(padded) if key.len() <= Key::SHORT_BYTES => Key::short(padded, key.len()),
            _ => {
                self.staged_heap += key.len();
                Key::new(key, &mut self.staged_long_keys)
            }
        };
        self.staged.push(Staged { key, hash: key.hash(), value });
        if self.staged_heap + size_of_val(self.staged.as_slice()) >= HELD_BYTES {
            self.absorb(writer);
            writer.mark_emitted();
        }
    }

    #[inline(always)]
    pub(super) fn accept(&mut self, writer: &mut PairWriter) {
        self.accepted = self.staged.len();
        if self.accepted >= STAGED_PAIRS || self.staged_heap >= HELD_BYTES / 16 {
            self.absorb(writer);
        }
    }

    pub fn take_back(&mut self) {
        self.staged.truncate(self.accepted);
        if self.staged_heap > 0 {
            let long_keys = self.staged.iter().filter(|pair| pair.key.is_long());
            let kept = long_keys.map(|pair| pair.key.long_bytes(&self.staged_long_keys).len()).sum();
            self.staged_long_keys.truncate(kept);
            self.staged_heap = kept + self.staged.iter().map(|pair| pair.value.heap_bytes()).sum::<usize>();
        }
    }

    pub(super) fn finish(&mut self, writer: &mut PairWriter) {
        self.absorb(writer);
        self.table.drain(writer);
    }

    #[inline(never)]
    fn absorb(&mut self, writer: &mut PairWriter) {
        for pairs in self.staged.chunks_mut(2 * STAGED_PAIRS) {
            self.table.make_room(pairs.len(), writer);
            self.table.insert(pairs, &self.staged_long_keys);
        }
        self.staged.clear();
        self.staged_long_keys.clear();
        (self.staged_heap, self.accepted) = (0, 0);
    }
}

/// Open addressing with linear probing, in a power of two of slots.
struct Table<P: MapReduce> {
    slots: Vec<(Key, P::Value)>,
    used: usize,
    long_keys: Vec<u8>,
    /// What the values hold outside the slots.
    heap: usize,
    /// A value must leave before it outgrows a batch.
    has_huge_value: bool,
    budget: usize,
    memory: usize,
}

impl<P: MapReduce> Table<P> {
    /// A hash's top bits choose its slot, so that growing writes the new slots in order.
    #[inline(always)]
    fn shift(&self) -> u32 {
        u32::BITS - self.slots.len().trailing_zeros()
    }

    fn make_room(&mut self, pairs: usize, writer: &mut PairWriter) {
        if self.slots.is_empty() {
            return self.grow(FIRST_SLOTS);
        }
        let slot_bytes = size_of_val(self.slots.as_slice());
        // Twice, as vectors double and the allocator rounds up.
        let other_bytes = 2 * (self.long_keys.len() + self.heap);
        // Draining walks all slots, so it must stay rare even if they took the whole budget.
        let other_budget = self.budget.saturating_sub(slot_bytes).max(self.budget / 4);
        if other_bytes > other_budget || self.has_huge_value {
            self.drain(writer);
        } else if self.used + pairs > self.slots.len() / 8 * 5 {
            // Fresh memory is dear, so steps are large. The plugin's own state, such as a side input, comes first.
            let free = (self.memory / 8 * 7).saturating_sub(host::memory_in_use());
            let room = self.budget.saturating_sub(other_bytes).min(free);
            match [4, 2].into_iter().find(|factor| slot_bytes <= room / factor) {
                Some(factor) => self.grow(factor * self.slots.len()),
                None => self.drain(writer),
            }
        }
    }

    fn grow(&mut self, slots: usize) {
        let old = mem::replace(&mut self.slots, (0..slots).map(|_| Default::default()).collect());
        let shift = self.shift();
        for slot in old.into_iter().filter(|(key, _)| !key.is_none()) {
            let mut place = (slot.0.hash() >> shift) as usize;
            while !self.slots[place].0.is_none() {
                place = (place + 1) & (slots - 1);
            }
            self.slots[place] = slot;
        }
    }

    #[inline(always)]
    fn insert(&mut self, pairs: &mut [Staged<P::Value>], staged_long_keys: &[u8]) {
        let Some(combine) = P::COMBINE else { return };
        let (shift, slots) = (self.shift(), self.slots.as_mut_slice());
        let last = slots.len() - 1;
        // WebAssembly has no prefetch, but loads that nothing waits for do the same. A slot may straddle two lines.
        black_box(pairs.iter().fold(0, |sum, pair| {
            let place = (pair.hash >> shift) as usize;
            sum ^ slots[place & last].0.0 ^ slots[(place + 1) & last].0.1
        }));
        for Staged { key, hash, value } in pairs {
            let (key, value) = (*key, mem::take(value));
            let mut place = (*hash >> shift) as usize;
            loop {
                let (known, total) = &mut slots[place & last];
                let found = if key.is_long() {
                    known.0 == key.0
                        && known.is_long()
                        && known.long_bytes(&self.long_keys) == key.long_bytes(staged_long_keys)
                } else {
                    *known == key
                };
                if found {
                    self.heap -= total.heap_bytes();
                    combine(total, value);
                } else if known.is_none() {
                    let long = || Key::long(key.0, key.long_bytes(staged_long_keys), &mut self.long_keys);
                    (*known, *total) = (key.is_long().then(long).unwrap_or(key), value);
                    self.used += 1;
                } else {
                    place += 1;
                    continue;
                }
                self.heap += total.heap_bytes();
                self.has_huge_value |= total.heap_bytes() >= HELD_BYTES;
                break;
            }
        }
    }

    fn drain(&mut self, writer: &mut PairWriter) {
        for (key, value) in self.slots.iter_mut().filter(|(key, _)| !key.is_none()).map(mem::take) {
            let padded = (u128::from(key.1) << 64 | u128::from(key.0)).to_le_bytes();
            let bytes =
                if key.is_long() { key.long_bytes(&self.long_keys) } else { &padded[..padded[15] as usize - 1] };
            writer.emit_combined(bytes, &value, Window(&padded));
        }
        self.long_keys.clear();
        (self.used, self.heap, self.has_huge_value) = (0, 0, false);
    }
}
