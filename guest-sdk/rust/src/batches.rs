//! The types of the WIT's `batches` interface, which explains them.

/// The size at which a batch is pushed, between two records.
pub const TARGET_BYTES: usize = 256 << 10;

/// The size at which a batch is pushed even in the middle of a record. To reject that record then costs the host
/// another run of the task.
pub const HELD_BYTES: usize = 4 << 20;

/// Names no record.
pub const NO_RECORD: u32 = u32::MAX;

/// Stands for the job's timestamp.
pub const JOB_TIMESTAMP: i64 = i64::MAX;

/// HBase's type codes.
pub mod kind {
    pub const PUT: u8 = 4;
    pub const DELETE: u8 = 8;
    pub const DELETE_FAMILY_VERSION: u8 = 10;
    pub const DELETE_COLUMN: u8 = 12;
    pub const DELETE_FAMILY: u8 = 14;
}

#[derive(Clone, Debug, Default)]
pub struct TextBatch {
    pub text: Vec<u8>,
    pub bounds: Vec<u32>,
    pub record_ends: Vec<u32>,
    pub lines: Vec<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct CellBatch {
    pub names: Vec<u8>,
    pub name_ends: Vec<u32>,
    pub bytes: Vec<u8>,
    pub key_lengths: Vec<u32>,
    pub cell_counts: Vec<u32>,
    pub columns: Vec<u32>,
    pub value_lengths: Vec<u32>,
    pub timestamps: Vec<i64>,
    pub kinds: Vec<u8>,
    pub ttls: Vec<i64>,
}

impl CellBatch {
    /// The family and the qualifier of a column of the dictionary.
    #[inline]
    pub fn name(&self, column: u32) -> (&[u8], &[u8]) {
        let at = 2 * column as usize;
        let start = at.checked_sub(1).map_or(0, |previous| self.name_ends[previous]) as usize;
        let (middle, end) = (self.name_ends[at] as usize, self.name_ends[at + 1] as usize);
        (&self.names[start..middle], &self.names[middle..end])
    }

    /// Adds a column to the dictionary, and gives its number.
    pub fn add_name(&mut self, family: &[u8], qualifier: &[u8]) -> u32 {
        for part in [family, qualifier] {
            self.names.extend_from_slice(part);
            self.name_ends.push(self.names.len() as u32);
        }
        (self.name_ends.len() / 2 - 1) as u32
    }
}

#[derive(Clone, Debug, Default)]
pub struct PairBatch {
    pub bytes: Vec<u8>,
    pub key_lengths: Vec<u32>,
    pub value_counts: Vec<u32>,
    pub order_lengths: Vec<u32>,
    pub value_lengths: Vec<u32>,
}

#[derive(Clone, Debug)]
pub enum Records {
    Text(TextBatch),
    Rows(CellBatch),
    Groups(PairBatch),
}

#[derive(Clone, Debug)]
pub struct InputBatch {
    pub input: u32,
    pub source: String,
    pub records: Records,
    pub continues: bool,
}
