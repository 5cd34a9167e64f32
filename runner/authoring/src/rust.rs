//! Builds a Rust project: cargo makes a core module, and `wit-component` wraps it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::Tools;

const TARGET: &str = "wasm32-unknown-unknown";
const TOOLCHAIN: &str = "guest-rust";
/// A message of the standard library that is linked in only with its printing macros.
const PRINTING: &[u8] = b"failed printing to ";

pub fn build(folder: &Path, tools: &Tools) -> Result<Vec<u8>> {
    let output = cargo(folder, tools)?
        .args(["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics", "--config"])
        .arg(format!("target.{TARGET}.rustflags=['-Ctarget-feature=+simd128']"))
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(output.status.success(), "cargo could not build {}", folder.display());
    let module = built_module(&output.stdout, &folder.join("Cargo.toml"))?;
    let module = fs::read(&module).with_context(|| format!("cannot read {}", module.display()))?;
    let (_, bindings) = wit_component::metadata::decode(&module)?;
    ensure!(
        !bindings.resolve.worlds[bindings.world].exports.is_empty(),
        "the crate exports no plugin: add `export!(YourPlugin);` to it"
    );
    if module.windows(PRINTING.len()).any(|bytes| bytes == PRINTING) {
        eprintln!(
            "warning: `println!`, `eprintln!` and `dbg!` print nothing in a plugin; `say!` writes to the job's log"
        );
    }
    let component = wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode();
    component.context("cannot make a component of the crate")
}

/// A cargo that has the WebAssembly target.
fn cargo(folder: &Path, tools: &Tools) -> Result<Command> {
    let conda = format!(
        "micromamba create -y -p {} -c conda-forge rust=1.96.0 rust-std-{TARGET}=1.96.0",
        tools.quoted_folder(TOOLCHAIN)
    );
    let (Some(cargo), Some(rustc)) = (tools.find(TOOLCHAIN, "cargo"), tools.find(TOOLCHAIN, "rustc")) else {
        bail!(
            "Rust is not installed; install it with one of:\n  \
             curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --target {TARGET}\n  {conda}"
        )
    };
    // In the project's folder, where rustup may choose another toolchain.
    let mut query = Command::new(&rustc);
    query.args(["--print", "target-libdir", "--target", TARGET]).current_dir(folder).stderr(Stdio::inherit());
    let libraries = query.output().context("cannot start rustc")?.stdout;
    ensure!(
        Path::new(String::from_utf8_lossy(&libraries).trim_end()).is_dir(),
        "Rust lacks the target {TARGET}; install it with one of:\n  rustup target add {TARGET}\n  {conda}"
    );
    // The toolchain's own folder comes first, for its linker.
    let folders = cargo.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&tools.search_path));
    let mut command = Command::new(&cargo);
    command.current_dir(folder).env("RUSTC", rustc).env("PATH", std::env::join_paths(folders)?);
    Ok(command)
}

/// Finds the module of the package at `manifest` among cargo's messages.
fn built_module(messages: &[u8], manifest: &Path) -> Result<PathBuf> {
    let messages = messages.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    messages
        .filter(|message| message["manifest_path"].as_str().map(Path::new) == Some(manifest))
        .flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default())
        .find_map(|file| file.as_str().filter(|file| file.ends_with(".wasm")).map(PathBuf::from))
        .with_context(|| {
            format!("{} is no plugin: it needs a package with `crate-type = [\"cdylib\"]`", manifest.display())
        })
}
