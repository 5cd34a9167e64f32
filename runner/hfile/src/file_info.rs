//! The file info block: `PBUF`, a varint length, and a protobuf list of named values.

use std::collections::BTreeMap;

use prost::Message;

pub const AVERAGE_KEY_LENGTH: &str = "hfile.AVG_KEY_LEN";
pub const AVERAGE_VALUE_LENGTH: &str = "hfile.AVG_VALUE_LEN";
pub const BLOOM_PREFIX: &str = "BLOOM_FILTER_PARAM";
pub const BLOOM_TYPE: &str = "BLOOM_FILTER_TYPE";
pub const BULK_LOAD_TIME: &str = "BULKLOAD_TIMESTAMP";
pub const BULK_LOAD_TASK: &str = "BULKLOAD_SOURCE_TASK";
/// 1 if each cell ends in a sequence number.
pub const CELL_VERSION: &str = "KEY_VALUE_VERSION";
pub const CREATED: &str = "hfile.CREATE_TIME_TS";
pub const EARLIEST_PUT: &str = "EARLIEST_PUT_TS";
pub const ENCODING: &str = "DATA_BLOCK_ENCODING";
pub const FAMILY_MARKERS: &str = "DELETE_FAMILY_COUNT";
pub const IS_MAJOR_COMPACTION: &str = "MAJOR_COMPACTION_KEY";
pub const LAST_BLOOM_KEY: &str = "LAST_BLOOM_KEY";
pub const LAST_KEY: &str = "hfile.LASTKEY";
/// Present exactly if each cell has a tags field.
pub const MAX_TAGS_LENGTH: &str = "hfile.MAX_TAGS_LEN";
pub const SEQUENCE_ID: &str = "MAX_SEQ_ID_KEY";
pub const SKIPS_MINOR_COMPACTION: &str = "EXCLUDE_FROM_MINOR_COMPACTION";
pub const TAGS_COMPRESSED: &str = "hfile.TAGS_COMPRESSED";
pub const TIME_RANGE: &str = "TIMERANGE";

pub const TRUE: [u8; 1] = [0xFF];
pub const FALSE: [u8; 1] = [0];
pub const PROTOBUF_MAGIC: &[u8] = b"PBUF";

#[derive(Message)]
struct Pairs {
    #[prost(message, repeated, tag = "1")]
    pairs: Vec<Pair>,
}

#[derive(Message)]
struct Pair {
    #[prost(bytes = "vec", required, tag = "1")]
    name: Vec<u8>,
    #[prost(bytes = "vec", required, tag = "2")]
    value: Vec<u8>,
}

#[derive(Default)]
pub struct FileInfo(pub BTreeMap<Vec<u8>, Vec<u8>>);

impl FileInfo {
    pub fn set(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name.as_bytes()).map(Vec::as_slice)
    }

    pub fn into_vec(self) -> Vec<u8> {
        let pairs = self.0.into_iter().map(|(name, value)| Pair { name, value }).collect();
        [PROTOBUF_MAGIC, &Pairs { pairs }.encode_length_delimited_to_vec()].concat()
    }

    pub fn parse(payload: &[u8]) -> Option<Self> {
        let Pairs { pairs } = Pairs::decode_length_delimited(payload.strip_prefix(PROTOBUF_MAGIC)?).ok()?;
        Some(Self(pairs.into_iter().map(|pair| (pair.name, pair.value)).collect()))
    }
}
