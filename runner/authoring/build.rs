//! Embeds the SDKs, the WIT and the example plugins, so that an installed `runner` needs no checkout.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

const SHARED: [&str; 7] = [
    "wit",
    "guest-sdk/rust/Cargo.toml",
    "guest-sdk/rust/src",
    "guest-sdk/python/component",
    "guest-sdk/python/runner_sdk",
    "plugins/Cargo.lock",
    "plugins/Cargo.toml",
];

fn main() {
    // Named one by one: cargo would watch build output too, if it were given a whole project.
    let examples = ["bill", "order-history", "word-count"].into_iter().flat_map(|name| {
        let rust = ["Cargo.toml", "src", "samples"].map(|part| format!("plugins/{name}/{part}"));
        rust.into_iter().chain(["plugin.py", "test_plugin.py"].map(|part| format!("plugins/python/{name}/{part}")))
    });
    let mut list = String::new();
    for path in SHARED.map(String::from).into_iter().chain(examples) {
        println!("cargo::rerun-if-changed=../../{path}");
        add(&path, &mut list);
    }
    fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join("files.rs"), format!("&[{list}]")).unwrap();
}

fn add(path: &str, list: &mut String) {
    let Ok(entries) = fs::read_dir(format!("../../{path}")) else {
        return writeln!(list, "({path:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/../../{path}\"))),")
            .unwrap();
    };
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    for name in names.iter().filter(|name| !name.starts_with('.') && *name != "__pycache__") {
        add(&format!("{path}/{name}"), list);
    }
}
