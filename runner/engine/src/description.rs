//! What a plugin says about itself. The WIT's `manifest` interface explains each field.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub about: String,
    pub inputs: Vec<Input>,
    pub output: OutputShape,
    pub parameters: Vec<Parameter>,
    pub side_inputs: Vec<SideInput>,
    pub combines: bool,
    pub reduces: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub shape: InputShape,
    pub default_table: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum InputShape {
    Lines,
    Fields(Vec<String>),
    Rows { versions: u32 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OutputShape {
    Cells(TableOutput),
    Lines,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableOutput {
    pub families: Vec<String>,
    pub default_table: Option<String>,
    pub unique_keys: bool,
    pub new_rows: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub about: String,
    pub kind: ParameterType,
    pub default: ParameterDefault,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ParameterType {
    Text,
    Integer,
    Number,
    Boolean,
    Date,
    Choice(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ParameterDefault {
    Required,
    Absent,
    Value(String),
    Today,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SideInput {
    pub name: String,
    pub about: String,
    pub required: bool,
}

impl Description {
    pub(crate) fn has_unique_keys(&self) -> bool {
        matches!(self.output, OutputShape::Cells(TableOutput { unique_keys: true, .. }))
    }

    /// A plugin that only maps one input, and has no parameters.
    pub fn simple(name: &str, shape: InputShape, output: OutputShape) -> Self {
        Self {
            name: name.to_owned(),
            about: String::new(),
            inputs: vec![Input { name: "input".to_owned(), shape, default_table: None }],
            output,
            parameters: Vec::new(),
            side_inputs: Vec::new(),
            combines: false,
            reduces: false,
        }
    }
}
