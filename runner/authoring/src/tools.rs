//! Where the compilers are.

use std::ffi::OsString;
use std::path::PathBuf;

/// What the caller knows of the machine.
pub struct Tools {
    /// `runner`'s cache folder. Toolchains that were set up in it win over those on the search path.
    pub cache: PathBuf,
    /// The value of `PATH`.
    pub search_path: OsString,
}

impl Tools {
    /// `program` in the cached toolchain of this name, or else on the search path.
    pub(crate) fn find(&self, toolchain: &str, program: &str) -> Option<PathBuf> {
        let cached = self.cache.join(toolchain).join("bin");
        let folders = [cached].into_iter().chain(std::env::split_paths(&self.search_path));
        folders.map(|folder| folder.join(program)).find(|path| path.is_file())
    }

    /// The folder of a cached toolchain, quoted for a shell.
    pub(crate) fn quoted_folder(&self, toolchain: &str) -> String {
        format!("'{}'", self.cache.join(toolchain).to_string_lossy().replace('\'', r"'\''"))
    }
}
