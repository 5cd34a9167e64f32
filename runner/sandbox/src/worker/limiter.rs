//! One limit over all the memories and tables of an instance.

use std::fmt;

use wasmtime::ResourceLimiter;

/// A Python plugin has a core instance for each of its native libraries.
const CORE_INSTANCES: usize = 500;
const TABLES: usize = 64;

/// Each reserves some GiB of addresses.
const MEMORIES: usize = 16;

pub struct Limiter {
    limit: u64,
    used: u64,
}

/// Traps the instance. A failed allocation would let results depend on the limit, and hide its name.
#[derive(Debug)]
pub struct OutOfMemory {
    limit: u64,
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mebibytes = (self.limit as f64 / f64::from(1 << 20) * 100.0).round() / 100.0;
        write!(out, "the plugin needs more than its {mebibytes} MiB of memory; raise --plugin-memory")
    }
}

impl std::error::Error for OutOfMemory {}

impl Limiter {
    pub fn new(limit: u64) -> Self {
        Self { limit, used: 0 }
    }

    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> wasmtime::Result<bool> {
        let used = self.used.saturating_add((desired.saturating_sub(current) as u64).saturating_mul(unit as u64));
        if used > self.limit {
            return Err(OutOfMemory { limit: self.limit }.into());
        }
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.used = used;
        Ok(true)
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }

    fn instances(&self) -> usize {
        CORE_INSTANCES
    }

    fn tables(&self) -> usize {
        TABLES
    }

    fn memories(&self) -> usize {
        MEMORIES
    }
}
