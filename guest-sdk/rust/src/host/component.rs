//! The bindings, and what `export!` calls.

pub use crate::driver::Phase;
pub use crate::manifest::Description as Manifest;
use crate::{Job, Level, Plugin};
use bindings::runner::plugin::task;

pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_component",
        with: {
            "runner:plugin/manifest@0.1.0": crate::manifest,
            "runner:plugin/batches@0.1.0": crate::batches,
        },
    });
}

pub fn describe<P: Plugin<Kind>, Kind>() -> Manifest {
    explain_panics();
    P::manifest()
}

pub fn run<P: Plugin<Kind>, Kind>(phase: Phase, job: bindings::Job) -> Result<(), String> {
    explain_panics();
    let bindings::Job { parameters, timestamp, started, utc_offset, memory } = job;
    crate::driver::run_task::<P, Kind>(phase, &Job { parameters, timestamp, started, utc_offset, memory })
}

fn explain_panics() {
    std::panic::set_hook(Box::new(|panic| task::explain_trap(&panic.to_string().replacen(":\n", ": ", 1))));
}

pub(crate) fn log(level: Level, message: &str) {
    let level = match level {
        Level::Debug => task::Level::Debug,
        Level::Info => task::Level::Info,
        Level::Warning => task::Level::Warning,
        Level::Error => task::Level::Error,
    };
    task::log(level, message);
}
