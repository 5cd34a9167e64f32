//! Builders for what a plugin says about itself.

use crate::manifest::{self, InputShape, OutputShape, ParameterDefault, ParameterType};

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

/// What a plugin reads, writes and can be told. `runner inspect` shows it.
#[must_use]
pub struct Description {
    pub(crate) manifest: manifest::Description,
    /// For each input, whether a wide row comes in pieces.
    pub(crate) in_pieces: Vec<bool>,
}

impl Description {
    /// `output` is a [`Table`] or [`Lines`].
    pub fn new(name: &str, input: Input, output: impl Into<OutputShape>) -> Self {
        let manifest = manifest::Description {
            name: name.to_owned(),
            about: String::new(),
            inputs: Vec::new(),
            output: output.into(),
            parameters: Vec::new(),
            side_inputs: Vec::new(),
            combines: false,
            reduces: false,
        };
        Self { manifest, in_pieces: Vec::new() }.input(input)
    }

    pub fn about(mut self, about: &str) -> Self {
        self.manifest.about = about.to_owned();
        self
    }

    /// Adds another input. Give each a name with [`Input::named`].
    pub fn input(mut self, input: Input) -> Self {
        self.manifest.inputs.push(input.manifest);
        self.in_pieces.push(input.in_pieces);
        self
    }

    pub fn parameter(mut self, parameter: Parameter) -> Self {
        self.manifest.parameters.push(parameter.0);
        self
    }

    /// A read-only file that users must give, with `--side NAME=PATH`.
    pub fn side_input(self, name: &str, about: &str) -> Self {
        self.with_side_input(name, about, true)
    }

    pub fn optional_side_input(self, name: &str, about: &str) -> Self {
        self.with_side_input(name, about, false)
    }

    fn with_side_input(mut self, name: &str, about: &str, required: bool) -> Self {
        self.manifest.side_inputs.push(manifest::SideInput { name: name.into(), about: about.into(), required });
        self
    }
}

/// The records of one input.
#[must_use]
pub struct Input {
    manifest: manifest::Input,
    in_pieces: bool,
}

impl Input {
    fn new(shape: InputShape) -> Self {
        Self { manifest: manifest::Input { name: "input".to_owned(), shape, default_table: None }, in_pieces: false }
    }

    /// Whole lines of text.
    pub fn lines() -> Self {
        Self::new(InputShape::Lines)
    }

    /// Delimited text. Every record has exactly these fields in this order, however the file was saved.
    pub fn fields(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(InputShape::Fields(strings(names)))
    }

    /// Delimited text. A record has as many fields as its line.
    pub fn unnamed_fields() -> Self {
        Self::new(InputShape::Fields(Vec::new()))
    }

    /// Table rows, with the newest version of each column.
    pub fn rows() -> Self {
        Self::rows_with_versions(1)
    }

    pub fn rows_with_versions(versions: u32) -> Self {
        Self::new(InputShape::Rows(versions))
    }

    /// The name in `--input NAME=LOCATION`.
    pub fn named(mut self, name: &str) -> Self {
        self.manifest.name = name.to_owned();
        self
    }

    /// The table of the embedded store that is read when the user names no location.
    pub fn default_table(mut self, table: &str) -> Self {
        self.manifest.default_table = Some(table.to_owned());
        self
    }

    /// Passes a wide row to `map_row` in several calls instead of gathering it, so that it may outgrow memory.
    pub fn in_pieces(mut self) -> Self {
        self.in_pieces = true;
        self
    }
}

/// An output of lines of text.
pub struct Lines;

impl From<Lines> for OutputShape {
    fn from(_: Lines) -> Self {
        Self::Lines
    }
}

/// An output of cells.
#[must_use]
pub struct Table(manifest::TableOutput);

impl Table {
    pub fn new(families: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(manifest::TableOutput { families: strings(families), ..Default::default() })
    }

    /// The table of the embedded store that is written when the user names no location.
    pub fn default_table(mut self, table: &str) -> Self {
        self.0.default_table = Some(table.to_owned());
        self
    }

    /// Fails the job if two records write the same row key.
    pub fn unique_keys(mut self) -> Self {
        self.0.unique_keys = true;
        self
    }

    /// Fails the job if a row is in the table already with other values.
    pub fn new_rows(mut self) -> Self {
        self.0.new_rows = true;
        self
    }
}

impl From<Table> for OutputShape {
    fn from(table: Table) -> Self {
        Self::Cells(table.0)
    }
}

/// A value that users give with `--param NAME=VALUE`. It is required unless it is optional or has a default.
/// `runner` checks it against its type before any work.
#[must_use]
pub struct Parameter(manifest::Parameter);

impl Parameter {
    fn new(name: &str, about: &str, kind: ParameterType) -> Self {
        Self(manifest::Parameter { name: name.into(), about: about.into(), kind, default: ParameterDefault::Required })
    }

    pub fn text(name: &str, about: &str) -> Self {
        Self::new(name, about, ParameterType::Text)
    }

    pub fn integer(name: &str, about: &str) -> Self {
        Self::new(name, about, ParameterType::Integer)
    }

    pub fn number(name: &str, about: &str) -> Self {
        Self::new(name, about, ParameterType::Number)
    }

    pub fn boolean(name: &str, about: &str) -> Self {
        Self::new(name, about, ParameterType::Boolean)
    }

    /// A day, as `yyyyMMdd`.
    pub fn date(name: &str, about: &str) -> Self {
        Self::new(name, about, ParameterType::Date)
    }

    pub fn choice(name: &str, about: &str, choices: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(name, about, ParameterType::Choice(strings(choices)))
    }

    pub fn optional(self) -> Self {
        self.with_default(ParameterDefault::Absent)
    }

    pub fn default(self, value: impl ToString) -> Self {
        self.with_default(ParameterDefault::Value(value.to_string()))
    }

    /// By default the local day on which the job starts.
    pub fn default_today(self) -> Self {
        self.with_default(ParameterDefault::Today)
    }

    fn with_default(mut self, default: ParameterDefault) -> Self {
        self.0.default = default;
        self
    }
}
