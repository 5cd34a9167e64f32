//! Bytes in memory as an open file.

use anyhow::Result;

use crate::{ReadAt, ensure_within};

impl ReadAt for Vec<u8> {
    fn name(&self) -> &str {
        "memory"
    }

    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        ensure_within(self, offset, buffer.len())?;
        buffer.copy_from_slice(&self[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn read_ahead(&self) -> usize {
        64 << 10
    }
}
