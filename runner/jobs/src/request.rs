//! A job as its user asks for it.

use std::collections::BTreeMap;
use std::fmt;

use cells::{Compression, Encoding, Escaped, Schema, Selection};
use engine::{OnDuplicate, Plugin};
use hbase::Route;
use hfile::ZstdFraming;
use tables::Replace;
use text::TextOptions;

use crate::Location;

/// What transforms the records.
#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub plugin: &'a dyn Plugin,
    /// Tells it from every other program.
    pub hash: Option<&'a str>,
}

/// What is left out comes from the plugin's description, or from the moment at which the job starts.
#[derive(Clone, Default)]
pub struct Request {
    /// Locations, each after `NAME=` where the plugin has several inputs.
    pub inputs: Vec<String>,
    pub output: Option<Location>,
    pub parameters: BTreeMap<String, String>,
    /// Paths, by name.
    pub side_inputs: BTreeMap<String, String>,
    pub timestamp: Option<i64>,
    pub text: TextOptions,
    pub split_size: Option<u64>,
    pub table: TableOptions,
    pub max_rejects: u64,
    pub rejects: Option<String>,
    pub on_duplicate: OnDuplicate,
    pub out: OutputOptions,
}

/// Which part of a table to read, and how.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableOptions {
    pub selection: Selection,
    /// Replaces the selection's. If none, the plugin chooses.
    pub versions: Option<u32>,
    pub consistent: bool,
}

#[derive(Clone, Default)]
pub struct OutputOptions {
    pub compression: Option<Compression>,
    pub encoding: Option<Encoding>,
    pub zstd_framing: ZstdFraming,
    /// The regions of a new table or folder.
    pub splits: Vec<Vec<u8>>,
    /// Gives a new table its versions, TTLs and regions.
    pub modelled_on: Option<Schema>,
    /// Also takes the model's compression and block encoding, unless others are named.
    pub keeps_format: bool,
    pub again: bool,
    pub replace: Replace,
    pub allow_hidden: bool,
    pub create: bool,
    pub staging: Option<String>,
    pub route: Route,
}

/// The options that narrow the input, each after a space, as they would be typed.
impl fmt::Display for TableOptions {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Selection { rows, columns, time_range, raw, .. } = &self.selection;
        let column = |(family, qualifier): &(Vec<u8>, Option<Vec<u8>>)| match qualifier {
            Some(qualifier) => format!(" --column {}:{}", Escaped(family), Escaped(qualifier)),
            None => format!(" --column {}", Escaped(family)),
        };
        let options = [
            (!rows.start.is_empty()).then(|| format!(" --start {}", Escaped(&rows.start))),
            rows.stop.as_ref().map(|stop| format!(" --stop {}", Escaped(stop))),
            self.versions.map(|versions| format!(" --versions {versions}")),
            time_range.map(|(from, to)| format!(" --time-range {from},{to}")),
            raw.then(|| " --raw".to_owned()),
        ];
        options.into_iter().flatten().chain(columns.iter().map(column)).try_for_each(|option| out.write_str(&option))
    }
}
