//! The `runner` program: reads its arguments and its environment, runs one command, and picks the exit code.

mod commands;
mod formats;
mod monitor;
mod options;
mod report;
mod session;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::commands::Cli;
use crate::session::WORKER_ARGUMENT;

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == WORKER_ARGUMENT) {
        sandbox::worker_main();
    }
    session::allow_more_open_files();
    let Err(error) = Cli::try_parse().unwrap_or_else(|error| with_advice(error).exit()).run() else {
        return ExitCode::SUCCESS;
    };
    // Whoever reads our output has had enough, as `head` does.
    if error.chain().any(|cause| cause.downcast_ref::<io::Error>().is_some_and(session::is_closed_output)) {
        return ExitCode::SUCCESS;
    }
    tell(&format!("error: {error:#}"));
    ExitCode::from(if error.is::<jobs::Usage>() { 2 } else { 1 })
}

/// A stray file is most often an input without its option, or part of a pattern that the shell expanded.
fn with_advice(mut error: clap::Error) -> clap::Error {
    let stray = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
    if stray.is_some_and(|word| Path::new(&word.to_string()).exists()) {
        let advice = "write --input before each input, and quotes around a pattern such as 'bills/*.txt'";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![advice.into()]));
    }
    error
}

/// Writes a line to standard error. Files and plugins have a say in it, so it cannot carry commands for a terminal.
fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "{}", formats::readable(message.as_bytes(), "\n\t"));
}
