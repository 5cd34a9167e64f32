//! Makes what a worker says fit to show and to act on.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use cells::{Family, TableName};
use engine::{Description, Fault, InputShape, OutputShape, ParameterDefault, ParameterType};

use crate::protocol::{FRAMES, LINE_BYTES, MESSAGE_BYTES, Outcome, cut};

/// Whether a terminal would act on the character, or turn the text around it.
fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_control(character) && !kept.contains(&character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// One line of bounded length, with control characters escaped.
pub fn printable(text: &str) -> String {
    escape(&cut(text, LINE_BYTES), &[])
}

/// Like [`printable`], but for a longer text that keeps its lines and tabs.
pub fn printable_lines(text: &str) -> String {
    escape(&cut(text, MESSAGE_BYTES), &['\n', '\t'])
}

/// Turns a failure into an error. A description comes back unchecked.
pub fn success(outcome: Outcome) -> Result<Option<Description>> {
    match outcome {
        Outcome::Succeeded => Ok(None),
        Outcome::Described(description) => Ok(Some(*description)),
        Outcome::Failed(message) => bail!(printable_lines(&message)),
        Outcome::Crashed(Fault { message, stack, repeatable }) => {
            let stack = stack.iter().take(FRAMES).map(|frame| printable(frame)).collect();
            bail!(Fault { message: printable_lines(&message), stack, repeatable })
        }
    }
}

/// Refuses a description that breaks the WIT's rules, and escapes its prose.
pub fn checked_description(mut description: Description) -> Result<Description> {
    let Description { name, about, inputs, output, parameters, side_inputs, combines, reduces } = &mut description;
    check_names("name", [&*name])?;
    *about = printable_lines(about);
    ensure!(*reduces || !*combines, "it combines but does not reduce");

    ensure!(!inputs.is_empty(), "it has no input");
    check_option_names("input", inputs.iter().map(|input| &input.name))?;
    for input in inputs {
        check_table(input.default_table.as_ref())?;
        match &input.shape {
            InputShape::Lines => {}
            InputShape::Fields(names) => check_names("field", names)?,
            InputShape::Rows { versions } => ensure!(*versions > 0, "input {} asks for no versions", input.name),
        }
    }

    if let OutputShape::Cells(table) = output {
        check_table(table.default_table.as_ref())?;
        check_names("family", &table.families)?;
        table.families.iter().try_for_each(|family| Family::new(family).map(drop))?;
    }

    check_option_names("parameter", parameters.iter().map(|parameter| &parameter.name))?;
    for parameter in parameters {
        parameter.about = printable_lines(&parameter.about);
        if let ParameterType::Choice(choices) = &parameter.kind {
            ensure!(!choices.is_empty(), "parameter {} has no choices", parameter.name);
            check_names("choice", choices)?;
        }
        // A default is data, so it cannot be escaped. A separator or a line ending is a fair one.
        if let ParameterDefault::Value(value) = &parameter.default {
            let is_plain = !value.chars().any(|character| is_control(character) && !"\t\n\r\x01".contains(character));
            ensure!(is_plain, "the default of parameter {} has a control character", parameter.name);
        }
    }

    check_option_names("side input", side_inputs.iter().map(|side| &side.name))?;
    side_inputs.iter_mut().for_each(|side| side.about = printable_lines(&side.about));
    Ok(description)
}

fn check_names<'a>(what: &str, names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        let shown = printable(name);
        ensure!(!name.is_empty(), "an empty {what} is not allowed");
        ensure!(shown == *name, "{what} \"{shown}\" is too long or has a control character");
        ensure!(seen.insert(name), "{what} \"{name}\" appears twice");
    }
    Ok(())
}

/// For names that users write as `NAME=VALUE`.
fn check_option_names<'a>(what: &str, mut names: impl Iterator<Item = &'a String> + Clone) -> Result<()> {
    check_names(what, names.clone())?;
    names.try_for_each(|name| {
        ensure!(!name.contains('='), "{what} \"{name}\" has an equals sign");
        Ok(())
    })
}

/// A plugin chooses no path or host.
fn check_table(table: Option<&String>) -> Result<()> {
    check_names("default table", table)?;
    let parsed = table.map(|table| table.parse::<TableName>()).transpose();
    parsed.map(drop).context("a default table must be a table of the embedded store")
}
