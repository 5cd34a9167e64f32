//! Where runs are kept: in memory while the budget lasts, then in an unlinked file for each slot.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result};
use rustix::fs::FallocateFlags;

pub(crate) struct Scratch {
    folder: PathBuf,
    free_memory: AtomicUsize,
    spilled: AtomicU64,
    is_closing: AtomicBool,
}

impl Scratch {
    pub fn new(folder: PathBuf, memory: usize) -> Arc<Self> {
        Arc::new(Self { folder, free_memory: memory.into(), spilled: 0.into(), is_closing: false.into() })
    }

    /// The files are about to be closed. That frees them without first writing what is cached, as making holes does.
    pub fn close(&self) {
        self.is_closing.store(true, Relaxed);
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spilled.load(Relaxed)
    }

    fn failure(&self) -> String {
        format!(
            "cannot use the scratch folder {}; free some space, or name another with --scratch",
            self.folder.display()
        )
    }
}

/// One slot's way into the scratch space. It writes one [`Extent`] at a time.
pub(crate) struct Spill {
    scratch: Arc<Scratch>,
    file: Option<Arc<File>>,
    end: u64,
}

impl Spill {
    pub fn new(scratch: &Arc<Scratch>) -> Self {
        Self { scratch: scratch.clone(), file: None, end: 0 }
    }

    /// Starts an extent of about `size` bytes.
    pub(super) fn start(&mut self, size: usize) -> Extent {
        let granted = self.scratch.free_memory.try_update(Relaxed, Relaxed, |free| free.checked_sub(size)).is_ok();
        let reserved = if granted { size } else { 0 };
        let (scratch, memory) = (self.scratch.clone(), large_buffer(reserved));
        Extent { scratch, memory, reserved, file: None, in_file: self.end..self.end }
    }

    pub(super) fn append(&mut self, extent: &mut Extent, bytes: &[u8]) -> Result<()> {
        if extent.in_file.is_empty() && extent.memory.len() + bytes.len() <= extent.reserved {
            extent.memory.extend_from_slice(bytes);
            return Ok(());
        }
        let file = match &self.file {
            Some(file) => file,
            None => {
                let file = tempfile::tempfile_in(&self.scratch.folder).with_context(|| self.scratch.failure())?;
                self.file.insert(Arc::new(file))
            }
        };
        file.write_all_at(bytes, self.end).with_context(|| self.scratch.failure())?;
        self.end += bytes.len() as u64;
        self.scratch.spilled.fetch_add(bytes.len() as u64, Relaxed);
        extent.file.get_or_insert_with(|| file.clone());
        extent.in_file.end = self.end;
        Ok(())
    }
}

/// Bytes that start in memory and go on in a file. Dropping them frees both.
pub(super) struct Extent {
    scratch: Arc<Scratch>,
    memory: Vec<u8>,
    reserved: usize,
    file: Option<Arc<File>>,
    in_file: Range<u64>,
}

impl Extent {
    pub fn len(&self) -> u64 {
        self.memory.len() as u64 + (self.in_file.end - self.in_file.start)
    }

    /// Fills `buffer` with bytes that one `append` wrote.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        match (offset.checked_sub(self.memory.len() as u64), &self.file) {
            (Some(offset), Some(file)) => {
                file.read_exact_at(buffer, self.in_file.start + offset).with_context(|| self.scratch.failure())
            }
            _ => {
                buffer.copy_from_slice(&self.memory[offset as usize..][..buffer.len()]);
                Ok(())
            }
        }
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.scratch.free_memory.fetch_add(self.reserved, Relaxed);
        if let Some(file) = self.file.as_ref().filter(|_| !self.scratch.is_closing.load(Relaxed)) {
            // Where the file system has no holes, the space comes back when the job ends.
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = rustix::fs::fallocate(file, flags, self.in_file.start, self.in_file.end - self.in_file.start);
        }
    }
}

/// An empty buffer on huge pages, where the system has them: those are cheaper to fill and to read at random.
pub(super) fn large_buffer(capacity: usize) -> Vec<u8> {
    const HUGE_PAGE: usize = 2 << 20;
    let mut buffer = Vec::<u8>::with_capacity(capacity);
    let spare = buffer.spare_capacity_mut();
    let first = spare.as_ptr().align_offset(HUGE_PAGE);
    if let Some(pages) = spare.get_mut(first..) {
        let length = pages.len() / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies within the buffer's own allocation, and this advice changes none of its contents.
        let _ = unsafe { rustix::mm::madvise(pages.as_mut_ptr().cast(), length, rustix::mm::Advice::LinuxHugepage) };
    }
    buffer
}
