//! What users can say about their text.

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

/// What is left out is worked out from each file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TextOptions {
    /// As [`parse_separator`] gives it.
    pub separator: Option<String>,
    /// Of files that have no byte-order mark. UTF-8 by default.
    pub encoding: Option<String>,
    /// Whether each file starts with a header.
    pub header: Option<bool>,
    /// How many lines to pass over at the top of each file.
    pub skip_lines: u64,
    /// A quote is a character like any other.
    pub no_quotes: bool,
    /// A quoted line break belongs to its field, even where each line would make a whole record.
    pub multiline: bool,
    /// Reads as HBase's ImportTsv does: any bytes, cut at each separator, with no quoting and nothing worked out.
    pub verbatim: bool,
}

/// Reads a separator as people type it: itself, `tab`, or with the escapes `\t`, `\001`, `\x01`, `\u0001` and `\\`.
pub fn parse_separator(typed: &str) -> Result<String> {
    if typed.eq_ignore_ascii_case("tab") {
        return Ok("\t".to_owned());
    }
    let (mut separator, mut rest) = (String::new(), typed);
    while let Some((plain, escape)) = rest.split_once('\\').filter(|(_, escape)| !escape.is_empty()) {
        let (letter, length) = escaped_letter(escape)
            .with_context(|| format!(r"the separator {typed} has an unknown escape: use \t, \001, \x01 or \\"))?;
        separator.push_str(plain);
        separator.push(letter);
        rest = &escape[length..];
    }
    separator.push_str(rest);
    check_separator(&separator, false)?;
    Ok(separator)
}

/// The character that `escape` starts with, after its backslash, and how long it is as typed.
fn escaped_letter(escape: &str) -> Option<(char, usize)> {
    let number = |start: usize, end: usize, radix: u32| {
        let digits = escape.get(start..end).filter(|digits| !digits.starts_with('+'))?;
        Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, end))
    };
    match escape.as_bytes()[0] {
        b't' => Some(('\t', 1)),
        letter @ (b'\\' | b'|') => Some((letter.into(), 1)),
        b'x' => number(1, 3, 16),
        b'u' => number(1, 5, 16),
        _ => number(0, escape.bytes().take(3).take_while(u8::is_ascii_digit).count(), 8),
    }
}

pub(crate) fn check_separator(separator: &str, quotes: bool) -> Result<()> {
    ensure!(!separator.is_empty(), "the separator is empty");
    ensure!(!separator.contains(['\n', '\r']), "the separator cannot hold a line break");
    ensure!(!(quotes && separator.contains('"')), "the separator can hold a quote only with --no-quotes");
    Ok(())
}

/// Checks the name of an encoding, and gives its usual spelling.
pub fn parse_encoding(name: &str) -> Result<String> {
    Ok(encoding(name)?.name().to_owned())
}

pub(crate) fn encoding(name: &str) -> Result<&'static Encoding> {
    // Windows calls these by number, and the web's list of labels does not.
    let label = match name.to_ascii_lowercase().as_str() {
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        _ => name,
    };
    match Encoding::for_label_no_replacement(label.as_bytes()) {
        Some(encoding) => Ok(encoding),
        None => bail!("{name:?} is no known encoding: try gbk, gb18030, big5, shift_jis, windows-1252 or utf-16le"),
    }
}
