//! The end of a file: a magic, a varint length, a protobuf message, zeros, `u8 minor version, u24 major version`.
//! No checksum covers it, so the reader checks what it says against the blocks.

use anyhow::{Context, Result, bail, ensure};
use cells::{Compression, Escaped};
use prost::Message;
use storage::ReadAt;

const MAGIC: &[u8] = b"TRABLK\"$";
pub const SIZE: usize = 4096;
const SIZE_IN_VERSION_2: usize = 212;

/// HBase's order of cells, by the name that every version of HBase understands.
pub const COMPARATOR: &str = "org.apache.hadoop.hbase.KeyValue$KVComparator";
const SAME_ORDER: [&str; 5] = [
    COMPARATOR,
    "org.apache.hadoop.hbase.KeyValue$KeyComparator",
    "org.apache.hadoop.hbase.CellComparator",
    "org.apache.hadoop.hbase.CellComparatorImpl",
    "org.apache.hadoop.hbase.InnerStoreCellComparator",
];

/// By their numbers in the trailer.
const CODECS: [&str; 9] = ["LZO", "GZ", "NONE", "SNAPPY", "LZ4", "BZIP2", "ZSTD", "LZMA", "BROTLI"];

/// HBase takes a missing number for 0, but writes them all; `required` makes prost do the same.
#[derive(Message)]
pub struct Trailer {
    #[prost(uint64, required, tag = "1")]
    pub file_info_offset: u64,
    /// Where the blocks start that are read on opening.
    #[prost(uint64, required, tag = "2")]
    pub root_offset: u64,
    #[prost(uint64, required, tag = "3")]
    pub plain_index_size: u64,
    #[prost(uint64, required, tag = "4")]
    pub plain_size: u64,
    #[prost(uint32, required, tag = "5")]
    pub root_entries: u32,
    #[prost(uint32, required, tag = "6")]
    pub meta_entries: u32,
    #[prost(uint64, required, tag = "7")]
    pub cells: u64,
    #[prost(uint32, required, tag = "8")]
    pub index_levels: u32,
    /// `u64::MAX` if there is none, as for the last.
    #[prost(uint64, required, tag = "9")]
    pub first_data_offset: u64,
    #[prost(uint64, required, tag = "10")]
    pub last_data_offset: u64,
    #[prost(string, optional, tag = "11")]
    pub comparator: Option<String>,
    #[prost(uint32, optional, tag = "12")]
    pub codec: Option<u32>,
    #[prost(bytes = "vec", optional, tag = "13")]
    pub encryption_key: Option<Vec<u8>>,
}

impl Trailer {
    pub fn codec_number(compression: Compression) -> Option<u32> {
        CODECS.iter().position(|&name| name == compression.name()).map(|number| number as u32)
    }

    /// In version 3.3.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, &self.encode_length_delimited_to_vec()].concat();
        bytes.resize(SIZE - 4, 0);
        bytes.extend_from_slice(&[3, 0, 0, 3]);
        bytes
    }

    /// Refuses a file whose blocks or order we cannot read, and gives the codec of any other.
    pub fn check_supported(&self) -> Result<Compression> {
        ensure!(
            self.encryption_key.is_none(),
            "it is encrypted, which is not supported; read it through a live cluster"
        );
        let comparator = self.comparator.as_deref().unwrap_or(COMPARATOR);
        ensure!(
            SAME_ORDER.contains(&comparator) || self.cells == 0,
            "its cells are in the order of {:.200}, and only that of user tables is supported",
            Escaped(comparator.as_bytes())
        );
        let Some(number) = self.codec else { return Ok(Compression::None) };
        CODECS.get(number as usize).with_context(|| format!("it has the unknown compression {number}"))?.parse()
    }
}

/// A trailer as it was found in a file.
pub struct Tail {
    pub offset: u64,
    pub major_version: u8,
    pub minor_version: u8,
    body: Vec<u8>,
}

impl Tail {
    pub fn find(file: &dyn ReadAt) -> Result<Option<Self>> {
        let mut bytes = vec![0; file.size().min(SIZE as u64) as usize];
        file.read_at(file.size() - bytes.len() as u64, &mut bytes)?;
        let Some(&[minor_version, 0, 0, major_version @ 2..=u8::MAX]) = bytes.last_chunk() else { return Ok(None) };
        let size = if major_version == 2 { SIZE_IN_VERSION_2 } else { SIZE };
        let body = bytes.len().checked_sub(size).and_then(|start| bytes[start..].strip_prefix(MAGIC));
        Ok(body.map(|body| Self { offset: file.size() - size as u64, major_version, minor_version, body: body.into() }))
    }

    pub fn parse(&self) -> Result<Trailer> {
        match (self.major_version, self.minor_version) {
            (2, 2..) | (3, _) => {}
            (2, _) => bail!("it is from HBase 0.94 or earlier, which is not supported; compact it with a later HBase"),
            (major, _) => bail!("it is an HFile of version {major}, and only 2 and 3 are supported"),
        }
        let trailer = Trailer::decode_length_delimited(self.body.as_slice()).ok();
        trailer.with_context(|| format!("damaged at offset {}: the trailer is malformed", self.offset))
    }
}

/// Whether the file ends as an HFile does. It may still be damaged, or of a kind that is not supported.
pub fn is_hfile(file: &dyn ReadAt) -> Result<bool> {
    Ok(Tail::find(file)?.is_some())
}
