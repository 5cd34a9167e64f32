//! What every task of a job is told.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::str::FromStr;

use crate::batches::TARGET_BYTES;
use crate::{Error, Result, host};

#[derive(Clone, Debug)]
pub struct Job {
    pub(crate) parameters: Vec<(String, String)>,
    /// What a cell gets that has no timestamp of its own.
    pub timestamp: i64,
    /// When the job started, in milliseconds since 1970.
    pub started: i64,
    /// The offset from UTC of the user's time zone at that moment, in seconds.
    pub utc_offset: i32,
    /// The bytes of memory that this task may have.
    pub memory: u64,
}

impl Job {
    /// A parameter that is required or has a default.
    pub fn parameter<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.optional_parameter(name)?.ok_or_else(|| Error::fail(format_args!("there is no parameter `{name}`")))
    }

    pub fn optional_parameter<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let Some((_, value)) = self.parameters.iter().find(|(given, _)| given == name) else { return Ok(None) };
        value.parse().map(Some).map_err(|error| Error::fail(format_args!("parameter `{name}` is {value:?}: {error}")))
    }

    /// A reader of a side input, or none if the user did not give it.
    pub fn side_input(&self, name: &str) -> Option<impl BufRead + use<>> {
        host::read_side(name, 0, 0)?;
        Some(BufReader::with_capacity(TARGET_BYTES, SideInput { name: name.to_owned(), offset: 0 }))
    }

    /// A whole side input of UTF-8 text, without a byte order mark.
    pub fn side_text(&self, name: &str) -> Result<Option<String>> {
        let Some(reader) = self.side_input(name) else { return Ok(None) };
        let mut text =
            io::read_to_string(reader).map_err(|error| Error::fail(format_args!("side input `{name}`: {error}")))?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(Some(text))
    }
}

struct SideInput {
    name: String,
    offset: u64,
}

impl Read for SideInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(TARGET_BYTES) as u32;
        let bytes = host::read_side(&self.name, self.offset, length).ok_or(io::ErrorKind::NotFound)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }
}
