//! The WIT's world: whether a component fits it, and its types as the engine's.

use anyhow::{Result, bail, ensure};
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

mod generated {
    wasmtime::component::bindgen!({ path: "../../wit", world: "plugin" });
}

use generated::runner::plugin::manifest;
pub use generated::runner::plugin::task::Level;
pub use generated::{Job, PluginPre};

pub const PACKAGE: &str = "runner:plugin";
pub const VERSION: &str = "0.1.0";

/// Those of WASI 0.2 that are there, though shut.
const WASI_PACKAGES: [&str; 6] =
    ["wasi:cli", "wasi:clocks", "wasi:filesystem", "wasi:io", "wasi:random", "wasi:sockets"];

/// Names the usual reasons why a component does not link.
pub fn check_fit(component: &Component) -> Result<()> {
    let (engine, world) = (component.engine(), component.component_type());
    let mut foreign = Vec::new();
    for (name, import) in world.imports(engine) {
        let package = name.split_once('/').map_or("", |(package, _)| package);
        let version = name.split_once('@').map_or("", |(_, version)| version);
        if package == PACKAGE {
            ensure!(
                series(version) == series(VERSION),
                "it is a plugin for {PACKAGE}@{version}, and this runner runs {PACKAGE}@{VERSION}; \
                 rebuild it on the SDK that `runner new` writes, or use the runner that built it"
            );
        } else if !(WASI_PACKAGES.contains(&package) && series(version) == "0.2"
            || matches!(import.ty, ComponentItem::Type(_)))
        {
            foreign.push(name);
        }
    }
    let exports = ["describe", "map", "combine", "reduce"];
    if let Some(missing) = exports.into_iter().find(|&name| component.get_export_index(None, name).is_none()) {
        bail!("it is a component but not a plugin, as it does not export `{missing}`; start one with `runner new`");
    }
    ensure!(
        foreign.is_empty(),
        "it imports {}, and a plugin may import only {PACKAGE} and the core of WASI 0.2; remove the code or library \
         that needs more",
        foreign.join(", ")
    );
    Ok(())
}

/// A version without its patch number.
fn series(version: &str) -> &str {
    version.rsplit_once('.').map_or(version, |(series, _)| series)
}

impl Job {
    pub fn new(job: engine::Job, memory: u64) -> Self {
        let engine::Job { parameters, timestamp, started, utc_offset } = job;
        Self { parameters: parameters.into_iter().collect(), timestamp, started, utc_offset, memory }
    }
}

impl From<Level> for engine::Level {
    fn from(level: Level) -> Self {
        match level {
            Level::Debug => Self::Debug,
            Level::Info => Self::Info,
            Level::Warning => Self::Warning,
            Level::Error => Self::Error,
        }
    }
}

impl From<manifest::Description> for engine::Description {
    fn from(description: manifest::Description) -> Self {
        let side_input = |manifest::SideInput { name, about, required }| engine::SideInput { name, about, required };
        Self {
            name: description.name,
            about: description.about,
            inputs: description.inputs.into_iter().map(Into::into).collect(),
            output: description.output.into(),
            parameters: description.parameters.into_iter().map(Into::into).collect(),
            side_inputs: description.side_inputs.into_iter().map(side_input).collect(),
            combines: description.combines,
            reduces: description.reduces,
        }
    }
}

impl From<manifest::Input> for engine::Input {
    fn from(manifest::Input { name, shape, default_table }: manifest::Input) -> Self {
        let shape = match shape {
            manifest::InputShape::Lines => engine::InputShape::Lines,
            manifest::InputShape::Fields(names) => engine::InputShape::Fields(names),
            manifest::InputShape::Rows(versions) => engine::InputShape::Rows { versions },
        };
        Self { name, shape, default_table }
    }
}

impl From<manifest::OutputShape> for engine::OutputShape {
    fn from(shape: manifest::OutputShape) -> Self {
        match shape {
            manifest::OutputShape::Cells(manifest::TableOutput { families, default_table, unique_keys, new_rows }) => {
                Self::Cells(engine::TableOutput { families, default_table, unique_keys, new_rows })
            }
            manifest::OutputShape::Lines => Self::Lines,
        }
    }
}

impl From<manifest::Parameter> for engine::Parameter {
    fn from(manifest::Parameter { name, about, kind, default }: manifest::Parameter) -> Self {
        let kind = match kind {
            manifest::ParameterType::Text => engine::ParameterType::Text,
            manifest::ParameterType::Integer => engine::ParameterType::Integer,
            manifest::ParameterType::Number => engine::ParameterType::Number,
            manifest::ParameterType::Boolean => engine::ParameterType::Boolean,
            manifest::ParameterType::Date => engine::ParameterType::Date,
            manifest::ParameterType::Choice(choices) => engine::ParameterType::Choice(choices),
        };
        let default = match default {
            manifest::ParameterDefault::Required => engine::ParameterDefault::Required,
            manifest::ParameterDefault::Absent => engine::ParameterDefault::Absent,
            manifest::ParameterDefault::Value(value) => engine::ParameterDefault::Value(value),
            manifest::ParameterDefault::Today => engine::ParameterDefault::Today,
        };
        Self { name, about, kind, default }
    }
}
