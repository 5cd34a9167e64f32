//! Creates, builds and tests plugin projects.

mod create;
mod embedded;
mod python;
mod rust;
mod sample;
mod table_text;
mod tools;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub use create::{Language, TEMPLATES, create};
pub use sample::{Sample, samples};
pub use tools::Tools;

/// Builds the project in `folder` into a component, and gives its path: `output`, or else `NAME.wasm` in the folder.
/// The compiler's own messages go to standard error.
pub fn build(folder: &Path, output: Option<&Path>, tools: &Tools) -> Result<PathBuf> {
    let absolute = folder.canonicalize().with_context(|| format!("cannot open {}", folder.display()))?;
    let component = if absolute.join("Cargo.toml").exists() {
        rust::build(&absolute, tools)?
    } else if absolute.join(Language::Python.main_file()).exists() {
        python::build(&absolute, tools)?
    } else {
        bail!("{} has no Cargo.toml or plugin.py: `runner new NAME` makes a project", absolute.display())
    };
    let mut name = absolute.file_name().unwrap_or("plugin".as_ref()).to_owned();
    name.push(".wasm");
    let output = output.map_or_else(|| folder.join(name), Path::to_owned);
    replace(&output, &component).with_context(|| format!("cannot write {}", output.display()))?;
    Ok(output)
}

/// Writes a file in one step, so that a job which starts meanwhile reads a whole component.
fn replace(path: &Path, content: &[u8]) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(content)?;
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}
