//! Money as a whole number of millionths, since binary floating point cannot hold 0.10.

use std::fmt;
use std::ops::AddAssign;

use runner_sdk::prelude::*;

const DECIMALS: usize = 6;

#[derive(Clone, Copy, Default)]
pub struct Money(i128);

impl Money {
    /// An empty amount is zero.
    pub fn parse(text: &str) -> Result<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let fits = fraction.len() <= DECIMALS && fraction.bytes().all(|byte| byte.is_ascii_digit());
        match format!("{whole}{fraction:0<DECIMALS$}").parse() {
            Ok(millionths) if fits && (text.is_empty() || text.contains(char::is_numeric)) => Ok(Self(millionths)),
            _ => reject!("{text:?} is no amount of up to {DECIMALS} decimals"),
        }
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

/// With two decimals, or as many as it takes to be exact.
impl fmt::Display for Money {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let digits = format!("{:01$}", self.0.unsigned_abs(), DECIMALS + 1);
        let (whole, fraction) = digits.split_at(digits.len() - DECIMALS);
        write!(out, "{}{whole}.{:0<2}", if self.0 < 0 { "-" } else { "" }, fraction.trim_end_matches('0'))
    }
}

impl Value for Money {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        i128::decode(bytes).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::Money;

    #[test]
    fn amounts_print_as_they_parse() {
        for (text, printed) in [("", "0.00"), ("-.5", "-0.50"), ("+7", "7.00"), ("12.000001", "12.000001")] {
            assert_eq!(Money::parse(text).unwrap().to_string(), printed);
        }
        for text in ["-", ".", ".-5", "0.0000001", "1.2.3", "1e3"] {
            assert!(Money::parse(text).is_err(), "{text}");
        }
    }
}
