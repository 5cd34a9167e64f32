//! A file's settings and totals, as text for people.

use cells::{Bloom, Escaped};

use super::{OpenFile, Reader};
use crate::file_info::{self as names};
use crate::input::Input;

impl Reader {
    /// A line for each fact that is known without reading the cells. Bytes from the file are escaped.
    pub fn describe(&self) -> String {
        let OpenFile { info, trailer, layout, values, version: (major, minor), .. } = &*self.0;
        let if_any_cell = |bytes| (info.cells > 0).then(|| Escaped(bytes).to_string());
        let tags = match (info.may_have_tags, layout.compresses_tags) {
            (false, _) => "none",
            (true, false) => "yes",
            (true, true) => "yes, compressed",
        };
        let created = values.get(names::CREATED).and_then(|bytes| Input(bytes).i64());
        let facts = [
            ("format", Some(format!("HFile {major}.{minor}"))),
            ("bytes", Some(info.bytes.to_string())),
            ("cells", Some(info.cells.to_string())),
            ("family", if_any_cell(&info.family)),
            ("first row", if_any_cell(&info.first_row)),
            ("last row", if_any_cell(&info.last_row)),
            ("timestamps", info.time_range.map(|(from, to)| format!("{from} to {to}"))),
            ("compression", Some(info.compression.to_string())),
            ("block encoding", Some(info.encoding.to_string())),
            ("bloom filter", Some(self.describe_bloom())),
            ("index levels", Some(trailer.index_levels.to_string())),
            ("tags", Some(tags.to_owned())),
            ("family markers", info.family_markers.map(|count| count.to_string())),
            ("sequence id", info.sequence_id.map(|id| id.to_string())),
            ("created", created.map(|time| time.to_string())),
            ("bulk load time", info.bulk_load_time.map(|time| time.to_string())),
        ];
        facts.into_iter().filter_map(|(name, value)| Some(format!("{name:<16}{}\n", value?))).collect()
    }

    fn describe_bloom(&self) -> String {
        let (info, Some(bloom)) = (self.info(), &self.0.bloom) else { return Bloom::None.to_string() };
        let prefix = if info.bloom == Bloom::RowPrefix { format!(" {}", info.bloom_prefix) } else { String::new() };
        format!("{}{prefix}, {} keys in {} bytes", info.bloom, bloom.meta.keys, bloom.meta.bytes)
    }
}
