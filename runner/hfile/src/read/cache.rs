//! The few index blocks or bloom chunks of a file that were used last.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

/// Enough for many threads that each move through a part of the file. A block is about 128 KiB.
const CAPACITY: usize = 32;

/// By offset, the latest last.
pub struct Cache<T>(Mutex<Vec<(u64, Arc<T>)>>);

impl<T> Cache<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, offset: u64, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut blocks = self.lock();
        if let Some(at) = blocks.iter().rposition(|block| block.0 == offset) {
            let block = blocks[at].1.clone();
            blocks[at..].rotate_left(1);
            return Ok(block);
        }
        drop(blocks);
        let block = Arc::new(load()?);
        let mut blocks = self.lock();
        if blocks.len() == CAPACITY {
            blocks.remove(0);
        }
        blocks.push((offset, block.clone()));
        Ok(block)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(u64, Arc<T>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
