//! Files that are not plugins, and plugins that do not describe themselves.

use std::fs;

use super::{Raw, patched};
use crate::support::{Workspace, plugin};

#[track_caller]
fn is_refused(content: &[u8], words: &[&str]) {
    let workspace = Workspace::new();
    workspace.write("in.txt", "line\n");
    workspace.write("wrong.wasm", content);
    let message = workspace.runner(&["run", "wrong.wasm", "--input", "in.txt", "--output", "out"]).fails(words);
    assert!(message.contains("wrong.wasm"), "{message}");
}

#[test]
fn a_file_of_another_kind_says_what_to_do() {
    is_refused(b"", &["not a WebAssembly component", "runner build"]);
    is_refused(b"fn main() {}\n", &["not a WebAssembly component", "runner build"]);
    is_refused(b"\0asm\x01\0\0\0", &["core WebAssembly module", "runner build"]);
    is_refused(b"\0asm\x0d\0\x01\0", &["not a plugin", "runner new"]);
    is_refused(&fs::read(plugin("mapper")).unwrap()[..5000], &["damaged"]);
}

#[test]
fn a_plugin_for_another_interface_says_what_to_do() {
    is_refused(&patched("raw", "@0.1.0", "@0.9.0"), &["runner:plugin@0.9.0", "runner:plugin@0.1.0", "rebuild"]);
    is_refused(&patched("raw", "read-side", "read-file"), &["does not match", "read-file", "rebuild"]);
    is_refused(&patched("raw", "wasi:random/", "acme:random/"), &["imports acme:random/random", "remove"]);
}

#[test]
fn describe_has_the_limits_of_a_task() {
    Raw::new("loop").run("", &["--plugin-timeout", "1"]).fails(&["describe", "--plugin-timeout"]);
    Raw::new("trap").run("", &[]).fails(&["describe", "crashed"]);
    Raw::new("pull").run("", &[]).fails(&["describe", "only map, combine and reduce"]);
}

#[test]
fn a_description_names_no_path_and_controls_no_terminal() {
    Raw::new("path").run("", &[]).fails(&["default table", "../elsewhere"]);
    assert!(!Raw::new("escape").run("", &[]).fails(&["control character"]).contains('\x1b'));
}
