//! The local disk.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::{Kind, NewFile, ReadAt, Status, Storage, ensure_within};

/// Small enough to stay in the processor's cache. The kernel reads further ahead.
const READ_AHEAD: usize = 256 << 10;
/// The disk starts on a growing file in steps of this size, so that little is left for the final sync.
const WRITEBACK_STEP: u64 = 8 << 20;

pub(crate) struct LocalDisk;

impl Storage for LocalDisk {
    fn kind(&self) -> Kind {
        Kind::Local
    }

    fn address(&self) -> &str {
        ""
    }

    fn stat(&self, path: &Path) -> Result<Option<Status>> {
        if_present(fs::metadata(path))?.map(status).transpose()
    }

    fn list(&self, folder: &Path) -> Result<Vec<(OsString, Status)>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if let Some(metadata) = if_present(fs::metadata(entry.path()).or_else(|_| entry.metadata()))? {
                found.push((entry.file_name(), status(metadata)?));
            }
        }
        Ok(found)
    }

    fn open(&self, path: &Path) -> Result<Arc<dyn ReadAt>> {
        // Opening a pipe would wait for its writer.
        let metadata = fs::metadata(path)?;
        ensure!(!metadata.is_dir(), "it is a folder");
        ensure!(metadata.is_file(), "it is a pipe or a device, not a file");
        let file = File::open(path)?;
        Ok(Arc::new(OpenFile { size: file.metadata()?.len(), file, name: path.display().to_string() }))
    }

    fn create(&self, path: &Path) -> Result<Box<dyn NewFile>> {
        Ok(Box::new(GrowingFile { file: File::create_new(path)?, written: 0, sent: 0 }))
    }

    fn rewrite(&self, path: &Path, content: &[u8]) -> Result<()> {
        Ok(fs::write(path, content)?)
    }

    fn create_folder(&self, path: &Path, mode: u32) -> Result<()> {
        Ok(DirBuilder::new().recursive(true).mode(mode).create(path)?)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS and some others lack the flag.
            Err(Errno::INVAL | Errno::NOSYS) => match if_present(fs::symlink_metadata(to))? {
                Some(_) => bail!(io::Error::from(Errno::EXIST)),
                None => Ok(fs::rename(from, to)?),
            },
            outcome => Ok(outcome.map_err(io::Error::from)?),
        }
    }

    fn remove_all(&self, path: &Path) -> Result<()> {
        let remove = |found: Metadata| if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        if_present(fs::symlink_metadata(path).and_then(remove))?;
        Ok(())
    }

    fn sync(&self, path: &Path) -> Result<()> {
        match File::open(path)?.sync_all() {
            // Some file systems cannot sync a folder.
            Err(error) if error.kind() == ErrorKind::InvalidInput && path.is_dir() => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn set_mode(&self, path: &Path, mode: u32) -> Result<()> {
        Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
    }
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn status(metadata: Metadata) -> Result<Status> {
    Ok(Status { is_folder: metadata.is_dir(), size: metadata.len(), modified: metadata.modified()? })
}

struct OpenFile {
    file: File,
    name: String,
    size: u64,
}

impl ReadAt for OpenFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        ensure_within(self, offset, buffer.len())?;
        match self.file.read_exact_at(buffer, offset) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!("{} shrank while it was read", self.name),
            outcome => outcome.with_context(|| format!("cannot read {} at offset {offset}", self.name)),
        }
    }

    fn read_ahead(&self) -> usize {
        READ_AHEAD
    }
}

struct GrowingFile {
    file: File,
    written: u64,
    /// How much of it the disk has been told to write.
    sent: u64,
}

impl GrowingFile {
    fn start_writeback(&mut self, end: u64) {
        let (offset, length) = (self.sent as i64, (end - self.sent) as i64);
        // SAFETY: the descriptor is open, and the call touches no memory of ours.
        // It is only a hint: a failure to write shows in the final sync.
        unsafe { libc::sync_file_range(self.file.as_raw_fd(), offset, length, libc::SYNC_FILE_RANGE_WRITE) };
        self.sent = end;
    }
}

impl Write for GrowingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.written += count as u64;
        // Whole steps only: a page that is on its way to the disk can hold up the next write to it.
        let end = self.written - self.written % WRITEBACK_STEP;
        if end > self.sent {
            self.start_writeback(end);
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for GrowingFile {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.start_writeback(self.written);
        Ok(())
    }
}
