//! The largest things that a job reads or writes.

/// HBase stores a row key's length in a signed 16-bit number.
pub const KEY_BYTES: usize = i16::MAX as usize;

/// A qualifier and its value together. HBase's clients stop at 10 MiB by default.
pub const CELL_BYTES: usize = 16 << 20;

/// The size that batches aim for: small enough to stay in a core's cache.
pub const BATCH_TARGET_BYTES: usize = 256 << 10;

/// The size past which a batch is refused.
pub const BATCH_BYTES: usize = 64 << 20;
