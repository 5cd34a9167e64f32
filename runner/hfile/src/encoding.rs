//! How the cells of a data block are laid out.
//!
//! | Encoding | Block | Cell |
//! |---|---|---|
//! | NONE | cells | `u32 key length, u32 value length, key, value, u16 tags length, tags` |
//! | ROW_INDEX_V1 | `u16 id`, cells, `u32 rows`, a `u32` offset a row, `u32` size of the cells | as NONE |
//! | PREFIX | `u16 id, u32 plain size`, cells | `rest length, value length, shared, rest of key, value` |
//! | DIFF | the same, with the family before the cells | `flags, key length, value length, shared, rest of row and qualifier, timestamp, type, value` |
//! | FAST_DIFF | as PREFIX | as DIFF; the block's first key is whole |
//!
//! The last three write lengths as varints, `shared` being the key bytes in common with the previous cell, and end each
//! cell with a varint length and the tags. The flags say which fields are left out. The file info says whether cells
//! have the tags field at all, and whether a sequence number follows it.

use cells::Encoding;

/// The number that starts an encoded block.
pub fn id(encoding: Encoding) -> Option<u16> {
    match encoding {
        Encoding::None => None,
        Encoding::Prefix => Some(2),
        Encoding::Diff => Some(3),
        Encoding::FastDiff => Some(4),
        Encoding::RowIndexV1 => Some(7),
    }
}

/// The flags that say that a field is as in the previous cell, and so left out.
#[derive(Clone, Copy)]
pub struct Repeats {
    pub key_length: u8,
    pub value_length: u8,
    pub kind: u8,
}

/// DIFF's timestamp is little-endian: a number, or what to subtract from the previous timestamp.
pub mod diff {
    pub const REPEATS: super::Repeats = super::Repeats { key_length: 0x01, value_length: 0x02, kind: 0x04 };
    pub const TIME_IS_DIFFERENCE: u8 = 0x08;
    /// Three bits from here on hold its size, less one.
    pub const TIME_SIZE_SHIFT: u8 = 4;
    pub const TIME_IS_NEGATIVE: u8 = 0x80;
}

/// FAST_DIFF's timestamp is big-endian, without the bytes that it has in common with the previous one.
pub mod fast_diff {
    pub const SHARED_TIME_BYTES: u8 = 0x07;
    pub const REPEATS: super::Repeats = super::Repeats { key_length: 0x08, value_length: 0x10, kind: 0x20 };
    pub const SAME_VALUE: u8 = 0x40;
}

/// A tag is `u16 length, u8 type, body`. These are the types.
pub mod tag {
    pub const ACL: u8 = 1;
    pub const VISIBILITY: u8 = 2;
    pub const MOB_REFERENCE: u8 = 5;
    pub const VISIBILITY_TEXT: u8 = 7;
    /// Its body is `i64` milliseconds.
    pub const TTL: u8 = 8;
    pub const TTL_SIZE: usize = 11;
}
