//! The types of the WIT's `manifest` interface, which explains them. The bindings use these in place of their own, so
//! that native tests have them too.

#[derive(Clone, Debug, PartialEq)]
pub enum InputShape {
    Lines,
    Fields(Vec<String>),
    Rows(u32),
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub shape: InputShape,
    pub default_table: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct TableOutput {
    pub families: Vec<String>,
    pub default_table: Option<String>,
    pub unique_keys: bool,
    pub new_rows: bool,
}

#[derive(Clone, Debug)]
pub enum OutputShape {
    Cells(TableOutput),
    Lines,
}

#[derive(Clone, Debug)]
pub enum ParameterType {
    Text,
    Integer,
    Number,
    Boolean,
    Date,
    Choice(Vec<String>),
}

#[derive(Clone, Debug)]
pub enum ParameterDefault {
    Required,
    Absent,
    Value(String),
    Today,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub about: String,
    pub kind: ParameterType,
    pub default: ParameterDefault,
}

#[derive(Clone, Debug)]
pub struct SideInput {
    pub name: String,
    pub about: String,
    pub required: bool,
}

#[derive(Clone, Debug)]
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
