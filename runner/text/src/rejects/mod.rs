//! The rejects file: refused records as their files had them, ready to be repaired and read again.
//!
//! ```text
//! # runner rejects: {"job":"bill","parameters":{"date":"20140401"},"timestamp":1396310400000,"inputs":["bills"]}
//! # input: "bills"
//! # layout: {"kind":"fields","separator":";","quotes":true,"spaced":false,"columns":3,"padding":0}
//! # "april.csv" line 7: it has 2 fields separated by ';', but 3 are expected
//! 7;13533214259
//! ```
//!
//! A line that starts with one `#` is a note. Where a record's line starts with `#`, that is doubled.
//! An input or a layout holds until the next.

mod read;
mod write;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::read::RejectsCutter;
pub use self::write::RejectsFile;
use crate::layout::Layout;
use crate::lines::{lines, without_line_end};
use crate::stream::Stream;

pub(crate) const SIGNATURE: &str = "# runner rejects: ";
const INPUT: &str = "# input: ";
const LAYOUT: &str = "# layout: ";

/// What a job must repeat so that repaired records get the keys and cells that they would have had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FirstRun {
    /// The plugin's name, or a command such as `import`.
    pub job: String,
    /// With defaults filled in.
    pub parameters: BTreeMap<String, String>,
    pub timestamp: i64,
    /// The names of the plugin's declared inputs.
    pub inputs: Vec<String>,
}

impl FirstRun {
    /// None unless `stream` is at the start of a rejects file.
    pub(crate) fn of(stream: &mut Stream) -> Result<Option<Self>> {
        if stream.peek(SIGNATURE.len())? != SIGNATURE.as_bytes() {
            return Ok(None);
        }
        let run = serde_json::from_slice(&stream.peek_lines(1)?[SIGNATURE.len()..]);
        run.with_context(|| format!("{} line 1 no longer says which job rejected these records", stream.name))
    }
}

/// A record as [`engine::Reject::original`] holds it: the note of its layout, then its lines.
pub(crate) fn entry(layout: &Layout, record: &[u8]) -> Vec<u8> {
    let layout = serde_json::to_string(layout).expect("a layout has no map");
    let mut entry = format!("{LAYOUT}{layout}\n").into_bytes();
    for line in lines(without_line_end(record)) {
        entry.extend(line.starts_with(b"#").then_some(b'#'));
        entry.extend_from_slice(line);
    }
    entry.push(b'\n');
    entry
}
