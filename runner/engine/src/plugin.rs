//! What transforms records: a component in a sandbox, or native code. These mirror the WIT, which has the details.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use anyhow::Result;
use cells::Batch;
use serde::{Deserialize, Serialize};

use crate::{Description, PairBatch, Records};

/// Names no record, for what a combiner or a finish hook emits.
pub const NO_RECORD: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Map,
    Combine,
    Reduce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

/// What every task of a job is told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub parameters: BTreeMap<String, String>,
    pub timestamp: i64,
    pub started: i64,
    pub utc_offset: i32,
}

pub trait Plugin: Send + Sync {
    fn description(&self) -> &Description;

    /// Runs one task in a fresh instance; several threads call this at once. An error from `task` comes back as it
    /// is. A crash of the plugin is a [`Fault`].
    fn run(&self, phase: Phase, job: &Job, task: &mut dyn Task) -> Result<()>;
}

/// The engine's side of a running task. It checks all that it is given.
pub trait Task {
    /// Drop a batch before pulling again, so that its memory can be used for the next.
    fn pull(&mut self) -> Result<Option<Rc<Records>>>;

    fn push_cells(&mut self, cells: &Batch, records: &[u32]) -> Result<()>;

    fn push_pairs(&mut self, pairs: &PairBatch, records: &[u32]) -> Result<()>;

    fn push_lines(&mut self, text: &[u8], first: u32, last: u32) -> Result<()>;

    fn reject(&mut self, record: u32, reason: &str) -> Result<()>;

    fn count(&mut self, name: &str, amount: i64) -> Result<()>;

    fn log(&mut self, level: Level, message: &str);

    /// None if the user did not give it.
    fn side_input(&self, name: &str) -> Option<&[u8]>;

    /// Fails once the job is cancelled. Call it a few times a second while waiting.
    fn check_in(&mut self) -> Result<()>;
}

/// A crash of the plugin. The engine finds the record that causes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// What happened, and what to do where a limit was met.
    pub message: String,
    /// The plugin's functions, innermost first.
    pub stack: Vec<String>,
    /// False where another try might end otherwise, as after a timeout.
    pub repeatable: bool,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)?;
        self.stack.iter().try_for_each(|frame| write!(out, "\n    at {frame}"))
    }
}

impl std::error::Error for Fault {}
