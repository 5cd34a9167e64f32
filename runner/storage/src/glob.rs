//! Patterns in paths.

use anyhow::{Context, Result, ensure};
use globset::Glob;

use crate::{Entry, Place};

impl Place {
    /// What its path matches, in order: maybe nothing.
    ///
    /// `*`, `?`, `[a-z]` and `{a,b}` match within one name, and never a leading dot. A name that exists is no pattern.
    pub fn glob(&self) -> Result<Vec<Entry>> {
        if let Some(entry) = self.stat()? {
            return Ok(vec![entry]);
        }
        let Some(parent) = self.parent().filter(|_| is_pattern(&self.path().to_string_lossy())) else {
            return Ok(Vec::new());
        };
        let name = self.name();
        ensure!(!name.contains("**"), "{self}: ** is not supported: write a * for each level of folders");
        let folders = parent.glob()?.into_iter().filter(|entry| entry.is_folder);
        let mut found = Vec::new();
        if is_pattern(&name) {
            let pattern = Glob::new(&name).with_context(|| format!("{self} does not exist"))?.compile_matcher();
            let matches =
                |candidate: &str| pattern.is_match(candidate) && (name.starts_with('.') || !candidate.starts_with('.'));
            for folder in folders {
                found.extend(folder.place.list()?.into_iter().filter(|entry| matches(&entry.place.name())));
            }
        } else {
            for folder in folders {
                found.extend(folder.place.join(&*name).stat()?);
            }
        }
        Ok(found)
    }
}

fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}
