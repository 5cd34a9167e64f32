//! The pairs between `map` and `reduce`.

mod combiner;
mod group;
mod pairs;
mod value;

pub use group::Group;
pub use pairs::Pairs;
pub(crate) use pairs::{PairWriter, PendingPairs};
pub use value::Value;
