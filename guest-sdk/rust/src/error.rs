//! The two ways in which a record goes wrong: it is rejected, or it fails the job.

use std::fmt::Display;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// `?` turns any ordinary error into a reject. Where there is no record to reject, as in `setup`, it fails the job.
#[derive(Debug)]
pub struct Error(Box<Problem>);

/// Boxed, so that a `Result` fits a register.
#[derive(Debug)]
struct Problem {
    message: String,
    fails_job: bool,
}

impl Error {
    /// Refuses the record, and takes back what it emitted. The job goes on if the user allows rejects.
    #[cold]
    pub fn reject(reason: impl Display) -> Self {
        Self(Box::new(Problem { message: reason.to_string(), fails_job: false }))
    }

    /// Fails the job, whatever rejects the user allows.
    #[cold]
    pub fn fail(message: impl Display) -> Self {
        Self(Box::new(Problem { message: message.to_string(), fails_job: true }))
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn fails_job(&self) -> bool {
        self.0.fails_job
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::reject(error)
    }
}

/// Gives a reason to a missing value or an error.
pub trait OrReject<T> {
    fn or_reject(self, reason: impl Display) -> Result<T>;
}

impl<T> OrReject<T> for Option<T> {
    #[inline]
    fn or_reject(self, reason: impl Display) -> Result<T> {
        self.ok_or_else(|| Error::reject(reason))
    }
}

impl<T, E: Display> OrReject<T> for std::result::Result<T, E> {
    #[inline]
    fn or_reject(self, reason: impl Display) -> Result<T> {
        self.map_err(|error| Error::reject(format_args!("{reason}: {error}")))
    }
}

/// Returns [`Error::reject`] with a formatted reason.
#[macro_export]
macro_rules! reject {
    ($($format:tt)+) => { return Err($crate::Error::reject(format_args!($($format)+))) };
}

/// Returns [`Error::fail`] with a formatted message.
#[macro_export]
macro_rules! fail {
    ($($format:tt)+) => { return Err($crate::Error::fail(format_args!($($format)+))) };
}
