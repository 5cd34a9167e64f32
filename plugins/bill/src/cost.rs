//! Costs as people and spreadsheets write them.

use std::borrow::Cow;

/// The cost with a decimal point, and no thousands separators or exponent. An empty cost stays empty.
#[inline]
pub fn normalise(cost: &str) -> Result<Cow<'_, str>, String> {
    if cost.is_empty() || is_plain(cost) { Ok(cost.into()) } else { rewrite(cost).map(Cow::from) }
}

/// Digits with at most one point.
#[inline]
fn is_plain(number: &str) -> bool {
    let digits = number.bytes().filter(u8::is_ascii_digit).count();
    digits > 0 && (digits == number.len() || digits + 1 == number.len() && number.bytes().any(|byte| byte == b'.'))
}

#[cold]
fn rewrite(cost: &str) -> Result<String, String> {
    let (sign, number) = cost.split_at(usize::from(cost.starts_with(['-', '+'])));
    if let Some(plain) = without_exponent(number) {
        return Ok(format!("{sign}{plain}"));
    }
    let mut readings = [('.', ','), (',', '.')].into_iter().filter_map(|(point, comma)| read(number, point, comma));
    match (readings.next(), readings.next()) {
        _ if is_plain(number) => Ok(cost.to_owned()),
        (Some(only), None) => Ok(format!("{sign}{only}")),
        (Some(one), Some(other)) => Err(format!("{cost:?} is ambiguous: write {sign}{one} or {sign}{other}")),
        (None, _) => Err(format!("{cost:?} is not a number")),
    }
}

/// A number such as `9.6E-01` in plain form.
fn without_exponent(number: &str) -> Option<String> {
    let (mantissa, exponent) = number.split_once(['E', 'e'])?;
    let (mantissa, exponent) = (mantissa.replace(',', "."), exponent.parse::<i8>().ok()?);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((&mantissa, ""));
    if whole.len() != 1 || !is_plain(&mantissa) {
        return None;
    }
    let (left, right) = (usize::from(exponent.min(0).unsigned_abs()), exponent.max(0) as usize);
    let digits = format!("{}{whole}{fraction:0<right$}", "0".repeat(left));
    let (whole, fraction) = digits.split_at(1 + right);
    Some(format!("{:0>1}{}{fraction}", whole.trim_start_matches('0'), if fraction.is_empty() { "" } else { "." }))
}

/// The number in plain form, if it can be read with this decimal mark and this thousands separator.
fn read(number: &str, mark: char, separator: char) -> Option<String> {
    let (whole, fraction) = number.split_once(mark).unwrap_or((number, ""));
    let well_grouped = whole.split_once(separator).is_none_or(|(first, rest)| {
        (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.split(separator).all(|group| group.len() == 3)
    });
    let plain = number.replace(separator, "").replace(mark, ".");
    (well_grouped && !fraction.contains(separator) && is_plain(&plain)).then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::normalise;

    #[test]
    fn plain_costs_stay_as_written() {
        for cost in ["", "0", "0.96", "007.50", "-1.5", "1.234", "-1.234", ".5"] {
            assert_eq!(normalise(cost).unwrap(), cost);
        }
    }

    #[test]
    fn commas_are_read_where_only_one_reading_fits() {
        let costs = [("0,96", "0.96"), ("-12,5", "-12.5"), ("0,960", "0.960"), ("1234,567", "1234.567")];
        for (cost, plain) in costs.into_iter().chain([("1,234.50", "1234.50"), ("1.234,50", "1234.50")]) {
            assert_eq!(normalise(cost).unwrap(), plain);
        }
    }

    #[test]
    fn exponents_are_written_out() {
        for (cost, plain) in [("9.6E-01", "0.96"), ("-1,25e+1", "-12.5"), ("1E3", "1000"), ("0.00E+00", "0.00")] {
            assert_eq!(normalise(cost).unwrap(), plain);
        }
    }

    #[test]
    fn anything_else_is_refused() {
        assert_eq!(normalise("1,234").unwrap_err(), "\"1,234\" is ambiguous: write 1234 or 1.234");
        for cost in ["-", ".", ",", "1.2.3", "1,2,3", "1,23.4", "NaN", "1e", "1e999", " 1", "¥1", "１"] {
            assert_eq!(normalise(cost).unwrap_err(), format!("{cost:?} is not a number"));
        }
    }
}
