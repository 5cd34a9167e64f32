//! Write a plugin for `runner` as a function of one record.
//!
//! ```
//! use runner_sdk::prelude::*;
//!
//! #[derive(Default)]
//! struct Users;
//!
//! impl Map for Users {
//!     fn describe() -> Description {
//!         Description::new("users", Input::fields(["id", "name"]), Table::new(["info"]))
//!     }
//!
//!     fn map(&mut self, user: &Record, out: &mut Output) -> Result {
//!         out.row(user.field("id")).put("info", "name", user.field("name"));
//!         Ok(())
//!     }
//! }
//!
//! export!(Users);
//! ```
//!
//! Implement [`Map`], or [`MapReduce`] for a job with a shuffle. [`testing`] runs either natively.

mod batches;
mod bytes;
mod description;
mod driver;
mod error;
pub mod hbase;
mod host;
mod job;
mod manifest;
mod output;
mod plugin;
mod record;
mod report;
mod row;
mod shuffle;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod words;

pub use bytes::{Buffer, Bytes};
pub use description::{Description, Input, Lines, Parameter, Table};
pub use driver::Plugin;
pub use error::{Error, OrReject, Result};
pub use job::Job;
pub use output::{CellWriter, Output, RowWriter};
pub use plugin::{Combine, Map, MapReduce};
pub use record::Record;
pub use report::{Level, count, log};
pub use row::{Cell, Row};
pub use shuffle::{Group, Pairs, Value};
pub use words::words;

#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub use host::component;

/// All that most plugins need.
pub mod prelude {
    pub use crate::{
        Bytes, Cell, Combine, Description, Group, Input, Job, Level, Lines, Map, MapReduce, OrReject, Output, Pairs,
        Parameter, Plugin, Record, Result, Row, Table, Value, count, export, fail, hbase, log, reject, say, words,
    };
}
