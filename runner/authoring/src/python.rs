//! Builds a Python project: componentize-py imports it, and keeps the interpreter's memory in a component.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Tools, embedded};

const TOOLCHAIN: &str = "python";
const COMPONENTIZE_VERSION: &str = "0.25.1";
/// The version of the interpreter that componentize-py puts into components.
const PYTHON_VERSION: &str = "3.14";
/// `runner_component.py` puts this on both sides of what went wrong in the project's own code.
const AUTHORS_ERROR: &str = "<author's error>";

pub fn build(folder: &Path, tools: &Tools) -> Result<Vec<u8>> {
    let mut command = componentize(tools)?;
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    let (wit, sdk, output) = (scratch.path().join("wit"), scratch.path().join("sdk"), scratch.path().join("out.wasm"));
    embedded::copy("wit", &wit)?;
    embedded::copy("guest-sdk/python/component", &sdk)?;
    embedded::copy("guest-sdk/python/runner_sdk", &sdk.join("runner_sdk"))?;
    command.args(["--quiet", "--world", "plugin", "--wit-path"]).arg(wit).args(["componentize", "runner_component"]);
    // This runner's SDK comes before the project's copy, which is for editors and unit tests.
    for path in [sdk, folder.to_owned()].into_iter().chain(install_requirements(folder, tools)?) {
        command.arg("--python-path").arg(path);
    }
    // It would add the packages of whichever Python it finds, and a build would work on this machine only.
    let empty_environment = scratch.path().join("venv");
    fs::create_dir_all(empty_environment.join("lib/python/site-packages"))?;
    command.env("VIRTUAL_ENV", empty_environment).env("RUST_BACKTRACE", "0");
    let outcome = command.arg("--output").arg(&output).stdout(io::stderr()).output();
    let outcome = outcome.context("cannot start componentize-py")?;
    let messages = String::from_utf8_lossy(&outcome.stderr);
    eprint!("{}", messages.split(AUTHORS_ERROR).nth(1).map_or(messages.to_string(), |error| format!("{error}\n")));
    ensure!(outcome.status.success(), "cannot build {}", folder.display());
    Ok(fs::read(output)?)
}

fn componentize(tools: &Tools) -> Result<Command> {
    let venv = tools.quoted_folder(TOOLCHAIN);
    let install = format!("python3 -m venv {venv} && {venv}/bin/pip install componentize-py=={COMPONENTIZE_VERSION}");
    let program = tools.find(TOOLCHAIN, "componentize-py");
    let program =
        program.with_context(|| format!("componentize-py is not installed; install it with:\n  {install}"))?;
    // Its bindings change from one version to the next.
    let version = Command::new(&program).arg("--version").output().map(|output| output.stdout).unwrap_or_default();
    ensure!(
        String::from_utf8_lossy(&version).split_whitespace().any(|word| word == COMPONENTIZE_VERSION),
        "{} is not version {COMPONENTIZE_VERSION}; install that with:\n  {install}",
        program.display()
    );
    Ok(Command::new(program))
}

/// Installs `requirements.txt` under `target` unless it is unchanged, and gives the folder if there are packages.
fn install_requirements(folder: &Path, tools: &Tools) -> Result<Option<PathBuf>> {
    let requirements = match fs::read(folder.join("requirements.txt")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.context("cannot read requirements.txt")?,
    };
    if String::from_utf8_lossy(&requirements)
        .lines()
        .map(str::trim)
        .all(|line| line.is_empty() || line.starts_with('#'))
    {
        return Ok(None);
    }
    let packages = folder.join("target/python-packages");
    let installed = packages.join("requirements.txt");
    if fs::read(&installed).ok().as_ref() != Some(&requirements) {
        if packages.exists() {
            fs::remove_dir_all(&packages).with_context(|| format!("cannot clear {}", packages.display()))?;
        }
        let python = tools.find(TOOLCHAIN, "python3").context("python3 is not installed, and pip needs it")?;
        let status = Command::new(python)
            .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"])
            .args(["--only-binary=:all:", "--platform=any", "--implementation=py", "--abi=none"])
            .args(["--python-version", PYTHON_VERSION, "--requirement", "requirements.txt", "--target"])
            .arg(&packages)
            .current_dir(folder)
            .stdout(io::stderr())
            .status()
            .context("cannot start pip")?;
        ensure!(status.success(), "pip could not install requirements.txt; each package needs a pure-Python wheel");
        fs::create_dir_all(&packages).and_then(|()| fs::write(installed, requirements))?;
    }
    Ok(Some(packages))
}
