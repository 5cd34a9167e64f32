//! The files of the checkout that `build.rs` put into the program.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

pub fn file(path: &str) -> Result<&'static str> {
    let found = FILES.iter().find(|(known, _)| *known == path);
    found.map(|(_, content)| *content).with_context(|| format!("{path} is not among runner's own files"))
}

/// Writes out the files under the folder `from`.
pub fn copy(from: &str, to: &Path) -> Result<()> {
    for (path, content) in FILES {
        if let Ok(relative) = Path::new(path).strip_prefix(from) {
            write(&to.join(relative), content)?;
        }
    }
    Ok(())
}

pub fn write(path: &Path, content: &str) -> Result<()> {
    let written = fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, content));
    written.with_context(|| format!("cannot write {}", path.display()))
}
