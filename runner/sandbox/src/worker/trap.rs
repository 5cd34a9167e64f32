//! Turns a trap into what a plugin's author needs to read.

use engine::Fault;
use wasmtime::{Error, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::STACK_BYTES;
use super::limiter::OutOfMemory;
use crate::protocol::{FRAMES, LINE_BYTES, MESSAGE_BYTES, cut};

/// How the names start of the functions between a panic and its trap.
const PANIC_MACHINERY: [&str; 12] = [
    "__rust",
    "abort",
    "alloc::alloc::handle_alloc_error",
    "core::option::expect_failed",
    "core::option::unwrap_failed",
    "core::panicking::",
    "core::result::unwrap_failed",
    "rust_begin_unwind",
    "rust_panic",
    "std::panicking::begin_panic",
    "std::panicking::panic",
    "std::process::abort",
];

const PYTHON_TRACEBACK: &str = "Traceback (most recent call last)";

/// `explanation` is from `explain-trap`, and `stderr` is the last that the plugin wrote there.
pub fn fault(error: &Error, explanation: Option<String>, stderr: &str) -> Fault {
    let last_words = explanation.unwrap_or_else(|| stderr.trim().to_owned());
    let out_of_memory = error.downcast_ref::<OutOfMemory>();
    let trap = error.downcast_ref::<Trap>();
    let message = if let Some(out_of_memory) = out_of_memory {
        out_of_memory.to_string()
    } else if trap == Some(&Trap::StackOverflow) {
        format!("the plugin ran out of stack, which is fixed at {} MiB; look for deep recursion", STACK_BYTES >> 20)
    } else if trap == Some(&Trap::MemoryOutOfBounds) {
        // Compilers keep a second stack at the start of linear memory, so that its overflow ends this way.
        "the plugin ran out of stack, whose size was set when it was linked, or followed a bad pointer; \
         look for deep recursion or a large local array"
            .to_owned()
    } else if trap == Some(&Trap::UnreachableCodeReached) && !last_words.is_empty() {
        // This is how a panic or an uncaught exception ends.
        format!("the plugin crashed: {last_words}")
    } else {
        let cause = match error.downcast_ref::<I32Exit>() {
            Some(I32Exit(status)) => format!("it exited with status {status}"),
            None => error.root_cause().to_string(),
        };
        format!("the plugin crashed: {cause}\n{last_words}").trim_end().to_owned()
    };
    // Under a traceback, the frames are only the interpreter's.
    let backtrace = error.downcast_ref::<WasmBacktrace>().filter(|_| !message.contains(PYTHON_TRACEBACK));
    Fault {
        message: cut(&message, MESSAGE_BYTES),
        stack: backtrace.map(stack).unwrap_or_default(),
        // Memory runs out by what came before a record as much as by the record.
        repeatable: out_of_memory.is_none(),
    }
}

fn stack(backtrace: &WasmBacktrace) -> Vec<String> {
    let names = backtrace.frames().iter().map(|frame| match frame.func_name() {
        Some(name) => cut(&format!("{:#}", rustc_demangle::demangle(name)), LINE_BYTES),
        None => format!("function {}", frame.func_index()),
    });
    let mut names: Vec<_> = names.collect();
    if let Some(last) = names.iter().rposition(|name| PANIC_MACHINERY.iter().any(|start| name.starts_with(start))) {
        names.drain(..=last);
    }
    // Recursion shows once.
    names.dedup();
    names.truncate(FRAMES);
    names
}
