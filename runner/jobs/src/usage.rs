//! A request that makes no sense, as opposed to a job that failed.

use std::fmt;

#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// An [`anyhow::Error`] that is a [`Usage`].
#[macro_export]
macro_rules! usage {
    ($($message:tt)+) => { anyhow::Error::new($crate::Usage(format!($($message)+))) };
}

/// The end of a message about an unknown name: the likely meaning, or else the names that there are.
pub(crate) fn suggest<'a>(unknown: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let distance = |name: &str| strsim::damerau_levenshtein(&unknown.to_lowercase(), &name.to_lowercase());
    match known.clone().min_by_key(|name| distance(name)) {
        None => "it has none".to_owned(),
        Some(name) if distance(name) <= 1 + name.len() / 4 => format!("did you mean {name}?"),
        Some(_) => format!("it has {}", known.collect::<Vec<_>>().join(", ")),
    }
}
