//! Compiled code on disk, a file for each plugin.
//!
//! ```text
//! entry = code, SHA-256 of (the file's name, code)
//! ```
//! Workers run these files as native code, so only a folder that nobody else can write is used. The checksum finds
//! damage, which also spares a sync.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

/// Past this, the entries that were used longest ago are removed.
const FOLDER_BYTES: u64 = 1 << 30;

const CHECKSUM_BYTES: usize = 32;
const SUFFIX: &str = ".code";

/// The place of one plugin's code.
pub struct Entry<'a> {
    folder: &'a Path,
    name: String,
}

impl<'a> Entry<'a> {
    pub fn new(folder: &'a Path, sha256: &str) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        check_owner(&fs::metadata(folder)?)?;
        // wasmtime accepts code from its other patch releases, but a new release of ours may be there to fix that code.
        let name = format!("{sha256}-{}-{}{SUFFIX}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
        Ok(Self { folder, name })
    }

    /// Fails unless the entry is there and whole.
    pub fn open(&self) -> Result<File> {
        let file = File::open(self.folder.join(&self.name))?;
        let metadata = file.metadata()?;
        check_owner(&metadata)?;
        let length = metadata.len().checked_sub(CHECKSUM_BYTES as u64).context("the entry is cut short")?;
        let mut stored = [0; CHECKSUM_BYTES];
        file.read_exact_at(&mut stored, length)?;
        ensure!(self.checksum(&file, length, &mut std::io::sink())? == stored, "the entry is damaged");
        // Marks it as used. A folder that is read-only still serves.
        _ = file.set_modified(SystemTime::now());
        Ok(file)
    }

    /// Replaces the entry by a rename, since running workers may have the old one mapped.
    pub fn store(&self, code: &File) -> Result<()> {
        let length = code.metadata()?.len();
        self.make_room(length)?;
        // With the suffix, what a killed job leaves here is removed in time like any entry.
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(self.folder)?;
        let checksum = self.checksum(code, length, &mut file)?;
        file.write_all(&checksum)?;
        file.persist(self.folder.join(&self.name))?;
        Ok(())
    }

    /// Also writes the code to `copy`.
    fn checksum(&self, code: &File, length: u64, copy: &mut dyn Write) -> Result<[u8; CHECKSUM_BYTES]> {
        let mut hasher = Sha256::new_with_prefix(&self.name);
        let mut buffer = [0; 64 << 10];
        for offset in (0..length).step_by(buffer.len()) {
            let piece_length = (length - offset).min(buffer.len() as u64);
            let piece = &mut buffer[..piece_length as usize];
            code.read_exact_at(piece, offset)?;
            hasher.update(&piece);
            copy.write_all(piece)?;
        }
        Ok(hasher.finalize().into())
    }

    fn make_room(&self, mut total: u64) -> Result<()> {
        let mut entries: Vec<_> = fs::read_dir(self.folder)?
            .filter_map(|entry| {
                let entry = entry.ok().filter(|entry| entry.file_name().to_string_lossy().ends_with(SUFFIX))?;
                let metadata = entry.metadata().ok()?;
                Some((metadata.modified().ok()?, metadata.len(), entry.path()))
            })
            .collect();
        entries.sort();
        for (_, length, path) in entries.iter().rev() {
            total += length;
            if total > FOLDER_BYTES {
                // Another job may have removed it first.
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn check_owner(metadata: &Metadata) -> Result<()> {
    let is_ours = metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0;
    ensure!(is_ours, "others can write to the cache");
    Ok(())
}
