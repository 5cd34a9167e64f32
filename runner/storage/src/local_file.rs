//! A local file being written. The disk works while the file grows, so little is left for the final sync.
//!
//! A file's start goes through the page cache. The rest goes past it where it can: filling gigabytes of fresh cache
//! costs as much processor time as encoding them, and pushes out what others have cached.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use anyhow::Result;
use memmap2::{Advice, MmapMut};
use rustix::fs::{OFlags, fcntl_setfl};

use crate::NewFile;

/// What goes through the cache is handed to the disk in steps of this size.
const STEP: u64 = 8 << 20;
const BUFFER_BYTES: usize = 2 << 20;
const BUFFERS: usize = 3;

thread_local! {
    /// Held by the one file that this thread writes past the cache: a table of many families cannot have buffers for each.
    static SEAT: Arc<()> = Arc::default();
}

pub(crate) struct GrowingFile {
    file: Arc<File>,
    /// Through the cache.
    written: u64,
    direct: Option<Direct>,
}

impl GrowingFile {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file), written: 0, direct: None }
    }

    /// Only a hint: a failure to write shows in the final sync.
    fn start_writeback(&self) {
        // SAFETY: the descriptor is open, and the call touches no memory of ours.
        unsafe { libc::sync_file_range(self.file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }
}

impl Write for GrowingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(direct) = &mut self.direct {
            return direct.write(bytes);
        }
        let room = (STEP - self.written % STEP) as usize;
        let count = self.file.write_at(&bytes[..bytes.len().min(room)], self.written)?;
        self.written += count as u64;
        if count == room {
            self.start_writeback();
            self.direct = Direct::start(&self.file, self.written);
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for GrowingFile {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.direct.as_mut().map_or(Ok(()), |direct| direct.finish(&self.file))?;
        self.start_writeback();
        Ok(())
    }
}

/// A direct write waits for the disk, so a thread makes those while the next buffer is filled.
struct Direct {
    /// Aligned to a page, as direct writes need.
    buffer: MmapMut,
    filled: usize,
    /// Of the buffer in the file.
    offset: u64,
    full: Sender<(MmapMut, u64)>,
    empty: Receiver<io::Result<MmapMut>>,
    has_failed: bool,
    _seat: Arc<()>,
}

impl Direct {
    /// None where the file has to go on through the cache.
    fn start(file: &Arc<File>, offset: u64) -> Option<Self> {
        let seat = SEAT.with(|seat| (Arc::strong_count(seat) == 1).then(|| seat.clone()))?;
        let ((full, to_write), (done, empty)) = (mpsc::channel::<(MmapMut, u64)>(), mpsc::channel());
        let buffer = new_buffer()?;
        (1..BUFFERS).try_for_each(|_| done.send(Ok(new_buffer()?)).ok())?;
        let shared = file.clone();
        let serve = move || {
            for (buffer, offset) in to_write {
                // A second try through the cache either succeeds or gives the error that users know.
                let outcome = shared.write_all_at(&buffer, offset).or_else(|_| write_cached(&shared, &buffer, offset));
                let _ = done.send(outcome.map(|()| buffer));
            }
        };
        thread::Builder::new().spawn(serve).ok()?;
        fcntl_setfl(file, OFlags::DIRECT).ok()?;
        Some(Self { buffer, filled: 0, offset, full, empty, has_failed: false, _seat: seat })
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filled == BUFFER_BYTES {
            let next = self.next_empty()?;
            let full = std::mem::replace(&mut self.buffer, next);
            self.full.send((full, self.offset)).map_err(io::Error::other)?;
            (self.filled, self.offset) = (0, self.offset + BUFFER_BYTES as u64);
        }
        let count = bytes.len().min(BUFFER_BYTES - self.filled);
        self.buffer[self.filled..][..count].copy_from_slice(&bytes[..count]);
        self.filled += count;
        Ok(count)
    }

    /// After one failure the file has a hole, so every later call fails too.
    fn next_empty(&mut self) -> io::Result<MmapMut> {
        if self.has_failed {
            return Err(io::Error::other("an earlier write failed"));
        }
        self.empty.recv().map_err(io::Error::other).flatten().inspect_err(|_| self.has_failed = true)
    }

    fn finish(&mut self, file: &File) -> io::Result<()> {
        (1..BUFFERS).try_for_each(|_| self.next_empty().map(drop))?;
        write_cached(file, &self.buffer[..self.filled], self.offset)
    }
}

/// As one huge page, where the system has them, it goes to the disk in one piece.
fn new_buffer() -> Option<MmapMut> {
    MmapMut::map_anon(BUFFER_BYTES).ok().inspect(|buffer| _ = buffer.advise(Advice::HugePage))
}

fn write_cached(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    fcntl_setfl(file, OFlags::empty())?;
    file.write_all_at(bytes, offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_arrives_wherever_the_file_ends() {
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let (step, path) = (STEP as usize, folder.path().join("file"));
        let bytes: Vec<u8> = (0..step + 7 * BUFFER_BYTES).map(|at| (at % 251) as u8).collect();
        for length in [0, step - 1, step, step + 1, step + BUFFER_BYTES, bytes.len() - 5] {
            let mut file = Box::new(GrowingFile::new(File::create(&path).unwrap()));
            bytes[..length].chunks(300_001).for_each(|piece| file.write_all(piece).unwrap());
            file.finish().unwrap();
            assert!(std::fs::read(&path).unwrap() == bytes[..length], "{length}");
        }
    }

    #[test]
    fn a_failure_in_the_background_fails_the_file() {
        let named = tempfile::NamedTempFile::new_in("/var/tmp").unwrap();
        let read_only = Arc::new(File::open(named.path()).unwrap());
        let mut direct = Direct::start(&read_only, 0).unwrap();
        assert!(Direct::start(&read_only, 0).is_none());
        let bytes = vec![0; BUFFER_BYTES];
        assert!(direct.write(&bytes).is_ok() && direct.write(&bytes).is_ok());
        assert_eq!(direct.finish(&read_only).unwrap_err().raw_os_error(), Some(libc::EBADF));
        assert!(direct.finish(&read_only).is_err());
    }
}
