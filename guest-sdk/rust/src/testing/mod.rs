//! Runs a plugin natively, for unit tests: through the batch code of a real job, with combine and reduce.
//! Start with [`Plugin::test`](crate::Plugin::test).

pub(crate) mod host;
mod input;

use std::collections::BTreeMap;
use std::{fmt, mem};

use crate::driver::Phase;
use crate::manifest::{Description, InputShape, OutputShape, ParameterDefault};
use crate::{Job, Level};
use host::{HOST, Host};
use input::{Given, GivenCell};

/// The timestamp and the start of a test's job: 2014-04-01 00:00 UTC.
pub const NOW: i64 = 1_396_310_400_000;
const TODAY: &str = "20140401";

type RunTask = fn(Phase, &Job) -> Result<(), String>;

/// A job on records that the test gives.
#[must_use]
pub struct Test {
    description: Description,
    run_task: RunTask,
    parameters: BTreeMap<String, String>,
    side_inputs: BTreeMap<String, Vec<u8>>,
    inputs: BTreeMap<usize, Given>,
    current_input: usize,
    batch_size: usize,
    memory: u64,
}

impl Test {
    pub(crate) fn new(description: Description, run_task: RunTask) -> Self {
        let (parameters, side_inputs, inputs) = Default::default();
        let (current_input, batch_size, memory) = (0, 1000, 256 << 20);
        Self { description, run_task, parameters, side_inputs, inputs, current_input, batch_size, memory }
    }

    #[track_caller]
    pub fn parameter(mut self, name: &str, value: impl ToString) -> Self {
        assert!(self.description.parameters.iter().any(|known| known.name == name), "no parameter is named {name}");
        self.parameters.insert(name.to_owned(), value.to_string());
        self
    }

    #[track_caller]
    pub fn side_input(mut self, name: &str, content: impl AsRef<[u8]>) -> Self {
        assert!(self.description.side_inputs.iter().any(|known| known.name == name), "no side input is named {name}");
        self.side_inputs.insert(name.to_owned(), content.as_ref().to_vec());
        self
    }

    /// Sends the records that follow to this input instead of the first.
    #[track_caller]
    pub fn input(mut self, name: &str) -> Self {
        let place = self.description.inputs.iter().position(|known| known.name == name);
        self.current_input = place.unwrap_or_else(|| panic!("no input is named {name}"));
        self
    }

    /// Adds a record for each line.
    #[track_caller]
    pub fn lines(self, lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        lines.into_iter().fold(self, |test, line| test.fields([line]))
    }

    /// Adds one record.
    #[track_caller]
    pub fn fields(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let fields: Vec<String> = fields.into_iter().map(Into::into).collect();
        if let InputShape::Fields(names) = &self.description.inputs[self.current_input].shape {
            assert!(names.is_empty() || names.len() == fields.len(), "{fields:?} are not the fields {names:?}");
        }
        self.inputs.entry(self.current_input).or_default().text.push(fields);
        self
    }

    /// Adds a row. Each cell is `("FAMILY:QUALIFIER", timestamp, value)`.
    #[track_caller]
    pub fn row(mut self, key: impl AsRef<[u8]>, cells: &[(impl AsRef<str>, i64, impl AsRef<[u8]>)]) -> Self {
        for &(ref column, timestamp, ref value) in cells {
            let (family, qualifier) = column.as_ref().split_once(':').expect("a column is FAMILY:QUALIFIER");
            let (row, value) = (key.as_ref().to_vec(), value.as_ref().to_vec());
            let cell = GivenCell { row, family: family.into(), qualifier: qualifier.into(), timestamp, value };
            self.inputs.entry(self.current_input).or_default().cells.push(cell);
        }
        self
    }

    /// How many records of text, cells or values cross at a time. A small number cuts rows and groups into pieces.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// What the job is told of its memory.
    pub fn memory(self, memory: u64) -> Self {
        Self { memory, ..self }
    }

    /// Runs the job, with any number of records allowed to be rejected. The error is the message of a job that failed.
    pub fn run(mut self) -> Result<Outcome, String> {
        let parameters = self.resolve_parameters()?;
        let job = Job { parameters, timestamp: NOW, started: NOW, utc_offset: 0, memory: self.memory };
        let Description { inputs, output, side_inputs, combines, reduces, .. } = self.description;
        if let Some(side) = side_inputs.iter().find(|side| side.required && !self.side_inputs.contains_key(&side.name))
        {
            return Err(format!("the side input `{}` is required", side.name));
        }
        HOST.set(Host { side_inputs: self.side_inputs, ..Host::default() });
        let run = |phase, batches: Vec<_>| {
            HOST.with_borrow_mut(|host| host.batches = batches.into());
            (self.run_task)(phase, &job).map(|()| HOST.with_borrow_mut(|host| mem::take(&mut host.pairs)))
        };
        let mut pairs = Vec::new();
        for (number, given) in mem::take(&mut self.inputs) {
            pairs.extend(run(Phase::Map, given.batches(number as u32, &inputs[number].name, self.batch_size))?);
        }
        let map_rejects = HOST.with_borrow(|host| host.outcome.rejects.len());
        if combines {
            pairs = run(Phase::Combine, input::groups(pairs, self.batch_size))?;
        }
        if reduces {
            run(Phase::Reduce, input::groups(pairs, self.batch_size))?;
        }
        let Host { outcome, late_reject, .. } = HOST.take();
        if let Some(reason) = outcome.rejects.get(map_rejects) {
            return Err(format!("reduce rejected a group: {reason}"));
        }
        if let Some(reason) = late_reject {
            return Err(format!(
                "a rejected record had emitted too much for a unit test; try it in a sample: {reason}"
            ));
        }
        match output {
            OutputShape::Lines if !outcome.cells.is_empty() => Err("a plugin of lines emitted cells".to_owned()),
            OutputShape::Cells(_) if !outcome.lines.is_empty() => Err("a plugin of cells emitted lines".to_owned()),
            _ => Ok(outcome),
        }
    }

    fn resolve_parameters(&self) -> Result<Vec<(String, String)>, String> {
        let mut resolved = Vec::new();
        for parameter in &self.description.parameters {
            let value = match (self.parameters.get(&parameter.name), &parameter.default) {
                (Some(value), _) | (None, ParameterDefault::Value(value)) => value,
                (None, ParameterDefault::Today) => TODAY,
                (None, ParameterDefault::Absent) => continue,
                (None, ParameterDefault::Required) => {
                    return Err(format!("the parameter `{}` is required", parameter.name));
                }
            };
            resolved.push((parameter.name.clone(), value.to_owned()));
        }
        Ok(resolved)
    }
}

/// What a job gave, in the order in which it was emitted.
#[derive(Debug, Default)]
pub struct Outcome {
    pub cells: Vec<EmittedCell>,
    pub lines: Vec<String>,
    /// The reason for each rejected record.
    pub rejects: Vec<String>,
    pub counters: BTreeMap<String, i64>,
    pub log: Vec<(Level, String)>,
}

/// A put or a delete marker. It equals the text that it prints as: `ROW FAMILY:QUALIFIER = VALUE`, with `@TIMESTAMP`
/// and ` ttl MILLISECONDS` after the column if it has its own, and a marker's type in place of `= VALUE`.
#[derive(Clone, PartialEq, Eq)]
pub struct EmittedCell {
    pub row: Vec<u8>,
    pub family: Vec<u8>,
    pub qualifier: Vec<u8>,
    pub value: Vec<u8>,
    pub timestamp: Option<i64>,
    pub ttl: Option<i64>,
    /// HBase's name for the type of a delete marker.
    pub marker: Option<&'static str>,
}

/// Text as it is, and anything else with `\xNN` escapes.
fn readable(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => text.to_owned(),
        _ => bytes.escape_ascii().to_string(),
    }
}

impl fmt::Display for EmittedCell {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}:{}", readable(&self.row), readable(&self.family), readable(&self.qualifier))?;
        self.timestamp.map_or(Ok(()), |timestamp| write!(out, "@{timestamp}"))?;
        self.ttl.map_or(Ok(()), |ttl| write!(out, " ttl {ttl}"))?;
        match self.marker {
            Some(marker) => write!(out, " {marker}"),
            None => write!(out, " = {}", readable(&self.value)),
        }
    }
}

impl fmt::Debug for EmittedCell {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "\"{self}\"")
    }
}

impl PartialEq<&str> for EmittedCell {
    fn eq(&self, text: &&str) -> bool {
        self.to_string().as_str() == *text
    }
}
