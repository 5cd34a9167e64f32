//! The memory that the host shares with one worker.
//!
//! ```text
//! turn = item*        item = length: u64, padding, bytes, padding
//! ```
//! An item is a message's head as JSON, or a list of numbers. Its bytes start on a cache line. Both directions use
//! the same pages, from the start, so that they stay in the core's cache.

use std::fs::File;
use std::ptr;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use cells::limits::BATCH_BYTES;
use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::process::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Room for what a worker has queued, then the largest batch. Only the pages that are touched cost memory.
const SIZE: usize = BATCH_BYTES + 2 * USUAL_BYTES;

/// Turns stay within this unless a single message is larger.
pub const USUAL_BYTES: usize = 1 << 20;

const HEAD_BYTES: usize = 4 << 20;
const ALIGNMENT: usize = 64;

/// A file in memory that can be sealed.
pub fn memory_file(size: usize) -> Result<File> {
    // The kernel would answer with a signal that kills the host.
    let is_allowed = rustix::process::getrlimit(Resource::Fsize).current.is_none_or(|limit| limit >= size as u64);
    ensure!(is_allowed, "the sandbox needs a file of {} KiB in memory; raise `ulimit -f`", size.div_ceil(1024));
    let file = rustix::fs::memfd_create("runner", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING);
    let file = File::from(file.context("cannot create a file in memory")?);
    file.set_len(size as u64)?;
    Ok(file)
}

/// The other process may write at any time if it is hostile, so the host makes no reference into this memory.
pub struct Shared {
    map: MmapRaw,
    /// Where the next item is read or written.
    at: usize,
    /// Where the other side's turn ends.
    end: usize,
    /// The longest turn since [`Shared::release`].
    touched: usize,
}

impl Shared {
    /// Its size is sealed, or a worker could make the host fault by shrinking it.
    pub fn create() -> Result<(Self, File)> {
        let file = memory_file(SIZE)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::open(&file)?, file))
    }

    pub fn open(file: &File) -> Result<Self> {
        let map = MmapOptions::new().len(SIZE).map_raw(file).context("cannot map shared memory")?;
        Ok(Self { map, at: 0, end: 0, touched: 0 })
    }

    /// Starts this side's turn, over what the other side wrote.
    pub fn start_writing(&mut self) {
        (self.at, self.end) = (0, 0);
    }

    pub fn written(&self) -> usize {
        self.at
    }

    pub fn write_head(&mut self, head: &impl Serialize) -> Result<()> {
        self.write_list(&serde_json::to_vec(head)?)
    }

    pub fn write_list<T: Pod>(&mut self, list: &[T]) -> Result<()> {
        let length = size_of_val(list);
        let (start, next) = self.item(length, SIZE).with_context(too_large)?;
        // SAFETY: `item` has checked that the length and the bytes lie in the mapping, which `list` does not overlap.
        unsafe {
            self.map.as_mut_ptr().add(self.at).cast::<u64>().write(length as u64);
            ptr::copy_nonoverlapping(list.as_ptr().cast(), self.map.as_mut_ptr().add(start), length);
        }
        self.at = next;
        self.touched = self.touched.max(next);
        Ok(())
    }

    /// Starts to read a turn of the other side.
    pub fn start_reading(&mut self, length: usize) -> Result<()> {
        ensure!(length <= SIZE, "a turn is longer than the shared memory");
        (self.at, self.end, self.touched) = (0, length, self.touched.max(length));
        Ok(())
    }

    pub fn read_head<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut json = Vec::<u8>::new();
        self.copy_list(&mut json, HEAD_BYTES)?;
        // The parser's own message would quote the worker's text.
        serde_json::from_slice(&json).ok().context("a message cannot be read")
    }

    /// Replaces the contents of `list` with a copy of the next item.
    pub fn read_list<T: Pod>(&mut self, list: &mut Vec<T>) -> Result<()> {
        self.copy_list(list, BATCH_BYTES)
    }

    /// The next item, where it lies.
    ///
    /// # Safety
    /// The other side must be trusted not to write out of turn, and the list must be dead before the next write.
    pub unsafe fn borrow_list<T: Pod>(&mut self) -> Result<&'static [T]> {
        let (start, count) = self.next_list::<T>()?;
        // SAFETY: the items are aligned and in the mapping, and the caller promises that they stay as they are.
        Ok(unsafe { std::slice::from_raw_parts(start, count) })
    }

    /// Gives back the pages that unusually long turns have touched, and tells whether there were any.
    pub fn release(&mut self) -> bool {
        let unusual = std::mem::take(&mut self.touched) > 2 * USUAL_BYTES;
        if unusual {
            // SAFETY: nothing refers to these bytes. A failure costs only memory.
            _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::Remove, USUAL_BYTES, SIZE - USUAL_BYTES) };
        }
        unusual
    }

    fn copy_list<T: Pod>(&mut self, list: &mut Vec<T>, most_bytes: usize) -> Result<()> {
        let (start, count) = self.next_list::<T>()?;
        ensure!(count * size_of::<T>() <= most_bytes, "a message is over {} MiB", most_bytes >> 20);
        list.clear();
        list.reserve(count);
        // SAFETY: the items are in the mapping, the list has room for them, and any bytes are a valid `T`.
        unsafe {
            ptr::copy_nonoverlapping(start, list.as_mut_ptr(), count);
            list.set_len(count);
        }
        Ok(())
    }

    fn next_list<T: Pod>(&mut self) -> Result<(*const T, usize)> {
        ensure!(self.at + size_of::<u64>() <= self.end, "a turn ends too soon");
        // SAFETY: it is aligned and in the mapping. Volatile, so that what is checked is what is used.
        let length = unsafe { self.map.as_ptr().add(self.at).cast::<u64>().read_volatile() } as usize;
        let (start, next) = self.item(length, self.end).context("a list is longer than its turn")?;
        ensure!(length.is_multiple_of(size_of::<T>()), "a list ends within a number");
        self.at = next;
        Ok((self.map.as_ptr().wrapping_add(start).cast(), length / size_of::<T>()))
    }

    /// Where the bytes of the next item start, and where the one after it does, if that is within `limit`.
    fn item(&self, length: usize, limit: usize) -> Option<(usize, usize)> {
        let start = (self.at + size_of::<u64>()).next_multiple_of(ALIGNMENT);
        let next = start.checked_add(length)?.checked_next_multiple_of(align_of::<u64>())?;
        (next <= limit).then_some((start, next))
    }
}

pub fn too_large() -> String {
    format!("a batch is larger than the limit of {} MiB", BATCH_BYTES >> 20)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Report;

    /// The host's side of a turn of `length` bytes, in which a worker says that its first item has `claimed` bytes.
    fn turn(claimed: u64, length: usize) -> Result<Shared> {
        let (mut host, file) = Shared::create()?;
        std::os::unix::fs::FileExt::write_all_at(&file, &claimed.to_ne_bytes(), 0)?;
        host.start_reading(length).map(|()| host)
    }

    #[test]
    fn items_of_any_length_cross_in_order_and_no_more_can_be_read() {
        let (mut host, file) = Shared::create().unwrap();
        let mut worker = Shared::open(&file).unwrap();
        let lists = (0..130).map(|length| (0..length).collect::<Vec<u8>>());
        lists.clone().for_each(|list| worker.write_list(&list).unwrap());
        host.start_reading(worker.written()).unwrap();
        let mut copy = Vec::<u8>::new();
        for list in lists {
            host.read_list(&mut copy).unwrap();
            assert_eq!(copy, list);
        }
        assert_eq!(host.read_list(&mut copy).unwrap_err().to_string(), "a turn ends too soon");
    }

    #[test]
    fn lengths_that_do_not_fit_are_refused() {
        for (claimed, length, problem) in [
            (0, SIZE + 1, "a turn is longer than the shared memory"),
            (0, 7, "a turn ends too soon"),
            (0, ALIGNMENT - 1, "a list is longer than its turn"),
            (12, ALIGNMENT + 8, "a list is longer than its turn"),
            (SIZE as u64, SIZE, "a list is longer than its turn"),
            (u64::MAX - 3, SIZE, "a list is longer than its turn"),
            (u64::MAX - 67, SIZE, "a list is longer than its turn"),
            (6, SIZE, "a list ends within a number"),
            (BATCH_BYTES as u64 + 4, SIZE, "a message is over 64 MiB"),
        ] {
            let read = turn(claimed, length).and_then(|mut host| host.read_list(&mut Vec::<u32>::new()));
            assert_eq!(read.unwrap_err().to_string(), problem, "{claimed} bytes in a turn of {length}");
        }
    }

    #[test]
    fn a_head_that_is_huge_or_no_message_is_refused() {
        for (claimed, problem) in [(HEAD_BYTES + 1, "a message is over 4 MiB"), (10, "a message cannot be read")] {
            let read = turn(claimed as u64, SIZE).unwrap().read_head::<Report>();
            assert_eq!(read.err().unwrap().to_string(), problem);
        }
    }

    #[test]
    fn the_memory_can_be_neither_overrun_nor_resized() {
        let (mut host, file) = Shared::create().unwrap();
        assert_eq!(host.write_list(&vec![0u8; SIZE - ALIGNMENT + 1]).unwrap_err().to_string(), too_large());
        assert!(file.set_len(0).is_err() && file.set_len(2 * SIZE as u64).is_err());
    }
}
