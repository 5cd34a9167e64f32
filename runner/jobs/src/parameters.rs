//! Checks a job's parameters against those that its plugin declares, and fills in the defaults.

use std::collections::BTreeMap;

use anyhow::Result;
use engine::{Description, ParameterDefault, ParameterType};
use jiff::civil::Date;

use crate::usage;
use crate::usage::suggest;

const DATE_FORMAT: &str = "%Y%m%d";

pub(crate) fn resolve(
    plugin: &Description,
    mut given: BTreeMap<String, String>,
    today: Date,
) -> Result<BTreeMap<String, String>> {
    let names = plugin.parameters.iter().map(|parameter| parameter.name.as_str());
    if let Some(unknown) = given.keys().find(|&name| !names.clone().any(|known| known == name)) {
        return Err(usage!("{} has no parameter {unknown}; {}", plugin.name, suggest(unknown, names)));
    }
    let mut resolved = BTreeMap::new();
    for parameter in &plugin.parameters {
        let name = &parameter.name;
        let value = match (given.remove(name), &parameter.default) {
            (Some(value), _) => value,
            (None, ParameterDefault::Value(value)) => value.clone(),
            (None, ParameterDefault::Today) => today.strftime(DATE_FORMAT).to_string(),
            (None, ParameterDefault::Absent) => continue,
            (None, ParameterDefault::Required) => {
                return Err(usage!("{} needs --param {name}=VALUE, {}", plugin.name, describe_type(&parameter.kind)));
            }
        };
        if !fits(&parameter.kind, &value) {
            return Err(usage!("the parameter {name} is {value:?}, but must be {}", describe_type(&parameter.kind)));
        }
        resolved.insert(name.clone(), value);
    }
    Ok(resolved)
}

fn fits(kind: &ParameterType, value: &str) -> bool {
    match kind {
        ParameterType::Text => true,
        ParameterType::Integer => value.parse::<i64>().is_ok(),
        ParameterType::Number => value.parse().is_ok_and(f64::is_finite),
        ParameterType::Boolean => value.parse::<bool>().is_ok(),
        ParameterType::Date => {
            value.len() == 8
                && value.bytes().all(|byte| byte.is_ascii_digit())
                && Date::strptime(DATE_FORMAT, value).is_ok()
        }
        ParameterType::Choice(choices) => choices.iter().any(|choice| choice == value),
    }
}

pub fn describe_type(kind: &ParameterType) -> String {
    match kind {
        ParameterType::Text => "any text".to_owned(),
        ParameterType::Integer => "a whole number".to_owned(),
        ParameterType::Number => "a number".to_owned(),
        ParameterType::Boolean => "true or false".to_owned(),
        ParameterType::Date => "a day written yyyyMMdd".to_owned(),
        ParameterType::Choice(choices) => format!("one of {}", choices.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use engine::{InputShape, OutputShape, Parameter};

    use super::*;

    fn try_with(given: &[(&str, &str)]) -> Result<Vec<String>, String> {
        let declared = [
            ("date", ParameterType::Date, ParameterDefault::Today),
            ("limit", ParameterType::Integer, ParameterDefault::Required),
            ("rate", ParameterType::Number, ParameterDefault::Absent),
        ];
        let parameters =
            declared.map(|(name, kind, default)| Parameter { name: name.into(), about: String::new(), kind, default });
        let plugin = Description {
            parameters: parameters.into(),
            ..Description::simple("p", InputShape::Lines, OutputShape::Lines)
        };
        let given = given.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let resolved = resolve(&plugin, given, jiff::civil::date(2014, 4, 1));
        resolved.map(|resolved| resolved.into_values().collect()).map_err(|error| error.to_string())
    }

    #[test]
    fn defaults_are_filled_in() {
        assert_eq!(try_with(&[("limit", "-3")]).unwrap(), ["20140401", "-3"]);
    }

    #[test]
    fn mistakes_are_named() {
        assert!(try_with(&[]).unwrap_err().contains("--param limit=VALUE"));
        assert!(try_with(&[("limti", "3")]).unwrap_err().ends_with("did you mean limit?"));
        assert!(try_with(&[("zone", "3")]).unwrap_err().ends_with("it has date, limit, rate"));
        for (name, value) in [("date", "20140230"), ("date", "2014-4-1"), ("limit", "1.5"), ("rate", "NaN")] {
            assert!(try_with(&[("limit", "1"), (name, value)]).unwrap_err().contains("must be"), "{value}");
        }
    }
}
