//! Locks on folders. The system lets go of them when their process dies.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use storage::Place;

use super::local_path;
use crate::CheckIn;

const RETRY_EVERY: Duration = Duration::from_millis(2);

pub(super) struct Lock {
    _folder: File,
}

impl Lock {
    /// Waits for the only lock on a folder, which it creates if need be.
    pub fn take(folder: &Place, check_in: CheckIn) -> Result<Self> {
        Self::wait(folder, File::try_lock, check_in)
    }

    /// Like [`Self::take`], for a lock that others may share.
    pub fn share(folder: &Place) -> Result<Self> {
        Self::wait(folder, File::try_lock_shared, super::UNCANCELLABLE)
    }

    /// None if the folder is locked or missing.
    pub fn try_take(folder: &Place) -> Result<Option<Self>> {
        Self::attempt(folder, File::try_lock)
    }

    fn wait(folder: &Place, lock: fn(&File) -> Result<(), TryLockError>, check_in: CheckIn) -> Result<Self> {
        loop {
            folder.create_private_folder()?;
            if let Some(lock) = Self::attempt(folder, lock)? {
                return Ok(lock);
            }
            check_in()?;
            thread::sleep(RETRY_EVERY);
        }
    }

    fn attempt(folder: &Place, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Option<Self>> {
        let path = local_path(folder)?;
        let attempt = || -> io::Result<Option<Self>> {
            let file = File::open(path)?;
            lock(&file)?;
            // The last holder may have removed the folder after it was opened here.
            Ok((file.metadata()?.ino() == path.metadata()?.ino()).then_some(Self { _folder: file }))
        };
        match attempt() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::WouldBlock) => Ok(None),
            outcome => outcome.with_context(|| format!("cannot lock {folder}")),
        }
    }
}
