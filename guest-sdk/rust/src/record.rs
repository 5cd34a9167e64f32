//! A record of text.

use std::fmt::Display;
use std::ops::Index;
use std::str::FromStr;

use crate::{Error, Result};

/// A line, or the fields of one. `record[2]` is the third field.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub(crate) origin: &'a Origin<'a>,
    pub(crate) text: &'a str,
    pub(crate) bounds: &'a [u32],
    pub(crate) line_number: u64,
}

/// What the records of a batch share.
pub(crate) struct Origin<'a> {
    pub input: &'a str,
    pub source: &'a str,
    pub field_names: &'a [String],
}

impl<'a> Record<'a> {
    /// The line of an input of lines, without its ending.
    #[inline]
    pub fn line(&self) -> &'a str {
        self.get(0).unwrap_or_default()
    }

    /// A field by its place, counted from 0.
    #[inline(always)]
    pub fn get(&self, place: usize) -> Option<&'a str> {
        let &[start, next] = self.bounds.get(place..)?.first_chunk()?;
        // SAFETY: the WIT promises that bounds lie in the text, and that each field is whole characters.
        Some(unsafe { self.text.get_unchecked(start as usize..next as usize - 1) })
    }

    /// A field by its name. Panics if the description has no such name.
    #[inline]
    #[track_caller]
    pub fn field(&self, name: &str) -> &'a str {
        let names = self.origin.field_names;
        match names.iter().position(|known| known == name).and_then(|place| self.get(place)) {
            Some(field) => field,
            None => panic!("there is no field `{name}` among {names:?}"),
        }
    }

    /// Parses a field, and rejects the record with the field's name and text if that fails.
    #[track_caller]
    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let field = self.field(name);
        field.parse().map_err(|error| Error::reject(format_args!("{name} is {field:?}: {error}")))
    }

    #[inline]
    pub fn fields(&self) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
        let record = *self;
        (0..self.bounds.len().saturating_sub(1)).map(move |place| record.get(place).unwrap_or_default())
    }

    /// The name of the record's input.
    pub fn input(&self) -> &'a str {
        self.origin.input
    }

    /// The record's file.
    pub fn source(&self) -> &'a str {
        self.origin.source
    }

    /// The line of that file on which the record starts, counted from 1.
    pub fn line_number(&self) -> u64 {
        self.line_number
    }
}

impl Index<usize> for Record<'_> {
    type Output = str;

    #[inline(always)]
    #[track_caller]
    fn index(&self, place: usize) -> &str {
        match self.get(place) {
            Some(field) => field,
            None => panic!("there is no field {place} in a record of {}", self.fields().len()),
        }
    }
}
