//! Makes a new project from one of the example plugins.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::embedded::{copy, file, write};

/// The example plugins that a project can start from.
pub const TEMPLATES: [&str; 3] = ["bill", "order-history", "word-count"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
}

impl Language {
    /// The file of a new project that its author edits.
    pub fn main_file(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "plugin.py",
        }
    }
}

/// Makes the folder of a project that is named after it. The SDK is copied in, since it is on no registry.
pub fn create(folder: &Path, language: Language, template: &str) -> Result<()> {
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    ensure!(
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || "-_".contains(character)),
        "{folder:?} is no name for a plugin: start with a letter, and use only letters, digits, - and _"
    );
    ensure!(name != "runner-sdk", "runner-sdk is the name of the SDK: choose another");
    ensure!(folder.symlink_metadata().is_err(), "{} already exists: choose another name", folder.display());

    // Filled under another name, so that a failure leaves no half of a project.
    let parent = folder.parent().unwrap_or(folder);
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    let staging = tempfile::tempdir_in(parent).with_context(|| format!("cannot create {}", folder.display()))?;
    let project = staging.path().join(name);
    copy(&format!("plugins/{template}/samples"), &project.join("samples"))?;
    match language {
        Language::Rust => add_rust(&project, name, template)?,
        Language::Python => add_python(&project, template)?,
    }
    let main_file = project.join(language.main_file());
    write(&main_file, &rename_plugin(&fs::read_to_string(&main_file)?, template, name))?;
    write(&project.join(".gitignore"), "/target/\n/*.wasm\n__pycache__/\n")?;
    fs::rename(&project, folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// The first string in an example's source that equals its name is the one in its description.
fn rename_plugin(source: &str, template: &str, name: &str) -> String {
    let quoted = format!("\"{template}\",");
    source.replacen(&quoted, &format!("\"{name}\","), 1)
}

fn add_rust(project: &Path, name: &str, template: &str) -> Result<()> {
    copy(&format!("plugins/{template}/src"), &project.join("src"))?;
    // Laid out as in the checkout, where the SDK finds the WIT.
    for part in ["guest-sdk/rust", "wit"] {
        copy(part, &project.join("vendor").join(part))?;
    }
    let package = file(&format!("plugins/{template}/Cargo.toml"))?
        .replace(&format!("name = \"{template}\""), &format!("name = \"{name}\""))
        .replace("../../", "vendor/");
    let workspace = file("plugins/Cargo.toml")?;
    let profiles = &workspace[workspace.find("[profile").unwrap_or(workspace.len())..];
    write(&project.join("Cargo.toml"), &format!("{package}\n[workspace]\nexclude = [\"vendor\"]\n\n{profiles}"))?;
    // Cargo keeps the versions that were tested, and drops the other examples from the list.
    write(&project.join("Cargo.lock"), file("plugins/Cargo.lock")?)
}

fn add_python(project: &Path, template: &str) -> Result<()> {
    copy(&format!("plugins/python/{template}"), project)?;
    copy("guest-sdk/python/runner_sdk", &project.join("runner_sdk"))?;
    write(&project.join("requirements.txt"), "# Pure-Python packages that `runner build` puts into the plugin.\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_template_gets_the_projects_name_and_keeps_its_table() {
        let folder = tempfile::tempdir().unwrap();
        for (language, template) in
            [Language::Rust, Language::Python].into_iter().flat_map(|l| TEMPLATES.map(|t| (l, t)))
        {
            let project = folder.path().join(format!("{language:?}/{template}/my-job"));
            create(&project, language, template).unwrap();
            let source = fs::read_to_string(project.join(language.main_file())).unwrap();
            let source: String = source.split_whitespace().collect();
            assert!(source.contains("Description::new(\"my-job\",") || source.contains("Description(\"my-job\","));
            assert_eq!(source.matches("my-job").count(), 1);
            assert!(project.join("samples/basic/expected").is_file());
        }
    }

    #[test]
    fn a_bad_or_taken_name_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("taken")).unwrap();
        for (name, problem) in [("taken", "already exists"), ("a\"b", "no name"), ("1st", "no name"), ("..", "no name")]
        {
            let error = create(&folder.path().join(name), Language::Rust, "bill").unwrap_err();
            assert!(error.to_string().contains(problem), "{error}");
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
