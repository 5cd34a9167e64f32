//! Cells as they travel behind a message.
//!
//! ```text
//! cell = length (u32), key length (u32), value length (u32), key, value, [tags length (u16), tags]
//! key  = row length (u16), row, family length (u8), family, qualifier, timestamp (i64), type (u8)
//! tag  = length (u16), type (u8), body
//! ```

use anyhow::{Context, Result};
use cells::{Cell, Kind};

/// The usual codec leaves tags out, and with them each cell's own TTL.
pub const CODEC: &str = "org.apache.hadoop.hbase.codec.KeyValueCodecWithTags";
pub const DAMAGED: &str = "HBase sent a damaged cell";
const TTL_TAG: u8 = 8;
/// An access control list, and the two forms of visibility labels.
const PROTECTING_TAGS: [u8; 3] = [1, 2, 7];

/// Takes the bytes of the first cell off `block`.
#[inline]
pub fn take<'a>(block: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = block.split_first_chunk()?;
    let cell;
    (cell, *block) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    Some(cell)
}

/// A cell, and whether its tags restrict who may see it.
#[inline]
pub fn parse(bytes: &[u8]) -> Option<(Cell<'_>, bool)> {
    let (key_length, rest) = bytes.split_first_chunk()?;
    let (value_length, rest) = rest.split_first_chunk()?;
    let (key, rest) = rest.split_at_checked(u32::from_be_bytes(*key_length) as usize)?;
    let (value, tags) = rest.split_at_checked(u32::from_be_bytes(*value_length) as usize)?;
    let (row, key) = split_sized(key)?;
    let (&family_length, key) = key.split_first()?;
    let (family, key) = key.split_at_checked(family_length.into())?;
    let (&code, key) = key.split_last()?;
    let (qualifier, timestamp) = key.split_last_chunk()?;
    let (ttl, protected) = if tags.is_empty() { (None, false) } else { parse_tags(tags)? };
    let (timestamp, kind) = (i64::from_be_bytes(*timestamp), Kind::from_code(code)?);
    Some((Cell { row, family, qualifier, timestamp, kind, value, ttl }, protected))
}

/// Splits off the bytes behind a 16-bit length.
#[inline]
pub fn split_sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u16::from_be_bytes(*length).into())
}

fn parse_tags(bytes: &[u8]) -> Option<(Option<i64>, bool)> {
    let (mut tags, _) = split_sized(bytes)?;
    let (mut ttl, mut protected) = (None, false);
    while !tags.is_empty() {
        let tag;
        (tag, tags) = split_sized(tags)?;
        match tag.split_first()? {
            (&TTL_TAG, body) => ttl = Some(i64::from_be_bytes(body.try_into().ok()?)),
            (kind, _) => protected |= PROTECTING_TAGS.contains(kind),
        }
    }
    Some((ttl, protected))
}

pub fn parse_all(mut block: &[u8]) -> Result<Vec<Cell<'_>>> {
    let mut cells = Vec::new();
    while !block.is_empty() {
        cells.push(take(&mut block).and_then(parse).context(DAMAGED)?.0);
    }
    Ok(cells)
}

/// Appends a cell without its TTL, which belongs in an attribute of its mutation.
pub fn append(block: &mut Vec<u8>, cell: &Cell) {
    let key_length = 12 + cell.row.len() + cell.family.len() + cell.qualifier.len();
    for length in [8 + key_length + cell.value.len(), key_length, cell.value.len()] {
        block.extend_from_slice(&(length as u32).to_be_bytes());
    }
    block.extend_from_slice(&(cell.row.len() as u16).to_be_bytes());
    block.extend_from_slice(cell.row);
    block.push(cell.family.len() as u8);
    block.extend_from_slice(cell.family);
    block.extend_from_slice(cell.qualifier);
    block.extend_from_slice(&cell.timestamp.to_be_bytes());
    block.push(cell.kind as u8);
    block.extend_from_slice(cell.value);
}
