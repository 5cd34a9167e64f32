//! Runs plugins in worker processes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use engine::{Description, Job, Phase, Plugin, Task};

/// How to start workers, and what they may use.
#[derive(Clone, Debug)]
pub struct Settings {
    /// A program that calls [`worker_main`] when it is given `worker_arguments`.
    pub worker_program: PathBuf,
    pub worker_arguments: Vec<OsString>,
    /// A folder for compiled code alone. It is created if it is missing.
    pub cache: Option<PathBuf>,
    /// The bytes that one instance may have, over all its memories and tables.
    pub memory: u64,
    /// How long a plugin may run without progress.
    pub timeout: Duration,
}

/// A plugin that is compiled and has described itself.
pub struct Component {
    description: Description,
    sha256: String,
    settings: Settings,
}

impl Component {
    /// `name` is what messages call the file.
    pub fn load(_wasm: &[u8], name: &str, _settings: Settings) -> Result<Self> {
        bail!("cannot run {name}: the sandbox is not written yet")
    }

    /// Of the component's bytes, in lower-case hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    /// Changes [`Settings::memory`] for the tasks to come.
    pub fn set_memory(&mut self, bytes: u64) {
        self.settings.memory = bytes;
    }
}

impl Plugin for Component {
    fn description(&self) -> &Description {
        &self.description
    }

    fn run(&self, _phase: Phase, _job: &Job, _task: &mut dyn Task) -> Result<()> {
        bail!("the sandbox is not written yet")
    }
}

/// Serves the process that started this one, then exits. Call it before any thread is started.
pub fn worker_main() -> ! {
    std::process::exit(1)
}
