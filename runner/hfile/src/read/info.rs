//! What a file says about itself.

use anyhow::{Context, Result};
use cells::{Bloom, Compression, Encoding, Escaped};
use prost::Message;

use super::decoder::Layout;
use crate::file_info::{self as names, FileInfo, PROTOBUF_MAGIC};
use crate::input::Input;
use crate::key::Key;

/// What is known of a file without reading its cells. An `Option` is `None` if the file does not say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Info {
    pub cells: u64,
    pub bytes: u64,
    /// Empty if there is no cell, as are the rows.
    pub family: Vec<u8>,
    pub first_row: Vec<u8>,
    pub last_row: Vec<u8>,
    /// The lowest and highest timestamp. The lowest is 0 if a marker hides all that is older than itself.
    pub time_range: Option<(i64, i64)>,
    /// Of the flush or compaction that wrote the file. A bulk-loaded file has it in its name instead.
    pub sequence_id: Option<u64>,
    pub bulk_load_time: Option<i64>,
    pub compression: Compression,
    pub encoding: Encoding,
    pub bloom: Bloom,
    /// How many bytes of a row key [`Bloom::RowPrefix`] takes.
    pub bloom_prefix: u16,
    /// How many markers cover the whole family. Other markers are not counted anywhere.
    pub family_markers: Option<u64>,
    /// If not, no cell has a TTL of its own.
    pub may_have_tags: bool,
}

/// As some releases of HBase 2 stored it.
#[derive(Message)]
struct TimeRange {
    #[prost(int64, tag = "1")]
    from: i64,
    #[prost(int64, tag = "2")]
    to: i64,
}

fn parse_time_range(bytes: &mut Input) -> Option<(i64, i64)> {
    match bytes.0.strip_prefix(PROTOBUF_MAGIC) {
        Some(message) => TimeRange::decode(message).ok().map(|range| (range.from, range.to)),
        None => Some((bytes.i64()?, bytes.i64()?)),
    }
}

/// Fails by itself only for an encoding that is not supported.
pub fn encoding(values: &FileInfo) -> Result<Encoding> {
    values.get(names::ENCODING).map_or(Ok(Encoding::None), |name| format!("{:.40}", Escaped(name)).parse())
}

impl Info {
    /// Fills in all that the file info holds. `first_key` is from the index.
    pub(super) fn parse(
        values: &FileInfo,
        (cells, bytes): (u64, u64),
        (compression, encoding): (Compression, Encoding),
        first_key: Option<Key>,
    ) -> Result<(Self, Layout)> {
        let last_key = value(values, names::LAST_KEY, |bytes| Key::parse(bytes.0))?;
        let (first, last) = match first_key {
            Some(first) => (first, last_key.filter(|last| first <= *last).context("the file info lacks the last key")?),
            None => (Key::before(&[], &[], &[]), Key::before(&[], &[], &[])),
        };
        let max_tags_length = value(values, names::MAX_TAGS_LENGTH, Input::u32)?;
        let bloom = values.get(names::BLOOM_TYPE).and_then(|name| str::from_utf8(name).ok()?.parse().ok());
        let bloom_prefix = value(values, names::BLOOM_PREFIX, Input::u32)?;
        let info = Self {
            cells,
            bytes,
            family: last.family.to_vec(),
            first_row: first.row.to_vec(),
            last_row: last.row.to_vec(),
            time_range: value(values, names::TIME_RANGE, parse_time_range)?.filter(|(from, to)| from <= to),
            sequence_id: value(values, names::SEQUENCE_ID, Input::i64)?.and_then(|id| id.try_into().ok()),
            bulk_load_time: value(values, names::BULK_LOAD_TIME, Input::i64)?,
            compression,
            encoding,
            bloom: bloom.filter(|&bloom| bloom != Bloom::RowPrefix || bloom_prefix.is_some()).unwrap_or(Bloom::None),
            bloom_prefix: bloom_prefix.map_or(0, |length| length.try_into().unwrap_or(u16::MAX)),
            family_markers: value(values, names::FAMILY_MARKERS, Input::u64)?,
            may_have_tags: max_tags_length.is_some_and(|length| length > 0),
        };
        let layout = Layout {
            encoding,
            has_tags: max_tags_length.is_some(),
            compresses_tags: value(values, names::TAGS_COMPRESSED, Input::u8)?.is_some_and(|flag| flag != 0),
            has_sequence: value(values, names::CELL_VERSION, Input::u32)? == Some(1),
        };
        Ok((info, layout))
    }
}

/// A value may be missing, but not malformed.
fn value<'a, T>(
    values: &'a FileInfo,
    name: &str,
    parse: impl FnOnce(&mut Input<'a>) -> Option<T>,
) -> Result<Option<T>> {
    let parse = |bytes| parse(&mut Input(bytes)).with_context(|| format!("{name} in the file info is malformed"));
    values.get(name).map(parse).transpose()
}
